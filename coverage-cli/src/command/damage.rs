//! `damage`: change an input's bytes as they are read, and find the requests that follow them.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use retry_coverage::format::damage::{Bounds, Damage};
use retry_coverage::format::injection::Plan;
use retry_coverage::format::journal::{Journal, Step};
use retry_coverage::format::{allocators, variables};

use crate::damage::{self, Survey, Trials};
use crate::exit::Exit;
use crate::recording::{Flags, variable};
use crate::settings::{Settings, Size};
use crate::trial::kept::Kept;
use crate::trial::replay::Replays;
use crate::trial::{Budget, Interrupt, Runner, time};
use crate::verdicts::damage::{DEFAULT_FILE, Harm, Results};
use crate::view::damage::short;
use crate::words::{few, size};
use crate::{console, files, view};

const DEFAULT_THRESHOLD: u64 = 256 << 20;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
}

/// Change input files in memory as they are read, and find the allocations whose size they control
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  retry-coverage damage -- ./parse photo.tiff
  retry-coverage damage --runs 500 -- cargo test --test recovery
  retry-coverage damage --threshold 64MiB --format sarif -- ./decode < message.bin")]
pub struct Args {
    /// What to print
    #[arg(long, default_value = "text")]
    format: Format,
    /// A request is a finding if a field takes it this far [default: 256MiB]
    #[arg(long, value_name = "SIZE", env = "RETRY_COVERAGE_THRESHOLD")]
    threshold: Option<Size>,
    /// The most trials to make [default: as many as fit in a minute]
    #[arg(long, value_name = "N")]
    runs: Option<NonZeroUsize>,
    /// The time limit of one run, in seconds or as in 2m [default: 2 s and 3 times the first run]
    #[arg(long, value_name = "TIME", value_parser = time)]
    timeout: Option<Duration>,
    /// Where the findings are kept for `report`
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_FILE)]
    output: PathBuf,
    /// Run the command once, in the foreground, with the change of a finding. It can be a debugger
    #[arg(long, value_name = "CHANGE")]
    replay: Option<Damage>,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    recording: Flags,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<Exit> {
        let (since, method) = (Instant::now(), &self.recording.prepare(settings)?);
        if method.preload.is_none() || !allocators::CAN_PATCH {
            return Err(Exit::Usage.because("`damage` sees reads only by preloading, on x86-64 or aarch64; leave out `--no-preload`"));
        }
        let replays = Replays { verb: "damage", method, command: &self.command };
        let is_in_foreground = self.replay.is_some() && self.timeout.is_none();
        let mut runner = Runner::new(method, Interrupt::catch_unless(is_in_foreground)?);
        let (mut kept, _guardian) = Kept::start()?;
        runner.variables.push((variable(variables::KEPT).into(), kept.folder.clone().into()));
        runner.folder = kept.folder.clone();
        if let Some(damage) = self.replay.clone() {
            return replays.run(&runner, &Plan::Damage(Some(damage)), self.timeout, effect);
        }
        // Printing one takes longer than most trials do.
        runner.variables.push(("RUST_BACKTRACE".into(), "0".into()));
        let (first, outcome) = runner.run_first(&self.command, &Plan::Trace)?;
        kept.restore()?;
        let mut survey = Survey::of(&first)?;
        drop(first);
        tell_writes(&kept);
        let (bounds, limit) =
            (self.bounds(&survey, settings), Duration::from_secs(2) + 3 * outcome.took);
        let mut trials =
            Trials::new(&runner, &self.command, kept, bounds, self.timeout.unwrap_or(limit));
        survey.keep_names(&trials.begin()?);
        self.finish(
            &damage::find(&survey, trials, &replays, Budget::from_now(self.runs))?,
            since.elapsed(),
        )
    }

    /// What the program asks for with valid input is never refused.
    fn bounds(&self, survey: &Survey, settings: &Settings) -> Bounds {
        let wanted =
            self.threshold.or(settings.damage.threshold).map_or(DEFAULT_THRESHOLD, |it| it.0);
        let request = wanted.max(survey.largest.saturating_mul(2)).max(1);
        if request > wanted {
            let (largest, request) = (size(survey.largest), size(request));
            console::note(format_args!(
                "the command asks for {largest} with nothing changed, so the threshold is {request}"
            ));
        }
        Bounds { request, live: survey.peak.saturating_add(request).saturating_mul(2) }
    }

    fn finish(&self, results: &Results, took: Duration) -> Result<Exit> {
        let json = serde_json::to_string_pretty(results)? + "\n";
        console::print(&match self.format {
            Format::Text => view::damage::results(results, took),
            Format::Json => json.clone(),
            Format::Sarif => view::sarif::of_damage(results)? + "\n",
        })?;
        files::write_text(&self.output, &json)?;
        ensure!(
            results.complete,
            "interrupted; the findings so far are in {}",
            self.output.display()
        );
        if !results.sites.is_empty() {
            return Ok(Exit::GateFailed);
        }
        let is_open = results.others.iter().any(|it| it.harm == Harm::Unproven);
        ensure!(
            !is_open,
            "a request passed the threshold, and no trial was left to prove it; raise `--runs`"
        );
        ensure!(
            results.reached.tried > 0,
            "no trial read a changed byte, so nothing is known; make the command read the same inputs each time"
        );
        Ok(Exit::Fine)
    }
}

fn effect(journal: &Journal) -> Option<String> {
    let refused = journal.steps.iter().find_map(|step| match step {
        Step::Asking(it) => Some(format!("a request of {} was refused", size(it.size))),
        Step::Reading(_) => None,
    });
    refused.or(journal.steps.first().map(|_| "the changed bytes were read".into()))
}

fn tell_writes(Kept { restored, removed, .. }: &Kept) {
    if !restored.is_empty() {
        let paths = few(restored.iter().map(|it| short(it)));
        console::note(format_args!(
            "after every run, this puts back what the command changes: {paths}"
        ));
    }
    if !removed.is_empty() {
        let paths = few(removed.iter().rev().map(|it| short(it)));
        console::note(format_args!(
            "after every run, this removes what the command makes: {paths}"
        ));
    }
}
