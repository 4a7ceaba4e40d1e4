//! The pool's locks. A test compiles the pool against a model checker's in their place.

pub(crate) use std::sync::{Condvar, Mutex, MutexGuard};
