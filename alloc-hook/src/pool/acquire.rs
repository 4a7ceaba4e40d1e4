//! Getting a grant: take it, or spill, or wait, or be told to give way.

use std::sync::Arc;

use super::grant::Grant;
use super::handle::ConsumerHandle;
use super::spill::MOST_SPILLS;
use super::state::{Locked, Reach, Site, Want};
use super::waiting::{Refusal, Waiting};
use crate::{Cause, OutOfMemory, dispatch};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Wait {
    Blocking,
    Never,
}

impl ConsumerHandle {
    /// As much of `least..=most` as spilling makes room for. It waits only for the least.
    #[inline(always)]
    pub fn acquire(
        self: &Arc<Self>,
        (least, most): (usize, usize),
        wait: Wait,
        site: Site,
    ) -> Result<Grant, OutOfMemory> {
        // The common case comes back in registers. Copying a whole result costs as much as the lock.
        match self.take_at_once(most, site) {
            Some(account) => Ok(Grant::new(self, account, most)),
            None => self.conclude(least, self.compete((least, most), wait, site)),
        }
    }

    /// Gives the account that the bytes were booked to.
    #[inline(never)]
    fn take_at_once(&self, bytes: usize, site: Site) -> Option<usize> {
        let (mut state, task) = (self.shared().lock(), self.task.id);
        state.begin_request(task);
        let entry = &state.tasks[task];
        // An async loop has told the recorder already.
        let unspillable = (!entry.step.is_async()).then_some(entry.unspillable);
        let is_routine = !self.is_closed(&state) && entry.broken_spill.is_none();
        let fits = is_routine && state.room_at_once(task) >= bytes;
        let account = state.account(self.id, site).ok().filter(|_| fits);
        if let Some(account) = account {
            state.take(self.id, account, bytes);
            state.serve();
        }
        drop(state);
        unspillable.inspect(|&bytes| dispatch::holding(self.shared().kind, bytes, None));
        account
    }

    #[inline]
    pub fn is_closed(&self, state: &Locked<'_>) -> bool {
        state.tasks[self.task.id].is_closed || state.consumers[self.id].is_cancelled
    }

    #[inline(never)]
    fn compete(
        &self,
        (least, most): (usize, usize),
        wait: Wait,
        site: Site,
    ) -> Result<(usize, usize), Refusal> {
        let mut state = self.shared().lock();
        let (task, most, mut has_spilled) = (self.task.id, most.min(state.limit), false);
        let account = state.account(self.id, site).or(Err(Refusal::Told(Cause::Allocator)))?;
        // A callback may free a page at a time, so only spills that gain nothing are counted.
        let (mut most_free, mut in_vain) = (state.free(), 0);
        state.offer_dry(task);
        let can_wait = loop {
            if self.is_closed(&state) {
                return Err(Refusal::Told(Cause::Closed));
            } else if least > state.limit {
                return Err(Refusal::Told(Cause::TooLarge));
            }
            let is_nested = state.is_nested(self.id);
            let is_own_work = !is_nested || state.is_interrupted(self.id);
            if is_own_work && let Some(error) = state.take_broken_spill(task) {
                return Err(Refusal::OwnSpill(error));
            }
            let can_wait = wait == Wait::Blocking && is_own_work;
            // What it frees goes to those who wait. So it frees once, and joins them.
            let is_behind = can_wait
                && has_spilled
                && !state.line.is_empty()
                && state.tasks[task].held.saturating_add(least) <= state.limit;
            if is_nested
                || is_behind
                || in_vain == MOST_SPILLS
                || state.free() >= most
                || state.next_to_spill(task, Reach::OverShare).is_none()
            {
                break can_wait;
            }
            let lacking = most - state.free();
            drop(state);
            self.task.spill(Some(self.id), Reach::OverShare, lacking).map_err(Refusal::OwnSpill)?;
            (state, has_spilled) = (self.shared().lock(), true);
            in_vain += u32::from(state.free() <= most_free);
            most_free = most_free.max(state.free());
        };
        let room = match can_wait {
            true => state.room_at_once(task),
            // It need not wait its turn either. But an async step has had one, and so have others.
            false if state.tasks[task].step.is_async() => state.room_for(task),
            false => state.free(),
        };
        if room >= least {
            state.take(self.id, account, room.min(most));
            state.serve();
            return Ok((account, room.min(most)));
        } else if !can_wait {
            return Err(Refusal::Told(state.miss(self.id, least)));
        } else if let Some(cause) = state.refuse_hopeless(task, least) {
            return Err(Refusal::Told(cause));
        }
        let (booking, timeout) = (Some((self.id, account)), self.task.timeout);
        let want = Want { task, booking, least, most, timeout };
        Ok((account, Waiting::join(&self.task, state, want)?.block()?))
    }

    #[inline(never)]
    fn conclude(
        self: &Arc<Self>,
        least: usize,
        outcome: Result<(usize, usize), Refusal>,
    ) -> Result<Grant, OutOfMemory> {
        match outcome {
            Ok((account, bytes)) => Ok(Grant::new(self, account, bytes)),
            Err(Refusal::OwnSpill(source)) => Err(self.task.spill_failed(least, source)),
            Err(Refusal::Told(Cause::SpillFailed)) => {
                let source = self.shared().lock().take_broken_spill(self.task.id);
                let error = self.task.error(least, Cause::SpillFailed);
                Err(source.into_iter().fold(error, OutOfMemory::with_source))
            }
            Err(Refusal::Told(cause)) => Err(self.task.error(least, cause)),
        }
    }
}
