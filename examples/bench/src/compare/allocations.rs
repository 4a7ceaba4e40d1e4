//! The warm and cold sections: every tool on every workload, in one profile.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;
use retry_coverage_bench::Workload;
use serde_json::Value;

use crate::build::{self, Profile, Workshop};
use crate::measure::{self, Best, Timed};
use crate::table::{self, number};
use crate::tool::{self, Tool};
use crate::{Args, chosen, inputs, name};

pub struct Comparison<'a> {
    args: &'a Args,
    workshop: &'a Workshop,
    profile: Profile,
    binaries: PathBuf,
    cli: PathBuf,
    /// Untracked is the first.
    tools: Vec<Tool>,
    jobs: Vec<Job>,
}

/// A workload, and what the `backtrace` tool counts in one pass over it.
#[derive(Clone, Copy, PartialEq)]
struct Job {
    workload: Workload,
    allocations: f64,
    stacks: f64,
    addresses: f64,
}

impl<'a> Comparison<'a> {
    pub fn prepare(args: &'a Args, workshop: &'a Workshop, profile: Profile) -> Result<Self> {
        let default = match profile {
            Profile::Release => Tool::value_variants(),
            _ => &[Tool::Ours, Tool::Run, Tool::Preload, Tool::Heaptrack],
        };
        let mut tools = Tool::value_variants().to_vec();
        tools
            .retain(|tool| *tool == Tool::Untracked || chosen(&args.tools, default).contains(tool));
        println!("\n## Profile {}", name(profile));
        if tools.contains(&Tool::Heaptrack) && !build::is_installed("heaptrack") {
            println!(
                "\nheaptrack is skipped, as it is not on PATH; `apt install heaptrack` adds it."
            );
            tools.retain(|&tool| tool != Tool::Heaptrack);
        }
        let needed: Vec<_> = tools.iter().chain([&Tool::Backtrace]).map(|t| t.binary()).collect();
        let binaries = workshop.build(profile, &needed)?;
        fs::write(workshop.folder.join("syn.txt"), inputs::rust())?;
        fs::write(workshop.folder.join("json.txt"), inputs::json())?;

        let cli = workshop.cli()?;
        let mut this = Self { args, workshop, profile, binaries, cli, tools, jobs: Vec::new() };
        for &workload in chosen(&args.workloads, Workload::value_variants()) {
            let census = this.start(Tool::Backtrace, workload, 1, 0)?;
            this.jobs.push(Job {
                workload,
                allocations: figure(&census, "allocations")?,
                stacks: figure(&census, "stacks")?,
                addresses: figure(&census, "addresses")?,
            });
        }
        this.head("One pass. Our count is checked against this in every run.");
        table::row("allocations", this.jobs.iter().map(|job| job.allocations));
        table::row("stacks", this.jobs.iter().map(|job| job.stacks));
        table::row("addresses", this.jobs.iter().map(|job| job.addresses));
        Ok(this)
    }

    pub fn warm(&self) -> Result<()> {
        let default: &[u32] = if self.profile == Profile::Release { &[1, 2] } else { &[1] };
        let threads = chosen(&self.args.threads, default);
        let cases = self.cases().flat_map(|case| threads.iter().map(move |&count| (case, count)));
        let best = Best::of(self.args, cases, |((tool, job), threads)| {
            let run = self.run(tool, job, threads, self.args.millis)?;
            Ok([figure(&run, "warm_pass_seconds")? * 1e9 / job.allocations])
        })?;
        let nanos = |tool, job, threads| best.get(((tool, job), threads))[0];
        for &count in threads {
            let title = format!("Warm, {count} thread(s): ns per allocation and its free.");
            self.costs(&title, |tool, job| nanos(tool, job, count));
        }
        for &count in threads.iter().filter(|&&count| count > 1 && threads.contains(&1)) {
            self.head(&format!("Added cost per allocation with {count} threads ÷ with 1."));
            let added = |tool, job, n| nanos(tool, job, n) - nanos(Tool::Untracked, job, n);
            for &tool in &self.tools[1..] {
                self.row(&name(tool), |job| added(tool, job, count) / added(tool, job, 1));
            }
        }
        Ok(())
    }

