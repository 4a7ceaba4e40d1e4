//! Paths from the root of the Git repository, which is where GitHub looks for them.

use std::path::PathBuf;

use retry_coverage::format::frame::{Frame, dependency};

use crate::analysis::Analysis;
use crate::project::checkout::Checkout;

pub struct Repository {
    checkout: Option<Checkout>,
    prefix: PathBuf,
}

impl Repository {
    pub fn of(analysis: &Analysis<'_>) -> Self {
        Self::holding(&analysis.frames)
    }

    pub fn holding(frames: &[Frame<'_>]) -> Self {
        let checkout = Checkout::of(frames);
        Self {
            prefix: checkout.as_ref().map(Checkout::in_repository).unwrap_or_default(),
            checkout,
        }
    }

    /// A dependency's path stays as it is.
    pub fn path(&self, function: &str, file: &str) -> String {
        let found = self.checkout.as_ref().and_then(|checkout| checkout.find(function, file));
        match found
            .or_else(|| dependency(file).is_none().then(|| file.trim_start_matches('/').into()))
        {
            Some(path) => self.prefix.join(path).to_string_lossy().into_owned(),
            None => file.to_owned(),
        }
    }
}
