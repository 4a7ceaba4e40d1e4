//! The options and exit codes of `inject`, and what it leaves when it is interrupted.

use std::collections::TryReserveError;
use std::hint::black_box;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::{env, fs, panic};

use nix::sys::signal::{Signal, kill};
use nix::unistd::getppid;
use retry_coverage::pool::Pool;
use retry_coverage::{ignore, scope, with_retry, with_split};

use crate::inject::{campaign, verdicts};
use crate::support::{Sandbox, row, workload};

const JSON: &str = "inject --format json";

macro_rules! sites {
    ($($name:ident)*) => {$(
        #[inline(never)]
        fn $name() -> Result<(), TryReserveError> {
            black_box(Vec::<u8>::new()).try_reserve(stringify!($name).len())
        }
    )*};
}
sites!(first second third);

#[test]
fn a_campaign_that_cannot_start_says_why_in_its_exit_code() {
    let (child, sandbox) = (workload(|| first().unwrap()), Sandbox::new());
    let uncovered = child.under(sandbox.cli(&format!("{JSON} --")));
    assert_eq!(uncovered.exits(4).tells("no covered site").stdout, "");
    for (words, code, cause) in [
        ("--shard 3/2 -- true", 2, "K from 1 to N"),
        ("--timeout 0 -- true", 2, "such as 30"),
        ("--nth 0 -- true", 2, "--nth"),
        ("--error-exit 0 -- true", 2, "--error-exit"),
        ("--replay 1.1.0.x -- true", 2, "from a replay line"),
        ("--replay 1.1.0.2-ab -- true", 4, "only for the build"),
        ("-- false", 3, "with nothing injected"),
        ("-- ./missing", 3, "cannot start"),
        ("-- true", 4, "no recorder started"),
        ("--baseline missing.toml -- true", 4, "missing.toml"),
    ] {
        assert_eq!(sandbox.cli(&format!("{JSON} {words}")).exits(code).tells(cause).stdout, "");
    }
    assert_eq!(sandbox.files(""), [""; 0]);
}

#[test]
fn nth_chooses_the_request_and_two_failures_in_a_row_force_a_split() {
    let child = workload(|| {
        let pieces = |_| with_split(0..8, |_| first()).map(Result::unwrap).count();
        fs::write("pieces", format!("{:?}", [(); 3].map(pieces))).unwrap();
    });
    let sandbox = Sandbox::new();
    for (words, code, verdict, pieces) in [
        ("--nth 2", 0, "recovered first", "[1, 1, 1]"),
        ("--nth 2 --times 2", 0, "recovered first", "[1, 2, 1]"),
        ("--nth 4 --times 2", 4, "not-reached first", "[1, 1, 1]"),
    ] {
        let outcome = child.under(sandbox.cli(&format!("{JSON} {words} --"))).exits(code);
        assert_eq!(verdicts(&campaign(&outcome)), [verdict]);
        assert_eq!(sandbox.read("pieces"), pieces);
    }
}

#[test]
fn shards_share_out_the_sites_and_the_report_joins_them() {
    let child = workload(|| [first, second, third].into_iter().try_for_each(with_retry).unwrap());
    let sandbox = Sandbox::with_rows(&[row("engine::scan (src/scan.rs:1)", 8)]);
    let inject = |words: &str| child.under(sandbox.cli(&format!("{JSON} {words} --")));
    let tried = |words| verdicts(&campaign(&inject(words).exits(0)));
    assert_eq!(tried("--shard 1/2 -o a.json"), ["recovered first", "recovered third"]);
    assert_eq!(tried("--shard 2/2 -o b.json"), ["recovered second"]);
    sandbox.cli("report out.csv --verdicts a.json").exits(0).prints("1 covered but not proven, 2");
    sandbox.cli("report out.csv --verdicts a.json --verdicts b.json").exits(0).prints("3 proven");
    assert_eq!(tried("--site *::th?rd"), ["recovered third"]);
    inject("--site fourth").exits(4).tells("matches none of the 3 covered sites");
}

