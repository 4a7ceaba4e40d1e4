//! The command line.

use std::path::PathBuf;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use super::{baseline, check, damage, diff, doctor, growth, inject, merge, publish, report, run};
use crate::exit::Exit;
use crate::settings::Settings;

const EXAMPLES: &str = "\
Examples:
  retry-coverage run --report -- cargo test  record with no edit, and report
  RETRY_COVERAGE_OUT=out.csv cargo test      record, with the allocator installed
  retry-coverage report out.csv              rank the sites and draw flamegraphs

Exit codes:
  0 fine   1 gate failed   2 usage   3 the tested command failed
  4 data missing, incomplete or unreadable";

/// Finds the allocations that a program makes outside every retry scope.
#[derive(Parser)]
#[command(name = "retry-coverage", version, after_help = EXAMPLES, max_term_width = 100)]
pub struct Args {
    /// The settings [default: retry-coverage.toml, here or in a folder above]
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "RETRY_COVERAGE_CONFIG",
        display_order = 100
    )]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Report(report::Args),
    Run(run::Args),
    Merge(merge::Args),
    Baseline(baseline::Args),
    Check(check::Args),
    Diff(diff::Args),
    Growth(growth::Args),
    Publish(publish::Args),
    Inject(inject::Args),
    Damage(damage::Args),
    Doctor(doctor::Args),
    /// Print the C header for scopes, labels and an engine's own accounting
    #[command(after_help = "Example:\n  retry-coverage header > retry_coverage.h")]
    Header,
    /// Print completions for a shell
    #[command(after_help = "Example:\n  source <(retry-coverage completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

impl Args {
    pub fn run(self) -> Result<Exit> {
        let settings = || Settings::load(self.config.as_deref());
        match self.command {
            Command::Report(args) => args.run(&settings()?),
            Command::Run(args) => args.run(&settings()?),
            Command::Baseline(args) => args.run(&settings()?),
            Command::Check(args) => args.run(&settings()?),
            Command::Diff(args) => args.run(&settings()?),
            Command::Growth(args) => args.run(&settings()?),
            Command::Publish(args) => args.run(&settings()?),
            Command::Doctor(args) => args.run(&settings()?),
            Command::Inject(args) => args.run(&settings()?),
            Command::Damage(args) => args.run(&settings()?),
            Command::Merge(args) => args.run(),
            Command::Header => {
                let header = include_str!(concat!(env!("OUT_DIR"), "/retry_coverage.h"));
                crate::console::print(header).map(|()| Exit::Fine)
            }
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "retry-coverage", &mut script);
                crate::console::print(&String::from_utf8(script)?).map(|()| Exit::Fine)
            }
        }
    }
}
