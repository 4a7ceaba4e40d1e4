//! Whether a run has seen enough for a verdict.

use retry_coverage::format::KINDS;

use super::accepted::{Accepted, Suite};
use super::baseline::Baseline;
use crate::analysis::{Analysis, health};
use crate::console;
use crate::project::checkout::Checkout;
use crate::words::{counted, few};

/// With one test of twenty missing, and every accepted site still reached, that test was deleted.
/// With a shard missing, more tests are gone, or some sites.
const FEWEST_TESTS: f64 = 0.95;

/// Why the run is no evidence at all, whatever it is compared with.
pub fn objections(analysis: &Analysis<'_>, needs_product: bool) -> Vec<String> {
    let totals = KINDS.map(|kind| analysis.totals(kind));
    let has_product =
        totals.iter().any(|it| it.sites > 0 || it.covered.count > 0 || it.skipped.count > 0);
    let has_tests = totals.iter().any(|it| it.in_tests.count > 0) || !analysis.leaks.is_empty();
    let nothing = match (has_product, has_tests) {
        (false, false) => Some(
            "your own code allocated nothing: every test was filtered out, or ran inside `ignore`, or your code is outside the Cargo workspace and `--own` does not name it",
        ),
        (false, true) if needs_product => Some(
            "only test code allocated: the product's code did not run, or ran inside `ignore`; --include-tests counts test code",
        ),
        (true, false) if analysis.is_all_foreign() => Some(
            "your own code is in no stack: it did not run, or it is outside the Cargo workspace and `--own` must name it",
        ),
        _ => None,
    };
    nothing
        .map(str::to_owned)
        .into_iter()
        .chain(health::unjudged(analysis.run))
        .chain(stale(analysis))
        .collect()
}

fn stale(analysis: &Analysis<'_>) -> Option<String> {
    let sources = &analysis.run.sources;
    sources.first()?;
    let Some(checkout) = Checkout::holding(sources.iter().map(|it| it.path.as_str())) else {
        console::warn(
            "the source that this run was recorded from is not here, so it may be out of date; run this in the project",
        );
        return None;
    };
    let changed = checkout.changed(sources);
    (!changed.is_empty()).then(|| {
        format!(
            "the run was recorded from other source than the checkout has in {}; record it again",
            few(changed)
        )
    })
}

/// What the baseline saw and the run did not. `absent` are the entries that it did not reach.
pub fn lacks(analysis: &Analysis<'_>, baseline: &Baseline, absent: &[&Accepted]) -> Vec<String> {
    let (before, now) = (&baseline.suite, Suite::of(analysis));
    let kinds = before.kinds.iter().filter(|&&kind| analysis.totals(kind).is_empty());
    let mut lacks = Vec::from_iter(
        kinds.map(|kind| format!("the baseline has {kind} allocations, and this run has none")),
    );
    if before.is_preloaded && !now.is_preloaded && !absent.is_empty() {
        lacks.push(
            "the baseline was recorded with the preload library, and this run without it".into(),
        );
    }
    let programs = &before.programs - &now.programs;
    if !programs.is_empty() {
        lacks.push(format!(
            "the baseline saw {}, which this run lacks: {}",
            counted(programs.len() as u64, "program"),
            few(programs)
        ));
    } else if now.tests < before.tests
        && (!absent.is_empty() || (now.tests as f64) < before.tests as f64 * FEWEST_TESTS)
    {
        lacks.push(format!(
            "the baseline saw {}, and this run only {}: a shard is missing, or tests were filtered out",
            counted(before.tests as u64, "test"),
            now.tests
        ));
    }
    lacks
}

/// Why absent entries may only have been too small to be recorded.
pub fn hidden(analysis: &Analysis<'_>, absent: &[&Accepted]) -> Option<String> {
    let largest = KINDS.map(|kind| {
        Some(analysis.totals(kind).skipped).filter(|it| it.count > 0).map(|it| it.max_bytes)
    });
    let is_hidden = |entry: &&&Accepted| {
        largest[entry.kind as usize]
            .is_some_and(|skipped| skipped.is_none() || entry.max_bytes <= skipped)
    };
    let hidden =
        Vec::from_iter(absent.iter().filter(is_hidden).map(|entry| entry.function.as_str()));
    let sites = counted(hidden.len() as u64, "site");
    (!hidden.is_empty()).then(|| format!("RETRY_COVERAGE_MIN_SIZE may hide {sites} of the baseline: {}; record as the baseline was", few(hidden)))
}
