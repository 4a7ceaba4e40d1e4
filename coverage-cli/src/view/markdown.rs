//! `summary.md`, which also fits a CI job's summary.

use super::listing::Listing;
use super::proof::Levels;
use super::{advice, figures, limit};
use crate::analysis::Analysis;
use crate::analysis::health::DOUBT;
use crate::analysis::site::Site;
use crate::words::{counted, size};

/// With these two limits a summary stays far below the 1 MiB that GitHub shows.
const TOP: usize = 25;
const LONGEST_TEXT: usize = 400;

/// Users' text as a code span, where nothing is markup.
pub fn code(text: &str) -> String {
    let text: String = text.chars().take(LONGEST_TEXT).collect();
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0) + 1);
    let pad = if fence.len() > 1 { " " } else { "" };
    if text.is_empty() { text } else { format!("{fence}{pad}{text}{pad}{fence}") }
}

/// Like [`code`], in a table. A backslash before `|` would undo the escape in some renderers.
pub fn cell(text: &str) -> String {
    code(&text.replace("\\|", "\\ |")).replace('|', "\\|")
}

pub fn summary(analysis: &Analysis<'_>, listing: &Listing) -> String {
    let mut text = format!("# Retry coverage\n\n{}", health(analysis));
    let refusals = limit::plain_refusals(analysis);
    if !refusals.is_empty() {
        // In an indented block, nothing is markup.
        text += &format!("## The memory limit\n\n    {}\n\n", refusals.replace('\n', "\n    "));
    }
    match (listing.only(), &advice::leads(analysis)[..]) {
        (Some(only), _) => {
            text += &format!(
                "Only sites with `on failure: {}` are listed.\n\n",
                figures::on_failure(only)
            )
        }
        (None, []) => {}
        (None, leads) => {
            text += "## Most likely to kill a job\n\n";
            text.extend(
                leads.iter().map(|it| {
                    format!("1. {} {} {}\n", code(&it.function), code(&it.place), it.why)
                }),
            );
            text += "\n";
        }
    }
    for kind in analysis.kinds() {
        let totals = analysis.totals(kind);
        let is_listed = |site: &&Site<'_>| site.kind == kind && listing.shows(site);
        text += &format!(
            "## {kind}: {}\n\n{}",
            figures::headline(totals),
            table(analysis, analysis.sites.iter().filter(is_listed))
        );
        let [aborts, tests] = [&analysis.aborts, &analysis.tests]
            .map(|sites| table(analysis, sites.iter().filter(is_listed)));
        if !aborts.is_empty() {
            text += &format!(
                "### {}\n\n{aborts}To fix one, {}.\n\n",
                figures::ABORTS_IN_SCOPE,
                advice::BE_FALLIBLE
            );
        }
        if !tests.is_empty() {
            text += &format!("<details><summary>Test code</summary>\n\n{tests}</details>\n\n");
        }
        text.extend(figures::remainders(totals).map(|remainder| format!("{remainder}.\n\n")));
    }
    text.extend(Levels::of(analysis).map(|levels| verdicts(&levels)));
    let figures::Usages { columns, rows: usage, more } = figures::usages(analysis, TOP);
    if !usage.is_empty() {
        let (names, lines) = (columns.join(" | "), "--:|".repeat(columns.len()));
        text += &format!("## Live memory\n\n| label | {names} |\n|---|{lines}\n");
        text.extend(
            usage
                .iter()
                .map(|(name, cells)| format!("| {} | {} |\n", cell(name), cells.join(" | "))),
        );
        text += &if more > 0 {
            format!("\nAnd {}.\n\n", counted(more as u64, "more label"))
        } else {
            "\n".into()
        };
    }
    text.extend(figures::resident(analysis).map(|(bytes, what)| format!("{bytes} {what}.\n\n")));
    if !analysis.leaks.is_empty() {
        text += "## Leaked\n\n| site | where | left | blocks |\n|---|---|--:|--:|\n";
        for site in analysis.leaks.iter().take(TOP) {
            let (bytes, blocks) = (size(site.numbers.bytes), site.numbers.count);
            text += &format!(
                "| {} | {} | {bytes} | {blocks} |\n",
                cell(&site.function),
                cell(&site.place())
            );
        }
        if let more @ 1.. = analysis.leaks.len().saturating_sub(TOP) {
            text += &format!("\nAnd {}.\n", counted(more as u64, "more site"));
        }
    }
    text
}

pub fn health(analysis: &Analysis<'_>) -> String {
    let list = |heading: &str, items: &[String]| match items {
        [] => String::new(),
        _ => format!(
            "> **{heading}**\n{}\n",
            items.iter().take(TOP).map(|item| format!("> - {}\n", code(item))).collect::<String>()
        ),
    };
    list(&format!("The data is incomplete. {DOUBT}"), &analysis.health.problems)
        + &list("Warnings", &analysis.health.warnings)
}

fn table<'a>(analysis: &Analysis<'a>, sites: impl Iterator<Item = &'a Site<'a>> + Clone) -> String {
    let (mut text, sort) = (String::new(), analysis.sort);
    for site in sites.clone().take(TOP) {
        if text.is_empty() {
            text += &format!(
                "| site | where | {} |\n|---|---|--:|--:|--:|--:|---|\n",
                figures::columns(sort).join(" | ")
            );
        }
        text += &format!(
            "| {} | {} | {} |\n",
            cell(&site.function),
            cell(&site.place()),
            figures::cells(site, sort).join(" | ")
        );
        for (function, place, cells) in figures::callers(analysis, site) {
            text += &format!(
                "| &emsp;for {} | {} | {} |\n",
                cell(&function),
                cell(&place),
                cells.join(" | ")
            );
        }
    }
    if let more @ 1.. = sites.count().saturating_sub(TOP) {
        text += &format!("\nAnd {}.\n", counted(more as u64, "more site"));
    }
    if text.is_empty() { text } else { text + "\n" }
}

fn verdicts(levels: &Levels) -> String {
    let mut text = format!(
        "## {}\n\n| verdict | site | where | what to do |\n|---|---|---|---|\n",
        levels.line
    );
    text.extend(levels.rows.iter().take(TOP).map(|row| {
        format!(
            "| {} | {} | {} | {} |\n",
            row.verdict,
            cell(&row.site),
            cell(&row.place),
            cell(&row.advice)
        )
    }));
    let more = levels.rows.len().saturating_sub(TOP);
    text + &if more > 0 {
        format!("\nAnd {}.\n\n", counted(more as u64, "more site"))
    } else {
        "\n".into()
    }
}
