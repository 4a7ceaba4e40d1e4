//! SARIF 2.1.0, for code scanning.

use std::path::Path;

use crate::model::Class;
use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};

use super::advice::{BE_FALLIBLE, remedy};
use super::repository::Repository;
use crate::analysis::Analysis;
use crate::analysis::parts::Part;
use crate::analysis::site::Site;
use crate::files;
use crate::words::{counted, size};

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
    let rule = |status: Class, short: &str, help: &str| json!({ "id": status.name(), "shortDescription": { "text": short }, "fullDescription": { "text": short }, "help": { "text": help } });
    let problems = analysis
        .health
        .problems
        .iter()
        .chain(doubts.iter().copied())
        .map(|problem| json!({ "level": "error", "message": message(problem) }));
    let repository = Repository::of(analysis);
    let run = json!({
        "tool": { "driver": {
            "name": "retry-coverage",
            "version": env!("CARGO_PKG_VERSION"),
            "rules": [
                rule(Class::Uncovered, "Allocation outside every retry scope", "If it fails, the job dies. Each result says how to fix it."),
                rule(Class::Leaked, "Labelled memory that was live at exit", "Free it when its query ends, or allocate it outside the label."),
                rule(Class::AbortsInScope, "Allocation inside a retry scope that aborts on failure", &format!("No retry can help. To fix it, {BE_FALLIBLE}.")),
            ],
        } },
        "invocations": [{ "executionSuccessful": analysis.health.is_complete() && doubts.is_empty(), "toolExecutionNotifications": problems.collect::<Vec<_>>() }],
    });
    let results = sites
        .take(RESULTS)
        .map(|(site, part)| to_raw_value(&result(analysis, &repository, site, &part, level)));
    let log = Log {
        schema: "https://json.schemastore.org/sarif-2.1.0.json",
        version: "2.1.0",
        runs: [Run { rest: run, results: results.collect::<Result<_, _>>()? }],
    };
    files::write(path, |out| Ok(serde_json::to_writer(out, &log)?))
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
    // GitHub needs a file, so a frame without one points at the manifest.
    let location = |function: &str, file: Option<&str>, line: Option<u32>| {
        let path =
            repository.path(function, file.filter(|it| !it.is_empty()).unwrap_or("Cargo.toml"));
        json!({ "artifactLocation": { "uri": utf8_percent_encode(&path, NOT_IN_PATH).to_string() }, "region": { "startLine": line.unwrap_or(1) } })
    };
    let worst = site.members[0];
    let callers = worst.stack.frames[worst.depth..]
        .iter()
        .take(FRAMES)
        .rev()
        .map(|id| analysis.frames[id.index()]);
    let steps = callers.map(|frame| json!({ "location": { "physicalLocation": location(frame.function, frame.file, frame.line), "message": message(frame.function) } }));
    json!({
        "ruleId": status.name(),
        "level": level,
        "message": message(&text),
        "locations": [{ "physicalLocation": location(function, part.file, part.line) }],
        "partialFingerprints": { "retryCoverageSite/v1": format!("{kind}:{}", site.id) },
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
