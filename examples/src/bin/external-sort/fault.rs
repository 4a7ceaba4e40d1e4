//! What can go wrong. Making a fault does not allocate; `main` puts it into words.

use std::io;

use retry_coverage::{OutOfMemory, RetryFailure};

#[derive(Debug)]
pub enum Fault {
    Input(io::Error),
    Spill(io::Error),
    Output(io::Error),
    Thread(io::Error),
    Memory(OutOfMemory),
    /// A step was run again from the wrong state.
    Miscount {
        read: u64,
        written: u64,
    },
}

impl From<RetryFailure<OutOfMemory>> for Fault {
    fn from(failure: RetryFailure<OutOfMemory>) -> Self {
        Self::Memory(failure.into_error())
    }
}
