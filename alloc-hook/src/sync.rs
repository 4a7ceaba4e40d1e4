//! The pool's locks and threads. A test compiles the pool against a model checker's in their place.

pub(crate) use std::sync::{Condvar, Mutex, MutexGuard};
pub(crate) use std::thread::{ThreadId, current as current_thread};
