//! `inject`: fail each covered site in turn, and say what happened.

use std::ffi::OsString;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use globset::Glob;
use retry_coverage::data::injection::Plan;
use retry_coverage::data::row::Status;

use crate::analysis::Options;
use crate::console;
use crate::exit::Exit;
use crate::gate::baseline::Baseline;
use crate::inject::child::{Ending, Interrupt, Launch};
use crate::inject::survey::{Survey, Target};
use crate::inject::trial::Trials;
use crate::inject::verdicts::{Campaign, DEFAULT_FILE, Tried};
use crate::recording::{NO_RECORDER, Recording};
use crate::settings::Settings;
use crate::view::proof;
use crate::view::words::counted;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// Make each covered allocation site fail in turn, and see whether the tests recover
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  retry-coverage inject -- cargo test
  retry-coverage inject --site '*::sort::*' --times 2 -- cargo nextest run
  retry-coverage inject --format json --shard 1/4 -- target/debug/engine query.sql")]
pub struct Args {
    /// What to print
    #[arg(long, default_value = "text")]
    format: Format,
    /// Only the sites whose function or file matches, or whose function ends so
    #[arg(long, value_name = "GLOB")]
    site: Vec<Glob>,
    /// Fail a site's nth allocation in each process
    #[arg(long, value_name = "N", default_value = "1")]
    nth: NonZeroU64,
    /// Fail this many of its allocations in a row. Two force a split
    #[arg(long, value_name = "N", default_value = "1")]
    times: NonZeroU64,
    /// Runs of the command at once
    #[arg(short, long, value_name = "N", default_value = "1")]
    jobs: NonZeroUsize,
    /// Take only the Kth of N shares of the sites, from 1
    #[arg(long, value_name = "K/N", default_value = "1/1", value_parser = shard)]
    shard: (usize, usize),
    /// The time limit of one run, in seconds or as in 2m [default: 10 s and 3 times the clean run]
    #[arg(long, value_name = "TIME", value_parser = time)]
    timeout: Option<Duration>,
    /// Accept bad verdicts at this baseline's sites that have `status = "covered"`
    #[arg(long, value_name = "BASELINE")]
    baseline: Option<PathBuf>,
    /// Where the verdicts are kept. An interrupted campaign resumes from there
    #[arg(short, long, value_name = "FILE", default_value = DEFAULT_FILE)]
    output: PathBuf,
    /// Show what the command prints when a site fails, and reuse no verdict
    #[arg(long)]
    show_output: bool,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    options: Options,
}

fn shard(text: &str) -> Result<(usize, usize), &'static str> {
    let parsed =
        text.split_once('/').and_then(|(index, count)| index.parse().ok().zip(count.parse().ok()));
    parsed
        .filter(|(index, count)| (1..=*count).contains(index))
        .ok_or("expected K/N with K from 1 to N, such as 2/4")
}

