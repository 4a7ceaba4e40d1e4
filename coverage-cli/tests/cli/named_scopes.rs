//! `--scope`: an engine's own retry functions, applied to a CSV that is already recorded.

use std::hint::black_box;

use crate::support::{Sandbox, workload};

const ROWS: &str = "kind,call_stack,count,bytes,max_bytes
HOST,engine::sort (src/a.rs:1) -> engine::with_retry::{{closure}} (src/r.rs:2) -> engine::run (src/a.rs:9),1,600,600
HOST,engine::sort (src/a.rs:1) -> engine::run (src/a.rs:8),1,100,100
HOST,engine::plan (src/a.rs:2) -> engine::with_retry_later (src/r.rs:5),1,200,200
HOST,engine::scan (src/a.rs:3) -> my_engine::with_retry (src/m.rs:5),1,100,100
";

#[test]
fn a_stack_through_the_function_is_covered_and_a_name_that_contains_it_is_no_match() {
    let sandbox = Sandbox::new();
    sandbox.write("out.csv", ROWS);
    let run = sandbox.cli("report out.csv --scope engine::with_retry").exits(0);
    run.prints("60.0% of 1000 B covered")
        .tells("matches:\n  engine::with_retry\n")
        .omits("  my_engine::with_retry\n");
    let report = sandbox.last_report();
    assert_eq!(["sort", "plan", "scan"].map(|it| report.figures(it)[1]), [100, 200, 100]);

    sandbox.write("retry-coverage.toml", "scope = ['*::with_retry']\n");
    sandbox.cli("report out.csv").exits(0).prints("70.0% of").tells("  my_engine::with_retry");
    sandbox.cli("check out.csv --fail-under 70").exits(0);
    sandbox.cli("check out.csv --fail-under 70 --scope engine::with_retry").exits(1);
}

#[test]
fn a_glob_that_matches_nothing_is_an_error_in_every_command() {
    let sandbox = Sandbox::new();
    sandbox.write("out.csv", ROWS);
    sandbox.write("new.csv", ROWS);
    let commands = [
        "report out.csv",
        "check out.csv --fail-under 1",
        "baseline out.csv -o base.toml",
        "diff out.csv new.csv",
        "growth out.csv new.csv --sizes 1,2 --at 9",
    ];
    for command in commands {
        let run = sandbox.cli(&format!("{command} --scope engine::with_retry --scope with_retry"));
        run.exits(2)
            .tells("\"with_retry\" matches no function")
            .tells("such as engine::with_retry");
    }
    sandbox.cli("report out.csv --scope a[").exits(2).tells("is not a glob");
}

#[test]
fn it_applies_to_a_jvm_file() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "jvm.csv",
        "kind,call_stack\n\
         DEVICE,com.acme.Join.build(Join.scala:4) -> com.acme.Retry$.withRetry(Retry.scala:7) -> com.acme.Task.run(Task.java:1)\n\
         DEVICE,com.acme.Sort.merge(Sort.scala:4) -> com.acme.Retry$.withRetryLog(Retry.scala:9)\n",
    );
    assert_eq!(sandbox.report("jvm.csv --scope *.withRetry").functions(), ["com.acme.Sort.merge"]);
}

#[inline(never)]
fn buffer(bytes: usize) -> Vec<u8> {
    black_box(Vec::with_capacity(bytes))
}

#[inline(never)]
fn own_retry_loop<T>(step: impl FnOnce() -> T) -> T {
    black_box(step())
}

#[test]
fn what_a_site_held_is_divided_between_its_covered_and_uncovered_stacks() {
    let workload = workload(|| {
        let outside = [buffer(100_000), buffer(200_000)];
        drop((outside, own_retry_loop(|| [buffer(1_000_000), buffer(2_000_000)])));
    });
    let sandbox = Sandbox::new();
    // Two processes, so that only the `together` row can prove a sum.
    (0..2).for_each(|_| drop(workload.recorded(&sandbox).exits(0)));
    let report = sandbox.report("out.csv --scope *::own_retry_loop");
    assert_eq!(report.site("::buffer")["most_bytes"], 300_000);
    assert_eq!(report.aborting("::buffer")["most_bytes"], 3_000_000);
}

#[test]
fn a_closure_is_not_its_function_but_the_body_of_an_async_function_is() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "out.csv",
        "kind,call_stack
HOST,e::step (a.rs:1) -> e::retry (r.rs:1)
HOST,e::on_thread (a.rs:2) -> e::retry::{{closure}} (r.rs:2)
HOST,e::in_lambda (a.cc:3) -> e::retry_cpp::{lambda} (r.cc:2)
HOST,e::awaited (a.rs:4) -> e::retry_async::{{closure}} (r.rs:5)
HOST,e::spawned (a.rs:5) -> e::retry_async::{{closure}}::{{closure}} (r.rs:6)
HOST,alloc::boxed::Box<T>::pin (std-1.95.0/alloc/src/boxed.rs:1) -> e::retry_boxed (r.rs:8)
HOST,e::in_box (a.rs:6) -> e::retry_boxed::{closure#0} (r.rs:9)
",
    );
    let report = sandbox.report("out.csv --scope e::retry*");
    assert_eq!(report.functions(), ["e::in_lambda", "e::on_thread", "e::spawned"]);
}

#[test]
fn an_inlined_method_is_not_taken_for_the_retry_function_of_the_same_name() {
    let source = "
        use std::hint::black_box;
        pub struct Retry;
        impl Retry { #[inline(never)] pub fn run(&self, step: &dyn Fn()) { (0..black_box(1)).for_each(|_| step()) } }
        pub struct Plan;
        impl Plan { #[inline(always)] pub fn run(&self) -> Vec<u8> { vec![1; black_box(5000)] } }
        pub fn safe() { Retry.run(&|| drop(black_box(Box::new(1)))) }
        #[test] fn both() { safe(); black_box(Plan.run()); }";
    let sandbox = Sandbox::new();
    crate::support::build_tests(
        &sandbox,
        source,
        &["-Copt-level=3", "-Cdebuginfo=line-tables-only"],
    );
    sandbox.cli("run -- ./tests").exits(0);
    let report = sandbox.report("out.csv --scope engine::Retry::run");
    assert_eq!(report.0["kinds"]["HOST"]["uncovered"]["bytes"], 5000);
}
