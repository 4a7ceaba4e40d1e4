//! A campaign of damaged inputs.
//!
//! `survey` lists the reads and the requests of a first run. `fields` finds the integers that explain a
//! size, and `search` plans changes where none does. `trials` makes one run, `lines` says which line a
//! request belongs to, and `campaign` proves each finding.

mod campaign;
mod fields;
mod lines;
mod search;
mod survey;
mod trials;

pub use campaign::find;
pub use survey::Survey;
pub use trials::Trials;
