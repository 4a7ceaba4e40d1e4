//! What `damage` prints.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use indicatif::HumanCount;
use retry_coverage::format::text::visible;

use super::proof::stack;
use crate::console::{BAD, BOLD, DIM, NOTICE};
use crate::site_name::place;
use crate::verdicts::Share;
use crate::verdicts::damage::{Fate, Finding, Harm, Results, Unseen};
use crate::words::{counted, few, size};

pub const FIX: &str = "Before it allocates, check the length against the bytes that are left in the input or a fixed limit, or grow the buffer as data arrives.";

/// How many trials are shown that made no finding.
const MOST_OTHERS: usize = 5;

pub fn short(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    visible(&path.strip_prefix(here).unwrap_or(path).to_string_lossy()).into_owned()
}

/// It has no text of the user's.
pub fn sentence(finding: &Finding) -> String {
    let asked = size(finding.requested_bytes);
    let fate = match finding.outcome {
        Fate::Crash => "the process crashed",
        Fate::Abort => "the process aborted",
        Fate::Hang => "the command hung",
        Fate::Error => "the command failed with an error",
        Fate::Survived => "the command went on",
    };
    match finding.harm {
        Harm::Followed => {
            format!("A damaged input made it ask for {asked}. That was refused, and {fate}.")
        }
        Harm::Unproven => format!(
            "It asked for {asked}, and no trial was left to see whether that follows the field."
        ),
        Harm::DidNotFollow => format!(
            "It asked for {asked}, but other values gave no other size, as under a high cap or when a buffer doubles."
        ),
        Harm::AteMemory => "The process ate memory in small pieces, and was stopped here.".into(),
        Harm::Hung => "The command hung, and was stopped.".into(),
        Harm::Crashed => "The process crashed, with no large request.".into(),
    }
}

/// Which bytes were changed, and how.
pub fn field(finding @ Finding { offset, width, .. }: &Finding) -> String {
    let (bytes, encoding) = (counted(*width as u64, "byte"), finding.encoding.as_deref());
    let how = match (
        finding.old_value.zip(finding.new_value).filter(|_| encoding.is_some()),
        finding.old_bytes.as_ref().zip(finding.new_bytes.as_ref()),
    ) {
        (Some((old, new)), _) => format!(", from {} to {}", HumanCount(old), HumanCount(new)),
        (_, Some((old, new))) => format!(", from hex {old} to {new}"),
        _ => String::new(),
    };
    let encoding = encoding.map(|it| format!(" ({it})")).unwrap_or_default();
    format!("{bytes}{encoding} at offset {offset} of {}{how}", short(finding.input.as_ref()))
}

fn entry(finding: &Finding) -> String {
    let style = if finding.harm == Harm::Followed { BAD } else { NOTICE };
    let heading = if finding.stack.is_empty() {
        short(finding.input.as_ref())
    } else {
        finding.function.clone()
    };
    format!(
        "{style}{}{style:#}  {DIM}{}{DIM:#}\n    {}\n      {:<15} {}\n{}    Replay: {}\n",
        visible(&heading),
        visible(&place(finding.file.as_deref(), finding.line)),
        sentence(finding),
        "changed",
        field(finding),
        stack("request", &finding.stack),
        visible(&finding.replay),
    )
}

/// With the worst last.
pub fn results(results: &Results, took: Duration) -> String {
    let Results { sites, others, inputs, fields, blocks, reached, .. } = results;
    let mut text = String::new();
    if !others.is_empty() {
        text += &format!("{BOLD}Other harm, which is no finding{BOLD:#}\n");
        text.extend(others.iter().take(MOST_OTHERS).rev().map(entry));
        if let more @ 1.. = others.len().saturating_sub(MOST_OTHERS) {
            text += &format!("{DIM}and {more} more in the JSON{DIM:#}\n");
        }
        text += "\n";
    }
    if !sites.is_empty() {
        text += &format!("{BOLD}Requests whose size an input controls{BOLD:#}\n");
        text.extend(sites.iter().rev().map(entry));
        text += &format!("{FIX}\n\n");
    }
    let share = |it: &Share, noun| format!("{} of {}", HumanCount(it.tried), counted(it.all, noun));
    text += &format!(
        "{BOLD}{}{BOLD:#} past {}, in {} and {:.1} s.\nTried {} that could explain a size, and {} of a search, in {}.\n",
        counted(sites.len() as u64, "finding"),
        size(results.threshold_bytes),
        counted(results.runs as u64, "run"),
        took.as_secs_f64(),
        share(fields, "field"),
        share(blocks, "block"),
        counted(inputs.len() as u64, "input"),
    );
    if results.complete && (fields.tried < fields.all || blocks.tried < blocks.all) {
        text += "Nothing is known of the rest. A larger `--runs` tries more of them.\n";
    }
    if reached.tried < reached.all {
        text += &format!(
            "In {} the bytes were not read again.\n",
            counted(reached.all - reached.tried, "trial")
        );
    }
    let mut unseen = BTreeMap::<_, Vec<_>>::new();
    for input in inputs {
        input
            .unseen
            .inspect(|&why| unseen.entry(why).or_default().push(short(input.path.as_ref())));
    }
    for (why, paths) in unseen {
        let why = match why {
            Unseen::Compressed => {
                "Could not see into the bytes that look compressed or encrypted in"
            }
            Unseen::Rejected => {
                "Nearly every change was noticed, as when bytes are checksummed or compressed, in"
            }
            Unseen::TooLarge => "Only a part was looked at of",
            Unseen::NotSearched => "No trial was left to search",
        };
        text += &format!("{why}: {}.\n", few(paths));
    }
    text
}
