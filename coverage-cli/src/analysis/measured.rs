//! What `inject` saw a failure do at a line, which takes the place of what the stack suggests.

use foldhash::HashMap;
use retry_coverage::format::row::OnFailure;

use crate::verdicts::{Campaign, Cause, TriedLine, Verdict};

/// The kind, the function, the file, the line, and whether its requests are covered.
pub type Place<'a> = (&'a str, &'a str, Option<&'a str>, Option<u32>, bool);

pub fn verdicts(campaign: &Campaign) -> HashMap<Place<'_>, Verdict> {
    let lines =
        campaign.sites.iter().flat_map(|site| site.lines.iter().map(move |line| (site, line)));
    let known = lines.filter_map(|(site, line)| {
        let place = (&*site.kind, &*site.function, line.file.as_deref(), line.line, line.covered);
        Some((place, of_line(line)?))
    });
    known.collect()
}

/// One trial can show a fault. That a line is safe takes one for each of its stacks.
fn of_line(line: &TriedLine) -> Option<Verdict> {
    let mut causes = line.findings.iter().map(|it| it.seen.cause);
    let is_whole = line.stacks.tried > 0 && line.stacks.tried == line.stacks.all;
    let fault = causes.find(|&it| it != Cause::DiedInTest && it <= Cause::Assertion);
    fault.map(Cause::verdict).or(Some(line.verdict).filter(|it| it.is_good() && is_whole))
}

pub fn on_failure(inferred: OnFailure, measured: Option<Verdict>) -> OnFailure {
    match (measured, inferred) {
        (Some(Verdict::Aborted), _) => OnFailure::Aborts,
        // Whatever the code is told, the job does not survive it.
        (Some(Verdict::Hung | Verdict::Failed), _) => OnFailure::Unknown,
        (None, _) | (_, OnFailure::Throws) => inferred,
        (Some(_), _) => OnFailure::Returns,
    }
}
