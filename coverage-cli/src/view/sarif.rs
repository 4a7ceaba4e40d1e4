//! SARIF 2.1.0, for code scanning.

use std::path::Path;

use crate::model::Class;
use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use retry_coverage::format::frame::Frame;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::advice::{BE_FALLIBLE, remedy};
use super::damage::{self, FIX};
use super::repository::Repository;
use crate::analysis::Analysis;
use crate::analysis::parts::Part;
use crate::analysis::site::Site;
use crate::verdicts::damage::{Finding, Results};
use crate::words::{counted, size};
use crate::{files, site_name};

/// GitHub shows 5,000 results and takes 10 MB gzipped. The worst sites come first.
const RESULTS: usize = 5000;
const FRAMES: usize = 20;
const NOT_IN_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

#[derive(Serialize)]
struct Log {
    #[serde(rename = "$schema")]
    schema: &'static str,
    version: &'static str,
    runs: [Run; 1],
}

#[derive(Serialize)]
struct Run {
    #[serde(flatten)]
    rest: Value,
    /// As text, which takes a twentieth of the memory.
    results: Vec<Box<RawValue>>,
}

/// Each site comes with the part of it to point at. `doubts` are reasons, beside incomplete data,
/// that results may be missing.
pub fn write<'a>(
    analysis: &Analysis<'_>,
    sites: impl Iterator<Item = (&'a Site<'a>, Part<'a>)>,
    level: &str,
    doubts: &[&String],
    path: &Path,
) -> Result<()> {
    let problems = Vec::from_iter(analysis.health.problems.iter().chain(doubts.iter().copied()));
    let repository = Repository::of(analysis);
    let rules = [
        rule(
            Class::Uncovered.name(),
            "Allocation outside every retry scope",
            "If it fails, the job dies. Each result says how to fix it.",
        ),
        rule(
            Class::Leaked.name(),
            "Labelled memory that was live at exit",
            "Free it when its query ends, or allocate it outside the label.",
        ),
        rule(
            Class::AbortsInScope.name(),
            "Allocation inside a retry scope that aborts on failure",
            &format!("No retry can help. To fix it, {BE_FALLIBLE}."),
        ),
    ];
    let results =
        sites.take(RESULTS).map(|(site, part)| result(analysis, &repository, site, &part, level));
    let log = log(&rules, analysis.health.is_complete() && doubts.is_empty(), &problems, results)?;
    files::write(path, |out| Ok(serde_json::to_writer(out, &log)?))
}

/// The findings of `damage`.
pub fn of_damage(results: &Results) -> Result<String> {
    const RULE: &str = "input_controls_size";
    let frames =
        Vec::from_iter(results.sites.iter().flat_map(|it| &it.stack).map(|it| Frame::parse(it)));
    let repository = Repository::holding(&frames);
    let result = |it: &Finding| {
        let (function, place) = (&it.function, site_name::place(it.file.as_deref(), it.line));
        let text = format!(
            "{function}: {} The change was to {}. {FIX}",
            damage::sentence(it),
            damage::field(it)
        );
        let (at, stack) =
            (Frame { function, file: it.file.as_deref(), line: it.line }, it.stack.iter());
        let mut result =
            located(&repository, RULE, "error", &text, at, stack.map(|it| Frame::parse(it)));
        result["partialFingerprints"] =
            json!({ "retryCoverageDamage/v1": format!("{function} {place}") });
        result
    };
    let rules = [rule(RULE, "Allocation whose size an input controls", FIX)];
    Ok(serde_json::to_string(&log(
        &rules,
        results.complete,
        &[],
        results.sites.iter().map(result),
    )?)?)
}

fn rule(id: &str, short: &str, help: &str) -> Value {
    json!({ "id": id, "shortDescription": { "text": short }, "fullDescription": { "text": short }, "help": { "text": help } })
}

fn log(
    rules: &[Value],
    is_whole: bool,
    problems: &[&String],
    results: impl Iterator<Item = Value>,
) -> Result<Log> {
    let problems = Vec::from_iter(
        problems.iter().map(|it| json!({ "level": "error", "message": message(it) })),
    );
    let rest = json!({
        "tool": { "driver": { "name": "retry-coverage", "version": env!("CARGO_PKG_VERSION"), "rules": rules } },
        "invocations": [{ "executionSuccessful": is_whole, "toolExecutionNotifications": problems }],
    });
    let results = results.map(|it| to_raw_value(&it)).collect::<Result<_, _>>()?;
    Ok(Log {
        schema: "https://json.schemastore.org/sarif-2.1.0.json",
        version: "2.1.0",
        runs: [Run { rest, results }],
    })
}

fn result(
    analysis: &Analysis<'_>,
    repository: &Repository,
    site: &Site<'_>,
    part: &Part<'_>,
    level: &str,
) -> Value {
    let (Site { kind, status, function, .. }, numbers) = (site, part.numbers);
    let text = format!(
        "{function}: {} of {kind} memory, {} (largest {})",
        counted(numbers.count, &format!("{} allocation", status.name())),
        size(numbers.bytes),
        size(numbers.max_bytes),
    );
    let text = if *status == Class::Uncovered {
        format!("{text}. To fix it, {}.", remedy(analysis, site))
    } else {
        text
    };
    let worst = site.members[0];
    let callers = worst.stack.frames[worst.depth..].iter().map(|id| analysis.frames[id.index()]);
    let at = Frame { function, file: part.file, line: part.line };
    let mut result = located(repository, status.name(), level, &text, at, callers);
    result["partialFingerprints"] =
        json!({ "retryCoverageSite/v1": format!("{kind}:{}", site.id) });
    result
}

/// `stack` starts with its innermost frame.
fn located<'a>(
    repository: &Repository,
    rule: &str,
    level: &str,
    text: &str,
    at: Frame<'_>,
    stack: impl DoubleEndedIterator<Item = Frame<'a>> + ExactSizeIterator,
) -> Value {
    // GitHub needs a file, so a frame without one points at the manifest.
    let location = |Frame { function, file, line }: Frame<'_>| {
        let path =
            repository.path(function, file.filter(|it| !it.is_empty()).unwrap_or("Cargo.toml"));
        json!({ "artifactLocation": { "uri": utf8_percent_encode(&path, NOT_IN_PATH).to_string() }, "region": { "startLine": line.unwrap_or(1) } })
    };
    let steps = stack.take(FRAMES).rev().map(|frame| json!({ "location": { "physicalLocation": location(frame), "message": message(frame.function) } }));
    json!({
        "ruleId": rule,
        "level": level,
        "message": message(text),
        "locations": [{ "physicalLocation": location(at) }],
        "codeFlows": [{ "threadFlows": [{ "locations": steps.collect::<Vec<_>>() }] }],
    })
}

/// Braces would be placeholders, and brackets links.
fn message(text: &str) -> Value {
    let text = text
        .replace('\\', "\\\\")
        .replace('{', "{{")
        .replace('}', "}}")
        .replace('[', "\\[")
        .replace(']', "\\]");
    json!({ "text": if text.is_empty() { "?" } else { &text } })
}
