//! Each kind's uncovered stacks, as SVG, speedscope JSON, folded text and pprof.

mod stacks;

use std::path::Path;

use anyhow::Result;
use retry_coverage::Kind;
use retry_coverage::format::KINDS;
use retry_coverage_flamegraph::Caveats;

use super::figures;
use crate::analysis::Analysis;
use crate::settings::Sort;
use crate::words::counted;
use crate::{console, files};
use stacks::{Part, SORTS, Stacks};

/// About the most bytes that whole stacks may take as folded text. Other formats take less.
const TEXT_BUDGET: usize = 3_000_000;
/// Below the size at which an SVG drops its narrowest frames, which may be sites.
const SVG_BUDGET: usize = 1_850_000;

/// The name of a kind's file that has this ending.
pub fn file_name(kind: Kind, ending: &str) -> String {
    format!("uncovered_allocations_{kind}.{ending}")
}

/// The weights that some row has, bytes first.
fn known_sorts(analysis: &Analysis<'_>, kind: Kind) -> Vec<Sort> {
    let rows = || analysis.run.uncovered.iter().filter(|stack| stack.kind == kind);
    let is_known = |sort: &Sort| {
        rows().next().is_none() || rows().any(|it| sort.weight(&it.figures()).is_some())
    };
    SORTS.into_iter().filter(is_known).collect()
}

fn chosen(analysis: &Analysis<'_>, sorts: &[Sort]) -> usize {
    sorts.iter().position(|&sort| sort == analysis.sort.unwrap_or_default()).unwrap_or(0)
}

pub fn write(analysis: &Analysis<'_>, folder: &Path) -> Result<()> {
    KINDS.into_iter().try_for_each(|kind| {
        let (sorts, path) = (known_sorts(analysis, kind), |ending| folder.join(file_name(kind, ending)));
        let state = if analysis.health.is_complete() { "" } else { " (incomplete data)" };
        let (mut title, chosen) = (format!("Uncovered {kind} allocations{state}"), chosen(analysis, &sorts));
        let mut caveats = Caveats::default();
        caveats.note = unseen(analysis, kind, sorts[chosen]);
        let one = &sorts[chosen..=chosen];
        write_svg(Stacks::of(analysis, kind, one), title.clone(), one, caveats, &path("svg"))?;

        let stacks = Stacks::of(analysis, kind, &sorts);
        let all = counted(stacks.count() as u64, "stack");
        let stacks = stacks.shorten_as_text(TEXT_BUDGET);
        if let cut @ 1.. = stacks.cut {
            let left_out = format!("callers of the smallest {} of {all} left out", indicatif::HumanCount(cut as u64));
            title += &format!(" ({left_out})");
            console::note(format_args!("the {kind} folded, speedscope and pprof files have the {left_out}; their totals are exact, and the CSV has every frame"));
        }
        let (profile, weights) = stacks.into_profile(title, &sorts, Sort::title);
        files::write(&path("folded"), |out| profile.write_folded(&weights[chosen], out))?;
        files::write(&path("pb.gz"), |out| profile.write_pprof(&weights, out))?;
        files::write(&path("speedscope.json"), |out| profile.write_speedscope(&weights, out))
    })
}

/// What a kind's flamegraph cannot show.
fn unseen(analysis: &Analysis<'_>, kind: Kind, sort: Sort) -> String {
    let flat = analysis
        .sites
        .iter()
        .filter(|it| it.kind == kind && sort.weight(&it.numbers).unwrap_or(0) == 0);
    match (analysis.totals(kind).unmeasured, flat.count()) {
        (Some(why), _) => format!("Not measured: {}.", figures::unmeasured(why)),
        (None, 0) => String::new(),
        (None, count) => format!("No width by this weight: {}.", counted(count as u64, "site")),
    }
}

/// `is_incomplete` says that a site on one side only may not be new or gone.
pub fn write_diff(
    old: &Analysis<'_>,
    new: &Analysis<'_>,
    is_incomplete: bool,
    folder: &Path,
) -> Result<()> {
    files::make_folder(folder)?;
    KINDS.into_iter().try_for_each(|kind| {
        let (mut sorts, later) = (known_sorts(old, kind), known_sorts(new, kind));
        sorts.retain(|sort| later.contains(sort));
        let sort = sorts[chosen(new, &sorts)];
        let stacks = Stacks::of(old, kind, &[sort]).beside(Stacks::of(new, kind, &[sort]));
        let mut caveats = Caveats::default();
        let mut title = format!("Change in uncovered {kind} allocations, by {}", sort.title());
        if is_incomplete {
            title.insert_str(0, "INCOMPLETE: ");
            caveats.note =
                "Warning: a run has incomplete data, so these changes may not be real.".into();
            caveats.is_incomplete = true;
        }
        write_svg(stacks, title, &[sort, sort], caveats, &folder.join(format!("diff_{kind}.svg")))
    })
}

/// Two `sorts` are before and after. One fixture can squeeze the product into a sliver, so test
/// code is drawn only where it is all that there is.
fn write_svg(
    mut stacks: Stacks<'_>,
    mut title: String,
    sorts: &[Sort],
    caveats: Caveats,
    path: &Path,
) -> Result<()> {
    if stacks.has(Part::Product) && stacks.has(Part::TestCode) {
        stacks.hide(Part::TestCode);
        title += ", without test code";
    }
    let (profile, weights) =
        stacks.shorten_as_tree(SVG_BUDGET).into_profile(title, sorts, Sort::title_of_sum);
    let before = weights.first().filter(|_| weights.len() == 2);
    files::write(path, |out| {
        profile.write_svg_with(before, &weights[weights.len() - 1], &caveats, out)
    })
}
