//! Handles to a task's and a consumer's part of the pool's state, which stays while one refers to it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use super::state::{ConsumerId, Shared, Spill, TaskId};
use crate::ambient::ScopeOrigin;
use crate::out_of_memory::Largest;
use crate::{Cause, OutOfMemory, dispatch, ignore};

/// A task's entry.
#[derive(Debug)]
pub(crate) struct TaskHandle {
    pub(super) shared: Arc<Shared>,
    pub(super) id: TaskId,
    pub(super) timeout: Duration,
}

impl TaskHandle {
    pub(super) fn open(shared: Arc<Shared>, timeout: Duration) -> Arc<Self> {
        ignore(|| {
            let id = shared.lock().open_task();
            Arc::new(Self { shared, id, timeout })
        })
    }

    pub fn largest(&self) -> Largest {
        self.shared.lock().largest()
    }

    pub(super) fn error(&self, bytes: usize, cause: Cause) -> OutOfMemory {
        let mut error = OutOfMemory::new(self.shared.kind, bytes).because(cause);
        error.largest = self.largest();
        error
    }

    /// Tells the recorder what a rollback of the scope could not free.
    #[inline]
    pub fn entering(&self, scope: ScopeOrigin) {
        if dispatch::is_recording() {
            let bytes = self.shared.lock().tasks[self.id].unspillable;
            dispatch::holding(self.shared.kind, bytes, Some(&scope));
        }
    }
}

impl Drop for TaskHandle {
    fn drop(&mut self) {
        let _entry = self.shared.lock().remove_task(self.id);
    }
}

/// A consumer's entry. Grants refer to this, and not to the spill callback, which may own them.
#[derive(Debug)]
pub(super) struct ConsumerHandle {
    pub task: Arc<TaskHandle>,
    pub id: ConsumerId,
    pub name: Arc<str>,
}

impl ConsumerHandle {
    pub fn open(task: Arc<TaskHandle>, name: &str, spill: Option<Weak<dyn Spill>>) -> Arc<Self> {
        let name: Arc<str> = name.into();
        let id = task.shared.lock().open_consumer(task.id, name.clone(), spill);
        let handle = Arc::new(Self { task, id, name });
        handle.shared().lock().consumers[id].handle = Some(handle.clone());
        handle
    }

    #[inline]
    pub fn shared(&self) -> &Shared {
        &self.task.shared
    }
}

impl Drop for ConsumerHandle {
    fn drop(&mut self) {
        self.shared().lock().remove_consumer(self.id);
    }
}
