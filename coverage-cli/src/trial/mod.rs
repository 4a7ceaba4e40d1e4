//! A trial: one run of the user's command with one thing changed, and what it left to be judged.

mod budget;
pub mod kept;
mod launch;
pub mod narrow;
pub mod output;
pub mod replay;
mod stdin;
mod strays;

pub use budget::{Budget, Progress, time};
pub use launch::{Ending, Interrupt, Launch, Outcome, Runner, Streams};
