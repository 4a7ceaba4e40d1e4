//! Recording the allocators that never call `malloc`, by patching their entries in memory.
//!
//! A module is patched after it is relocated and before its constructors run, so no thread is in its
//! code. Those that came with the program are all patched before the first one's constructors.

mod call;
mod detour;
mod relocate;

use std::num::NonZeroU64;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::start;
use super::state::PRELOAD;
use crate::Kind;
use crate::format::allocators::{self, Entries, Entry, Shape};
use crate::format::pools::Pool;
use crate::format::run_record::{Cause, RunRecord};
use crate::format::variables::{DEFER, POOLS};
use crate::recorder::registry;
use crate::recorder::runtime::{guard, variables};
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
    std::arch::naked_asm!(".cfi_startproc", "mov rdi, [rsp]", "jmp {}", ".cfi_endproc", sym initialising);
}

fn patch_all(list: impl FnOnce(&mut Vec<Place>)) {
    let faults = guard::run(|| {
        let (mut modules, mut faults) = (Vec::new(), None);
        list(&mut modules);
        let work = || Some(Vec::from_iter(modules.iter().filter_map(patch)));
        GuardedStack::new(STACK_BYTES)?.run(&mut || faults = guard::run(work));
        faults
    });
    faults.iter().flatten().for_each(|fault| registry::admit(Kind::Host, fault));
}

/// Says why, if the module has an allocator that must be left alone.
fn patch((path, bias): &Place) -> Option<String> {
    let bytes = file::map_binary(path).ok()?;
    let table = SymbolTable::of(&bytes)?;
    let has_entries = allocators::marks().any(|mark| table.has_name_ending(mark));
    let mut entries =
        if has_entries { allocators::among(table.functions()) } else { Entries::new() };
    if !entries.is_empty() {
        _ = PRELOAD.allocators.insert(*bias as u64, 1, NonZeroU64::MIN);
    }
    add_pools(&table, &mut entries);
    // SAFETY: the entries are functions of a loaded module, which no thread is running.
    let cause = unsafe { detour::install(&entries, *bias) }.err()?;
    let path = path.canonicalize().unwrap_or_else(|_| path.clone());
    Some(format!(
        "{} has an allocator of its own that cannot be recorded, as {cause}; have it call \
         `retry_coverage_record_alloc`, or build it with the system's allocator",
        path.file_name().unwrap_or_default().display()
    ))
}

/// Also tells the command which of the names it has found.
fn add_pools<'a>(table: &SymbolTable<'a>, entries: &mut Entries<'a>) -> Option<()> {
    let pools = variables::text(POOLS)?;
    for Pool { kind, allocate, free } in pools.split('/').flat_map(str::parse) {
        for (shape, signature) in [
            (allocators::new(allocate.argument), &allocate),
            (allocators::free(free.argument), &free),
        ] {
            let (shape, is_it) = (Shape { pool: Some(kind), ..shape }, signature.matcher());
            let found = Vec::from_iter(table.functions().filter(|(name, _)| is_it(name)));
            let record = || RunRecord::open(variables::text(DEFER)?.as_ref(), false).ok();
            if let Some(record) = found.first().and_then(|_| record()) {
                record.take_back(Cause::NoSuchFunction, signature.function.as_bytes());
            }
            entries.extend(
                found.into_iter().map(|(name, code)| (code.start, Entry { name, code, shape })),
            );
        }
    }
    Some(())
}
