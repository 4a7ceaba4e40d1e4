//! `inject`: fail requests one at a time, and say what happened.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::num::{NonZeroU64, NonZeroUsize};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use globset::Glob;
use retry_coverage::format::injection::{CallPath, CodeAddress, Failure, Plan};
use retry_coverage::format::journal::Journal;

use crate::analysis::Options;
use crate::console;
use crate::exit::Exit;
use crate::gate::baseline::Baseline;
use crate::inject::campaign::{Setup, Trials};
use crate::inject::findings::Results;
use crate::inject::plan::{self, Trial};
use crate::inject::survey::{Survey, Target};
use crate::inject::{Store, has_fired};
use crate::judge::Resolved;
use crate::model::Class;
use crate::recording::{Flags, Method};
use crate::settings::Settings;
use crate::trial::replay::Replays;
use crate::trial::{Interrupt, Progress, Runner, time};
use crate::verdicts::{Campaign, Cause, DEFAULT_FILE, Done, Finding, Tried, Verdict};
use crate::view::proof;
use crate::words::counted;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// Make allocations fail one at a time, and see whether the program survives each
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  retry-coverage inject -- cargo test
  retry-coverage inject --uncovered --error-exit 1 -- ./parse doc.json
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
    /// This exit status is how the program reports a failed allocation
    #[arg(long, value_name = "CODE", value_parser = clap::value_parser!(u8).range(1..))]
    error_exit: Vec<u8>,
    /// The most trials to make [default: one for each line, and more until a minute has passed]
    #[arg(long, value_name = "N")]
    runs: Option<NonZeroUsize>,
    /// Fail only the nth allocation of each line, in each process
    #[arg(long, value_name = "N")]
    nth: Option<NonZeroU64>,
    /// Fail this many of its allocations in a row. Two force a split
    #[arg(long, value_name = "N", default_value = "1")]
    times: NonZeroU64,
    /// Runs of the command at once
    #[arg(short, long, value_name = "N", default_value = "1")]
    jobs: NonZeroUsize,
    /// Take only the Kth of N shares of the sites, from 1
    #[arg(long, value_name = "K/N", default_value = "1/1", value_parser = shard)]
    shard: (usize, usize),
    /// The time limit of one run, in seconds or as in 2m [default: 10 s and 3 times the first run]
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
    /// Run the command once, in the foreground, with the failure of a finding. It can be a debugger
    #[arg(long, value_name = "FAILURE")]
    replay: Option<Failure>,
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

