//! What failure injection showed: uncovered, covered and proven sites.

use std::time::Duration;

use retry_coverage::format::frame::Frame;
use retry_coverage::format::text::visible;
use serde::Serialize;

use crate::analysis::Analysis;
use crate::console::{BAD, BOLD, DIM, NOTICE};
use crate::site_name::{self, Language};
use crate::verdicts::{Campaign, Cause, Extent, Finding, Share, Tried, Verdict};
use crate::words::{counted, size};

/// How much of a stack the terminal shows.
const FRAMES: usize = 8;

fn advice(verdict: Verdict, file: Option<&str>, is_covered: bool) -> &'static str {
    match verdict {
        Verdict::Aborted if Language::of(file) == Language::C => {
            "Check for null or catch `std::bad_alloc`, and check what the error path does."
        }
        Verdict::Aborted => {
            "Allocate with `try_reserve`, or take a page from the pool, and return the error."
        }
        Verdict::Hung => "Look for a wait or a loop that the failure never ends.",
        Verdict::Failed if !is_covered => "Pass the error on to the caller.",
        Verdict::Failed => {
            "Look for state that the failed attempt changed, or an error that is not retried."
        }
        Verdict::Leaked => "Free those blocks on the error path.",
        Verdict::NotReached => {
            "No request failed here, so nothing is proven. The site made fewer requests this time or than `--nth`, its scope allocates nothing, or its pool does not call `check_alloc`."
        }
        Verdict::Unclear | Verdict::Returned | Verdict::Recovered => "",
    }
}

fn advice_on_finding(finding: &Finding, tried: &Tried) -> String {
    let advice = match finding.seen.cause {
        Cause::DiedInTest => "Have the test check the result before it uses it.",
        Cause::Assertion => {
            "If the test only objects to a returned error, have it unwrap that error or exit with a status for `--error-exit`."
        }
        _ => advice(finding.verdict, tried.file.as_deref(), finding.covered),
    };
    format!("{} {advice}", visible(&finding.seen.what)).trim_end().to_owned()
}

/// For a site without findings, which in format 1 is any site.
fn advice_on_site(tried: &Tried) -> String {
    let is_untried = |line: &crate::verdicts::TriedLine| line.trials == 0 && line.stacks.all > 0;
    match tried.leaked_bytes {
        0 if tried.lines.iter().any(is_untried) => "A line was not tried; raise `--runs`.".into(),
        0 => advice(tried.verdict, tried.file.as_deref(), tried.is_worst_line_covered()).into(),
        bytes => format!("It left {} more live at exit than the control run did.", size(bytes)),
    }
}

fn name(verdict: Verdict, tried: &Tried) -> String {
    format!("{}{}", verdict.name(), if tried.accepted { " (accepted)" } else { "" })
}

pub(super) fn stack(heading: &str, frames: &[String]) -> String {
    let harness = frames.iter().skip(1).position(|it| it.starts_with("testing::internal::"));
    let frames = &frames[..harness.map_or(frames.len(), |at| at + 1)];
    let line = |(at, text): (usize, &String)| {
        let Frame { function, file, line } = Frame::parse(text);
        let (heading, place) = (if at == 0 { heading } else { "" }, site_name::place(file, line));
        format!("      {heading:<15} {}  {DIM}{}{DIM:#}\n", visible(function), visible(&place))
    };
    let more = (frames.len() > FRAMES).then(|| format!("      {:15} {DIM}...{DIM:#}\n", ""));
    frames.iter().take(FRAMES).enumerate().map(line).chain(more).collect()
}

fn stacks(Finding { verdict, seen, stack: failed, .. }: &Finding) -> String {
    let heading = if *verdict == Verdict::Aborted { "died at" } else { "ended at" };
    if seen.ended_at == *failed {
        return stack(heading, &failed[..failed.len().min(3)]);
    }
    // The callers that the two stacks share are shown once.
    let shared =
        seen.ended_at.iter().skip(1).rev().zip(failed.iter().rev()).take_while(|(a, b)| a == b);
    let ended = stack(heading, &seen.ended_at[..seen.ended_at.len() - shared.count()]);
    let leaks =
        seen.leaks.iter().map(|leak| stack(&format!("kept {}", size(leak.bytes)), &leak.stack));
    [stack("failed request", failed), ended].into_iter().chain(leaks).collect()
}

fn finding(finding: &Finding, tried: &Tried) -> String {
    let times =
        if finding.trials > 1 { format!(" in {} trials", finding.trials) } else { String::new() };
    format!(
        "  {BOLD}{}{times}:{BOLD:#} {}\n{}    Replay: {}\n",
        finding.verdict.name(),
        advice_on_finding(finding, tried),
        stacks(finding),
        visible(&finding.replay)
    )
}

