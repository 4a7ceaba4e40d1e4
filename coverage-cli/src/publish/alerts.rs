//! What got so much worse that a run's headline and badge must say so.

use retry_coverage::format::KINDS;

use super::history::Run;
use crate::words::percent;

/// A share that falls by this many points has collapsed.
const COLLAPSE: f64 = 10.0;

/// The kinds that an earlier run recorded and `run` did not, each with the latest such run.
pub fn vanished(run: &Run, earlier: &[Run]) -> Vec<(&'static str, u32)> {
    let lacking = KINDS.map(|kind| kind.as_str()).into_iter().filter(|&kind| !run.has_data(kind));
    lacking
        .filter_map(|kind| Some((kind, earlier.iter().rfind(|it| it.has_data(kind))?.id)))
        .collect()
}

/// The share of the last whole run that has one, and that run's id.
pub fn share_before(kind: &str, earlier: &[Run]) -> Option<(f64, u32)> {
    earlier
        .iter()
        .rev()
        .filter(|run| run.is_whole())
        .find_map(|run| Some((run.share(kind)?, run.id)))
}

/// `lacks` is what the run has not seen of an earlier one, with that one's id.
pub fn of(run: &Run, earlier: &[Run], lacks: Option<(u32, &[String])>) -> Vec<String> {
    let vanished = vanished(run, earlier);
    let lacks = lacks
        .filter(|_| vanished.is_empty())
        .map(|(id, lacks)| format!("With run {id} as the baseline, {}.", lacks.join(", and ")));
    let vanished = vanished.into_iter().map(|(kind, id)| {
        format!("{kind} memory was recorded in run {id} and is missing from this run, so its sites are unknown.")
    });
    let collapsed = KINDS.into_iter().filter(|_| run.is_complete()).filter_map(|kind| {
        let (now, (before, id)) =
            (run.share(kind.as_str())?, share_before(kind.as_str(), earlier)?);
        (before - now >= COLLAPSE).then(|| {
            format!(
                "The share of {kind} bytes covered fell from {} in run {id} to {}.",
                percent(before),
                percent(now)
            )
        })
    });
    vanished.chain(lacks).chain(collapsed).collect()
}
