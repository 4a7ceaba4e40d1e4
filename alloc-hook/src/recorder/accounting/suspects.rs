//! Who may have the anonymous memory that no record explains.

use std::ops::ControlFlow;
use std::sync::OnceLock;

use crate::Kind;
use crate::format::journal::Note;
use crate::recorder::collections::AppendMap;
use crate::recorder::sys::{loader, pages};

pub struct Suspects {
    /// The biases of the modules that have a patched allocator.
    allocators: AppendMap,
    /// One that has a managed heap.
    runtime: OnceLock<&'static str>,
}

/// Written as modules are loaded, and read without a lock. A forked child has the same ones.
pub static SUSPECTS: Suspects = Suspects { allocators: AppendMap::new(), runtime: OnceLock::new() };

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
impl Suspects {
    pub fn add_allocator(&self, bias: usize) {
        _ = self.allocators.insert(bias as u64, 1, std::num::NonZeroU64::MIN);
    }

    /// `functions` are those that a module defines.
    pub fn look_for_runtime<'a>(&self, mut functions: impl Iterator<Item = &'a [u8]>) {
        let runtime = functions.find_map(|name| match name {
            b"JNI_CreateJavaVM" => Some("the JVM"),
            b"napi_create_object" => Some("Node.js"),
            b"crosscall2" => Some("Go"),
            _ => None,
        });
        runtime.map(|it| self.runtime.set(it));
    }
}

impl Suspects {
    pub fn has_allocator(&self, bias: usize) -> bool {
        self.allocators.get(bias as u64, 1).is_some()
    }

    /// What to say of a sizeable process. `missing` is given if that is most of its memory.
    pub fn note(&self, missing: Option<u64>) -> Option<Note> {
        let Some(missing) = missing else {
            let runtime = self.runtime.get()?;
            let message = format!(
                "a process runs {runtime}, whose managed heap counts as the mappings that hold it, \
                 and not object by object"
            );
            return Some(Note::warning(Kind::Host, message));
        };
        let (mut holder, mut allocators) = (None, Vec::new());
        loader::each_loaded(&mut |module| {
            let name = || loader::file_name(&module.readable_path());
            if module.writable().map(pages::resident_bytes).sum::<usize>() as u64 > missing / 2 {
                holder = Some(name());
            }
            allocators.extend(self.has_allocator(module.bias).then(name));
            ControlFlow::Continue(())
        });
        let cause = match holder {
            Some(name) => format!("it is static data of {name}"),
            None if allocators.is_empty() => "raw system calls or stacks likely took it".into(),
            None => format!(
                "the allocator in {} likely has it, as free blocks or from calls that were inlined",
                allocators.join(" or ")
            ),
        };
        Some(Note::loss(
            Kind::Host,
            format!(
                "no recorded allocation explains most of a process's anonymous memory, and {cause}; \
                 name the functions that hand it out under [[allocator]] in retry-coverage.toml"
            ),
        ))
    }
}