fn site(tried: &Tried) -> String {
    let style = match tried.verdict {
        verdict if verdict.is_good() => BOLD,
        verdict if verdict.is_bad() && !tried.accepted => BAD,
        _ => NOTICE,
    };
    let (function, place) = (visible(&tried.function), tried.place());
    let mut text = format!(
        "{style}{:<12}{style:#} {:<6} {function}  {DIM}{}{DIM:#}\n",
        name(tried.verdict, tried),
        tried.kind,
        visible(&place)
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
    match tried.findings() {
        none if none.is_empty() => text.extend(
            Some(advice_on_site(tried)).filter(|it| !it.is_empty()).map(|it| format!("    {it}\n")),
        ),
        findings => text.extend(findings.into_iter().rev().map(|it| finding(it, tried))),
    }
    text
}

/// What `inject` prints, with the worst last.
pub fn campaign(campaign: &Campaign, took: Duration) -> String {
    let lines = || campaign.sites.iter().flat_map(|tried| &tried.lines);
    let findings = |is_wanted: fn(Verdict) -> bool| {
        lines().flat_map(|line| &line.findings).filter(|it| is_wanted(it.verdict)).count() as u64
    };
    let mut outcome = vec![counted(findings(Verdict::is_bad), "finding")];
    outcome.extend(
        Some(findings(|it| it == Verdict::Unclear))
            .filter(|&it| it > 0)
            .map(|it| format!("{it} unclear")),
    );
    if campaign.covered_sites > 0 {
        outcome.push(format!(
            "{} of {} proven",
            campaign.proven(),
            counted(campaign.covered().count() as u64, "covered site")
        ));
    }
    if let uncovered @ 1.. = lines().filter(|line| !line.covered).count() {
        let good = lines().filter(|line| !line.covered && line.verdict.is_good()).count();
        outcome.push(format!(
            "{good} of {} failed safely",
            counted(uncovered as u64, "uncovered line")
        ));
    }
    format!(
        "{}\n{BOLD}{}{BOLD:#}, in {} and {:.1} s.\n{}",
        String::from_iter(campaign.sites.iter().rev().map(site)),
        outcome.join("; "),
        counted(campaign.runs as u64, "run"),
        took.as_secs_f64(),
        extent(&campaign.extent),
    )
}

fn extent(extent: &Extent) -> String {
    let share = |it: Share, noun| {
        format!("{} of {}", indicatif::HumanCount(it.tried), counted(it.all, noun))
    };
    let Extent {
        lines,
        callers,
        stacks,
        requests,
        not_reached,
        unchecked_for_leaks,
        output_varies,
    } = *extent;
    let mut text = format!(
        "Tried {}, {}, {} and {}.\n",
        share(lines, "line"),
        share(callers, "caller"),
        share(stacks, "stack"),
        share(requests, "request"),
    );
    if requests.tried + not_reached < requests.all {
        text += "Nothing is known of the rest. A larger `--runs`, with no `--nth`, tries more of them.\n";
    }
    if not_reached > 0 {
        text += &format!("In {} the request did not come again.\n", counted(not_reached, "trial"));
    }
    if unchecked_for_leaks > 0 {
        text += &format!(
            "Leaks are unknown for {} that called `exit` early, did not end, or kept blocks that only an error allocates.\n",
            counted(unchecked_for_leaks, "trial")
        );
    }
    if output_varies {
        text += "Some words of the output differ between control runs, and were not compared.\n";
    }
    text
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
    stacks: String,
}

impl Levels {
    pub fn of(analysis: &Analysis<'_>) -> Option<Self> {
        let campaign = analysis.campaign.as_ref()?;
        let (uncovered, proven) = (analysis.sites.len(), campaign.proven());
        let findings =
            campaign.sites.iter().flat_map(Tried::findings).filter(|it| it.verdict.is_bad());
        let line = match campaign.covered_sites {
            0 => format!("Failure injection made {}", counted(findings.count() as u64, "finding")),
            covered => format!(
                "Sites: {uncovered} uncovered, {} covered but not proven, {proven} proven",
                covered - proven
            ),
        };
        let rows = campaign.sites.iter().flat_map(|tried| {
            let row = |verdict: Verdict, advice, replay: &str| LevelRow {
                verdict: name(verdict, tried),
                is_bad: verdict.is_bad(),
                site: visible(&format!("{} {}", tried.kind, tried.function)).into_owned(),
                place: visible(&tried.place()).into_owned(),
                advice,
                replay: visible(replay).into_owned(),
                stacks: String::new(),
            };
            let of_finding = |it: &Finding| LevelRow {
                place: it
                    .stack
                    .first()
                    .map(|site| Frame::parse(site))
                    .map_or_else(String::new, |site| {
                        visible(&site_name::place(site.file, site.line)).into_owned()
                    }),
                stacks: anstream::adapter::strip_str(&stacks(it)).to_string(),
                ..row(it.verdict, advice_on_finding(it, tried), &it.replay)
            };
            match tried.findings() {
                none if none.is_empty() => {
                    vec![row(tried.verdict, advice_on_site(tried), &tried.replay)]
                }
                findings => findings.into_iter().map(of_finding).collect(),
            }
        });
        Some(Self { line, rows: rows.collect() })
    }
}
