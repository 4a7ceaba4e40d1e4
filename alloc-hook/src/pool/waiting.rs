//! A place in the pool's line, as a thread or a future holds it.

use std::io;
use std::task::{Context, Poll};
use std::time::Instant;

use super::handle::TaskHandle;
use super::state::{Alarm, Locked, TICK, WaiterId, Want};
use crate::sync::{current_thread, park_timeout};
use crate::{Cause, ignore};

/// Why a request got nothing.
pub(super) enum Refusal {
    Told(Cause),
    OwnSpill(io::Error),
}

/// Dropping it gives up the place, and any bytes that were handed to it and not collected.
pub(super) struct Waiting<'a> {
    task: &'a TaskHandle,
    want: Want,
    /// `None` once the outcome is collected.
    id: Option<WaiterId>,
}

impl<'a> Waiting<'a> {
    pub fn join(task: &'a TaskHandle, mut state: Locked<'a>, want: Want) -> Result<Self, Refusal> {
        let id = state.join_line(want).or(Err(Refusal::Told(Cause::Allocator)))?;
        Ok(Self { task, want, id: Some(id) })
    }

    /// Does what the waiter can do now. It is pending with the lock held.
    fn advance(&mut self, id: WaiterId) -> Result<Result<usize, Refusal>, Locked<'a>> {
        loop {
            let mut state = self.task.shared.lock();
            state.time_out(id, Instant::now());
            if let Some(outcome) = state.line.outcome(id) {
                self.id = None;
                let alarm = state.leave_line(id);
                drop(state);
                drop(alarm);
                return Ok(outcome.map_err(Refusal::Told));
            }
            let reach = state.must_spill(id).filter(|_| !state.spills_on_this_thread());
            let Some(reach) = reach else { return Err(state) };
            let lacking = self.want.most.saturating_sub(state.free()).max(1);
            drop(state);
            let asking = self.want.booking.map(|(consumer, _)| consumer);
            if let Err(error) = self.task.spill(asking, reach, lacking) {
                return Ok(Err(Refusal::OwnSpill(error)));
            }
            // What it was to spill may have gone before it got there.
            self.task.shared.lock().serve();
        }
    }

    pub fn block(mut self) -> Result<usize, Refusal> {
        let id = self.id.expect("a wait ends once");
        loop {
            let mut state = match self.advance(id) {
                Ok(outcome) => return outcome,
                Err(state) => state,
            };
            let armed = state.line.arm(id, Alarm::Thread(current_thread()));
            armed.or(Err(Refusal::Told(Cause::Allocator)))?;
            state.serve();
            let left = state.line.time_left(id, Instant::now());
            let is_watchman = state.line.is_watchman(id);
            drop(state);
            park_timeout(if is_watchman { left.min(TICK) } else { left });
            if is_watchman {
                let mut state = self.task.shared.lock();
                state.line.disarm(id);
                state.tick(Instant::now());
            }
        }
    }

    pub fn poll(&mut self, context: &Context<'_>) -> Poll<Result<usize, Refusal>> {
        let id = self.id.expect("a wait ends once");
        let alarm = Alarm::Future(context.waker().clone());
        let mut state = match self.advance(id) {
            Ok(outcome) => return Poll::Ready(outcome),
            Err(state) => state,
        };
        let armed = state.line.arm(id, alarm);
        state.serve();
        let has_timer = std::mem::replace(&mut state.line.has_timer, true);
        drop(state);
        if (has_timer || self.start_timer()) && armed.is_ok() {
            return Poll::Pending;
        }
        Poll::Ready(Err(Refusal::Told(Cause::Allocator)))
    }

    /// std has no timers, so one thread keeps time for the pool until its line is empty.
    fn start_timer(&self) -> bool {
        let shared = self.task.shared.clone();
        let keep_time = move || {
            loop {
                std::thread::sleep(TICK);
                let mut state = shared.lock();
                state.tick(Instant::now());
                if state.line.is_empty() {
                    return state.line.has_timer = false;
                }
            }
        };
        let thread = std::thread::Builder::new().stack_size(256 << 10);
        let has_started = ignore(|| thread.spawn(|| ignore(keep_time))).is_ok();
        if !has_started {
            self.task.shared.lock().line.has_timer = false;
        }
        has_started
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let Some(id) = self.id else { return };
        let mut state = self.task.shared.lock();
        let (outcome, alarm) = (state.line.outcome(id), state.leave_line(id));
        if let (Some((consumer, account)), Some(Ok(bytes))) = (self.want.booking, outcome) {
            state.release(consumer, account, bytes);
        }
        drop(state);
        drop(alarm);
    }
}
