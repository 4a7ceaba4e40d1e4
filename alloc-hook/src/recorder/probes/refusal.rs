//! Whether a request must fail: because a test asks, `inject` or `damage` chose it, or it would pass the limit.

use std::cell::Cell;

use super::tracking::{self, Fallible};
use super::{injection, limit};
use crate::preloaded::{Ask, Source};
use crate::recorder::runtime::mode;
use crate::{Cause, Kind, OutOfMemory, preloaded};

thread_local! {
    /// What a test asked the retry loop to do about the request that was just failed.
    static FORCED: Cell<Option<Cause>> = const { Cell::new(None) };
    /// Whether the engine has asked about the block that it will report next.
    static HAS_ASKED: Cell<bool> = const { Cell::new(false) };
}

pub fn take_forced() -> Option<Cause> {
    FORCED.take()
}

/// For a request to the global allocator. Only `inject` fails one that shrinks a block.
#[cold]
pub fn of_heap(ask: Ask) -> bool {
    !injection::is_exempt()
        && (ask.growth > 0 && by_test(Fallible::Unknown).is_some()
            || by_command(ask)
            || preloaded::calls().is_some_and(|calls| (calls.refuses)(ask)))
}

/// For a request to a pool or another allocator. A pool asks before it spills or recovers, so
/// that the failure reaches the step.
#[inline(always)]
pub fn check(ask: Ask) -> Result<(), OutOfMemory> {
    if !mode::get().may_refuse() || injection::is_exempt() {
        return Ok(());
    }
    let refusal = by_test(Fallible::Yes).or_else(|| by_command(ask).then_some(Cause::Allocator));
    if ask.source == Source::Engine {
        HAS_ASKED.set(refusal.is_none());
    }
    refusal.map_or(Ok(()), |cause| Err(OutOfMemory::new(ask.kind, ask.size).because(cause)))
}

/// Call it after a block of the engine's or of CUDA's is added, which is too late to refuse it.
#[inline]
pub fn block_added(kind: Kind, size: usize) {
    if mode::get().may_refuse() {
        injection::reported(kind, size, HAS_ASKED.get());
        if !HAS_ASKED.take() {
            limit::too_late(kind);
        }
    }
}

fn by_test(fallible: Fallible) -> Option<Cause> {
    tracking::refusal(fallible)
        .inspect(|&cause| FORCED.set(Some(cause).filter(|&cause| cause != Cause::Allocator)))
}

fn by_command(ask: Ask) -> bool {
    #[cfg(retry_coverage_preload)]
    if super::damage::refuses(ask).is_some() {
        return true;
    }
    injection::by_plan(ask.kind, ask.size).is_some() || ask.growth > 0 && limit::refuses(ask)
}
