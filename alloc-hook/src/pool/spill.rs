//! Running a consumer's spill callback, and measuring what that freed.

use std::any::Any;
use std::io;
use std::panic::{self, AssertUnwindSafe};

use super::handle::TaskHandle;
use super::state::{ConsumerId, Reach};
use crate::{Cause, OutOfMemory, ignore};

/// The most spills for one request before it waits or gives up, since consumers may refill as fast.
pub(super) const MOST_SPILLS: u32 = 64;

impl TaskHandle {
    /// Spills consumers, largest first, until one frees something. It takes no grant.
    ///
    /// Returns the net fall in that consumer's bytes: a callback's word is not asked for. An error
    /// or a panic goes on to the caller only if the consumer is this task's.
    pub(super) fn spill(
        &self,
        asking: Option<ConsumerId>,
        reach: Reach,
        wanted: usize,
    ) -> io::Result<usize> {
        // Each call makes its consumer dry, so this only bounds a race with those who undo that.
        let consumers = self.shared.lock().consumers.end();
        for _ in 0..consumers {
            let mut state = self.shared.lock();
            let Some(id) = state.next_to_spill(self.id, reach) else { break };
            let entry = &state.consumers[id];
            let (before, is_own) = (entry.held, entry.task == self.id);
            let Some(consumer) = entry.spill.as_ref().and_then(|spill| spill.upgrade()) else {
                state.forget_spill(id);
                continue;
            };
            state.begin_spill(self.id, asking, id);
            drop(state);

            let call = panic::catch_unwind(AssertUnwindSafe(|| consumer.clone().spill(wanted)));
            let (call, broken) = match call {
                Ok(Err(error)) if !is_own => (Ok(Ok(())), Some(error)),
                Err(panic) if !is_own => (Ok(Ok(())), Some(as_error(panic))),
                call => (call, None),
            };
            let mut state = self.shared.lock();
            let freed = before.saturating_sub(state.consumers[id].held);
            let earlier = broken.and_then(|error| state.break_spill(id, error));
            state.end_spill(asking, id, freed == 0);
            drop(state);
            drop(earlier);
            call.unwrap_or_else(|panic| panic::resume_unwind(panic))?;
            if freed > 0 {
                return Ok(freed);
            }
        }
        Ok(0)
    }

    /// Spills for a step that failed outside the pool. True if that freed something.
    pub fn spill_between_attempts(&self) -> Result<bool, OutOfMemory> {
        let mut state = self.shared.lock();
        state.offer_dry(self.id);
        let broken = state.take_broken_spill(self.id);
        drop(state);
        let freed = broken.map_or_else(|| self.spill(None, Reach::OwnTask, usize::MAX), Err);
        freed.map(|freed| freed > 0).map_err(|source| self.spill_failed(0, source))
    }

    pub(super) fn spill_failed(&self, bytes: usize, source: io::Error) -> OutOfMemory {
        self.error(bytes, Cause::SpillFailed).with_source(source)
    }
}

fn as_error(panic: Box<dyn Any + Send>) -> io::Error {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let message = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("no message");
    ignore(|| io::Error::other(format!("the spill callback panicked: {message}")))
}
