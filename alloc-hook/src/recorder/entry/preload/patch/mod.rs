//! Recording the allocators that never call `malloc`, by patching their entries in memory.
//!
//! A module is patched after it is relocated and before its constructors run, so no thread is in its
//! code. Those that came with the program are all patched before the first one's constructors.

#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod arch;
mod call;
mod detour;
mod named;
mod pools;
mod shims;

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

pub(super) use self::call::leave;
use self::shims::Shims;
use super::start;
use crate::Kind;
use crate::format::allocators::{self, Entries, Entry};
use crate::format::journal::{Note, Record};
use crate::recorder::accounting::suspects::SUSPECTS;
use crate::recorder::registry;
use crate::recorder::runtime::guard;
use crate::recorder::sys::loader::{self, Loaded};
use crate::recorder::sys::symbol_table::SymbolTable;
use crate::recorder::sys::{file, stack::GuardedStack};

/// The loader initialises one module at a time.
static HAS_BEGUN: AtomicBool = AtomicBool::new(false);

const STACK_BYTES: usize = 1 << 20;

/// A module's file, and how far from its own addresses it is loaded.
type Place = (PathBuf, usize);

fn place(module: Loaded<'_>) -> Place {
    (module.readable_path(), module.bias)
}

fn all_loaded() {
    // Reading glibc's symbols would take a tenth of a short run.
    let glibc = (libc::gnu_get_libc_version as *const ()).addr();
    let needless = [glibc, loader::interpreter_bias(), loader::our_address()];
    patch_all(|modules| {
        loader::each_loaded(&mut |module| {
            if !needless.iter().any(|it| module.span().contains(it)) {
                modules.push(place(module));
            }
            ControlFlow::Continue(())
        });
    });
}

/// The `_init` that glibc links into each module calls this, if anyone defines it.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn __gmon_start__() {
    extern "C" fn initialising(caller: usize) {
        if !start::settle().is_recording() {
            return;
        }
        if !HAS_BEGUN.swap(true, Relaxed) {
            all_loaded();
        } else if !registry::is_permanent(caller) {
            patch_all(|modules| modules.extend(loader::holding(caller, place)));
        }
    }
    #[cfg(target_arch = "aarch64")]
    std::arch::naked_asm!(".cfi_startproc", "bti c", "mov x0, x30", "b {}", ".cfi_endproc", sym initialising);
    #[cfg(target_arch = "x86_64")]
    std::arch::naked_asm!(".cfi_startproc", "mov rdi, [rsp]", "jmp {}", ".cfi_endproc", sym initialising);
}

fn patch_all(list: impl FnOnce(&mut Vec<Place>)) {
    let faults = guard::run(|| {
        let (mut modules, mut faults) = (Vec::new(), None);
        list(&mut modules);
        let work = || Some(Vec::from_iter(modules.iter().filter_map(patch).flatten()));
        GuardedStack::new(STACK_BYTES)?.run(&mut || faults = guard::run(work));
        faults
    });
    for fault in faults.into_iter().flatten() {
        registry::with_writer(|writer| writer.write(&Record::Note(fault)));
    }
}

/// Says what the module has that cannot be recorded.
fn patch((path, bias): &Place) -> Option<Vec<Note>> {
    let bytes = file::map_binary(path).ok()?;
    let table = SymbolTable::of(&bytes)?;
    let functions = Vec::from_iter(table.functions(allocators::starts_like_one));
    let has_name_ending =
        |end: &str| functions.iter().any(|(name, _)| name.ends_with(end.as_bytes()));
    let defined = || functions.iter().filter_map(|(name, code)| Some((*name, code.clone()?)));
    let has_marks = allocators::marks().any(has_name_ending);
    let mut entries = if has_marks { allocators::among(defined()) } else { Entries::new() };
    if !entries.is_empty() {
        SUSPECTS.add_allocator(*bias);
    }
    SUSPECTS.look_for_runtime(defined().map(|(name, _)| name));
    let mut shims = Entries::new();
    if !has_marks && !table.links_recorder && allocators::has_other_rust(has_name_ending) {
        shims.extend(defined().filter_map(|(name, code)| {
            Some((code.start, Entry { name, code, shape: allocators::rust_shim(name)? }))
        }));
    }
    let mut faults = named::add(path, &bytes, &table, &mut entries).unwrap_or_default();
    let state = (!shims.is_empty()).then(|| Shims::of(path.clone()));
    for (entries, state) in [(entries, None), (shims, state)] {
        // SAFETY: the entries are functions of a loaded module, which no thread is running.
        if let Err(cause) = unsafe { detour::install(&entries, *bias, state) } {
            let message = format!(
                "{} has an allocator of its own that cannot be recorded, as {cause}; have it call \
                 `retry_coverage_record_alloc`, or build it with the system's allocator",
                loader::file_name(path)
            );
            faults.push(Note::loss(Kind::Host, message));
        }
    }
    Some(faults)
}