    pub fn cold(&self) -> Result<()> {
        let best = Best::of(self.args, self.cases(), |(tool, job)| {
            let run = self.run(tool, job, 1, 0)?;
            let before_exit = figure(&run, "seconds_before_exit")?;
            Ok([run.cpu, before_exit, run.cpu - before_exit].map(|seconds| seconds * 1e3))
        })?;
        let titles = [
            "Cold: ms for a whole process that makes one pass.",
            "Cold: ms of that up to the end of the pass.",
            "Cold: ms of that for symbols and output, at exit or in heaptrack's other processes.",
        ];
        for (index, title) in titles.into_iter().enumerate() {
            self.costs(title, |tool, job| best.get((tool, job))[index]);
        }
        Ok(())
    }

    fn cases(&self) -> impl Iterator<Item = (Tool, Job)> {
        self.jobs.iter().flat_map(|&job| self.tools.iter().map(move |&tool| (tool, job)))
    }

    fn start(&self, tool: Tool, workload: Workload, threads: u32, millis: u32) -> Result<Timed> {
        let mut command =
            tool.command(self.workshop, &self.cli, &self.binaries.join(tool.binary()));
        command.args([name(workload), threads.to_string(), millis.to_string()]);
        command.args(workload.parses().then(|| format!("{}.txt", name(workload))));
        measure::time(self.args, &mut command)
    }

    /// Fails unless we, or heaptrack, recorded every allocation.
    fn run(&self, tool: Tool, job: Job, threads: u32, millis: u32) -> Result<Timed> {
        let csv = self.workshop.folder.join(tool::CSV);
        if csv.exists() {
            fs::remove_file(&csv)?;
        }
        let run = self.start(tool, job.workload, threads, millis)?;
        let made = (figure(&run, "passes")? * job.allocations) as u64;
        let recorded = match tool {
            Tool::Ours | Tool::Run | Tool::Preload | Tool::Portable => tool::recorded_by_us(&csv)?,
            Tool::Heaptrack => tool::recorded_by_heaptrack(&run.stderr)?.min(made),
            Tool::Untracked | Tool::Backtrace | Tool::Dhat => return Ok(run),
        };
        let (tool, workload) = (name(tool), name(job.workload));
        ensure!(recorded == made, "{tool} recorded {recorded} of {made} allocations in {workload}");
        Ok(run)
    }

    /// Each tool's figure, then the ratios of added cost.
    fn costs(&self, title: &str, cost: impl Fn(Tool, Job) -> f64) {
        self.head(title);
        for &tool in &self.tools {
            self.row(&name(tool), |job| cost(tool, job));
        }
        let added = |tool, job| cost(tool, job) - cost(Tool::Untracked, job);
        for &tool in
            self.tools.iter().filter(|it| it.is_ours() && self.tools.contains(&Tool::Heaptrack))
        {
            let label = format!("added: {} ÷ heaptrack", name(tool));
            self.row(&label, |job| added(tool, job) / added(Tool::Heaptrack, job));
        }
    }

    fn head(&self, title: &str) {
        table::head(title, &name(self.profile), self.jobs.iter().map(|job| name(job.workload)));
    }

    fn row(&self, label: &str, cell: impl Fn(Job) -> f64) {
        table::row(label, self.jobs.iter().map(|&job| number(cell(job))));
    }
}

/// A number from the lines of JSON that a workload's binary prints.
fn figure(run: &Timed, key: &str) -> Result<f64> {
    let mut lines = run.stdout.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines.find_map(|line| line[key].as_f64()).with_context(|| format!("no {key} in {}", run.stdout))
}
