//! `publish`: add a run to a static site with history.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use retry_coverage::format::text::visible;

use crate::analysis::{Analysis, Options};
use crate::console;
use crate::exit::Exit;
use crate::load::Inputs;
use crate::publish::{self, Published, Revision};
use crate::settings::Settings;
use crate::table::Table;
use crate::verdicts;
use crate::view::diff;
use crate::words::counted;

const KEEP: NonZeroUsize = NonZeroUsize::new(30).unwrap();

/// Add a run to a static site with a trend chart, a badge and earlier reports
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  retry-coverage publish out.csv --site public
  retry-coverage publish shards/*.csv --site public --keep 90 --commit \"$(git rev-parse HEAD)\"")]
pub struct Args {
    #[command(flatten)]
    inputs: Inputs,
    /// The site's folder, which is made if it is missing
    #[arg(long, value_name = "DIR")]
    site: PathBuf,
    /// How many runs the site keeps, this one included [default: 30]
    #[arg(long, value_name = "N", env = "RETRY_COVERAGE_KEEP")]
    keep: Option<NonZeroUsize>,
    /// The commit that was tested [default: $GITHUB_SHA or $CI_COMMIT_SHA]
    #[arg(long, value_name = "SHA")]
    commit: Option<String>,
    /// Its branch or tag [default: $GITHUB_REF_NAME or $CI_COMMIT_REF_NAME]
    #[arg(long, value_name = "NAME")]
    r#ref: Option<String>,
    #[command(flatten)]
    verdicts: verdicts::Files,
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<Exit> {
        let rows = self.inputs.load()?;
        let mut data = rows.clone().into();
        self.options.cover([&mut data], settings)?;
        let proofs = self.verdicts.load(&self.inputs.files)?;
        let analysis = Analysis::with_verdicts(&data, &self.options, settings, proofs)?;
        let commit = given_or(self.commit, ["GITHUB_SHA", "CI_COMMIT_SHA"]);
        let r#ref = given_or(self.r#ref, ["GITHUB_REF_NAME", "CI_COMMIT_REF_NAME"]);

        let keep = self.keep.or(settings.publish.keep).unwrap_or(KEEP);
        let compare = |earlier: Table| {
            let mut earlier = earlier.into();
            self.options.cover([&mut earlier], settings)?;
            let growth = diff::GROWTH.parse().map_err(anyhow::Error::msg)?;
            diff::changes(
                &Analysis::new(&earlier, &self.options, settings)?,
                &analysis,
                growth,
                settings.check,
            )
        };
        let Published { id, badge, alerts, entrance, runs } = publish::add_run(
            &self.site,
            &rows,
            &analysis,
            compare,
            Revision { commit, r#ref },
            keep,
        )?;
        alerts.iter().for_each(console::warn);
        console::print(&format!(
            "Published run {id} ({badge}). {} shows {}\n",
            visible(&entrance.to_string_lossy()),
            counted(runs as u64, "run")
        ))?;
        Ok(Exit::Fine)
    }
}

fn given_or(flag: Option<String>, variables: [&str; 2]) -> Option<String> {
    let from_ci = variables.into_iter().filter_map(|name| std::env::var(name).ok());
    flag.into_iter().chain(from_ci).find(|value| !value.is_empty())
}
