//! The published website: each run's report, their history, a trend chart and a badge.

mod alerts;
mod badge;
mod chart;
mod draft;
mod history;
mod overview;

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use retry_coverage::format::text::visible;

use crate::analysis::Analysis;
use crate::project::checkout::Checkout;
use crate::table::{self, Table};
use crate::view::diff::Changes;
use crate::view::listing::Listing;
use crate::view::page::{self, Publication};
use crate::{console, files, load, view};
use badge::Badge;
use draft::Lock;
use history::{History, Run};

/// Everything that changes between runs is in this folder, so one rename replaces all of it.
const FOLDER: &str = "coverage";
const INDEX: &str = "index.html";
const BADGE: &str = "badge.svg";
const HISTORY: &str = "history.json";
const LATEST: &str = "latest";
const RUNS: &str = "runs";
const DATA: &str = "data.csv.gz";

/// The website's front page, which is the same for every run, and the words by which it is known to be ours.
const ENTRANCE: &str = include_str!("entrance.html");
const SIGNATURE: &str = r#"<meta name="generator" content="retry-coverage publish">"#;

/// What was tested.
pub struct Revision {
    pub commit: Option<String>,
    pub r#ref: Option<String>,
}

pub struct Published {
    pub id: u32,
    /// What the badge says.
    pub badge: String,
    /// What the front page warns of.
    pub alerts: Vec<String>,
    /// The front page.
    pub entrance: PathBuf,
    /// How many runs the website now has.
    pub runs: usize,
}

/// Adds a run to the website in `root`, and drops the oldest beyond `keep`.
///
/// `rows` are as they were recorded. `compare` gives what has changed since an earlier run's.
pub fn add_run(
    root: &Path,
    rows: &Table,
    analysis: &Analysis<'_>,
    compare: impl Fn(Table) -> Result<Changes>,
    Revision { commit, r#ref }: Revision,
    keep: NonZeroUsize,
) -> Result<Published> {
    let lock = Lock::take(root)?;
    let (entrance, folder) = (root.join(INDEX), root.join(FOLDER));
    check_is_ours(&entrance)?;
    let mut history = History::open(&folder)?;
    let id = history.free_id(&folder)?;
    let mut run = Run::new(id, analysis, commit, r#ref);
    let since = changes_since(&history, &folder, compare);
    let lacks = since.as_ref().filter(|(_, changes)| !changes.lacks.is_empty());
    run.note_lacks(lacks.map_or(&[], |(_, changes)| &changes.lacks), history.runs());
    let badge = Badge::of(&run, history.runs(), analysis.aborts.len(), lacks.is_some());
    let alerts =
        alerts::of(&run, history.runs(), lacks.map(|(id, changes)| (*id, &*changes.lacks)));
    let publication = Publication {
        id,
        time: run.time.strftime("%Y-%m-%d %H:%M UTC").to_string(),
        commit: run.commit.as_deref().map(|commit| visible(commit).into_owned()),
        data_file: DATA,
        since,
    };
    let dropped = history.add(run, keep);

    let mut replaced = [INDEX, BADGE, HISTORY, LATEST].map(PathBuf::from).to_vec();
    replaced.extend(dropped.iter().map(|run| history::folder_of_run(run.id)));
    let draft = lock.draft_without(&replaced)?;
    let (new, report) = (draft.path(), draft.path().join(history::folder_of_run(id)));
    view::write_all(analysis, &Listing::default(), Some(&publication), &report)?;
    table::save(rows, &report.join(DATA))?;
    draft::link_all(&report, &new.join(LATEST), &[])?;
    let project = page::project(analysis, Checkout::of(&analysis.frames).as_ref());
    files::write_text(
        &new.join(INDEX),
        &overview::render(&project, history.runs(), &alerts, &publication)?,
    )?;
    files::write_text(&new.join(BADGE), &badge.svg())?;
    history.save(new)?;
    draft.commit()?;
    if files::read_text(&entrance).ok().as_deref() != Some(ENTRANCE) {
        files::write_text(&entrance, ENTRANCE)?;
    }
    Ok(Published { id, badge: badge.text, alerts, entrance, runs: history.runs().len() })
}

/// Against the last whole run that saw anything, or else the last. Release 1 kept no data to compare with.
fn changes_since(
    history: &History,
    folder: &Path,
    compare: impl Fn(Table) -> Result<Changes>,
) -> Option<(u32, Changes)> {
    let data = |run: &Run| folder.join(history::folder_of_run(run.id)).join(DATA);
    let kept = history.runs().iter().filter(|run| data(run).is_file());
    let before = kept.max_by_key(|run| (run.is_whole() && !run.kinds.is_empty(), run.id))?;
    let changes = console::without_warnings(|| compare(load::load(&[data(before)])?));
    let warn =
        |error| console::warn(format_args!("cannot compare with run {}: {error:#}", before.id));
    Some((before.id, changes.map_err(warn).ok()?))
}

/// Someone else's front page is an error.
fn check_is_ours(entrance: &Path) -> Result<()> {
    ensure!(
        entrance.symlink_metadata().is_err()
            || files::read_text(entrance).is_ok_and(|text| text.contains(SIGNATURE)),
        "{} was not written by `publish`, and stays as it is; give --site a folder of its own, such as {}",
        entrance.display(),
        entrance.with_file_name("retry-coverage").display()
    );
    Ok(())
}
