//! The tuned unwinder against the `backtrace` crate, on seeded random call chains.
//!
//! `DIFFERENTIAL_STACKS` sets how many stacks each comparison takes, as `.ci/differential` does.

#![cfg(all(
    target_os = "linux",
    target_env = "gnu",
    any(target_arch = "x86_64", target_arch = "aarch64")
))]

mod c_frames;
mod chain;
mod rust_frames;
#[path = "../support/mod.rs"]
mod support;
mod switches;

use std::cell::RefCell;
use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::{env, fs};

use chain::{AWKWARD, Chain, LEAF_BYTES, Shapes, TUNED};
use support::{Workload, workload};

retry_coverage::install!();

/// The stacks of one child, which has a seed of its own.
const BATCH: usize = 5_000;
const SEED: &str = "DIFFERENTIAL_SEED";

fn verifying(body: impl FnOnce()) -> Workload {
    let mut workload = workload(body);
    c_frames::provide(&mut workload);
    workload.env("RETRY_COVERAGE_UNWINDER", "verify");
    workload.env("RETRY_COVERAGE_MIN_SIZE", LEAF_BYTES.to_string());
    workload
}

/// Fails if the unwinders differ. Returns the stacks they agreed on, and those that only the
/// portable one walked.
fn compare(first_seed: usize, shapes: &[Shapes]) -> (u64, u64) {
    let mut workload =
        verifying(|| chain::run(shapes, env::var(SEED).unwrap().parse().unwrap(), BATCH));
    let stacks = env::var("DIFFERENTIAL_STACKS")
        .map_or(BATCH, |count| count.parse().expect("DIFFERENTIAL_STACKS must be a whole number"));
    let (mut agreed, mut left) = (0, 0);
    let (mut distinct, hasher) = (HashSet::new(), RandomState::new());
    for seed in (first_seed..).take(stacks.div_ceil(BATCH)) {
        let rows = workload.env(SEED, seed.to_string()).run().rows();
        fs::remove_file(workload.path("out.csv")).unwrap();
        let (incomplete, uncovered) = (rows.status("incomplete"), rows.status("uncovered"));
        assert!(incomplete.is_empty(), "seed {seed}: {incomplete:#?}");
        let warnings = rows.status("warning");
        let counts = ["unwinders agreed", "left to the portable"]
            .map(|words| warnings.filter(|row| row.detail.contains(words)).totals().0);
        assert_eq!(counts[0] + counts[1], BATCH as u64, "seed {seed}: {warnings:#?}");
        assert_eq!(uncovered.through("allocate_once").totals().0, BATCH as u64, "seed {seed}");
        (agreed, left) = (agreed + counts[0], left + counts[1]);
        distinct.extend(uncovered.iter().map(|row| hasher.hash_one(&row.call_stack)));
    }
    println!("{agreed} agreed, {left} left to the portable unwinder, {} distinct", distinct.len());
    assert!(distinct.len() > BATCH / 20, "the chains are too much alike");
    (agreed, left)
}

#[test]
fn ordinary_frames_are_all_unwound_by_the_tuned_path_and_rightly() {
    let (_, left) = compare(0, &[TUNED]);
    assert_eq!(left, 0);
}

#[test]
fn awkward_frames_among_them_never_give_a_wrong_stack() {
    let (agreed, left) = compare(1 << 32, &[TUNED, AWKWARD]);
    assert!(agreed > 0 && left > 0, "{agreed} agreed and {left} were left");
}

#[test]
fn a_library_at_a_reused_address_has_its_own_frames() {
    const ROUNDS: usize = 10;
    let run = verifying(|| {
        let rng = RefCell::new(fastrand::Rng::with_seed(0));
        let load = |build: usize| {
            let call = || c_frames::call("plugin", build, c"plain", &Chain::new(&[], &rng));
            retry_coverage::label(build.to_string(), call)
        };
        let addresses: Vec<_> =
            (0..ROUNDS * c_frames::BUILDS).map(|turn| load(turn % c_frames::BUILDS)).collect();
        assert!(addresses.windows(2).any(|pair| pair[0] == pair[1]), "no address was reused");
    })
    .run();
    let rows = run.rows();
    assert!(rows.status("incomplete").is_empty(), "{rows:#?}");
    for build in 0..c_frames::BUILDS {
        let own = rows.status("uncovered").label(&build.to_string());
        let named = own.through(&format!("only_in_build_{build}"));
        assert_eq!(named.totals().0, ROUNDS as u64, "{own:#?}");
    }
}
