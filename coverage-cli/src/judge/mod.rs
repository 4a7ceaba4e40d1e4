//! Judging what a recorder wrote: whose each frame is, and which are test code.
//!
//! A recorder knows only what binaries say. Its rows carry the folder that they were recorded in, and
//! they keep it until the project is there to be asked. A judged row stands alone.

mod frames;
mod iterators;
mod journals;
mod native;
mod projects;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Result, ensure};
use retry_coverage::format::frame::{Frame, SEPARATOR};
use retry_coverage::format::row::{Row, Status};

use crate::console;
use crate::impl_name::has_arguments;
use crate::model::Source;
use crate::project::git::git;
use crate::project::{Origin, Project};
use crate::table::{Collector, Table};
use crate::words::few;
use frames::{Age, Judged};
pub use journals::{Resolved, cache_folder};
pub use native::is_named_for_tests;

/// The table of all that was collected, judged wherever its project can be found.
pub fn finish(collector: Collector) -> Result<Table> {
    collector.finish(|root, table| {
        judge(root, table).unwrap_or_else(|error| {
            console::warn(format_args!("cannot judge a recording: {error:#}"));
            Vec::new()
        })
    })
}

/// Gives the rows that say what it found. If it fails, the table is as it was.
fn judge(root: &str, table: &mut Table) -> Result<Vec<Row<'static>>> {
    let details =
        |status| table.rows.iter().filter(move |it| it.status == Ok(status)).map(|it| &*it.detail);
    let origin = Origin {
        root: root.into(),
        build_folders: details(Status::BuiltIn).map(Into::into).collect(),
    };
    let micros = details(Status::RanAt).filter_map(|it| it.strip_suffix("us")?.parse().ok()).min();
    let ran = micros.and_then(|micros| UNIX_EPOCH.checked_add(Duration::from_micros(micros)));
    let recorded = Vec::from_iter(table.frames.iter().map(|text| Frame::parse(text)));
    let files = BTreeSet::from_iter(recorded.iter().filter_map(|frame| frame.file));

    let (judged, rows) = projects::with(&origin, &files, |project| {
        let age = age(project, ran);
        if age == Age::Unknown {
            ensure!(
                is_same_project(project, &recorded),
                "its source was in {root}, and the project here is another"
            );
        }
        let mut judged = frames::judge(project, &recorded, age);
        native::mark_tests(
            &mut judged,
            table.rows.iter().filter(|it| it.is_call_stack()).map(|it| &*it.stack),
        );
        let packages = BTreeSet::from_iter(table.rows.iter().map(|row| &*row.witness.package));
        let mut rows = source_rows(project, &judged, &packages, age);
        rows.extend(impl_rows(&judged).chain(doubts(&judged, age, root)));
        Ok((judged, rows))
    })?;
    table.rows.retain(|row| !matches!(row.status, Ok(Status::BuiltIn | Status::RanAt)));
    for row in &mut table.rows {
        row.root = None;
        row.is_blame_unknown =
            row.is_call_stack() && iterators::is_blame_unknown(&judged, &row.stack);
    }
    (table.frames, table.is_test) =
        judged.into_iter().map(|it| (it.text.into(), it.is_test)).unzip();
    Ok(rows)
}

/// The times of files mean something only in the very checkout that was recorded.
fn age(project: &Project, ran: Option<SystemTime>) -> Age {
    let made = project.root.metadata().and_then(|folder| folder.created()).ok();
    match ran {
        None => Age::JustRecorded,
        Some(ran) if project.is_in_place() && made.is_none_or(|made| made <= ran) => {
            Age::RecordedAt(ran)
        }
        Some(_) => Age::Unknown,
    }
}

/// Any two Rust projects have files of the same names, but not crates.
fn is_same_project(project: &Project, frames: &[Frame<'_>]) -> bool {
    let paths =
        frames.iter().filter_map(|frame| frame.function.trim_start_matches('<').split_once("::"));
    project.builds_any(&paths.map(|(first, _)| first).collect())
}

fn source_rows(
    project: &Project,
    frames: &[Judged],
    packages: &BTreeSet<&str>,
    age: Age,
) -> Vec<Row<'static>> {
    let files = BTreeSet::from_iter(frames.iter().filter_map(|frame| frame.source.as_deref()));
    let row = |(path, file): (String, std::path::PathBuf)| {
        let content = std::fs::read(&file).ok().filter(|_| !age.has_changed(&file));
        Row::event(
            Status::Source,
            Source { path, checksum: content.map(|it| Source::checksum_of(&it)) }.to_text(),
        )
    };
    let commit = git(&project.root, &["rev-parse", "--verify", "HEAD"]).ok();
    let commit = commit.map(|id| Row::event(Status::Commit, id));
    project.sources(&files, packages).into_iter().map(row).chain(commit).collect()
}

/// For each `impl` header that is a part of its functions' identity, the frames written under it.
fn impl_rows(frames: &[Judged]) -> impl Iterator<Item = Row<'static>> {
    // A plain header serves only to tell an inlined function, whose name is bare, from its namesakes.
    let has_bare_names =
        frames.iter().any(|it| it.outline.is_some() && !it.frame().function.contains("::"));
    let mut by_header = BTreeMap::<_, BTreeSet<_>>::new();
    for frame in frames {
        let header = frame
            .outline
            .as_ref()
            .zip(frame.frame().line)
            .and_then(|(it, line)| it.impl_header(line));
        if let Some(header) = header.filter(|header| has_bare_names || has_arguments(header)) {
            by_header.entry(header).or_default().insert(frame.text.as_str());
        }
    }
    by_header.into_iter().map(|(header, frames)| Row {
        call_stack: Vec::from_iter(frames).join(SEPARATOR).into(),
        ..Row::event(Status::Impl, header.to_owned())
    })
}

/// What the judging had to leave open.
fn doubts(frames: &[Judged], age: Age, root: &str) -> impl Iterator<Item = Row<'static>> {
    let is_rust = |file: &Path| file.extension() == Some("rs".as_ref());
    let unread = frames
        .iter()
        .filter(|it| it.outline.is_none() && it.source.as_deref().is_some_and(is_rust));
    let unread =
        BTreeSet::from_iter(unread.filter(|it| !it.is_test).filter_map(|it| it.frame().file));
    let unread = (!unread.is_empty()).then(|| {
        format!(
            "test code counts as the product's in files that have changed since the run or do not parse: {}; record again",
            few(unread)
        )
    });
    let elsewhere = (age == Age::Unknown).then(|| {
        format!(
            "rows that were recorded in {root} were judged in another checkout, and nothing shows that its source is the same; record with `retry-coverage run`, which judges as it saves"
        )
    });
    unread.into_iter().chain(elsewhere).map(|message| Row::event(Status::Warning, message))
}
