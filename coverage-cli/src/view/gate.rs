//! What `check` says, in the terminal and in a job's summary.

use retry_coverage::data::row::Status;
use retry_coverage::data::text::visible;

use super::markdown::{self, code};
use super::rerun;
use super::words::{counted, size};
use crate::analysis::Analysis;
use crate::console::{BAD, BOLD, DIM};
use crate::gate::baseline::Accepted;
use crate::gate::{Finding, Outcome};

pub const COVER: &str =
    "run it inside `with_retry`, `scope` or `.in_retry_scope()`, and allocate fallibly";

/// Sites that fail nothing are listed up to this many.
const LISTED: usize = 20;

fn conclusion(analysis: &Analysis<'_>, outcome: &Outcome<'_>) -> String {
    match outcome {
        _ if outcome.is_undecided(analysis) => "No verdict: data is missing".into(),
        Outcome { findings, missed, .. } if outcome.failed() => {
            let parts = [(findings.len(), "new or grown site"), (missed.len(), "missed threshold")];
            let parts: Vec<_> = parts
                .iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, noun)| counted(*count as u64, noun))
                .collect();
            format!("Failed: {}", parts.join(", "))
        }
        _ => format!(
            "Passed: {}, and none that fails the gate",
            counted(outcome.known as u64, "accepted site")
        ),
    }
}

fn asides(outcome: &Outcome<'_>) -> [(&'static str, Vec<String>); 3] {
    let name = |entry: &&Accepted| format!("{} {}", entry.kind, visible(&entry.function));
    [
        (
            "New, and allowed",
            outcome
                .excused
                .iter()
                .map(|(site, why)| format!("{} {} ({why})", site.kind, site.function))
                .collect(),
        ),
        ("Fixed", outcome.fixed.iter().map(name).collect()),
        ("Not reached, or fixed by a caller's scope", outcome.unreached.iter().map(name).collect()),
    ]
}

/// `accept` is the command that rewrites the baseline.
pub fn terminal(analysis: &Analysis<'_>, outcome: &Outcome<'_>, accept: &str) -> String {
    let mut text = String::new();
    for (heading, names) in asides(outcome).into_iter().filter(|(_, names)| !names.is_empty()) {
        text += &format!("{BOLD}{heading}{BOLD:#} ({})\n", names.len());
        text.extend(names.iter().take(LISTED).map(|name| format!("  {name}\n")));
        text += if names.len() > LISTED { "  …\n\n" } else { "\n" };
    }
    for finding @ Finding { site, .. } in &outcome.findings {
        text += &format!("{BAD}{}:{BAD:#} {BOLD}{}{BOLD:#}\n", finding.title(), site.function);
        text += &format!(
            "  at {}\n",
            Some(site.place())
                .filter(|place| !place.is_empty())
                .unwrap_or("an unknown line".into())
        );
        let numbers = site.numbers;
        text += &format!(
            "  {}, {} in all, largest {}\n",
            counted(numbers.count, "allocation"),
            size(numbers.bytes),
            size(numbers.max_bytes)
        );
        let witness = site.witness();
        text += &match rerun::command(witness) {
            Some(command) => {
                format!("  reached by the test {}  {DIM}{command}{DIM:#}\n\n", witness.test)
            }
            None if witness.test.is_empty() => "\n".into(),
            None => format!("  reached on the thread {}\n\n", witness.test),
        };
    }
    if !outcome.findings.is_empty() {
        let only_leaks =
            outcome.findings.iter().all(|finding| finding.site.status == Status::Leaked);
        let mend = if only_leaks {
            "free it before the process ends".into()
        } else {
            format!("cover it:  {COVER}")
        };
        text += &format!(
            "Two ways out:\n  {mend}\n  accept it: {accept}\n             and give it a `reason` in that file\n\n"
        );
    }
    text.extend(
        outcome
            .missed
            .iter()
            .chain(&outcome.unanswered)
            .map(|line| format!("{BAD}threshold:{BAD:#} {line}\n")),
    );
    text + &format!("{BOLD}{}{BOLD:#}\n", conclusion(analysis, outcome))
}

pub fn summary(analysis: &Analysis<'_>, outcome: &Outcome<'_>, accept: &str) -> String {
    let mut text = format!(
        "# Retry coverage gate\n\n**{}**\n\n{}",
        conclusion(analysis, outcome),
        markdown::health(analysis)
    );
    if !outcome.findings.is_empty() {
        text += &markdown::table(None, outcome.findings.iter().map(|finding| finding.site));
        text += &format!("To cover a site, {COVER}. To accept it: {}\n\n", code(accept));
    }
    let thresholds = ("Thresholds", [outcome.missed.as_slice(), &outcome.unanswered].concat());
    for (heading, lines) in
        [thresholds].into_iter().chain(asides(outcome)).filter(|(_, lines)| !lines.is_empty())
    {
        text += &format!("## {heading} ({})\n\n", lines.len());
        text.extend(lines.iter().take(LISTED).map(|line| format!("- {}\n", code(line))));
        text += "\n";
    }
    text
}
