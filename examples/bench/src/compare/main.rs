//! Compares the cost of retry-coverage with that of other trackers, and prints Markdown tables.

#![forbid(unsafe_code)]

mod allocations;
mod build;
mod inputs;
mod measure;
mod nextest;
mod python;
mod report;
mod table;
mod tool;

use std::path::PathBuf;

use anyhow::Result;
use build::{Profile, Workshop};
use clap::{Parser, ValueEnum};
use retry_coverage_bench::Workload;
use tool::Tool;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Section {
    /// The cost of an allocation from a known stack
    Warm,
    /// One pass in a whole process, and the part of it that is spent at exit
    Cold,
    /// 1,000 short test processes
    Nextest,
    /// Python running SQLite, with the preload library
    Python,
    /// The rate at which `report` reads
    Report,
}

/// Compares the cost of retry-coverage with that of other trackers. Lists take commas.
#[derive(Parser)]
struct Args {
    /// [default: all]
    #[arg(short, long, value_delimiter = ',')]
    sections: Vec<Section>,
    /// [default: all; dev for nextest]
    #[arg(short, long, value_delimiter = ',')]
    profiles: Vec<Profile>,
    /// Untracked always runs [default: all in release; ours, run, preload and heaptrack otherwise]
    #[arg(short, long, value_delimiter = ',')]
    tools: Vec<Tool>,
    /// [default: all]
    #[arg(short, long, value_delimiter = ',')]
    workloads: Vec<Workload>,
    /// The numbers of threads in the warm section [default: 1,2 in release; 1 otherwise]
    #[arg(long, value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..))]
    threads: Vec<u32>,
    /// Each figure is the best of this many interleaved rounds
    #[arg(short, long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// The least CPU time of a thread's warm passes
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..))]
    millis: u32,
    /// The size of the smaller CSV for `report`
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    megabytes: u32,
    /// Use this retry-coverage command instead of building it
    #[arg(long, value_name = "FILE")]
    cli: Option<PathBuf>,
    /// Print each measured command, ready for a profiler
    #[arg(short, long)]
    verbose: bool,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let workshop = Workshop::new(&args)?;
    let sections = chosen(&args.sections, Section::value_variants());
    println!("CPU time on the system allocator, best of {} interleaved rounds.", args.rounds);
    let (warm, cold) = (sections.contains(&Section::Warm), sections.contains(&Section::Cold));
    if warm || cold {
        for &profile in chosen(&args.profiles, Profile::value_variants()) {
            let comparison = allocations::Comparison::prepare(&args, &workshop, profile)?;
            if warm {
                comparison.warm()?;
            }
            if cold {
                comparison.cold()?;
            }
        }
    }
    if sections.contains(&Section::Nextest) {
        nextest::compare(&args, &workshop)?;
    }
    if sections.contains(&Section::Python) {
        python::compare(&args, &workshop)?;
    }
    if sections.contains(&Section::Report) {
        report::throughput(&args, &workshop)?;
    }
    Ok(())
}

fn chosen<'a, T>(asked: &'a [T], default: &'a [T]) -> &'a [T] {
    if asked.is_empty() { default } else { asked }
}

/// As it is written on the command line.
fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("no value is hidden").get_name().to_owned()
}
