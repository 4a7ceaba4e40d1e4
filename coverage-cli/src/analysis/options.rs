//! The flags that decide what a site is, and how sites are ranked.

use anyhow::Result;

use super::health::Health;
use super::named_scopes::NamedScopes;
use crate::load::Inputs;
use crate::model::Run;
use crate::settings::{Settings, Sort};

#[derive(clap::Args)]
#[command(next_help_heading = "Sites")]
pub struct Options {
    /// The crates, paths or functions that are your code [default: the workspace]
    #[arg(long, value_name = "GLOB", env = "RETRY_COVERAGE_OWN")]
    own: Vec<String>,
    /// Allocation helpers to step over, so that their callers are the sites
    #[arg(long, value_name = "GLOB", env = "RETRY_COVERAGE_SKIP")]
    skip: Vec<String>,
    /// The engine's own retry functions. A stack that passes through one is covered
    #[arg(long, value_name = "GLOB", env = "RETRY_COVERAGE_SCOPE")]
    scope: Vec<String>,
    /// What to rank by and draw [default: most]
    #[arg(long, value_name = "WEIGHT", env = "RETRY_COVERAGE_SORT", ignore_case = true)]
    pub(super) sort: Option<Sort>,
    /// Count test code as the product's: in the ranking, the shares and the gates
    #[arg(long, env = "RETRY_COVERAGE_INCLUDE_TESTS", value_parser = clap::builder::BoolishValueParser::new())]
    pub(super) include_tests: bool,
}

impl Options {
    /// Each is the flags', or the settings' where no flag was given.
    pub(super) fn own_and_skip<'a>(
        &'a self,
        settings: &'a Settings,
    ) -> (&'a [String], &'a [String]) {
        let own = if self.own.is_empty() { &settings.own } else { &self.own };
        let skip = if self.skip.is_empty() { &settings.skip } else { &self.skip };
        (own, skip)
    }

    fn scope<'a>(&'a self, settings: &'a Settings) -> &'a [String] {
        if self.scope.is_empty() { &settings.scope } else { &self.scope }
    }

    pub fn named_scopes<'a>(&'a self, settings: &'a Settings) -> Result<NamedScopes<'a>> {
        NamedScopes::new(self.scope(settings))
    }

    /// Applies `--scope` to runs that are to be analysed. Each glob must match in one of them.
    pub fn cover<'a>(
        &self,
        runs: impl IntoIterator<Item = &'a mut Run>,
        settings: &Settings,
    ) -> Result<()> {
        let mut scopes = self.named_scopes(settings)?;
        let mut is_complete = true;
        for run in runs.into_iter().filter(|_| !self.scope(settings).is_empty()) {
            scopes.cover(run);
            is_complete &= Health::of(run).is_complete();
        }
        scopes.tell(is_complete)
    }

    /// Loads one run that is to be analysed.
    pub fn load(&self, inputs: &Inputs, settings: &Settings) -> Result<Run> {
        let mut run = inputs.load()?.into();
        self.cover([&mut run], settings).and(Ok(run))
    }

    /// What decides a site, as flags for a command that must find the same ones.
    pub fn flags(&self, settings: &Settings) -> Vec<String> {
        let (own, skip) = self.own_and_skip(settings);
        let own = own.iter().map(|glob| format!("--own={glob}"));
        let tests =
            (self.include_tests || settings.include_tests).then(|| "--include-tests".into());
        let scopes = self.scope(settings).iter().map(|glob| format!("--scope={glob}"));
        own.chain(skip.iter().map(|glob| format!("--skip={glob}")))
            .chain(scopes)
            .chain(tests)
            .collect()
    }
}
