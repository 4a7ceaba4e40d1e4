//! The ranked table in the terminal.

use retry_coverage::format::row::OnFailure;

use super::listing::Listing;
use super::proof::Levels;
use super::{advice, figures, limit};
use crate::analysis::Analysis;
use crate::analysis::health::DOUBT;
use crate::analysis::site::Site;
use crate::console::{BAD, BOLD, DIM};
use crate::settings::Sort;
use crate::words::{self, counted};

const USAGE_ROWS: usize = 8;
const TEST_ROWS: usize = 3;

pub fn report(analysis: &Analysis<'_>, listing: &Listing) -> String {
    let (mut text, top) = (String::new(), listing.top());
    if !analysis.health.is_complete() {
        text += &format!(
            "{BAD}INCOMPLETE{BAD:#}: data is missing, and the warnings say why. {DOUBT}\n\n"
        );
    }
    if !analysis.health.judged {
        text += &format!(
            "{BAD}NOT JUDGED{BAD:#}: the project is not here, so test code and path dependencies count as the product's.\n\n"
        );
    }
    if let processes @ 1.. = analysis.health.processes {
        let packages = analysis.health.packages.join(", ");
        let of = if packages.is_empty() { "" } else { " of " };
        let legend = match analysis.sort {
            Some(Sort::Held) => "Held is what a site held when its process peaked",
            Some(Sort::Gap) => "The gap is live bytes less reserved bytes, at its largest",
            _ => "Most is the most that a site held at once",
        };
        text += &format!(
            "{DIM}Recorded {}{of}{packages}. {legend}.{DIM:#}\n\n",
            counted(processes, "program run")
        );
    }
    match listing.only() {
        Some(only) => {
            text += &format!(
                "Only sites with `on failure: {}` are listed.\n\n",
                figures::on_failure(only)
            )
        }
        None => text += &leads(analysis, top),
    }
    for kind in analysis.kinds() {
        let totals = analysis.totals(kind);
        text += &format!("{BOLD}{kind}: {}{BOLD:#}\n", figures::headline(totals));
        let is_listed = |site: &&Site<'_>| site.kind == kind && listing.shows(site);
        text += &table(analysis, analysis.sites.iter().filter(is_listed), top, |_| None);
        let aborts = table(analysis, analysis.aborts.iter().filter(is_listed), top, |site| {
            Some(advice::instead(analysis, site))
        });
        if !aborts.is_empty() {
            text += &format!("  {BAD}{}{BAD:#}\n{aborts}", figures::ABORTS_IN_SCOPE);
        }
        let tests =
            table(analysis, analysis.tests.iter().filter(is_listed), top.min(TEST_ROWS), |_| None);
        if !tests.is_empty() && listing.only().is_none() {
            text += &format!("  {DIM}Test code{DIM:#}\n{tests}");
        }
        text.extend(
            figures::remainders(totals).map(|remainder| format!("  {DIM}{remainder}{DIM:#}\n")),
        );
        text += "\n";
    }
    let holders = analysis.scopes.iter().filter(|scope| scope.numbers.gap_bytes > Some(0));
    if analysis.sort == Some(Sort::Gap) && holders.clone().next().is_some() {
        text += &format!(
            "{BOLD}Covered, and held at the gap{BOLD:#}\n{}\n",
            table(analysis, holders, top, |_| None)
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
            leaks(analysis, top)
        );
    }
    text.extend(Levels::of(analysis).map(|levels| format!("{BOLD}{}{BOLD:#}\n\n", levels.line)));
    text += &limit::refusals(analysis);
    text += &super::scope_audit::text(analysis.run, top);
    let nested = analysis.run.nested.len() as u64;
    if nested > 0 {
        text += &format!(
            "{} opened inside another; the report lists them.\n",
            counted(nested, "scope")
        );
    }
    text
}

