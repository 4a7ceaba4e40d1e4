//! What failure injection showed: uncovered, covered and proven sites.

use std::time::Duration;

use retry_coverage::format::text::visible;
use serde::Serialize;

use crate::analysis::Analysis;
use crate::console::{BAD, BOLD, DIM, NOTICE};
use crate::site_name;
use crate::verdicts::{Campaign, Tried};
use crate::words::{counted, size};

fn advice(tried: &Tried) -> String {
    match tried.leaked_bytes {
        0 => tried.verdict.advice(tried.file.as_deref(), tried.is_worst_line_covered()).to_owned(),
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
            verdict if verdict.is_good() => BOLD,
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
        for line in tried.lines.iter().filter(|_| tried.lines.len() > 1) {
            let at = site_name::place(line.file.as_deref(), line.line);
            text += &format!(
                "    {:<12} {:>10}  {DIM}{}{DIM:#}\n",
                line.verdict.name(),
                size(line.max_bytes),
                visible(&at)
            );
        }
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
    let lines = || campaign.sites.iter().flat_map(|tried| &tried.lines);
    let each: f64 = lines().map(|line| line.count as f64 * line.seconds).sum();
    let covered = counted(campaign.covered().count() as u64, "covered site");
    let mut outcome = format!("{} of {covered} proven", campaign.proven());
    if let uncovered @ 1.. = lines().filter(|line| !line.covered).count() {
        let good = lines().filter(|line| !line.covered && line.verdict.is_good()).count();
        let uncovered =
            format!("{good} of {} fail safely", counted(uncovered as u64, "uncovered line"));
        outcome = if campaign.covered_sites == 0 {
            uncovered
        } else {
            format!("{outcome}, and {uncovered}")
        };
    }
    text + &format!(
        "\n{BOLD}{outcome}{BOLD:#}, in {} and {:.1} s. Failing {} one by one would take about {}.\n",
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
    pub rows: Vec<LevelRow>,
}

#[derive(Serialize)]
pub struct LevelRow {
    pub verdict: String,
    is_bad: bool,
    pub site: String,
    pub place: String,
    pub advice: String,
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
}