#[test]
fn the_baseline_accepts_a_bad_verdict_only_at_its_covered_sites() {
    let (child, sandbox) = (workload(|| scope(first).unwrap()), Sandbox::new());
    for (status, code, verdict) in [("uncovered", 1, "failed "), ("covered", 0, "(accepted)")] {
        let site = "kind = 'HOST'\nfunction = 'cli::inject_options::first'\nreason = 'known'";
        sandbox.write("known.toml", format!("format = 1\n[[site]]\n{site}\nstatus = '{status}'"));
        child.under(sandbox.cli("inject --baseline known.toml --")).exits(code).prints(verdict);
    }
}

#[test]
fn a_page_of_the_pool_is_failed_at_the_function_that_asked_for_it() {
    let child = workload(|| {
        let task = Pool::new(1 << 20).task();
        let consumer = task.consumer("sorter");
        with_retry(|| consumer.page(4096)).unwrap();
    });
    let found = campaign(&child.under(Sandbox::new().cli(&format!("{JSON} --"))).exits(0));
    assert_eq!(
        verdicts(&found),
        ["recovered a_page_of_the_pool_is_failed_at_the_function_that_asked_for_it"]
    );
}

#[test]
fn the_recovery_of_a_pool_does_not_absorb_the_failure() {
    let child = workload(|| {
        let task = Pool::new(1 << 20).task();
        let consumer = task.consumer("sorter");
        let mut attempts = 0;
        let step = || {
            attempts += 1;
            consumer.page_within(10..=100)
        };
        with_retry(step).unwrap();
        assert_eq!(attempts, 1);
    });
    let sandbox = Sandbox::new();
    child.under(sandbox.cli("inject --")).exits(1).prints("failed");
}

#[test]
fn capture_that_did_not_happen_gives_no_verdicts() {
    let child = workload(|| drop(with_retry(first)));
    let sandbox = Sandbox::new();
    child
        .under(sandbox.cli("inject --"))
        .env("RETRY_COVERAGE_CUDA", "1")
        .exits(4)
        .tells("incomplete");
}

#[test]
fn nothing_fails_while_a_panic_unwinds_or_inside_ignore() {
    struct Cleanup;
    impl Drop for Cleanup {
        fn drop(&mut self) {
            first().unwrap();
        }
    }
    let child = workload(|| {
        let panics = || {
            let _cleanup = Cleanup;
            panic!("{}", black_box(1));
        };
        scope(|| panic::catch_unwind(panics)).unwrap_err();
        scope(|| ignore(first)).unwrap();
        with_retry(first).unwrap();
    });
    let found = campaign(&child.under(Sandbox::new().cli(&format!("{JSON} --"))).exits(0));
    assert_eq!(verdicts(&found), ["recovered first"]);
}

#[test]
fn ctrl_c_leaves_no_child_and_keeps_the_verdicts_for_the_next_campaign() {
    let child = workload(|| {
        with_retry(first).unwrap();
        if scope(second).is_err() && env::var_os("INTERRUPT").is_some() {
            // In a group of its own, as a test under nextest is.
            let mut stray = Command::new("sleep").arg("60").process_group(0).spawn().unwrap();
            fs::write("children", format!("{} {}", std::process::id(), stray.id())).unwrap();
            kill(getppid(), Signal::SIGINT).unwrap();
            stray.wait().unwrap();
        }
        with_retry(third).unwrap();
    });
    let sandbox = Sandbox::new();
    let inject = || child.under(sandbox.cli(&format!("{JSON} --")));
    let stopped = campaign(&inject().env("INTERRUPT", "1").exits(4).tells("interrupted"));
    assert_eq!(verdicts(&stopped), ["not-reached second", "not-reached third", "recovered first"]);
    for child in sandbox.read("children").split(' ') {
        // Empty for a process that has ended and is not yet reaped.
        assert_eq!(fs::read(format!("/proc/{child}/cmdline")).unwrap_or_default(), b"");
    }
    let resumed = campaign(&inject().exits(0).tells("resuming: 1 trial"));
    assert_eq!(verdicts(&resumed), ["recovered first", "recovered second", "recovered third"]);
    assert_eq!((&resumed.0["runs"], &resumed.0["complete"]), (&4.into(), &true.into()));
}