fn time(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .or_else(|| Some(text.parse::<jiff::SignedDuration>().ok()?.as_secs_f64()));
    let time = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("expected a time such as 30, 30s or 2m")
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<Exit> {
        let accepted =
            self.baseline.as_deref().map(Baseline::accepted).transpose()?.unwrap_or_default();
        let earlier = self.output.exists().then(|| Campaign::read(&self.output)).transpose()?;
        let (interrupt, since) = (&Interrupt::catch()?, Instant::now());
        let survey = self.clean_run(interrupt)?;
        let limit = self.timeout.unwrap_or(Duration::from_secs(10) + 3 * since.elapsed());
        let named = survey.named(&self.options, settings);
        if let Some(problem) = named.problem() {
            bail!("the clean run's data is incomplete: {problem}");
        }
        let all = named.targets()?;
        ensure!(
            !all.is_empty(),
            "no covered site was seen: nothing of yours allocated inside `with_retry`, `scope` or `.in_retry_scope()`"
        );
        let chosen = self.choose(&all)?;

        let subject = format!(
            "{:?} nth {} times {} {:x?}",
            self.command,
            self.nth,
            self.times,
            survey.builds()
        );
        // A look at a few sites under other conditions must not cost a whole campaign its verdicts.
        let is_aside = !self.site.is_empty()
            && earlier.as_ref().is_some_and(|earlier| {
                earlier.subject != subject && earlier.sites.len() > chosen.len()
            });
        if is_aside {
            console::note(format_args!(
                "{} holds another campaign and is left alone; -o saves this one",
                self.output.display()
            ));
        }
        let save =
            |campaign: &Campaign| if is_aside { Ok(()) } else { campaign.write(&self.output) };
        let mut campaign = earlier
            .filter(|earlier| earlier.subject == subject)
            .unwrap_or_else(|| Campaign::new(subject));
        let is_about = |tried: &Tried, target: &Target| {
            (&tried.function, &tried.file, tried.kind.as_str())
                == (&target.site.function, &target.site.file, target.site.kind.as_str())
        };
        // A replay has to run, whatever is known.
        if campaign.complete || self.show_output {
            campaign.sites.retain(|tried| !chosen.iter().any(|target| is_about(tried, target)));
        }
        let left: Vec<_> = chosen
            .iter()
            .copied()
            .filter(|target| !campaign.sites.iter().any(|tried| is_about(tried, target)))
            .collect();
        if left.len() < chosen.len() {
            console::note(format_args!(
                "resuming: {} kept from {}",
                counted((chosen.len() - left.len()) as u64, "verdict"),
                self.output.display()
            ));
        }
        (campaign.complete, campaign.covered_sites, campaign.runs) = (false, all.len(), 1);
        save(&campaign)?;

        let (command, nth, times, options) =
            (&self.command, self.nth.get(), self.times.get(), &self.options);
        let trials = Trials {
            command,
            nth,
            times,
            limit,
            shows_output: self.show_output,
            interrupt,
            clean_leftovers: named.leftovers()?,
            options,
            settings,
            runs: 1.into(),
        };
        self.try_all(&trials, &left, &mut campaign, &save)?;
        campaign.complete = !interrupt.happened();
        for tried in &mut campaign.sites {
            let is_listed = accepted.iter().any(|entry| {
                (entry.status, entry.kind.as_str(), &entry.function)
                    == (Status::Covered, &tried.kind, &tried.function)
            });
            tried.accepted = is_listed && tried.verdict.is_bad();
        }
        save(&campaign)?;

        campaign.sites.retain(|tried| chosen.iter().any(|target| is_about(tried, target)));
        console::print(&match self.format {
            Format::Json => serde_json::to_string_pretty(&campaign)? + "\n",
            Format::Text => proof::campaign(&campaign, since.elapsed()),
        })?;
        ensure!(
            campaign.complete,
            "interrupted; the verdicts so far are in {}, and the same command resumes",
            self.output.display()
        );
        Ok(if campaign.sites.iter().any(|tried| tried.verdict.is_bad() && !tried.accepted) {
            Exit::GateFailed
        } else {
            Exit::Fine
        })
    }

    fn clean_run(&self, interrupt: &Interrupt) -> Result<Survey> {
        let recording = Recording::in_folder(&std::env::temp_dir())?;
        let plan = &Plan { nth: 1, times: 0, routes: Vec::new() };
        match (Launch {
            words: &self.command,
            plan,
            limit: Duration::MAX,
            shows_output: true,
            interrupt,
        })
        .run(&recording)?
        {
            Ending::Exited(status) if status.success() => {}
            Ending::Exited(status) => {
                return Err(Exit::CommandFailed.because(format!(
                    "the command failed ({status}) with nothing injected; make it pass first"
                )));
            }
            _ => bail!("interrupted during the clean run"),
        }
        let survey = Survey::of(&recording)?;
        ensure!(!survey.journals.is_empty(), NO_RECORDER);
        Ok(survey)
    }

    fn choose<'a>(&self, all: &'a [Target]) -> Result<Vec<&'a Target>> {
        let globs: Vec<_> = self.site.iter().map(Glob::compile_matcher).collect();
        let is_named = |Target { site, .. }: &&Target| {
            let tails = site.function.match_indices("::").map(|(at, _)| &site.function[at + 2..]);
            let mut names =
                [site.function.as_str()].into_iter().chain(tails).chain(site.file.as_deref());
            globs.is_empty() || names.any(|name| globs.iter().any(|glob| glob.is_match(name)))
        };
        let named: Vec<_> = all.iter().filter(is_named).collect();
        ensure!(
            !named.is_empty(),
            "--site matches none of the {}, such as {}",
            counted(all.len() as u64, "covered site"),
            all[0].site.function
        );
        Ok(named.into_iter().skip(self.shard.0 - 1).step_by(self.shard.1).collect())
    }

    /// Saves the campaign after each verdict.
    fn try_all(
        &self,
        trials: &Trials<'_>,
        targets: &[&Target],
        campaign: &mut Campaign,
        save: &dyn Fn(&Campaign) -> Result<()>,
    ) -> Result<()> {
        let (queue, (verdicts, received)) = (Mutex::new(targets.iter()), mpsc::channel());
        let next = || queue.lock().ok()?.next().filter(|_| !trials.interrupt.happened());
        std::thread::scope(|threads| {
            for verdicts in vec![verdicts; self.jobs.get().min(targets.len())] {
                threads.spawn(move || {
                    std::iter::from_fn(next).try_for_each(|target| {
                        verdicts.send(trials.run(target, self.replay(target, trials.settings))).ok()
                    })
                });
            }
            for (done, tried) in received.into_iter().enumerate() {
                let Some(tried) = tried? else { continue };
                console::note(format_args!(
                    "[{}/{}] {} {}",
                    done + 1,
                    targets.len(),
                    tried.verdict.name(),
                    tried.function
                ));
                campaign.runs = trials.runs.load(Ordering::Relaxed);
                campaign.add(tried);
                save(campaign)?;
            }
            Ok(())
        })
    }

    fn replay(&self, target: &Target, settings: &Settings) -> String {
        let mut words = vec![
            "retry-coverage".into(),
            "inject".into(),
            "--show-output".into(),
            "--site".into(),
            globset::escape(&target.site.function),
        ];
        let counts = [("--nth", self.nth.get()), ("--times", self.times.get())]
            .into_iter()
            .filter(|(_, count)| *count > 1);
        words.extend(counts.flat_map(|(flag, count)| [flag.to_owned(), count.to_string()]));
        words.extend(
            self.timeout
                .into_iter()
                .flat_map(|limit| ["--timeout".to_owned(), limit.as_secs_f64().to_string()]),
        );
        if self.output != Path::new(DEFAULT_FILE) {
            words.push(format!("--output={}", self.output.display()));
        }
        words.extend(self.options.flags(settings));
        words.push("--".into());
        words.extend(self.command.iter().map(|word| word.to_string_lossy().into_owned()));
        shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
    }
}
