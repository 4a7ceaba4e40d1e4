//! `summary.md`, which also fits a CI job's summary.

use retry_coverage::data::KINDS;

use super::proof::Levels;
use super::words::{self, counted};
use crate::analysis::site::Site;
use crate::analysis::{Analysis, Sort};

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

pub fn summary(analysis: &Analysis<'_>) -> String {
    let mut text = format!("# Retry coverage\n\n{}", health(analysis));
    for kind in KINDS {
        let totals = analysis.totals(kind);
        text += &format!(
            "## {kind}: {}\n\n{}",
            words::headline(&totals),
            table(analysis.sort, analysis.sites_of(kind))
        );
        text.extend(words::remainders(&totals).map(|remainder| format!("{remainder}.\n\n")));
    }
    text.extend(Levels::of(analysis).map(|levels| levels.markdown()));
    let (usage, more) = words::usage(analysis, TOP);
    if !usage.is_empty() {
        text += &format!(
            "## Live against reserved\n\n| label | {} |\n|---|--:|--:|--:|\n",
            words::USAGE_COLUMNS.join(" | ")
        );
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
    if !analysis.leaks.is_empty() {
        text += &format!("## Leaked\n\n{}", table(None, analysis.leaks.iter()));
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
    list("The data is incomplete, so there may be more than this.", &analysis.health.problems)
        + &list("Warnings", &analysis.health.warnings)
}

pub fn table<'a>(sort: Option<Sort>, sites: impl Iterator<Item = &'a Site<'a>> + Clone) -> String {
    let mut text = String::new();
    for site in sites.clone().take(TOP) {
        if text.is_empty() {
            text += &format!(
                "| site | where | {} |\n|---|---|--:|--:|--:|--:|\n",
                words::columns(sort).join(" | ")
            );
        }
        text += &format!(
            "| {} | {} | {} |\n",
            cell(&site.function),
            cell(&site.place()),
            words::figures(&site.numbers, sort).join(" | ")
        );
    }
    if let more @ 1.. = sites.count().saturating_sub(TOP) {
        text += &format!("\nAnd {}.\n", counted(more as u64, "more site"));
    }
    if text.is_empty() { text } else { text + "\n" }
}
