//! However a process ends, and whatever becomes of its files, the report keeps what it saw.

use std::hint::black_box;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;
use std::{env, fs, process, thread};

use nix::sys::signal::{Signal, raise};
use retry_coverage::label;

use crate::support::{Sandbox, device_alloc, workload};

const UNWINDER: &str = "RETRY_COVERAGE_UNWINDER";
const UNWINDERS: [&str; 2] = ["tuned", "portable"];

#[inline(never)]
fn too_much() {
    black_box(Vec::<u8>::with_capacity(1 << 60));
}

#[test]
fn every_abrupt_ending_leaves_its_stacks_as_lower_bounds() {
    const ENDINGS: [(Option<Signal>, fn()); 5] = [
        (Some(Signal::SIGABRT), || process::abort()),
        (Some(Signal::SIGABRT), too_much),
        (Some(Signal::SIGTERM), || raise(Signal::SIGTERM).unwrap()),
        (Some(Signal::SIGKILL), || raise(Signal::SIGKILL).unwrap()),
        (None, || signal_hook::low_level::exit(0)),
    ];
    let child = workload(|| {
        device_alloc(4096);
        ENDINGS[env::var("ENDING").unwrap().parse::<usize>().unwrap()].1();
    });
    for unwinder in UNWINDERS {
        let sandbox = Sandbox::new();
        for (index, (signal, _)) in ENDINGS.into_iter().enumerate() {
            let child = child.recorded(&sandbox).env(UNWINDER, unwinder);
            let outcome = child.env("ENDING", index.to_string()).ends();
            assert_eq!(outcome.status.signal(), signal.map(|signal| signal as i32), "{outcome}");
        }
        let report = sandbox.report("out.csv");
        assert!(!report.is_complete());
        assert_eq!(report.figures("device_alloc"), [5, 5 * 4096]);
        assert_eq!(report.site("device_alloc")["lower_bound"], true);
        assert_eq!(report.site("too_much")["refused"], true);
    }
}

/// Allocates once, on a stack that differs for each `path`.
#[inline(never)]
fn new_stack(path: u64) {
    match path {
        0 => device_alloc(1),
        _ if path.is_multiple_of(2) => new_stack(path / 2),
        _ => {
            new_stack(path / 2);
            black_box(1);
        }
    }
    black_box(path);
}

#[test]
fn a_kill_at_any_moment_keeps_every_stack_seen_before_it() {
    let child = workload(|| {
        let seed = env::var("SEED").unwrap();
        let delay =
            Duration::from_micros(fastrand::Rng::with_seed(seed.parse().unwrap()).u64(..500));
        label(&seed, || {
            for path in 0..24 {
                new_stack(path);
                retry_coverage::ignore(|| println!("+"));
                if path == 0 {
                    thread::spawn(move || {
                        thread::sleep(delay);
                        raise(Signal::SIGKILL)
                    });
                }
            }
        });
        loop {
            thread::park();
        }
    });
    let sandbox = Sandbox::new();
    let kill = |seed: usize| {
        let child = child.recorded(&sandbox).env(UNWINDER, UNWINDERS[seed % 2]);
        let outcome = child.env("SEED", seed.to_string()).ends();
        assert_eq!(outcome.status.signal(), Some(Signal::SIGKILL as i32), "{outcome}");
        outcome.stdout.matches('+').count()
    };
    let seen: Vec<_> = (0..100).map(kill).collect();
    assert!(seen.iter().any(|&seen| seen < 24), "no kill fell among the first sights");

    sandbox.cli("report out.csv").exits(0).tells("100 journals").omits("damaged");
    sandbox.cli("merge out.csv -o merged.csv").exits(0);
    let merged = sandbox.read("merged.csv");
    let stacks: Vec<_> = merged.lines().filter(|row| row.contains("::new_stack")).collect();
    for (seed, seen) in seen.into_iter().enumerate() {
        let label = format!(",{seed},endings::");
        let kept = stacks.iter().filter(|row| row.starts_with("DEVICE") && row.contains(&label));
        // The kill may fall between an allocation and its line on stdout.
        let kept = kept.filter(|row| row.contains(",uncovered,")).count();
        assert!((seen..=seen + 1).contains(&kept), "seed {seed}: saw {seen} and kept {kept}");
    }
}

#[test]
fn a_full_disk_passes_the_tests_with_one_warning_and_fails_run_and_check() {
    let child = workload(|| label("x".repeat(1 << 18), || device_alloc(8)));
    // In blocks of 512 bytes: room for no journal, and for one that cannot grow.
    for (unwinder, blocks) in [("tuned", 1), ("tuned", 512), ("portable", 512)] {
        let sandbox = Sandbox::with_rows(&[]);
        sandbox.cli("baseline out.csv -o baseline.toml").exits(0);
        let script = [&format!(r#"ulimit -f {blocks}; exec "$@""#), "sh"];
        let alone = sandbox.command("sh").args(["-c"]).args(script).env(UNWINDER, unwinder);
        let outcome = child.under(alone.env("RETRY_COVERAGE_OUT", "out.csv")).exits(0);
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
        sandbox.cli("check out.csv --baseline baseline.toml").exits(4);
        child.under(sandbox.cli("run -- sh -c").args(script).env(UNWINDER, unwinder)).exits(4);
    }
}

#[test]
fn rows_appended_after_a_cut_are_kept_and_the_cut_line_is_named() {
    // The comma has the label quoted, so the cut leaves a quote open.
    let child = workload(|| label("cut, here", || device_alloc(4096)));
    let sandbox = Sandbox::new();
    child.recorded(&sandbox).exits(0);
    let whole = sandbox.read("out.csv");
    let before = &whole[..whole.rfind(", here").unwrap()];
    for unwinder in UNWINDERS {
        fs::write(sandbox.path("out.csv"), before).unwrap();
        child.recorded(&sandbox).env(UNWINDER, unwinder).exits(0);
        let outcome = sandbox.cli("report out.csv").exits(0).to_string();
        assert!(outcome.contains(&format!("line {}", before.lines().count())), "{outcome}");
        let report = sandbox.last_report();
        assert_eq!(report.figures("device_alloc"), [1, 4096]);
        assert!(!report.is_complete());
    }
}
