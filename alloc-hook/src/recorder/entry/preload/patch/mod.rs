//! Recording the allocators that never call `malloc`, by patching their entries in memory.
//!
//! A module is patched after it is relocated and before its constructors run, so no thread is in its
//! code. Those that came with the program are all patched before the first one's constructors.

#[cfg_attr(target_arch = "aarch64", path = "aarch64/mod.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64/mod.rs")]
mod arch;
mod call;
mod detour;
mod shims;

use std::num::NonZeroU64;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use self::shims::Shims;
use super::start;
use super::state::PRELOAD;
use crate::Kind;
use crate::format::allocators::{self, Entries, Entry, Shape};
use crate::format::pools::{Pool, Signature};
use crate::format::run_record::{Cause, RunRecord};
use crate::format::variables::{DEFER, POOLS};
use crate::recorder::registry;
use crate::recorder::runtime::{guard, variables};
use crate::recorder::sys::loader::{self, Loaded};
use crate::recorder::sys::symbol_table::SymbolTable;
use crate::recorder::sys::{file, inlining, stack::GuardedStack};

/// The loader initialises one module at a time.
static HAS_BEGUN: AtomicBool = AtomicBool::new(false);

const STACK_BYTES: usize = 1 << 20;

/// A module's file, and how far from its own addresses it is loaded.
type Place = (PathBuf, usize);

fn place(module: Loaded<'_>) -> Place {
    (module.readable_path(), module.bias)
}

fn all_loaded() {
    patch_all(|modules| {
        loader::each_loaded(&mut |module| {
            modules.push(place(module));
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
    faults.iter().flatten().for_each(|fault| registry::admit(Kind::Host, fault));
}

fn name_of(module: &Path) -> String {
    let path = module.canonicalize().unwrap_or_else(|_| module.into());
    path.file_name().unwrap_or_default().display().to_string()
}

/// Says what the module has that cannot be recorded.
fn patch((path, bias): &Place) -> Option<Vec<String>> {
    let bytes = file::map_binary(path).ok()?;
    let (table, mut faults) = (SymbolTable::of(&bytes)?, Vec::new());
    let functions = Vec::from_iter(table.functions(allocators::starts_like_one));
    let has_name_ending =
        |end: &str| functions.iter().any(|(name, _)| name.ends_with(end.as_bytes()));
    let defined = || functions.iter().filter_map(|(name, code)| Some((*name, code.clone()?)));
    let has_marks = allocators::marks().any(has_name_ending);
    let mut entries = if has_marks { allocators::among(defined()) } else { Entries::new() };
    if !entries.is_empty() {
        _ = PRELOAD.allocators.insert(*bias as u64, 1, NonZeroU64::MIN);
    }
    let mut shims = Entries::new();
    if !has_marks && !table.links_recorder && allocators::has_other_rust(has_name_ending) {
        shims.extend(defined().filter_map(|(name, code)| {
            Some((code.start, Entry { name, code, shape: allocators::rust_shim(name)? }))
        }));
    }
    add_pools(&table, &mut entries, |pool| {
        if inlining::was_inlined(&bytes, pool.matcher()) == Some(true) {
            faults.push(format!(
                "{} was inlined in {}, where its calls cannot be recorded; mark it `noinline`",
                pool.function,
                name_of(path)
            ));
        }
    });
    let state = (!shims.is_empty()).then(|| Shims::of(path.clone()));
    for (entries, state) in [(entries, None), (shims, state)] {
        // SAFETY: the entries are functions of a loaded module, which no thread is running.
        if let Err(cause) = unsafe { detour::install(&entries, *bias, state) } {
            faults.push(format!(
                "{} has an allocator of its own that cannot be recorded, as {cause}; have it call \
                 `retry_coverage_record_alloc`, or build it with the system's allocator",
                name_of(path)
            ));
        }
    }
    Some(faults)
}

/// Also tells the command, and `check`, which of the names it has found.
fn add_pools<'a>(
    table: &SymbolTable<'a>,
    entries: &mut Entries<'a>,
    mut check: impl FnMut(&Signature),
) -> Option<()> {
    let pools = variables::text(POOLS)?;
    for Pool { kind, allocate, free } in pools.split('/').flat_map(str::parse) {
        for (shape, signature) in [
            (allocators::new(allocate.argument), &allocate),
            (allocators::free(free.argument), &free),
        ] {
            let (shape, is_it) = (Shape { pool: Some(kind), ..shape }, signature.matcher());
            let found = Vec::from_iter(
                table
                    .functions(|_| true)
                    .filter_map(|(name, code)| Some((name, code.filter(|_| is_it(name))?))),
            );
            let record = || RunRecord::open(variables::text(DEFER)?.as_ref(), false).ok();
            if let Some(record) = found.first().and_then(|_| record()) {
                record.take_back(Cause::NoSuchFunction, signature.function.as_bytes());
                check(signature);
            }
            entries.extend(
                found.into_iter().map(|(name, code)| (code.start, Entry { name, code, shape })),
            );
        }
    }
    Some(())
}
