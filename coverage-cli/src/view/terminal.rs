//! The ranked table in the terminal.

use retry_coverage::data::KINDS;
use retry_coverage::data::row::Status;

use super::words::{self, COLUMNS, counted};
use crate::analysis::Analysis;
use crate::analysis::site::Site;
use crate::console::{BAD, BOLD, DIM};

pub fn report(analysis: &Analysis<'_>, top: usize) -> String {
    let mut text = String::new();
    if !analysis.health.is_complete() {
        text += &format!(
            "{BAD}INCOMPLETE{BAD:#}: data is missing, so there may be more than this. The warnings say why.\n\n"
        );
    }
    for kind in KINDS {
        let totals = analysis.totals(kind);
        text += &format!("{BOLD}{kind}: {}{BOLD:#}\n", words::headline(&totals));
        text += &table(analysis.sites_of(kind), top);
        text.extend(
            words::remainders(&totals).map(|remainder| format!("  {DIM}{remainder}{DIM:#}\n")),
        );
        text += "\n";
    }
    let nested = analysis.data.with_status(Status::Nested).count() as u64;
    if nested > 0 {
        text += &format!(
            "{} opened inside another; the report lists them.\n",
            counted(nested, "scope")
        );
    }
    text
}

pub fn table<'a>(sites: impl Iterator<Item = &'a Site<'a>> + Clone, top: usize) -> String {
    let row = |cells: [String; 4]| cells.map(|cell| format!("{cell:>11}")).concat();
    let mut text = String::new();
    for site in sites.clone().take(top) {
        if text.is_empty() {
            text += &format!("{DIM}{}  site{DIM:#}\n", row(COLUMNS.map(String::from)));
        }
        let refused = if site.was_refused() {
            format!("  {BAD}out of memory here{BAD:#}")
        } else {
            String::new()
        };
        text += &format!(
            "{}  {}  {DIM}{}{DIM:#}{refused}\n",
            row(words::figures(&site.numbers)),
            site.function,
            site.place()
        );
    }
    if let more @ 1.. = sites.count().saturating_sub(top) {
        text += &format!("  {DIM}and {}{DIM:#}\n", counted(more as u64, "more site"));
    }
    text
}
