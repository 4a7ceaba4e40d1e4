//! What a memory limit refused, and who held the memory then.

use std::cmp::Reverse;

use retry_coverage::format::row::OnFailure;

use super::advice;
use crate::analysis::Analysis;
use crate::analysis::site::Site;
use crate::console::{BAD, BOLD, DIM};
use crate::model::LastRefusal;
use crate::settings::Sort;
use crate::site_name::place;
use crate::words::{counted, size};

const PROCESSES: usize = 3;
const CALLERS: usize = 4;
const SITES: usize = 8;

/// Empty if nothing was refused.
pub fn refusals(analysis: &Analysis<'_>) -> String {
    // A process that ended by itself may still have failed because of its last refusal.
    let all = &analysis.run.last_refusals;
    let has_death = all.iter().any(|it| it.has_died);
    let mut last = Vec::from_iter(
        all.iter().filter(|it| it.has_died || !has_death && !analysis.health.is_complete()),
    );
    last.sort_by_key(|it| Reverse(it.request.numbers().max_bytes));
    let mut text: String = last.iter().take(PROCESSES).map(|it| ending(analysis, it)).collect();
    if let more @ 1.. = last.len().saturating_sub(PROCESSES) {
        text += &format!("The same happened in {}.\n\n", counted(more as u64, "more program run"));
    }
    let survived = analysis.sites_of(&analysis.run.survived, Sort::Count);
    if !survived.is_empty() {
        let count = survived.iter().map(|site| site.numbers.count).fold(0, u64::saturating_add);
        let at_least =
            if survived.iter().any(|site| site.numbers.lower_bound) { "at least " } else { "" };
        let rows = list(&survived, |site| {
            format!("{:>9} of up to {:>10}", site.numbers.count, size(site.numbers.max_bytes))
        });
        text +=
            &format!("{BOLD}Survived {at_least}{}{BOLD:#}\n{rows}\n", counted(count, "refusal"));
    }
    text
}

/// [`refusals`], for a view that has no terminal colours.
pub fn plain_refusals(analysis: &Analysis<'_>) -> String {
    anstream::adapter::strip_str(&refusals(analysis)).to_string().trim_end().to_owned()
}

fn ending<'a>(analysis: &Analysis<'a>, last: &'a LastRefusal) -> String {
    let LastRefusal { process, has_died, live_bytes, limit, request, holders } = last;
    let heading = match has_died {
        true if request.on_failure == OnFailure::Aborts => {
            format!("Out of memory: {process}, died")
        }
        // Its caller was told, and may have carried on until something else ended the process.
        true => format!("Probably out of memory: {process}, died at some point after this refusal"),
        false => format!("The command failed. This was the last refusal in {process}"),
    };
    let mut text = format!(
        "{BAD}{heading}{BAD:#}\n  Refused {} of {} memory, with {} live under a limit of {}\n",
        size(request.numbers().max_bytes),
        request.kind,
        size(*live_bytes),
        size(*limit),
    );
    text.extend(
        analysis.sites_of([request], Sort::Bytes).iter().map(|site| refused(analysis, site)),
    );
    let holders = analysis.sites_of(holders, Sort::Bytes);
    if !holders.is_empty() {
        let rows = list(&holders, |site| format!("{:>13}", size(site.numbers.bytes)));
        text += &format!("  {BOLD}Held at that moment{BOLD:#}\n{rows}");
    }
    text + "\n"
}

fn refused(analysis: &Analysis<'_>, site: &Site<'_>) -> String {
    let member = site.members[0];
    let frames = member.stack.frames.iter().map(|id| analysis.frames[id.index()]);
    let mut text = format!("    at {BOLD}{}{BOLD:#}  {}\n", site.function, site.place());
    if let Some(callee) = frames.clone().take(member.depth).next_back() {
        text += &format!("    in its call to {}\n", callee.function);
    }
    for caller in frames.skip(member.depth + 1).take(CALLERS) {
        text += &format!(
            "    {DIM}called by {}  {}{DIM:#}\n",
            caller.function,
            place(caller.file, caller.line)
        );
    }
    let (is_covered, aborts) =
        (!member.stack.scope.is_empty(), site.on_failure == OnFailure::Aborts);
    text += &match (is_covered, aborts) {
        (true, true) => "  It is inside a scope, but it aborts on failure.\n".into(),
        (true, false) => {
            "  It is inside a scope, so the retry needs something to free, spill or split.\n".into()
        }
        (false, _) => format!("  It is outside every scope: {}.\n", advice::remedy(analysis, site)),
    };
    if aborts {
        text += &format!("  Fix: {}.\n", advice::instead(analysis, site));
    }
    text
}

fn list(sites: &[Site<'_>], figure: impl Fn(&Site<'_>) -> String) -> String {
    let row = |site: &Site<'_>| {
        let mark = if site.in_test { " (test code)" } else { "" };
        format!("{}  {}{mark}  {DIM}{}{DIM:#}\n", figure(site), site.function, site.place())
    };
    let mut text: String = sites.iter().take(SITES).map(row).collect();
    if let more @ 1.. = sites.len().saturating_sub(SITES) {
        text += &format!("    {DIM}and {}{DIM:#}\n", counted(more as u64, "more site"));
    }
    text
}
