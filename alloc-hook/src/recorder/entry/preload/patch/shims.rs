//! A Rust `#[global_allocator]` that is none of the known ones.
//!
//! Its first block tells what it is. If that came from `malloc`, it is a wrapper, and `malloc` records
//! its blocks. Otherwise they are recorded at rustc's shims, which misses any call that was inlined.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::super::malloc;
use crate::Kind;
use crate::format::allocators::rust_shim;
use crate::recorder::registry;
use crate::recorder::runtime::guard;
use crate::recorder::sys::{file, inlining, loader, stack::GuardedStack};

#[derive(Default)]
pub struct Shims {
    module: PathBuf,
    has_given: AtomicBool,
    is_wrapper: AtomicBool,
}

impl Shims {
    pub fn of(module: PathBuf) -> &'static Self {
        Box::leak(Box::new(Self { module, ..Self::default() }))
    }

    pub fn is_wrapper(&self) -> bool {
        self.is_wrapper.load(Relaxed)
    }

    pub fn gave(&self, block: usize) {
        if block == 0 || self.has_given.load(Relaxed) || self.has_given.swap(true, Relaxed) {
            return;
        }
        if malloc::last_uncharged_holds(block) {
            return self.is_wrapper.store(true, Relaxed);
        }
        let mut fault = None;
        let mut look = || fault = guard::run(|| self.fault());
        guard::run(|| GuardedStack::new(super::STACK_BYTES).map(|mut it| it.run(&mut look)));
        fault.inspect(|it| registry::admit(Kind::Host, it));
    }

    fn fault(&self) -> Option<String> {
        let bytes = file::map_binary(&self.module).ok();
        let number = |name: &[u8]| rust_shim(name).map(|_| 0);
        let cause = match bytes.and_then(|it| inlining::inlined(&it, number)) {
            Some(inlined) if inlined.is_empty() => return None,
            Some(_) => "was inlined into some of its callers",
            None => "may have been inlined, which only debug info can tell",
        };
        Some(format!(
            "the global allocator of {} {cause}; test a dev build, or wrap it in `CoverageAlloc::new`",
            loader::file_name(&self.module)
        ))
    }
}
