//! A campaign of failure injection: find the lines that allocate, fail each, and judge what happened.

pub mod child;
mod endings;
mod runner;
mod stdin;
pub mod survey;
pub mod targets;
pub mod trial;
