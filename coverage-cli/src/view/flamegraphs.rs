//! Each kind's uncovered stacks, as SVG, speedscope JSON, folded text and pprof.

use std::path::Path;

use anyhow::Result;
use retry_coverage::Kind;
use retry_coverage::data::KINDS;
use retry_coverage_flamegraph::{Frame, Profile, Unit, Weight};

use crate::analysis::{Analysis, Sort};
use crate::dataset::Entry;
use crate::files;

/// The root of the stacks that have no site.
pub const FOREIGN: &str = "[no frame of your own]";

/// A kind's uncovered stacks, and the row of each.
pub fn profile<'a>(analysis: &Analysis<'a>, kind: Kind) -> (Profile<'a>, Vec<&'a Entry>) {
    let known = analysis.frames.iter().map(|frame| Frame {
        function: frame.function,
        file: frame.file,
        line: frame.line,
    });
    let frames: Vec<_> =
        known.chain([Frame { function: FOREIGN, file: None, line: None }]).collect();
    let at_sites =
        analysis.sites_of(kind).flat_map(|site| &site.members).map(|member| (None, member.entry));
    let foreign = analysis
        .foreign
        .iter()
        .filter(|entry| entry.kind == kind)
        .map(|&entry| (Some(frames.len() as u32 - 1), entry));
    let (stacks, entries) = (at_sites.chain(foreign))
        .map(|(root, entry)| {
            (root.into_iter().chain(entry.stack.iter().rev().map(|id| id.0)).collect(), entry)
        })
        .unzip();
    let state = if analysis.health.is_complete() { "" } else { " (incomplete data)" };
    (Profile { title: format!("Uncovered {kind} allocations{state}"), frames, stacks }, entries)
}

pub fn weight(sort: Sort, entries: &[&Entry]) -> Weight {
    Weight {
        name: sort.title().to_owned(),
        unit: if sort == Sort::Count { Unit::Count } else { Unit::Bytes },
        values: entries.iter().map(|entry| sort.weight(&entry.numbers).unwrap_or(0)).collect(),
    }
}

/// The weights that some row has, bytes first.
pub fn known_weights(entries: &[&Entry]) -> Vec<Sort> {
    let is_known = |sort: &Sort| {
        entries.is_empty() || entries.iter().any(|entry| sort.weight(&entry.numbers).is_some())
    };
    [Sort::Bytes, Sort::Count, Sort::Held, Sort::Largest, Sort::Gap]
        .into_iter()
        .filter(is_known)
        .collect()
}

pub fn write(analysis: &Analysis<'_>, folder: &Path) -> Result<()> {
    KINDS.into_iter().try_for_each(|kind| {
        let (profile, entries) = profile(analysis, kind);
        let sorts = known_weights(&entries);
        let weights: Vec<_> = sorts.iter().map(|&sort| weight(sort, &entries)).collect();
        let drawn =
            &weights[sorts.iter().position(|&sort| Some(sort) == analysis.sort).unwrap_or(0)];
        let path = |ending: &str| folder.join(format!("uncovered_allocations_{kind}.{ending}"));
        files::write(&path("svg"), |out| profile.write_svg(drawn, out))?;
        files::write(&path("folded"), |out| profile.write_folded(drawn, out))?;
        files::write(&path("pb.gz"), |out| profile.write_pprof(&weights, out))?;
        files::write(&path("speedscope.json"), |out| profile.write_speedscope(&weights, out))
    })
}
