//! Assertions on one closure's allocations, for use in a test.

use std::collections::BTreeMap;
use std::hint::black_box;

use crate::format::text::visible;
use crate::ignore;
use crate::recorder::tracking::{self, Reach, Rule, Seen, Tally};
use crate::recorder::{SHARED_STD, name_sites};

/// Runs `step`, and panics if it makes an uncovered allocation of more than `bytes`.
///
/// The message names the sites. It needs the allocator installed, and works whether or not
/// recording is on. It sees the calling thread and whatever is handed its
/// [`Context`](crate::Context), so tests that run in parallel do not disturb it.
///
/// ```
/// retry_coverage::install!();
///
/// # fn main() {
/// retry_coverage::assert_no_uncovered_above(1024, || {
///     let name = String::from("small");
///     retry_coverage::scope(|| name.repeat(1000))
/// });
/// # }
/// ```
#[track_caller]
pub fn assert_no_uncovered_above<T>(bytes: usize, step: impl FnOnce() -> T) -> T {
    let (output, seen) = tracked(Rule::UncoveredAbove(bytes), Reach::Context, step);
    if !seen.tallies.is_empty() {
        let describe = |tally: Tally| format!("{} of up to {} bytes", tally.count, tally.largest);
        fail(
            format_args!("uncovered allocations above {bytes} bytes:"),
            &seen,
            |tally| tally.largest,
            describe,
        );
    }
    output
}

/// Runs `step`, and panics if what **its own thread** allocated was ever more than `bytes` at once.
///
/// It does not see an engine's worker threads, unless they are handed its
/// [`Context`](crate::Context). For those, use [`assert_all_threads_hold_at_most`].
///
/// Freeing a block from before `step` does not lower the total, and resizing one counts its new size.
/// The limit is checked exactly, under a lock that every thread's frees take meanwhile. The sites in
/// the message are from a moment within 1% of the peak.
///
/// Covered and uncovered memory of both kinds counts, whichever thread frees it. The message
/// names the sites that held the most. The conditions of [`assert_no_uncovered_above`] apply.
///
/// ```
/// retry_coverage::install!();
///
/// # fn main() {
/// retry_coverage::assert_holds_at_most(4096, || {
///     (0..100).map(|_| vec![0_u8; 4096].len()).sum::<usize>()
/// });
/// # }
/// ```
#[track_caller]
pub fn assert_holds_at_most<T>(bytes: usize, step: impl FnOnce() -> T) -> T {
    holds_at_most(bytes, Reach::Context, step)
}

/// Runs `step`, and panics if what **all threads** allocated meanwhile was ever more than `bytes`
/// at once.
///
/// It is [`assert_holds_at_most`] for an engine that has worker threads of its own. Tests that run
/// in parallel count too, so give the test a process: use nextest, `--test-threads 1`, or a file
/// of its own in `tests/`.
///
/// ```should_panic
/// retry_coverage::install!();
///
/// # fn main() {
/// retry_coverage::assert_all_threads_hold_at_most(1 << 20, || {
///     std::thread::spawn(|| vec![1_u8; 8 << 20].len()).join()
/// });
/// # }
/// ```
#[track_caller]
pub fn assert_all_threads_hold_at_most<T>(bytes: usize, step: impl FnOnce() -> T) -> T {
    holds_at_most(bytes, Reach::Process, step)
}

#[track_caller]
fn holds_at_most<T>(bytes: usize, reach: Reach, step: impl FnOnce() -> T) -> T {
    let (output, seen) = tracked(Rule::HeldAbove(bytes), reach, step);
    if seen.peak > bytes {
        let describe = |tally: Tally| format!("{} bytes", tally.held_at_peak);
        fail(
            format_args!("{} bytes were held at once, and the limit is {bytes}:", seen.peak),
            &seen,
            |tally| tally.held_at_peak,
            describe,
        );
    }
    output
}

#[track_caller]
pub(super) fn tracked<T>(rule: Rule, reach: Reach, step: impl FnOnce() -> T) -> (T, Seen) {
    require_allocator();
    let (output, seen) = tracking::run(rule, reach, step);
    (output, seen.expect("retry-coverage cannot watch allocations in a forked child"))
}

/// An assertion that saw nothing must not pass.
#[track_caller]
fn require_allocator() {
    assert!(
        crate::recorder::is_installed(|| ignore(|| drop(black_box(Box::new(0_u8))))),
        "retry-coverage's allocator is not linked, so nothing can be checked: put `retry_coverage::install!();` in this test binary"
    );
    assert!(!crate::recorder::is_std_shared(), "nothing can be checked: {SHARED_STD}");
}

#[track_caller]
fn fail(
    heading: std::fmt::Arguments<'_>,
    seen: &Seen,
    weight: fn(&Tally) -> usize,
    describe: fn(Tally) -> String,
) -> ! {
    const NAMED: usize = 10;
    let lines: String = ignore(|| {
        let guilty = seen.stacks.iter().map(|(stack, &index)| (&**stack, seen.tallies[index]));
        let (stacks, tallies): (Vec<_>, Vec<_>) =
            guilty.filter(|(_, tally)| weight(tally) > 0).unzip();
        let mut sites = BTreeMap::<String, Tally>::new();
        for (site, tally) in name_sites(&stacks).into_iter().zip(tallies) {
            let sum = sites.entry(site).or_default();
            sum.count += tally.count;
            sum.held_at_peak += tally.held_at_peak;
            sum.largest = sum.largest.max(tally.largest);
        }
        let mut sites = Vec::from_iter(sites);
        sites.sort_by_key(|(_, tally)| std::cmp::Reverse(weight(tally)));
        let more = (sites.len() > NAMED).then(|| format!("\n  and {} more", sites.len() - NAMED));
        sites
            .iter()
            .take(NAMED)
            .map(|(site, tally)| format!("\n  {}: {}", visible(site), describe(*tally)))
            .chain(more)
            .collect()
    });
    panic!("{heading}{lines}")
}