fn leads(analysis: &Analysis<'_>, top: usize) -> String {
    let leads = (1..=top).zip(advice::leads(analysis)).map(|(rank, lead)| {
        format!("  {rank}. {}  {DIM}{}{DIM:#}\n     {}\n", lead.function, lead.place, lead.why)
    });
    match leads.collect::<String>() {
        none if none.is_empty() => none,
        leads => format!(
            "{BOLD}Most likely to kill a job{BOLD:#}\n{leads}  {DIM}`retry-coverage growth` projects sites from runs at several sizes to the size in production.{DIM:#}\n\n"
        ),
    }
}

/// `note` gives a line to stand below a site.
fn table<'a>(
    analysis: &Analysis<'a>,
    sites: impl Iterator<Item = &'a Site<'a>> + Clone,
    top: usize,
    note: impl Fn(&Site<'_>) -> Option<String>,
) -> String {
    let sort = analysis.sort;
    let row = |cells: [String; 5]| cells.map(|cell| format!("{cell:>11}")).concat();
    let mut text = String::new();
    for site in sites.clone().take(top) {
        if text.is_empty() {
            text +=
                &format!("{DIM}{}  site{DIM:#}\n", row(figures::columns(sort).map(String::from)));
        }
        let refused = if site.was_refused() {
            format!("  {BAD}out of memory here{BAD:#}")
        } else {
            String::new()
        };
        let elsewhere = site.failing_line().line.filter(|&line| Some(line) != site.line());
        let elsewhere = elsewhere.filter(|_| site.on_failure == OnFailure::Aborts);
        let elsewhere =
            elsewhere.map(|line| format!(", aborts at line {line}")).unwrap_or_default();
        text += &format!(
            "{}  {}  {DIM}{}{elsewhere}{DIM:#}{refused}\n",
            row(figures::cells(site, sort)),
            site.function,
            site.place()
        );
        for (function, place, cells) in figures::callers(analysis, site) {
            text += &format!("{DIM}{}    for {function}  {place}{DIM:#}\n", row(cells));
        }
        text.extend(note(site).map(|note| format!("{:57}{DIM}fix: {note}{DIM:#}\n", "")));
    }
    if let more @ 1.. = sites.count().saturating_sub(top) {
        text += &format!("  {DIM}and {}{DIM:#}\n", counted(more as u64, "more site"));
    }
    text
}

fn leaks(analysis: &Analysis<'_>, top: usize) -> String {
    let row = |site: &Site<'_>| {
        let (bytes, blocks) =
            (words::size(site.numbers.bytes), indicatif::HumanCount(site.numbers.count));
        format!(
            "{bytes:>11}{:>11}  {}  {DIM}{}{DIM:#}\n",
            blocks.to_string(),
            site.function,
            site.place()
        )
    };
    let more = Some(analysis.leaks.len().saturating_sub(top) as u64).filter(|&more| more > 0);
    let more = more.map(|more| format!("  {DIM}and {}{DIM:#}\n", counted(more, "more site")));
    let heading = format!("{DIM}{:>11}{:>11}  site{DIM:#}\n", "left", "blocks");
    [heading].into_iter().chain(analysis.leaks.iter().take(top).map(row)).chain(more).collect()
}

fn usage(analysis: &Analysis<'_>) -> String {
    let figures::Usages { columns, rows, more } = figures::usages(analysis, USAGE_ROWS);
    let cell = |text: &str| format!("{text:>14}");
    let mut text = String::new();
    if !rows.is_empty() {
        text += &format!(
            "{DIM}{}  label{DIM:#}\n",
            String::from_iter(columns.iter().copied().map(cell))
        );
    }
    for (name, cells) in rows {
        text += &format!("{}  {name}\n", String::from_iter(cells.iter().map(|it| cell(it))));
    }
    if more > 0 {
        text += &format!("  {DIM}and {}{DIM:#}\n", counted(more as u64, "more label"));
    }
    text.extend(
        figures::resident(analysis)
            .map(|(bytes, what)| format!("{DIM}{}  {what}{DIM:#}\n", cell(&bytes))),
    );
    if text.is_empty() { text } else { text + "\n" }
}
