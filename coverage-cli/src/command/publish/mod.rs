//! `publish`: add a run to a static site with history.

mod badge;
mod chart;
mod draft;
mod history;
mod overview;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use retry_coverage::data::text::visible;

use crate::analysis::{Analysis, Options};
use crate::exit::Exit;
use crate::inject::verdicts;
use crate::input::Inputs;
use crate::settings::Settings;
use crate::view::words::counted;
use crate::{console, files, view};
use badge::Badge;
use draft::Lock;
use history::{History, Run};

const KEEP: NonZeroUsize = NonZeroUsize::new(30).unwrap();

/// Everything that changes between runs is in this folder, so one rename replaces all of it.
const FOLDER: &str = "coverage";
const INDEX: &str = "index.html";
const BADGE: &str = "badge.svg";
const HISTORY: &str = "history.json";
const LATEST: &str = "latest";
const RUNS: &str = "runs";

/// The site's front page, which never changes, and the words by which it is known to be ours.
const ENTRANCE: &str = include_str!("entrance.html");
const SIGNATURE: &str = r#"<meta name="generator" content="retry-coverage publish">"#;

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

/// The `[publish]` table.
#[derive(Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FileSettings {
    keep: Option<NonZeroUsize>,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<Exit> {
        let data = self.inputs.load()?;
        let campaign = self.verdicts.load(&self.inputs.files)?;
        let analysis = Analysis { campaign, ..Analysis::new(&data, &self.options, settings)? };
        let commit = given_or(self.commit, ["GITHUB_SHA", "CI_COMMIT_SHA"]);
        let r#ref = given_or(self.r#ref, ["GITHUB_REF_NAME", "CI_COMMIT_REF_NAME"]);

        let lock = Lock::take(&self.site)?;
        let (entrance, folder) = (self.site.join(INDEX), self.site.join(FOLDER));
        let has_entrance = is_present_and_ours(&entrance)?;
        let mut history = History::open(&folder)?;
        let id = history.free_id(&folder)?;
        let keep = self.keep.or(settings.publish.keep).unwrap_or(KEEP);
        let run = Run::new(id, &analysis, commit, r#ref);
        let badge = Badge::of(&run);
        let dropped = history.add(run, keep);

        let mut replaced = [INDEX, BADGE, HISTORY, LATEST].map(PathBuf::from).to_vec();
        replaced.extend(dropped.iter().map(|run| history::folder_of_run(run.id)));
        let draft = lock.draft_without(&replaced)?;
        let (new, report) = (draft.path(), draft.path().join(history::folder_of_run(id)));
        view::write_all(&analysis, &report)?;
        draft::link_all(&report, &new.join(LATEST), &[])?;
        files::write_text(&new.join(INDEX), &overview::render(history.runs())?)?;
        files::write_text(&new.join(BADGE), &badge.svg())?;
        history.save(new)?;
        draft.commit()?;
        if !has_entrance {
            files::write_text(&entrance, ENTRANCE)?;
        }

        console::print(&format!(
            "Published run {id} ({}). {} shows {}\n",
            badge.text,
            visible(&entrance.to_string_lossy()),
            counted(history.runs().len() as u64, "run")
        ))?;
        Ok(Exit::Fine)
    }
}

fn given_or(flag: Option<String>, variables: [&str; 2]) -> Option<String> {
    let from_ci = variables.into_iter().filter_map(|name| std::env::var(name).ok());
    flag.into_iter().chain(from_ci).find(|value| !value.is_empty())
}

/// Someone else's front page is an error.
fn is_present_and_ours(entrance: &Path) -> Result<bool> {
    let is_present = entrance.symlink_metadata().is_ok();
    ensure!(
        !is_present || files::read_text(entrance).is_ok_and(|text| text.contains(SIGNATURE)),
        "{} was not written by `publish`, and stays as it is; give --site a folder of its own, such as {}",
        entrance.display(),
        entrance.with_file_name("retry-coverage").display()
    );
    Ok(is_present)
}
