//! Rows as files hold them: read, merged, saved, and turned into a [`Run`](crate::model::Run).

mod collector;
mod csv;
mod into_run;
mod merged;
pub mod placeholder;
mod read;
mod save;
pub mod spark_rapids;

pub use collector::Collector;
pub use csv::{Found, NOT_LINKED};
pub use merged::Table;
pub use read::read_csv;
pub use save::{check_is_replaceable, save, suggest_gzip};
