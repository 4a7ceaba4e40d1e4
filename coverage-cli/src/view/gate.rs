//! What `check` says, in the terminal and in a job's summary.

use crate::model::Class;
use retry_coverage::format::test_name::is_test_name;
use retry_coverage::format::text::visible;

use super::advice::{self, BE_FALLIBLE};
use super::markdown::{self, cell, code};
use crate::analysis::Analysis;
use crate::console::{BAD, BOLD, DIM};
use crate::gate::accepted::{Accepted, Line};
use crate::gate::{Change, Finding, Outcome};
use crate::words::{counted, size};

/// Sites that fail nothing are listed up to this many.
const LISTED: usize = 20;
/// With this many findings, a summary stays far below what GitHub shows.
const IN_A_SUMMARY: usize = 100;

/// Commands that rewrite the baseline.
pub struct WaysOut {
    pub accept: String,
    pub renew: String,
    pub prune: String,
    /// Whether Git's hunks were judged with no earlier run. No baseline can accept what that finds.
    pub has_hunks: bool,
    /// What else it takes for `check` to use the baseline.
    pub flag: Option<String>,
}

impl WaysOut {
    fn accept(&self) -> Option<&str> {
        (!self.has_hunks).then_some(&self.accept)
    }
}

/// Each place inside a scope whose failure is unknown.
pub fn unknown(outcome: &Outcome<'_>) -> Vec<String> {
    let line = |it: &Finding<'_>| {
        format!(
            "nothing shows that {} at {} survives a failure inside its scope",
            it.site.function,
            it.place()
        )
    };
    outcome.unknown.iter().map(line).collect()
}

fn conclusion(outcome: &Outcome<'_>) -> String {
    let parts = [
        (outcome.findings.len(), "new or grown allocation"),
        (outcome.thresholds.missed.len(), "missed threshold"),
    ];
    let parts = parts
        .into_iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, noun)| counted(count as u64, noun));
    match outcome.known.len() {
        _ if outcome.is_undecided() && !outcome.unknown.is_empty() => {
            format!(
                "No verdict: {} may abort in a scope",
                counted(outcome.unknown.len() as u64, "allocation")
            )
        }
        _ if outcome.is_undecided() => "No verdict: data is missing".into(),
        _ if outcome.failed() => format!("Failed: {}", Vec::from_iter(parts).join(", ")),
        0 => "Passed: nothing fails the gate".into(),
        known => format!(
            "Passed: {}, and none that fails the gate",
            counted(known as u64, "accepted site")
        ),
    }
}

fn asides(outcome: &Outcome<'_>) -> impl Iterator<Item = (&'static str, Vec<String>)> {
    let names = |entries: &[&Accepted]| {
        entries.iter().map(|it| format!("{} {}", it.kind, visible(&it.function))).collect()
    };
    let allowed = |(finding @ Finding { site, change, part, .. }, why): &(Finding<'_>, String)| {
        match change {
            Change::NewSite => format!("{} {} ({why})", site.kind, site.function),
            Change::NewCaller => {
                format!("{} {}, called by {} ({why})", site.kind, site.function, part.name)
            }
            _ => format!("{} {} at {} ({why})", site.kind, site.function, finding.place()),
        }
    };
    let renamed = outcome
        .renamed
        .iter()
        .map(|(site, was)| format!("{} {} → {}", site.kind, visible(&was.function), site.function));
    let all = [
        (
            if outcome.is_partial { "Missing, and allowed by --partial" } else { "Removed" },
            outcome.waived.iter().map(|it| visible(it).into()).collect(),
        ),
        ("Renamed or moved", renamed.collect()),
        ("New, and allowed", outcome.excused.iter().map(allowed).collect()),
        ("In a scope now, and still aborts", names(&outcome.still_abort)),
        ("Fixed", names(&outcome.fixed)),
        ("Not reached, or fixed by a caller's scope", names(&outcome.unreached)),
    ];
    all.into_iter().filter(|(_, lines): &(_, Vec<_>)| !lines.is_empty())
}

