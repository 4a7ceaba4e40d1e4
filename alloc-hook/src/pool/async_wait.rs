//! An async step's waits, which come before its attempts: a request in one cannot wait.

use std::future::poll_fn;

use super::handle::TaskHandle;
use super::state::{Locked, Want};
use super::waiting::{Refusal, Waiting};
use crate::Cause;

/// Tells the pool that a step of the task runs, until this is dropped.
pub(crate) struct AsyncStep<'a>(&'a TaskHandle);

impl<'a> AsyncStep<'a> {
    /// Waits for the step's turn, if others are waiting.
    pub async fn begin(task: &'a TaskHandle) -> Self {
        let step = Self(task);
        step.wait(|state| state.begin_loop(task.id).then_some(0)).await;
        step
    }

    /// Waits until the pool has what the task's last `try_` request lacked.
    pub async fn room(&self) {
        self.wait(|state| state.after_miss(self.0.id)).await;
    }

    /// If the wait ends with no room, the task's next `try_` request that fails says why.
    async fn wait(&self, least: impl FnOnce(&mut Locked<'_>) -> Option<usize>) {
        let TaskHandle { ref shared, id: task, timeout, .. } = *self.0;
        let waiting = {
            let mut state = shared.lock();
            let least = least(&mut state).filter(|_| !state.tasks[task].is_closed);
            let want = |least| Want { task, booking: None, least, most: least, timeout };
            least.and_then(|least| Waiting::join(self.0, state, want(least)).ok())
        };
        let Some(mut waiting) = waiting else { return };
        match poll_fn(|context| waiting.poll(context)).await {
            Err(Refusal::Told(cause @ (Cause::Split | Cause::TimedOut))) => {
                shared.lock().tasks[task].step.wait_ended_by = Some(cause);
            }
            Err(Refusal::OwnSpill(error)) => {
                let _earlier = shared.lock().tasks[task].broken_spill.replace(error);
            }
            _ => {}
        }
    }
}

impl Drop for AsyncStep<'_> {
    fn drop(&mut self) {
        self.0.shared.lock().end_loop(self.0.id);
    }
}
