//! Which sites the terminal and the summary list.

use retry_coverage::format::row::OnFailure;

use crate::analysis::site::Site;

pub const TOP: usize = 10;

#[derive(clap::Args, Default)]
pub struct Listing {
    /// How many sites of each kind to print [default: 10, or all with --on-failure]
    #[arg(long, value_name = "N")]
    top: Option<usize>,
    /// List only the sites that do this when an allocation fails
    #[arg(long, value_name = "OUTCOME")]
    on_failure: Option<Outcome>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Outcome {
    /// The process is killed
    Aborts,
    /// The caller gets an error or null
    Returns,
    /// An exception is thrown
    Throws,
    /// The stack does not tell
    Unknown,
}

impl Listing {
    pub fn top(&self) -> usize {
        self.top.unwrap_or(if self.on_failure.is_some() { usize::MAX } else { TOP })
    }

    pub fn only(&self) -> Option<OnFailure> {
        self.on_failure.map(|outcome| match outcome {
            Outcome::Aborts => OnFailure::Aborts,
            Outcome::Returns => OnFailure::Returns,
            Outcome::Throws => OnFailure::Throws,
            Outcome::Unknown => OnFailure::Unknown,
        })
    }

    pub fn shows(&self, site: &Site<'_>) -> bool {
        self.only().is_none_or(|only| site.on_failure == only)
    }
}
