//! `inject`: fail each line that allocates in turn, and say what happened.

use std::cmp::Reverse;
use std::ffi::OsString;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::sync::{Mutex, mpsc};
use std::time::{Duration, Instant};

use crate::model::Class;
use anyhow::{Result, bail, ensure};
use globset::Glob;
use retry_coverage::format::injection::Plan;

use crate::analysis::Options;
use crate::exit::Exit;
use crate::gate::baseline::Baseline;
use crate::inject::child::{Ending, Interrupt, Launch};
use crate::inject::survey::Survey;
use crate::inject::targets::Target;
use crate::inject::trial::Trials;
use crate::recording::{Flags, Method, Recording, no_recorder};
use crate::settings::Settings;
use crate::verdicts::{Campaign, DEFAULT_FILE, Tried, TriedLine};
use crate::view::proof;
use crate::words::counted;
use crate::{console, site_name};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// Make each covered line that allocates fail in turn, and see whether the tests recover
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  retry-coverage inject -- cargo test
  retry-coverage inject --uncovered -- cargo test
  retry-coverage inject --site '*::sort::*' --times 2 -- cargo nextest run
  retry-coverage inject --format json --shard 1/4 -- target/debug/engine query.sql")]
pub struct Args {
    /// What to print
    #[arg(long, default_value = "text")]
    format: Format,
    /// Only the sites whose function or file matches, or whose function ends so
    #[arg(long, value_name = "GLOB")]
    site: Vec<Glob>,
    /// Fail uncovered lines too, and see whether they return an error. Test code is left alone
    #[arg(long)]
    uncovered: bool,
    /// Fail a line's nth allocation in each process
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
    /// Accept bad verdicts at this baseline's sites. A covered one needs `status = "covered"`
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
    recording: Flags,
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
        let accepted = self
            .baseline
            .as_deref()
            .map(Baseline::read)
            .transpose()?
            .map(|it| it.sites)
            .unwrap_or_default();
        let earlier = self.output.exists().then(|| Campaign::read(&self.output)).transpose()?;
        let (interrupt, since) = (&Interrupt::catch()?, Instant::now());
        let method = self.recording.prepare(settings)?;
        let has_named_scopes = !self.options.named_scopes(settings)?.is_empty();
        let survey = self.clean_run(interrupt, &method, has_named_scopes)?;
        let builds = survey.builds();
        let limit = self.timeout.unwrap_or(Duration::from_secs(10) + 3 * since.elapsed());
        let named = survey.named(&self.options, settings);
        if let Some(problem) = named.problem() {
            bail!("the clean run's data is incomplete: {problem}");
        }
        let all = named.targets(self.uncovered)?;
        ensure!(
            !all.is_empty() || !self.uncovered,
            "no site was seen: only test code and dependencies allocated; `--own` names your code"
        );
        ensure!(
            !all.is_empty(),
            "no covered site was seen: nothing of yours allocated inside `with_retry`, `scope` or `.in_retry_scope()`; `--scope` names a retry function of your own, and `--uncovered` needs no scope"
        );
        let chosen = self.choose(&all)?;

        let mut subject =
            format!("{:?} nth {} times {} {:x?}", self.command, self.nth, self.times, builds);
        subject += if self.uncovered { " uncovered" } else { "" };
        let ways = method.flags().chain(self.options.flags(settings));
        subject.extend(ways.map(|flag| format!(" {flag}")));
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
            tried.id() == (target.kind.as_str(), site_name::id(&target.function, target.file()))
        };
        // A replay has to run, whatever is known.
        if campaign.complete || self.show_output {
            campaign.sites.retain(|tried| !chosen.iter().any(|target| is_about(tried, target)));
        }
        campaign.sites.retain(|tried| !tried.lines.is_empty());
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
        let covered = all.iter().filter(|site| site.lines.iter().any(|line| line.is_covered));
        (campaign.complete, campaign.covered_sites, campaign.runs) = (false, covered.count(), 1);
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
            method: &method,
            clean_leftovers: named.leftovers()?,
            options,
            settings,
            clean_endings: named.endings(false)?.into_iter().flatten().collect(),
            runs: 1.into(),
            controls: Mutex::default(),
        };
        self.try_all(&trials, &left, &mut campaign, &save)?;
        campaign.complete = !interrupt.happened();
        for tried in &mut campaign.sites {
            let is_listed = |line: &TriedLine| {
                let status = if line.covered { Class::Covered } else { Class::Uncovered };
                accepted.iter().any(|entry| {
                    (entry.status, entry.kind.as_str(), &entry.function)
                        == (status, &tried.kind, &tried.function)
                })
            };
            tried.accepted = tried.verdict.is_bad()
                && tried.lines.iter().filter(|line| line.verdict.is_bad()).all(is_listed);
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

    fn clean_run(
        &self,
        interrupt: &Interrupt,
        method: &Method,
        has_named_scopes: bool,
    ) -> Result<Survey> {
        let recording = Recording::in_folder(&std::env::temp_dir(), method)?;
        let plan = &Plan {
            nth: 1,
            times: 0,
            call_paths: Vec::new(),
            scopes: (has_named_scopes || self.uncovered).then(Vec::new),
            is_uncovered: false,
        };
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
        if let Some(problem) = recording.folder.missed(&survey.journals).first() {
            bail!("the clean run's data is incomplete: {problem}");
        }
        ensure!(!survey.journals.is_empty(), no_recorder(method));
        Ok(survey)
    }

    fn choose<'a>(&self, all: &'a [Target]) -> Result<Vec<&'a Target>> {
        let globs: Vec<_> = self.site.iter().map(Glob::compile_matcher).collect();
        let is_named = |site: &&Target| {
            let tails = site.function.match_indices("::").map(|(at, _)| &site.function[at + 2..]);
            let mut names = [site.function.as_str()].into_iter().chain(tails).chain(site.file());
            globs.is_empty() || names.any(|name| globs.iter().any(|glob| glob.is_match(name)))
        };
        let named: Vec<_> = all.iter().filter(is_named).collect();
        ensure!(
            !named.is_empty(),
            "--site matches none of the {}, such as {}",
            counted(all.len() as u64, if self.uncovered { "site" } else { "covered site" }),
            all[0].function
        );
        let mut chosen =
            Vec::from_iter(named.into_iter().skip(self.shard.0 - 1).step_by(self.shard.1));
        chosen.sort_by_key(|site| Reverse(site.lines[0].max_bytes));
        Ok(chosen)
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
                        verdicts.send(trials.run(target, self.replay(target, trials))).ok()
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

    fn replay(&self, target: &Target, trials: &Trials<'_>) -> String {
        let mut words = vec![
            "retry-coverage".into(),
            "inject".into(),
            "--show-output".into(),
            "--site".into(),
            globset::escape(&target.function),
        ];
        words.extend(self.uncovered.then(|| "--uncovered".into()));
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
        words.extend(trials.method.flags());
        words.extend(self.options.flags(trials.settings));
        words.push("--".into());
        words.extend(self.command.iter().map(|word| word.to_string_lossy().into_owned()));
        shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
    }
}
