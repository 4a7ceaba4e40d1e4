//! The `mmap` family, for the anonymous memory that no known allocator explains.

use std::ffi::c_int;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use super::malloc::named_in_stacks;
use super::next;
use super::state::PRELOAD;
use crate::ambient::Ambient;
use crate::recorder::accounting::suspects::SUSPECTS;
use crate::recorder::accounting::{self, is_counted, mappings};
use crate::recorder::lifecycle;
use crate::recorder::runtime::{guard, mode};
use crate::recorder::sys::{loader, pages, unwinder};

const FAILED: usize = usize::MAX;

named_in_stacks! {
    fn mmap(hint: usize, bytes: usize, access: c_int, flags: c_int, file: c_int, offset: libc::off_t) -> usize {
        // SAFETY: the arguments are the caller's.
        map(hint, bytes, access, flags, (file, offset as u64), || unsafe { next::mmap(hint, bytes, access, flags, file, offset) })
    }

    fn mmap64(hint: usize, bytes: usize, access: c_int, flags: c_int, file: c_int, offset: i64) -> usize {
        // SAFETY: the arguments are the caller's.
        map(hint, bytes, access, flags, (file, offset as u64), || unsafe { next::mmap64(hint, bytes, access, flags, file, offset) })
    }

    // The last argument is optional, and is read only if the flags say that it is there.
    fn mremap(start: usize, old_bytes: usize, bytes: usize, flags: c_int, to: usize) -> usize {
        let was_known = unmapping(whole_pages(start, old_bytes));
        // SAFETY: the arguments are the caller's.
        let moved = unsafe { next::mremap(start, old_bytes, bytes, flags, to) };
        if was_known {
            // The whole mapping passes to the stack that resized it.
            mappings::add(if moved == FAILED { whole_pages(start, old_bytes) } else { whole_pages(moved, bytes) });
        }
        moved
    }

    fn sbrk(bytes: isize) -> usize {
        // SAFETY: the argument is the caller's.
        move_break(|end| end.wrapping_add_signed(bytes), || unsafe { next::sbrk(bytes) })
    }

    fn brk(end: usize) -> c_int {
        // SAFETY: the argument is the caller's.
        move_break(|_| end, || unsafe { next::brk(end) })
    }
}

/// glibc's `malloc` moves the break without these two.
#[inline(always)]
fn move_break<T>(wanted: impl FnOnce(usize) -> usize, call: impl FnOnce() -> T) -> T {
    let page_end = |address| whole_pages(0, address).end;
    // SAFETY: with zero it only asks.
    let end = || unsafe { next::sbrk(0) };
    let (old, new) = (page_end(end()), page_end(wanted(end())));
    if new < old {
        unmapping(new..old);
    }
    let outcome = call();
    if new > old && page_end(end()) >= new && is_programs_own() {
        mappings::add(old..new);
    }
    outcome
}

#[unsafe(no_mangle)]
unsafe extern "C" fn munmap(start: usize, bytes: usize) -> c_int {
    unmapping(whole_pages(start, bytes));
    // SAFETY: the arguments are the caller's.
    unsafe { next::munmap(start, bytes) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn madvise(start: usize, bytes: usize, advice: c_int) -> c_int {
    let is_known = advice == libc::MADV_DONTNEED && may_change(&whole_pages(start, bytes));
    if is_known {
        mappings::measure_if_due();
    }
    // SAFETY: the arguments are the caller's.
    unsafe { next::madvise(start, bytes, advice) }
}

fn whole_pages(start: usize, bytes: usize) -> Range<usize> {
    start..start.saturating_add(bytes.checked_next_multiple_of(pages::page_size()).unwrap_or(0))
}

/// Another `malloc` may be the recorder's own too, and calls these under its locks. An experiment
/// could not refuse a page.
fn is_watching() -> bool {
    PRELOAD.has_footers.load(Relaxed) && !mode::get().may_refuse() && !Ambient::is_muted()
}

/// A signal handler may have interrupted `malloc`, so nothing is recorded in one.
fn may_change(range: &Range<usize>) -> bool {
    is_watching()
        && is_counted()
        && mappings::overlaps(range)
        && guard::run(|| Some(!unwinder::is_in_signal_handler())) == Some(true)
}

/// Whether any of it was charged to a stack.
fn unmapping(range: Range<usize>) -> bool {
    let is_known = may_change(&range);
    if is_known {
        mappings::measure_if_due();
        accounting::sample_resident();
        mappings::remove(range);
    }
    is_known
}

#[inline(always)]
fn map(
    hint: usize,
    bytes: usize,
    access: c_int,
    flags: c_int,
    (file, offset): (c_int, u64),
    call: impl FnOnce() -> usize,
) -> usize {
    if flags & libc::MAP_FIXED != 0 {
        unmapping(whole_pages(hint, bytes));
    }
    let start = call();
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    if start != FAILED && flags & libc::MAP_ANONYMOUS == 0 {
        super::files::mapped(start, bytes, access, file, offset);
    }
    let kind = libc::MAP_ANONYMOUS | libc::MAP_SHARED | libc::MAP_STACK | libc::MAP_GROWSDOWN;
    if start != FAILED && flags & kind == libc::MAP_ANONYMOUS && is_programs_own() {
        mappings::add(whole_pages(start, bytes));
    }
    start
}

/// False if the caller is in a module with a patched allocator, whose blocks are counted already.
fn is_programs_own() -> bool {
    let mode = mode::get();
    let ask = || {
        let module = loader::holding(unwinder::caller_of_library()?, |it| it.bias);
        let is_allocator = module.is_some_and(|it| SUSPECTS.has_allocator(it));
        (!is_allocator && !unwinder::is_in_signal_handler()).then_some(())
    };
    let is_own = (mode.is_recording() || mode.is_forked())
        && !guard::is_set()
        && is_watching()
        && guard::run(ask).is_some();
    if is_own {
        lifecycle::resume();
    }
    is_own && is_counted()
}
