//! The projects that were found so far. A campaign of `inject` judges every trial, and asks Cargo once.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use anyhow::Result;

use crate::project::{Origin, Project};

static PROJECTS: Mutex<Vec<(Origin, Project)>> = Mutex::new(Vec::new());

/// `files` are as for [`Project::find`].
pub fn with<T>(
    origin: &Origin,
    files: &BTreeSet<&str>,
    work: impl FnOnce(&Project) -> Result<T>,
) -> Result<T> {
    let mut known = PROJECTS.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some((_, project)) = known.iter().find(|(it, _)| it == origin) {
        return work(project);
    }
    let project = Project::find(origin, files)?;
    let outcome = work(&project);
    // A recording with none of the project's files finds no root.
    known.extend(project.root.is_dir().then(|| (origin.clone(), project)));
    outcome
}
