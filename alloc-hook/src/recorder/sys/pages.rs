//! Asking the kernel and glibc how much memory is in use.

/// How much of the pages that a range meets is in memory.
#[cfg(retry_coverage_preload)]
pub fn resident_bytes(range: std::ops::Range<usize>) -> usize {
    const AT_ONCE: usize = 1 << 16;
    let page = page_size();
    let range = range.start / page * page..range.end;
    let mut flags = vec![0; AT_ONCE.min(range.len().div_ceil(page))];
    let count = |start: usize| {
        let bytes = (range.end - start).min(AT_ONCE * page);
        let flags = &mut flags[..bytes.div_ceil(page)];
        // SAFETY: there is a flag for each page. The call only fails for pages that are not mapped.
        let is_mapped = unsafe { libc::mincore(start as *mut _, bytes, flags.as_mut_ptr()) } == 0;
        if is_mapped { flags.iter().map(|&flag| usize::from(flag & 1)).sum() } else { 0 }
    };
    range.clone().step_by(AT_ONCE * page).map(count).sum::<usize>() * page
}

#[cfg(retry_coverage_preload)]
pub fn page_size() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// What `malloc` has taken from the system. It takes `malloc`'s locks.
pub fn taken_by_malloc() -> u64 {
    #[cfg(retry_coverage_preload)]
    if let Some(ask) = super::glibc::MALLINFO2.get() {
        let libc::mallinfo2 { arena, hblkhd, .. } = ask();
        return arena as u64 + hblkhd as u64;
    }
    // Not knowing must not look like an empty heap.
    u64::MAX
}