fn figures(Finding { part, .. }: &Finding<'_>) -> String {
    let numbers = part.numbers;
    format!(
        "{}, {} in all, {} at once, largest {}",
        counted(numbers.count, "allocation"),
        size(numbers.bytes),
        size(numbers.most_bytes),
        size(numbers.max_bytes)
    )
}

fn figures_before(Finding { before, change, .. }: &Finding<'_>) -> String {
    let Some(Line { count, bytes, largest, .. }) = before else { return "nothing".into() };
    let figures = [
        count.map(|count| counted(count, "allocation")),
        bytes.map(|bytes| format!("{} in all", size(bytes))),
        largest.map(|largest| format!("largest {}", size(largest))),
        matches!(change, Change::LeftScope).then(|| "inside a scope".into()),
    ];
    Vec::from_iter(figures.into_iter().flatten()).join(", ")
}

fn fix(analysis: &Analysis<'_>, outcome: &Outcome<'_>) -> &'static str {
    let first = |status| outcome.findings.iter().find(|finding| finding.site.status == status);
    match (first(Class::Uncovered), first(Class::AbortsInScope)) {
        (Some(finding), _) => advice::remedy(analysis, finding.site),
        (None, Some(_)) => BE_FALLIBLE,
        (None, None) => "free it before the process ends",
    }
}

/// What to do about missing evidence.
fn remedies(outcome: &Outcome<'_>, ways: &WaysOut) -> Vec<(&'static str, String)> {
    let partial = outcome
        .missing()
        .next()
        .map(|_| ("If this run is only a part of the suite, add", "--partial".into()));
    let is_removal = outcome.objections.is_empty() && !outcome.lacks.is_empty();
    let is_unknown = !outcome.unknown.is_empty();
    let inject = ("To see what each failure does, run", "retry-coverage inject -- COMMAND".into());
    let accept = ways
        .accept()
        .map(|it| ("To accept those that recover, check against the baseline from", it.into()));
    let renew = (
        "This run also saw `malloc` and programs that do not link the library, and the baseline may not have, so old code can look new. Record the baseline's commit again, and renew it with",
        ways.renew.clone(),
    );
    let hunks = (
        "Git's hunks alone cannot show a removed scope, an old line or macro that allocates more, or that a line was only reworded. To measure both sides, run",
        "retry-coverage check --since REV -- COMMAND".into(),
    );
    let history = (
        "Git does not have the source that the baseline was made from, so what a changed test does can look like the product's. In a shallow clone, run",
        "git fetch --unshallow".into(),
    );
    partial
        .into_iter()
        .chain(is_removal.then(|| ("If they are gone for good, run", ways.prune.clone())))
        .chain([inject].into_iter().chain(accept).filter(|_| is_unknown))
        .chain(outcome.baseline_saw_less.then_some(renew))
        .chain(ways.has_hunks.then_some(hunks))
        .chain((outcome.lacks_history && !outcome.findings.is_empty()).then_some(history))
        .collect()
}

