//! A trial: one run of the user's command with one thing changed, and what it left to be judged.

mod launch;
pub mod narrow;
pub mod output;
mod stdin;
mod strays;

pub use launch::{Ending, Interrupt, Launch, Outcome, Runner, Streams};
