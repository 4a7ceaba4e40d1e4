//! Making a page from a grant, with bounded recovery when the allocator fails.
//!
//! Asking the pool for another grant here could recurse without end (SPARK-57242). So the one
//! grant is kept throughout, and no other is taken.

use std::sync::Arc;

use super::grant::Grant;
use super::handle::ConsumerHandle;
use super::page::{Page, PageAllocator};
use super::spill::MOST_SPILLS;
use super::state::Reach;
use crate::preloaded::Source;
use crate::{Cause, OutOfMemory, dispatch};

pub(super) fn make_page<A: PageAllocator>(
    handle: &ConsumerHandle,
    allocator: &Arc<A>,
    mut grant: Grant,
    least: usize,
) -> Result<Page<A>, OutOfMemory> {
    let granted = grant.bytes();
    let (block, bytes) = recover(handle, &**allocator, &mut grant, least)?;
    let page = Page::new(block, bytes, grant, bytes == least && least < granted, allocator.clone());
    // The task may have been closed while the allocator ran.
    let is_closed = handle.is_closed(&handle.shared().lock());
    if is_closed { Err(handle.task.error(least, Cause::Closed)) } else { Ok(page) }
}

fn recover<A: PageAllocator>(
    handle: &ConsumerHandle,
    allocator: &A,
    grant: &mut Grant,
    least: usize,
) -> Result<(A::Block, usize), OutOfMemory> {
    let granted = grant.bytes();
    let allocate = |bytes| {
        if !A::IS_RECORDED {
            dispatch::check(Source::Pool, A::KIND, bytes)?;
        }
        allocator.allocate(bytes)
    };
    let mut error = match allocate(granted) {
        Ok(block) => return Ok((block, granted)),
        Err(error) => error,
    };
    let is_nested = handle.shared().lock().is_nested(handle.id);
    if !is_nested {
        handle.shared().lock().offer_dry(handle.task.id);
        let mut released: usize = 0;
        for _ in 0..MOST_SPILLS {
            let spilled = handle.task.spill(Some(handle.id), Reach::OwnTask, granted);
            let freed @ 1.. = spilled.map_err(|source| handle.task.spill_failed(least, source))?
            else {
                break;
            };
            released = released.saturating_add(freed);
            if let Ok(block) = allocate(granted) {
                return Ok((block, granted));
            }
        }
        // What was released is part of the pool's free tail by now, so the two are not added.
        let tail = handle.shared().lock().free();
        let mut failed = granted;
        for bytes in [tail.max(released), released, least] {
            if (least..failed).contains(&bytes) {
                if bytes == least {
                    // Pages this small would otherwise fill the pool with bytes that nobody has.
                    grant.shrink_to(least);
                }
                match allocate(bytes) {
                    Ok(block) => return Ok((block, bytes)),
                    Err(smaller) => (failed, error) = (bytes, smaller),
                }
            }
        }
    }
    error.largest = handle.task.largest();
    Err(error)
}
