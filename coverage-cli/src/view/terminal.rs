//! The ranked table in the terminal.

use retry_coverage::data::KINDS;
use retry_coverage::data::row::Status;

use super::proof::Levels;
use super::words::{self, counted};
use crate::analysis::site::Site;
use crate::analysis::{Analysis, Sort};
use crate::console::{BAD, BOLD, DIM};

const USAGE_ROWS: usize = 8;

pub fn report(analysis: &Analysis<'_>, top: usize) -> String {
    let mut text = String::new();
    if !analysis.health.is_complete() {
        text += &format!(
            "{BAD}INCOMPLETE{BAD:#}: data is missing, so there may be more than this. The warnings say why.\n\n"
        );
    }
    if let processes @ 1.. = analysis.health.processes {
        let packages = analysis.health.packages.join(", ");
        let of = if packages.is_empty() { "" } else { " of " };
        text += &format!(
            "{DIM}Recorded {}{of}{packages}. Held is what a site held when its process peaked.{DIM:#}\n\n",
            counted(processes, "program run")
        );
    }
    for kind in KINDS {
        let totals = analysis.totals(kind);
        text += &format!("{BOLD}{kind}: {}{BOLD:#}\n", words::headline(&totals));
        text += &table(analysis.sort, analysis.sites_of(kind), top);
        text.extend(
            words::remainders(&totals).map(|remainder| format!("  {DIM}{remainder}{DIM:#}\n")),
        );
        text += "\n";
    }
    let holders = analysis.scopes.iter().filter(|scope| scope.numbers.gap_bytes > Some(0));
    if analysis.sort == Some(Sort::Gap) && holders.clone().next().is_some() {
        text += &format!(
            "{BOLD}Covered, and held at the gap{BOLD:#}\n{}\n",
            table(analysis.sort, holders, top)
        );
    }
    text += &usage(analysis);
    if !analysis.leaks.is_empty() {
        text += &format!(
            "{BOLD}Leaked: {} still held at exit under a label, or when a task was closed{BOLD:#}\n{}\n",
            words::size(
                analysis
                    .leaks
                    .iter()
                    .filter_map(|leak| leak.numbers.bytes)
                    .fold(0, u64::saturating_add)
            ),
            table(None, analysis.leaks.iter(), top)
        );
    }
    text.extend(Levels::of(analysis).map(|levels| format!("{BOLD}{}{BOLD:#}\n\n", levels.line)));
    let nested = analysis.data.with_status(Status::Nested).count() as u64;
    if nested > 0 {
        text += &format!(
            "{} opened inside another; the report lists them.\n",
            counted(nested, "scope")
        );
    }
    text
}

pub fn table<'a>(
    sort: Option<Sort>,
    sites: impl Iterator<Item = &'a Site<'a>> + Clone,
    top: usize,
) -> String {
    let row = |cells: [String; 4]| cells.map(|cell| format!("{cell:>11}")).concat();
    let mut text = String::new();
    for site in sites.clone().take(top) {
        if text.is_empty() {
            text += &format!("{DIM}{}  site{DIM:#}\n", row(words::columns(sort).map(String::from)));
        }
        let refused = if site.was_refused() {
            format!("  {BAD}out of memory here{BAD:#}")
        } else {
            String::new()
        };
        text += &format!(
            "{}  {}  {DIM}{}{DIM:#}{refused}\n",
            row(words::figures(&site.numbers, sort)),
            site.function,
            site.place()
        );
    }
    if let more @ 1.. = sites.count().saturating_sub(top) {
        text += &format!("  {DIM}and {}{DIM:#}\n", counted(more as u64, "more site"));
    }
    text
}

fn usage(analysis: &Analysis<'_>) -> String {
    let (rows, more) = words::usage(analysis, USAGE_ROWS);
    let line = |cells: &[String; 3], name: &str| {
        format!("{}  {name}", cells.each_ref().map(|cell| format!("{cell:>14}")).concat())
    };
    let mut text: String = rows.iter().map(|(name, cells)| line(cells, name) + "\n").collect();
    if more > 0 {
        text += &format!("  {DIM}and {}{DIM:#}\n", counted(more as u64, "more label"));
    }
    if rows.is_empty() {
        text
    } else {
        format!("{DIM}{}{DIM:#}\n{text}\n", line(&words::USAGE_COLUMNS.map(String::from), "label"))
    }
}
