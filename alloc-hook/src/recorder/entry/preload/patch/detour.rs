//! Writing the jumps that lead from an allocator's entries to [`arch::entrance`].

use std::{ptr, slice};

use super::arch::{self, JUMP_BYTES, PADDING_BYTES, WAY_IN};
use super::call::Slot;
use super::shims::Shims;
use crate::format::allocators::{Entries, Entry};
use crate::recorder::sys::pages::page_size;

/// Patches all of the entries or none, since a block that one hands out may go back to any other.
///
/// # Safety
/// They are functions of the module that is loaded at `bias`, and no thread is at the start of one.
pub unsafe fn install(
    entries: &Entries<'_>,
    bias: usize,
    shims: Option<&'static Shims>,
) -> Result<(), String> {
    let loaded = |it: &Entry<'_>| bias + it.code.start as usize..bias + it.code.end as usize;
    let Some(first) = entries.values().map(loaded).next() else { return Ok(()) };
    let bytes = entries.len() * size_of::<Slot>();
    let slots = map_near(first.start, bytes).ok_or("no memory near it is free")?;
    let mut jumps = Vec::new();
    for (index, entry @ &Entry { name, shape, .. }) in entries.values().enumerate() {
        let code = loaded(entry);
        let fault = |cause| format!("{} {cause}", String::from_utf8_lossy(name));
        let readable = (code.end + PADDING_BYTES).min(code.end.next_multiple_of(page_size()));
        // SAFETY: the function is mapped, and so is the rest of its last page.
        let text = unsafe { slice::from_raw_parts(code.start as *const u8, readable - code.start) };
        let (skipped, slot) = (arch::patch_offset(text), slots.wrapping_add(index));
        let (start, length) = (code.start + skipped, code.len().saturating_sub(skipped));
        let way_in = slot.addr() + std::mem::offset_of!(Slot, way_in);
        let original = slot.addr() + std::mem::offset_of!(Slot, moved);
        let code = arch::moved(&text[skipped..], length, start, original).map_err(fault)?;
        // A known allocator can call the system, so no compiler counts on what it leaves alone.
        let enter = arch::entrance(shape.pool.is_some()).map_err(fault)?;
        let mut moved = [0xCC; _];
        moved.get_mut(..code.len()).ok_or_else(|| fault("is too long"))?.copy_from_slice(&code);
        // SAFETY: the mapping has a slot for each entry.
        unsafe { slot.write(Slot { shape, shims, original, enter, way_in: WAY_IN, moved }) };
        jumps.push((start, arch::jump(start, way_in).map_err(fault)?));
    }
    let text = first.start / page_size() * page_size()
        ..jumps.last().map_or(first.end, |(start, _)| start + JUMP_BYTES);
    let runs = libc::PROT_READ | libc::PROT_EXEC;
    // SAFETY: both ranges are mapped code, which stays executable. The caller's promise covers the
    // bytes that are overwritten, and `moved` has checked that nothing jumps into them.
    unsafe {
        let protect = |start: usize, bytes, mode| libc::mprotect(start as *mut _, bytes, mode) == 0;
        if !protect(slots.addr(), bytes, runs)
            || !protect(text.start, text.len(), runs | libc::PROT_WRITE)
        {
            return Err("the system forbids changes to its code".into());
        }
        for (start, jump) in jumps {
            ptr::copy_nonoverlapping(jump.as_ptr(), start as *mut u8, JUMP_BYTES);
            arch::publish(start..start + JUMP_BYTES);
        }
        arch::publish(slots.addr()..slots.addr() + bytes);
        protect(text.start, text.len(), runs);
    }
    Ok(())
}

/// Below the code if there is room, since `brk` grows above an executable.
fn map_near(code: usize, bytes: usize) -> Option<*mut Slot> {
    const STEP: usize = 1 << 20;
    const REACH: usize = 1 << if cfg!(target_arch = "aarch64") { 27 } else { 30 };
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    let (near, distances) = (code / STEP * STEP, (STEP..REACH).step_by(STEP));
    let below = distances.clone().map_while(|it| near.checked_sub(it));
    below.chain(distances.rev().map(|it| near + it)).find_map(|hint| {
        // SAFETY: without `MAP_FIXED`, the kernel gives memory that nothing else uses.
        unsafe {
            let found =
                libc::mmap(hint as *mut _, bytes, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0);
            if found.addr().abs_diff(code) < REACH {
                return Some(found.cast());
            }
            libc::munmap(found, bytes);
            None
        }
    })
}
