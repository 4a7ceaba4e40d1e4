//! The report section: how fast `retry-coverage report` reads a CSV, and one ten times its size.

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Result, ensure};
use fastrand::Rng;
use serde_json::Value;

use crate::Args;
use crate::build::Workshop;
use crate::inputs::{pick, word};
use crate::measure::{self, Best};
use crate::table::{self, number};

const FUNCTIONS: usize = 8000;
/// A name for each shape of input, and the number of different stacks after which they repeat.
const SHAPES: [(&str, u64); 2] = [("repeated", 2000), ("distinct", u64::MAX)];

pub fn throughput(args: &Args, workshop: &Workshop) -> Result<()> {
    println!("\n## Report");
    let cli = workshop.cli()?;
    let sizes = [1, 10].map(|times| times * args.megabytes as usize);
    let mut cases = Vec::new();
    for (shape, stacks) in SHAPES {
        for size in sizes {
            let rows = write_csv(&workshop.folder.join(file(shape, size)), size, stacks)?;
            cases.push((shape, size, rows));
        }
    }
    let best = Best::of(args, cases.clone(), |(shape, size, rows)| {
        let mut command = workshop.command(&cli);
        let run =
            measure::time(args, command.args(["report", &file(shape, size), "-o", "report"]))?;
        let report = fs::read(workshop.folder.join("report/report.json"))?;
        let report: Value = serde_json::from_slice(&report)?;
        let counted = &report["kinds"]["HOST"]["uncovered"]["count"];
        ensure!(*counted == rows, "report counted {counted} of {rows} allocations");
        Ok([run.cpu])
    })?;
    let title = "The whole command, with its files. Stacks have 30 to 90 frames.";
    table::head(title, "stacks", ["MB", "rows", "seconds", "MB/s", "time ÷ the smaller's"]);
    for pair in cases.chunks(sizes.len()) {
        for &case @ (shape, size, rows) in pair {
            let ([seconds], [smaller]) = (best.get(case), best.get(pair[0]));
            let rates = [seconds, size as f64 / seconds, seconds / smaller].map(number);
            table::row(shape, [size.to_string(), rows.to_string()].into_iter().chain(rates));
        }
    }
    million_rows(args, workshop, &cli)
}

/// Stacks of 8 frames, no two alike, through 8,000 functions.
fn million_rows(args: &Args, workshop: &Workshop, cli: &Path) -> Result<()> {
    const ROWS: u64 = 1_000_000;
    let mut rng = Rng::with_seed(1);
    let frames: Vec<_> = (0..FUNCTIONS).map(|_| frame(&mut rng)).collect();
    let stack = |row: u64| {
        let callers = (0..7).map(|level| (row >> (3 * level) << 3 | level) as usize);
        let scattered = callers.map(|it| Rng::with_seed(it as u64).usize(..FUNCTIONS));
        let stack = scattered.map(|it| &*frames[it]).chain(["engine::main (src/main.rs:7)"]);
        (row < ROWS).then(|| Vec::from_iter(stack).join(" -> "))
    };
    write_rows(&workshop.folder.join("million.csv"), (0..).map_while(stack))?;
    let best = Best::of(args, [()], |()| {
        let mut command = workshop.command("/usr/bin/time");
        command.args(["-f", "%M"]).arg(cli).args(["report", "million.csv", "-o", "report"]);
        let run = measure::time(args, &mut command)?;
        let kibibytes: f64 = run.stderr.lines().last().unwrap_or_default().parse()?;
        Ok([run.wall, run.cpu, kibibytes * 1024.0 / 1e6])
    })?;
    table::head("A million distinct rows.", "rows", ["seconds", "CPU seconds", "resident MB"]);
    table::row("1,000,000", best.get(()).map(number));
    Ok(())
}

fn file(shape: &str, megabytes: usize) -> String {
    format!("{shape}-{megabytes}.csv")
}

/// Returns the number of rows, each of which is one allocation.
fn write_csv(path: &Path, megabytes: usize, stacks: u64) -> Result<u64> {
    let mut rng = Rng::with_seed(1);
    let frames: Vec<_> = (0..FUNCTIONS).map(|_| frame(&mut rng)).collect();
    let mut written = 0;
    let stacks = (0..).map(|row| stack(&frames, row % stacks)).take_while(|stack| {
        written += stack.len();
        written < megabytes * 1_000_000
    });
    write_rows(path, stacks)
}

fn write_rows(path: &Path, stacks: impl Iterator<Item = String>) -> Result<u64> {
    let (mut out, mut rng, mut rows) = (BufWriter::new(File::create(path)?), Rng::with_seed(2), 0);
    writeln!(out, "kind,call_stack,status,count,bytes,max_bytes,test,package,format")?;
    writeln!(out, "HOST,,started,1,,,,engine,1\nHOST,,finished,1,,,,engine,1")?;
    for stack in stacks {
        let (size, test) = (8 << rng.u32(..16), rng.u32(..300));
        writeln!(out, "HOST,\"{stack}\",uncovered,1,{size},{size},tests::query_{test},engine,1")?;
        rows += 1;
    }
    out.flush()?;
    Ok(rows)
}

/// A walk down a fixed call graph that forks seldom near the root and often near the leaf.
fn stack(frames: &[String], seed: u64) -> String {
    let mut rng = Rng::with_seed(seed);
    let (depth, mut function) = (rng.usize(30..=90), 0);
    let mut stack = Vec::new();
    for level in 0..depth {
        let forks = rng.u32(..100) < if depth - level <= 8 { 50 } else { 3 };
        let callee = if forks { rng.u64(1..4) } else { 0 };
        function = Rng::with_seed(function as u64 * 4 + callee + 1).usize(..frames.len());
        stack.push(&*frames[function]);
    }
    stack.push("engine::main (src/main.rs:7)");
    let last = stack.len() - 1;
    stack[..last].reverse();
    stack.join(" -> ")
}

fn frame(rng: &mut Rng) -> String {
    let [module, file, verb, noun] = [(); 4].map(|()| word(rng));
    let package = pick(rng, &["engine", "engine", "columns", "planner"]);
    let folder = if package == "engine" { String::new() } else { format!("{package}-3.1.0/") };
    let owner = match rng.bool() {
        true => format!("<{package}::{module}::{file}::Exec<K, V> as engine::plan::Operator>"),
        false => format!("{package}::{module}::{file}"),
    };
    format!("{owner}::{verb}_{noun} ({folder}src/{module}/{file}.rs:{})", rng.u32(1..900))
}
