//! `retry-coverage.toml`. A flag beats the environment, which beats this file.

use std::path::Path;

use anyhow::Result;
use serde::Deserialize;

use crate::analysis::Sort;
use crate::exit::Exit;
use crate::files;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub own: Vec<String>,
    pub skip: Vec<String>,
    pub sort: Option<Sort>,
    pub check: crate::gate::limits::Limits,
    pub publish: crate::command::publish::FileSettings,
}

impl Settings {
    pub fn load(given: Option<&Path>) -> Result<Self> {
        let here = std::env::current_dir().unwrap_or_default();
        let nearest = here
            .ancestors()
            .map(|folder| folder.join("retry-coverage.toml"))
            .find(|path| path.exists());
        let Some(path) = given.or(nearest.as_deref()) else { return Ok(Self::default()) };
        let read = || anyhow::Ok(toml::from_str(&files::read_text(path)?)?);
        read().map_err(|error| {
            Exit::Usage.because(format!("cannot use the settings in {}: {error}", path.display()))
        })
    }
}
