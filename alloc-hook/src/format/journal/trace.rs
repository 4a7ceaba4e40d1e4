//! The records that a process writes only under `retry-coverage damage`.

use super::wire::{Wire, wire_struct};

wire_struct!(
    /// A file, standard input, or the bytes of one call of `mark_input`.
    #[derive(Debug)]
    Input {
        /// A hash of the name.
        by_name: u64,
        /// A hash of the stack that first read it, and of how many inputs that stack had been first to
        /// read. Unlike a temporary name, it is the same in every run.
        by_order: u64,
        name: Vec<u8>,
    }
);

wire_struct!(
    /// In a trial, only a read that was changed.
    #[derive(Debug)]
    Reading {
        /// [`Input::by_order`].
        input: u64,
        key: u32,
        thread: u32,
        offset: u64,
        length: u64,
        /// The first of them. A trial has none.
        bytes: Vec<u8>,
    }
);

wire_struct!(
    /// A request after a read. In a trial, only one that passed a bound.
    #[derive(Debug)]
    Asking {
        key: u32,
        thread: u32,
        size: u64,
    }
);

#[derive(Debug)]
pub enum Step {
    Reading(Reading),
    Asking(Asking),
}
