//! Timing a command, and interleaving rounds.

use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;

use crate::Args;

pub struct Timed {
    /// Seconds, of the command and every process that it waited for.
    pub cpu: f64,
    pub wall: f64,
    pub stdout: String,
    pub stderr: String,
}

pub fn time(args: &Args, command: &mut Command) -> Result<Timed> {
    if args.verbose {
        eprintln!("{command:?}");
    }
    let (cpu_before, start) = (cpu_of_children()?, Instant::now());
    let output = command.output().with_context(|| format!("cannot start {command:?}"))?;
    let (cpu, wall) = (cpu_of_children()? - cpu_before, start.elapsed().as_secs_f64());
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    ensure!(output.status.success(), "{command:?} failed ({}):\n{stderr}", output.status);
    Ok(Timed { cpu, wall, stdout, stderr })
}

fn cpu_of_children() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}

/// The least of each figure, for each case.
pub struct Best<Case, const FIGURES: usize>(Vec<(Case, [f64; FIGURES])>);

impl<Case: Copy + PartialEq, const FIGURES: usize> Best<Case, FIGURES> {
    /// Every round runs every case, so a change in the machine's load reaches them all.
    pub fn of(
        args: &Args,
        cases: impl IntoIterator<Item = Case>,
        mut measure: impl FnMut(Case) -> Result<[f64; FIGURES]>,
    ) -> Result<Self> {
        let mut best: Vec<_> = cases.into_iter().map(|case| (case, [f64::MAX; FIGURES])).collect();
        for _ in 0..args.rounds {
            for (case, least) in &mut best {
                for (least, figure) in least.iter_mut().zip(measure(*case)?) {
                    *least = least.min(figure);
                }
            }
        }
        Ok(Self(best))
    }

    pub fn get(&self, case: Case) -> [f64; FIGURES] {
        self.0.iter().find(|entry| entry.0 == case).expect("the case was measured").1
    }
}
