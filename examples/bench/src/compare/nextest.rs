//! The nextest section: 1,000 short processes, untracked and under `retry-coverage run`.

use std::fs;

use anyhow::{Result, ensure};

use crate::build::{self, Profile, Workshop};
use crate::measure::{self, Best};
use crate::table::{self, number};
use crate::{Args, chosen, name, tool};

const TESTS: u64 = 1000;
const ONE_TEST: &str = "a::a::a::";

pub fn compare(args: &Args, workshop: &Workshop) -> Result<()> {
    println!("\n## {TESTS} test processes");
    if !build::is_installed("cargo-nextest") {
        println!("\nSkipped, as nextest is not on PATH; `cargo install cargo-nextest` adds it.");
        return Ok(());
    }
    let cli = workshop.cli()?;
    for &profile in chosen(&args.profiles, &[Profile::Dev]) {
        describe_build(workshop, profile)?;
        let cases = [(false, TESTS), (true, TESTS), (false, 1), (true, 1)];
        let best = Best::of(args, cases, |(tracked, tests)| {
            let program = if tracked { cli.as_os_str() } else { "cargo-nextest".as_ref() };
            let mut command = workshop.command(program);
            if tracked {
                command.args(["run", "-o", tool::CSV, "--", "cargo-nextest"]);
            }
            command.args(["nextest", "run", "--status-level", "fail"]);
            command.args(["--binaries-metadata", "tests.json", "--cargo-metadata", "cargo.json"]);
            let run = measure::time(args, command.args((tests == 1).then_some(ONE_TEST)))?;
            if tracked {
                let csv = workshop.folder.join(tool::CSV);
                let finished = tool::count_rows(&csv, |status, _| status == "finished")?;
                // The processes that list the tests may record too.
                ensure!(finished >= tests, "only {finished} of {tests} processes were recorded");
            }
            Ok([run.cpu, run.wall])
        })?;
        let time = |tracked, tests, clock: usize| best.get((tracked, tests))[clock];
        let symbols = |clock| time(true, 1, clock) - time(false, 1, clock);
        let row = |label, cell: &dyn Fn(usize) -> f64| {
            table::row(label, [0, 1].map(|clock| number(cell(clock))));
        };
        let title = "Seconds. Untracked is the same binary with recording off.";
        table::head(title, &name(profile), ["CPU", "wall"]);
        row("untracked", &|clock| time(false, TESTS, clock));
        row("under `run`", &|clock| time(true, TESTS, clock));
        row("symbol pass: what `run` adds to one test", &symbols);
        row("`run` ÷ untracked", &|clock| time(true, TESTS, clock) / time(false, TESTS, clock));
        row("the same, less the symbol pass", &|clock| {
            (time(true, TESTS, clock) - symbols(clock)) / time(false, TESTS, clock)
        });
    }
    Ok(())
}

/// Builds the tests, and leaves the files that let nextest run them without Cargo.
fn describe_build(workshop: &Workshop, profile: Profile) -> Result<()> {
    let list = "nextest list --test short --list-type binaries-only --message-format json";
    let list = format!("{list} --cargo-profile {}", name(profile));
    for (file, words) in [("tests.json", &*list), ("cargo.json", "metadata --format-version 1")] {
        let words: Vec<_> = words.split(' ').collect();
        fs::write(workshop.folder.join(file), workshop.cargo(&words)?)?;
    }
    Ok(())
}
