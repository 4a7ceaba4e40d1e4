//! A campaign of failure injection: find the covered sites, fail each, and judge what happened.

pub mod child;
pub mod runner;
pub mod survey;
pub mod trial;
pub mod verdicts;