impl Args {
    pub fn run(self, settings: &Settings) -> Result<Exit> {
        let (since, method) = (Instant::now(), &self.recording.prepare(settings)?);
        let replays = Replays { verb: "inject", method, command: &self.command };
        if let Some(failure) = self.replay.clone() {
            let runner = Runner::new(method, Interrupt::catch_unless(self.timeout.is_none())?);
            let effect = |it: &Journal| has_fired(it).then(|| "the request failed".into());
            return replays.run(&runner, &Plan::Fail(failure), self.timeout, effect);
        }
        let baseline = self.baseline.as_deref().map(Baseline::read).transpose()?;
        let earlier = self.output.exists().then(|| Campaign::read(&self.output)).transpose()?;
        let runner = &Runner::new(method, Interrupt::catch()?);
        let (first, outcome) = runner.run_first(&self.command, &Plan::List)?;
        let survey = Survey::of(&first, self.uncovered, &self.options, settings)?;
        let chosen = self.choose(&survey.targets)?;
        let subject = self.subject(method, &first, settings);
        let mut store = Store::new(
            &self.output,
            earlier,
            subject,
            &survey.targets,
            &chosen,
            !self.site.is_empty(),
        );
        let limit = self.timeout.unwrap_or(Duration::from_secs(10) + 3 * outcome.took);
        let setup = Setup {
            runner,
            command: &self.command,
            limit,
            shows_output: self.show_output,
            error_exits: &self.error_exit,
            jobs: self.jobs.get(),
            runs: self.runs,
        };
        let trials = Trials::new(setup, &survey, first, outcome)?;
        let sites = |results: &Results<'_>| {
            let mut sites = results.sites(&|trial, done| {
                let limit = Some(limit).filter(|_| done.seen.cause == Cause::Hung);
                replays.of(&trial.failure, done.test.as_deref(), limit)
            });
            sites.iter_mut().for_each(|it| {
                it.accepted = baseline.as_ref().is_some_and(|all| is_accepted(it, all))
            });
            sites
        };
        let mut results = Results::new(&chosen);
        let earlier = store.take_done(!self.show_output);
        self.try_all(&trials, &mut results, earlier, |results| {
            store.save(sites(results), results.extent(), runner.runs(), Some(results.done()))
        })?;
        results.each_mut().for_each(|done| trials.doubt_if_flaky(done));
        let (mut extent, is_complete) = (results.extent(), !runner.interrupt.happened());
        extent.output_varies = !trials.is_output_stable();
        store.save(
            sites(&results),
            extent,
            runner.runs(),
            (!is_complete).then(|| results.done()),
        )?;
        self.finish(&store.into_campaign(&chosen), since.elapsed())
    }

    /// All that a verdict depends on.
    fn subject(&self, method: &Method, first: &Resolved, settings: &Settings) -> String {
        let modules = first.journals.iter().flat_map(|journal| &journal.modules);
        let builds = BTreeSet::from_iter(modules.map(|it| CodeAddress::new(&it.build_id, 0)));
        let builds = CallPath::of(&Vec::from_iter(builds));
        let Self { command, nth, times, error_exit, uncovered, .. } = self;
        let flags = Vec::from_iter(method.flags().chain(self.options.flags(settings))).join(" ");
        format!(
            "{command:?} nth {nth:?} times {times} error exits {error_exit:?} uncovered {uncovered} {builds:x?} {flags}"
        )
    }

    /// `earlier` has the trials of an interrupted campaign.
    fn try_all<'a>(
        &self,
        trials: &Trials<'_>,
        results: &mut Results<'a>,
        earlier: BTreeMap<String, Done>,
        mut save: impl FnMut(&Results<'a>) -> Result<()>,
    ) -> Result<()> {
        let lines = results.lines();
        let plan = || plan::trials(&lines, self.nth.map(NonZeroU64::get), self.times.get());
        let known = |trial: &Trial<'_>| earlier.get(&trial.failure.to_string()).cloned();
        // They were made in about this order, so the rest of a long plan need not be searched.
        let stacks: usize = lines.iter().map(|line| line.stacks.len()).sum();
        let resumed =
            plan().take(stacks + 2 * earlier.len()).filter_map(|it| Some((known(&it)?, it)));
        let mut count = resumed.map(|(done, trial)| results.add(trial, done)).count();
        if count > 0 {
            console::note(format_args!(
                "resuming: {} kept from {}",
                counted(count as u64, "trial"),
                self.output.display()
            ));
        }
        let all = match self.nth {
            Some(_) => plan().count(),
            None => lines.iter().flat_map(|it| &it.stacks).map(|it| it.count.max(1) as usize).sum(),
        };
        let all = self.runs.map_or(all, |most| all.min(count.saturating_add(most.get())));
        let (mut progress, mut bad) = (Progress::new(), 0);
        trials.run_all(plan().filter(|it| known(it).is_none()), |trial, done| {
            let (verdict, is_due) = (done.seen.cause.verdict(), progress.is_due());
            (count, bad) = (count + 1, bad + u64::from(verdict.is_bad()));
            match done.stack.first() {
                Some(site) if trial.is_first_of_line => {
                    console::note(format_args!("[{count}/{all}] {} {site}", verdict.name()))
                }
                _ if is_due => console::note(format_args!(
                    "[{count}/{all}] {} so far",
                    counted(bad, "bad verdict")
                )),
                _ => {}
            }
            results.add(trial, done);
            if is_due {
                save(results)?;
            }
            Ok(())
        })
    }

    fn finish(&self, campaign: &Campaign, took: Duration) -> Result<Exit> {
        console::print(&match self.format {
            Format::Json => serde_json::to_string_pretty(campaign)? + "\n",
            Format::Text => proof::campaign(campaign, took),
        })?;
        ensure!(
            campaign.complete,
            "interrupted; the verdicts so far are in {}, and the same command resumes",
            self.output.display()
        );
        let mut open = campaign.sites.iter().filter(|tried| !tried.accepted);
        if open.clone().any(|tried| tried.verdict.is_bad()) {
            return Ok(Exit::GateFailed);
        }
        if let Some(unclear) = open.find(|tried| tried.verdict == Verdict::Unclear) {
            let why = unclear.findings().first().map(|it| it.seen.what.clone()).unwrap_or_default();
            bail!("the verdict on {} is unclear. {why}", unclear.function);
        }
        // A shard may have no site at all.
        ensure!(
            campaign.extent.lines.tried > 0 || campaign.sites.is_empty(),
            "no request was made to fail, so nothing is proven"
        );
        Ok(Exit::Fine)
    }

    fn choose<'a>(&self, all: &'a [Target]) -> Result<Vec<&'a Target>> {
        ensure!(
            !all.is_empty() || !self.uncovered,
            "no site was seen: only dependencies allocated; `--own` names your code"
        );
        ensure!(
            !all.is_empty(),
            "no covered site was seen: nothing of yours allocated inside `with_retry`, `scope` or `.in_retry_scope()`; `--scope` names a retry function of your own, and `--uncovered` needs no scope"
        );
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
        Ok(named.into_iter().skip(self.shard.0 - 1).step_by(self.shard.1).collect())
    }
}

fn is_accepted(tried: &Tried, baseline: &Baseline) -> bool {
    let is_listed = |finding: &&Finding| {
        let status = if finding.covered { Class::Covered } else { Class::Uncovered };
        let mut entries = baseline.sites.iter();
        entries.any(|it| {
            (it.status, it.kind.as_str(), &it.function) == (status, &tried.kind, &tried.function)
        })
    };
    let findings = tried.findings();
    !findings.is_empty() && findings.iter().all(is_listed)
}
