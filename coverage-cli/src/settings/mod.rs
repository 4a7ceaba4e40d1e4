//! `retry-coverage.toml`. A flag beats the environment, which beats this file.

mod allocator;
mod limits;
mod sort;
pub mod written;

use std::num::NonZeroUsize;
use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use crate::exit::Exit;
use crate::files;
pub use allocator::Allocator;
pub use limits::{Factor, Limits, Percent, Size};
pub use sort::Sort;

pub const FILE: &str = "retry-coverage.toml";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub own: Vec<String>,
    pub skip: Vec<String>,
    pub scope: Vec<String>,
    #[serde(deserialize_with = "written::some")]
    pub preload: Option<bool>,
    pub leave_out: Vec<String>,
    #[serde(deserialize_with = "written::some")]
    pub sort: Option<Sort>,
    #[serde(deserialize_with = "written::value")]
    pub include_tests: bool,
    pub allocator: Vec<Allocator>,
    pub check: Limits,
    pub damage: Damage,
    pub publish: Publish,
}

/// The `[damage]` table.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Damage {
    pub threshold: Option<Size>,
}

/// The `[publish]` table.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Publish {
    #[serde(deserialize_with = "written::some")]
    pub keep: Option<NonZeroUsize>,
}

impl Settings {
    pub fn load(given: Option<&Path>) -> Result<Self> {
        let here = std::env::current_dir().unwrap_or_default();
        let nearest = here.ancestors().map(|folder| folder.join(FILE)).find(|path| path.exists());
        let Some(path) = given.or(nearest.as_deref()) else { return Ok(Self::default()) };
        let read = || anyhow::Ok(toml::from_str(&files::read_text(path)?)?);
        read().map_err(|error| {
            Exit::Usage.because(format!("cannot use the settings in {}: {error}", path.display()))
        })
    }
}
