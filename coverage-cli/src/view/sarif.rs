//! SARIF 2.1.0, for code scanning.

use std::path::Path;

use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use retry_coverage::data::row::Status;
use serde_json::{Value, json};

use super::gate::COVER;
use super::words::{counted, size};
use crate::analysis::Analysis;
use crate::analysis::site::Site;
use crate::files;

/// GitHub shows 5,000 results and takes 10 MB gzipped. The worst sites come first.
const RESULTS: usize = 5000;
const FRAMES: usize = 20;
const NOT_IN_PATH: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

pub fn write<'a>(
    analysis: &Analysis<'_>,
    sites: impl Iterator<Item = &'a Site<'a>>,
    level: &str,
    path: &Path,
) -> Result<()> {
    let rule = |status: Status, short: &str, help: &str| json!({ "id": status.name(), "shortDescription": { "text": short }, "fullDescription": { "text": short }, "help": { "text": help } });
    let problems = analysis
        .health
        .problems
        .iter()
        .map(|problem| json!({ "level": "error", "message": message(problem) }));
    let log = json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": { "driver": {
                "name": "retry-coverage",
                "version": env!("CARGO_PKG_VERSION"),
                "rules": [
                    rule(Status::Uncovered, "Allocation outside every retry scope", &format!("If it fails, the job dies. To cover it, {COVER}.")),
                    rule(Status::Leaked, "Labelled memory that was live at exit", "Free it when its query ends, or allocate it outside the label."),
                ],
            } },
            "invocations": [{ "executionSuccessful": analysis.health.is_complete(), "toolExecutionNotifications": problems.collect::<Vec<_>>() }],
            "results": sites.take(RESULTS).map(|site| result(analysis, site, level)).collect::<Vec<_>>(),
        }],
    });
    files::write(path, |out| Ok(serde_json::to_writer(out, &log)?))
}

fn result(analysis: &Analysis<'_>, site: &Site<'_>, level: &str) -> Value {
    let Site { kind, status, function, numbers, .. } = site;
    let text = format!(
        "{function}: {} of {kind} memory, {} (largest {})",
        counted(numbers.count, &format!("{} allocation", status.name())),
        size(numbers.bytes),
        size(numbers.max_bytes),
    );
    let worst = site.members[0];
    let callers = worst.entry.stack[worst.depth..]
        .iter()
        .take(FRAMES)
        .rev()
        .map(|id| analysis.frames[id.index()]);
    let steps = callers.map(|frame| json!({ "location": { "physicalLocation": location(frame.file, frame.line), "message": message(frame.function) } }));
    json!({
        "ruleId": status.name(),
        "level": level,
        "message": message(&text),
        "locations": [{ "physicalLocation": location(site.file(), site.line()) }],
        "partialFingerprints": { "primaryLocationLineHash": format!("{kind}:{}", site.id) },
        "codeFlows": [{ "threadFlows": [{ "locations": steps.collect::<Vec<_>>() }] }],
    })
}

/// GitHub needs a file, so a frame without one points at the manifest.
fn location(file: Option<&str>, line: Option<u32>) -> Value {
    let file = file
        .map(|file| file.trim_start_matches('/'))
        .filter(|file| !file.is_empty())
        .unwrap_or("Cargo.toml");
    json!({ "artifactLocation": { "uri": utf8_percent_encode(file, NOT_IN_PATH).to_string() }, "region": { "startLine": line.unwrap_or(1) } })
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
