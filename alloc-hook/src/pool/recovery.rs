//! Making a page from a grant, with bounded recovery when the allocator fails.
//!
//! Asking the pool for another grant here could recurse without end (SPARK-57242). So the one
//! grant is kept throughout, and no other is taken.

use std::sync::Arc;

use super::account::Member;
use super::grant::Grant;
use super::page::{Page, PageAllocator};
use super::spill::{MOST_SPILLS, Reach};
use crate::{Cause, OutOfMemory, recorder};

pub(super) fn make_page<A: PageAllocator>(
    member: &Member,
    allocator: &Arc<A>,
    grant: Grant,
    least: usize,
) -> Result<Page<A>, OutOfMemory> {
    let (block, bytes, is_last_resort) = recover(member, &**allocator, grant.bytes(), least)?;
    let page = Page::new(block, bytes, grant, is_last_resort, allocator.clone());
    // The task may have been closed while the allocator ran.
    let mut books = member.ledger().lock();
    let closed =
        books.task(member.account.id).is_closed.then(|| member.error(&books, least, Cause::Closed));
    drop(books);
    closed.map_or(Ok(page), Err)
}

fn recover<A: PageAllocator>(
    member: &Member,
    allocator: &A,
    granted: usize,
    least: usize,
) -> Result<(A::Block, usize, bool), OutOfMemory> {
    let allocate = |bytes| {
        if !A::IS_RECORDED {
            recorder::check(A::KIND, bytes)?;
        }
        allocator.allocate(bytes)
    };
    let mut error = match allocate(granted) {
        Ok(block) => return Ok((block, granted, false)),
        Err(error) => error,
    };
    let is_nested = member.ledger().lock().is_nested(member.id);
    if !is_nested {
        let mut released: usize = 0;
        for _ in 0..MOST_SPILLS {
            let spilled = member.account.spill(Some(member.id), Reach::OwnTask, granted);
            let freed @ 1.. = spilled.map_err(|source| member.spill_failed(least, source))? else {
                break;
            };
            released = released.saturating_add(freed);
            if let Ok(block) = allocate(granted) {
                return Ok((block, granted, false));
            }
        }
        // What was released is part of the pool's free tail by now, so the two are not added.
        let tail = member.ledger().lock().free();
        let mut failed = granted;
        for (bytes, is_last_resort) in
            [(tail.max(released), false), (released, false), (least, true)]
        {
            if (least..failed).contains(&bytes) {
                match allocate(bytes) {
                    Ok(block) => return Ok((block, bytes, is_last_resort)),
                    Err(smaller) => (failed, error) = (bytes, smaller),
                }
            }
        }
    }
    error.largest = member.account.largest();
    Err(error)
}
