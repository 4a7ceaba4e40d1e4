//! Checks CUDA capture on a real GPU. It runs itself and `batch`, which lies beside it, with
//! recording on, and compares their CSVs with what they asked the driver for.

mod calls;
mod recording;
mod workloads;

use std::env;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, bail, ensure};

use recording::{Recording, output_of};

retry_coverage::install!();

fn main() -> Result<ExitCode> {
    match env::args().nth(1).as_deref() {
        Some("calls") => workloads::each_call()?,
        Some("threads") => workloads::threads()?,
        Some("cost") => workloads::cost()?,
        Some(other) => bail!("{other:?} is no workload; run this with no arguments"),
        None => return check_all(),
    }
    Ok(ExitCode::SUCCESS)
}

fn check_all() -> Result<ExitCode> {
    println!("GPU: {}", workloads::gpu()?.name()?);
    let outcomes = [
        ("each call", meets_expectations("calls")),
        ("8 threads", meets_expectations("threads")),
        ("the example", example_recovers()),
        ("cost", compare_cost()),
    ];
    for (name, outcome) in &outcomes {
        match outcome {
            Ok(()) => println!("passed: {name}"),
            Err(error) => println!("FAILED: {name}: {error:#}"),
        }
    }
    Ok(u8::from(outcomes.iter().any(|(_, outcome)| outcome.is_err())).into())
}

fn workload(name: &str) -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.arg(name);
    Ok(command)
}

/// The workload prints one expected row per line: label, kind, status, count and bytes.
fn meets_expectations(name: &str) -> Result<()> {
    let recording = Recording::of(workload(name)?)?;
    ensure!(!recording.stdout.is_empty(), "the workload made no calls");
    let mut wrong = 0;
    for line in recording.stdout.lines() {
        let [label, kind, status, count, bytes] = line.split(',').collect::<Vec<_>>()[..] else {
            bail!("the workload printed {line:?}");
        };
        let found = recording.totals(label, kind, status);
        let verdict = if found == (count.parse()?, bytes.parse()?) {
            "ok".into()
        } else {
            wrong += 1;
            format!("WRONG: recorded {} and {} B", found.0, found.1)
        };
        println!("{label:32} {kind:6} {status:9} {count:>4} {bytes:>14} B  {verdict}");
    }
    ensure!(wrong == 0, "{wrong} rows differ");
    Ok(())
}

fn example_recovers() -> Result<()> {
    let recording = Recording::of(Command::new(env::current_exe()?.with_file_name("batch")))?;
    print!("{}", recording.stdout);
    let times = |text| recording.stdout.matches(text).count() as u64;
    let (failures, pieces) = (times("CUDA_ERROR_OUT_OF_MEMORY"), times("rendered"));
    ensure!(failures > 0 && pieces > 1, "it did not run out of memory and split");
    let covered = recording.totals("", "DEVICE", "covered").0;
    ensure!(covered == failures + pieces, "{covered} covered requests were recorded");
    let uncovered: Vec<_> = recording.rows_of("", "DEVICE", "uncovered").collect();
    let [row] = uncovered[..] else { bail!("one uncovered row was expected: {uncovered:#?}") };
    println!("uncovered: {}", row.call_stack);
    ensure!(row.call_stack.contains("upload_watermark"), "the stack lacks the Rust caller");
    ensure!((row.count, row.bytes) == (1, Some(4096)), "the watermark's row is {row:?}");
    Ok(())
}

/// The workload prints one name and its nanoseconds per line.
fn compare_cost() -> Result<()> {
    let untracked = output_of(workload("cost")?.env_remove("RETRY_COVERAGE_OUT"))?;
    let captured = Recording::of(workload("cost")?)?;
    println!(
        "{:32} {:>10} {:>10} {:>10}",
        "ns per allocation and free", "untracked", "captured", "added"
    );
    let parse = |line: &str| -> Result<(String, i64)> {
        let (name, nanos) = line.split_once(',').context("a line has no time")?;
        Ok((name.into(), nanos.parse()?))
    };
    for (before, after) in untracked.lines().zip(captured.stdout.lines()) {
        let ((name, before), (_, after)) = (parse(before)?, parse(after)?);
        println!("{name:32} {before:>10} {after:>10} {:>10}", after - before);
    }
    for status in ["covered", "uncovered"] {
        ensure!(captured.totals("", "DEVICE", status).0 > 0, "no {status} call was captured");
    }
    Ok(())
}
