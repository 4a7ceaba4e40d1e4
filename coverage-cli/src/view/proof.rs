//! What failure injection showed: uncovered, covered and proven sites.

use std::time::Duration;

use retry_coverage::data::text::visible;
use serde::Serialize;

use super::markdown::cell;
use super::words::{counted, size};
use crate::analysis::Analysis;
use crate::console::{BAD, BOLD, DIM, NOTICE};
use crate::inject::verdicts::{Campaign, Tried, Verdict};

const LISTED: usize = 25;

fn advice(tried: &Tried) -> String {
    match tried.leaked_bytes {
        0 => tried.verdict.advice().to_owned(),
        bytes => format!("It left {} more live at exit than the clean run did.", size(bytes)),
    }
}

fn verdict(tried: &Tried) -> String {
    format!("{}{}", tried.verdict.name(), if tried.accepted { " (accepted)" } else { "" })
}

/// What `inject` prints.
pub fn campaign(campaign: &Campaign, took: Duration) -> String {
    let mut text = String::new();
    for tried in campaign.sites.iter().rev() {
        let style = match tried.verdict {
            Verdict::Recovered => BOLD,
            verdict if verdict.is_bad() && !tried.accepted => BAD,
            _ => NOTICE,
        };
        text += &format!(
            "{style}{:<12}{style:#} {:<6} {}  {DIM}{}{DIM:#}\n",
            verdict(tried),
            tried.kind,
            visible(&tried.function),
            visible(&tried.place())
        );
        let replay = tried.verdict.is_bad().then(|| format!("Replay: {}", visible(&tried.replay)));
        text.extend(
            [advice(tried)]
                .into_iter()
                .chain(replay)
                .filter(|line| !line.is_empty())
                .map(|line| format!("    {line}\n")),
        );
    }
    let allocations = campaign.sites.iter().map(|tried| tried.count).sum();
    let each: f64 = campaign.sites.iter().map(|tried| tried.count as f64 * tried.seconds).sum();
    text + &format!(
        "\n{BOLD}{} of {} proven{BOLD:#}, in {} and {:.1} s. Failing {} one by one would take about {}.\n",
        campaign.proven(),
        counted(campaign.sites.len() as u64, "covered site"),
        counted(campaign.runs as u64, "run"),
        took.as_secs_f64(),
        counted(allocations, "allocation"),
        indicatif::HumanDuration(Duration::try_from_secs_f64(each).unwrap_or_default()),
    )
}

/// The three levels and the verdicts, as the page and the summary show them.
#[derive(Serialize)]
pub struct Levels {
    pub line: String,
    rows: Vec<LevelRow>,
}

#[derive(Serialize)]
struct LevelRow {
    verdict: String,
    is_bad: bool,
    site: String,
    place: String,
    advice: String,
    replay: String,
}

impl Levels {
    pub fn of(analysis: &Analysis<'_>) -> Option<Self> {
        let campaign = analysis.campaign.as_ref()?;
        let (uncovered, proven) = (analysis.sites.len(), campaign.proven());
        let line = format!(
            "Sites: {uncovered} uncovered, {} covered but not proven, {proven} proven",
            campaign.covered_sites - proven
        );
        let rows = campaign.sites.iter().map(|tried| LevelRow {
            verdict: verdict(tried),
            is_bad: tried.verdict.is_bad(),
            site: visible(&format!("{} {}", tried.kind, tried.function)).into_owned(),
            place: visible(&tried.place()).into_owned(),
            advice: advice(tried),
            replay: visible(&tried.replay).into_owned(),
        });
        Some(Self { line, rows: rows.collect() })
    }

    pub fn markdown(&self) -> String {
        let mut text = format!(
            "## {}\n\n| verdict | site | where | what to do |\n|---|---|---|---|\n",
            self.line
        );
        text.extend(self.rows.iter().take(LISTED).map(|row| {
            format!(
                "| {} | {} | {} | {} |\n",
                row.verdict,
                cell(&row.site),
                cell(&row.place),
                row.advice
            )
        }));
        let more = self.rows.len().saturating_sub(LISTED);
        text + &if more > 0 {
            format!("\nAnd {}.\n\n", counted(more as u64, "more site"))
        } else {
            "\n".into()
        }
    }
}