pub fn terminal(analysis: &Analysis<'_>, outcome: &Outcome<'_>, ways: &WaysOut) -> String {
    let mut text = String::new();
    for (heading, names) in asides(outcome) {
        text += &format!("{BOLD}{heading}{BOLD:#} ({})\n", names.len());
        text.extend(names.iter().take(LISTED).map(|name| format!("  {name}\n")));
        text += if names.len() > LISTED { "  …\n\n" } else { "\n" };
    }
    for finding @ Finding { site, part, .. } in &outcome.findings {
        let place = Some(finding.place()).filter(|place| !place.is_empty());
        text += &format!("{BAD}{}:{BAD:#} {BOLD}{}{BOLD:#}\n", finding.title(), site.function);
        text += &format!("  at {}\n", place.as_deref().unwrap_or("an unknown line"));
        text.extend(finding.through.iter().map(|it| format!("  through the edited line {it}\n")));
        if !ways.has_hunks || finding.before.is_some() {
            text += &format!("  before: {}\n", figures_before(finding));
        }
        text += &format!("  now:    {}\n", figures(finding));
        if site.status == Class::AbortsInScope {
            text += &format!("  fix: {}\n", advice::instead(analysis, site));
        }
        text += &match part.example.rerun(&analysis.run.frames) {
            Some(command)
                if !is_test_name(&part.example.witness.test)
                    || !command.contains(&*part.example.witness.test) =>
            {
                format!("  reached by  {DIM}{command}{DIM:#}\n\n")
            }
            Some(command) => {
                format!(
                    "  reached by the test {}  {DIM}{command}{DIM:#}\n\n",
                    part.example.witness.test
                )
            }
            None if part.example.witness.test.is_empty() => "\n".into(),
            None => format!("  reached on the thread {}\n\n", part.example.witness.test),
        };
    }
    match ways.accept() {
        _ if outcome.findings.is_empty() => {}
        Some(accept) => {
            text += &format!(
                "Two ways out:\n  fix it:    {}\n  accept it: {accept}\n             and give it a `reason` in that file{}\n\n",
                fix(analysis, outcome),
                ways.flag
                    .as_ref()
                    .map_or(String::new(), |flag| format!(", and add {flag} to this command"))
            )
        }
        None => text += &format!("To fix it, {}.\n\n", fix(analysis, outcome)),
    }
    let thresholds = outcome.thresholds.missed.iter().chain(&outcome.thresholds.unanswered);
    text.extend(thresholds.map(|line| format!("{BAD}threshold:{BAD:#} {line}\n")));
    text.extend(outcome.missing().map(|line| format!("{BAD}missing:{BAD:#} {}\n", visible(line))));
    text.extend(unknown(outcome).iter().map(|line| format!("{BAD}unknown:{BAD:#} {line}\n")));
    text.extend(remedies(outcome, ways).iter().map(|(when, what)| format!("  {when}: {what}\n")));
    text + &format!("{BOLD}{}{BOLD:#}\n", conclusion(outcome))
}

pub fn summary(analysis: &Analysis<'_>, outcome: &Outcome<'_>, ways: &WaysOut) -> String {
    let mut text = format!(
        "# Retry coverage gate\n\n**{}**\n\n{}",
        conclusion(outcome),
        markdown::health(analysis)
    );
    if !outcome.findings.is_empty() {
        text += "| site | where | change | before | now |\n|---|---|---|---|---|\n";
        text.extend(outcome.findings.iter().take(IN_A_SUMMARY).map(|it| {
            format!(
                "| {} | {} | {} | {} | {} |\n",
                cell(&it.site.function),
                cell(&it.place()),
                cell(&it.title()),
                if ways.has_hunks { "?".into() } else { figures_before(it) },
                figures(it)
            )
        }));
        let accept = ways.accept().map(|accept| format!(" To accept it: {}", code(accept)));
        text +=
            &format!("\nTo fix one, {}.{}\n\n", fix(analysis, outcome), accept.unwrap_or_default());
    }
    let thresholds =
        [outcome.thresholds.missed.as_slice(), &outcome.thresholds.unanswered].concat();
    let missing = outcome.missing().map(|line| visible(line).into_owned()).chain(unknown(outcome));
    let missing = missing
        .chain(remedies(outcome, ways).into_iter().map(|(when, what)| format!("{when}: {what}")));
    let problems = [("Missing", missing.collect()), ("Thresholds", thresholds)];
    for (heading, lines) in
        problems.into_iter().filter(|(_, lines)| !lines.is_empty()).chain(asides(outcome))
    {
        text += &format!("## {heading}\n\n");
        text.extend(lines.iter().take(LISTED).map(|line| format!("- {}\n", code(line))));
        text += if lines.len() > LISTED { "- …\n\n" } else { "\n" };
    }
    text
}
