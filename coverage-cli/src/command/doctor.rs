//! `doctor`: say whether a command's programs can be recorded, and what to change.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;
use std::{iter, thread};

use anyhow::Result;
use retry_coverage::format::journal::Journal;
use retry_coverage::format::text::visible;
use retry_coverage::symbols::Symbols;

use crate::console::{self, BAD, BOLD};
use crate::exit::Exit;
use crate::judge;
use crate::model::Run;
use crate::recording::{self, Recording};
use crate::settings::Settings;
use crate::table::Collector;
use crate::table::{self, Found, NOT_LINKED};

/// Run a command, and say whether the allocator, symbols and line tables are there
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  retry-coverage doctor -- cargo test\n  retry-coverage doctor -- ctest"
)]
pub struct Args {
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
    #[command(flatten)]
    recording: recording::Flags,
}

/// What is wrong with one program.
type Faults = BTreeSet<String>;

impl Args {
    pub fn run(self, settings: &Settings) -> Result<Exit> {
        let method = self.recording.prepare(settings)?;
        let recording = Recording::in_folder(&std::env::temp_dir(), &method)?;
        let (errors, writer) = io::pipe()?;
        let (sender, announced) = mpsc::channel();
        thread::spawn(move || announced_programs(errors).try_for_each(|name| sender.send(name)));
        let mut command = recording.watched_command(&self.command);
        command.stdout(io::stderr()).stderr(writer);
        let outcome = recording.run_to_end(command)?;
        let journals = recording.folder.journals()?;
        let (mut programs, unlinked) =
            (examine(&recording, &journals)?, recording.unlinked(&journals));
        // A daemon that the command left behind may keep the pipe open.
        let announced = iter::from_fn(|| announced.recv_timeout(Duration::from_secs(1)).ok());
        let names = announced.chain(unlinked.keys().cloned());
        for name in names.filter(|name| unlinked.get(name) != Some(&false)) {
            let fault = match method.preload {
                None => format!("{NOT_LINKED}, or record without `--no-preload`"),
                Some(_) => "the preload library was not loaded".into(),
            };
            programs.entry(name).or_insert_with(|| [fault].into());
        }

        let mut text = String::new();
        for (name, faults) in &programs {
            text += &format!("{BOLD}{}{BOLD:#}\n", visible(name));
            text.extend(
                faults.iter().map(|fault| format!("  {BAD}problem:{BAD:#} {}\n", visible(fault))),
            );
            text += match method.preload {
                _ if !faults.is_empty() => "",
                None => "  ok: the allocator is linked, and symbols and line tables are there\n",
                Some(_) => {
                    "  ok: it is recorded, and no code of the project in it lacks line tables\n"
                }
            };
        }
        if programs.is_empty() {
            text += &format!("{BAD}problem:{BAD:#} {}\n", recording::no_recorder(&method));
        }
        console::print(&text)?;
        outcome.result()?;
        Ok(
            if outcome.interruption.is_none()
                && !programs.is_empty()
                && programs.values().all(Faults::is_empty)
            {
                Exit::Fine
            } else {
                Exit::BadData
            },
        )
    }
}

fn file_name(path: &str) -> String {
    Path::new(path).file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Passes stderr on, and notes each test binary that Cargo says it runs. With preloading, or
/// with a runner on Cargo's command line, one that was not recorded leaves no other trace.
fn announced_programs(errors: io::PipeReader) -> impl Iterator<Item = String> {
    let announced = |line: Vec<u8>| {
        let _ = io::stderr().write_all(&[&line, b"\n".as_slice()].concat());
        let line = anstream::adapter::strip_str(&String::from_utf8_lossy(&line)).to_string();
        Some(file_name(line.strip_prefix("     Running ")?.strip_suffix(')')?.rsplit_once(" (")?.1))
    };
    BufReader::new(errors).split(b'\n').map_while(Result::ok).filter_map(announced)
}

fn examine(recording: &Recording<'_>, journals: &[Journal]) -> Result<BTreeMap<String, Faults>> {
    let symbols =
        Symbols::of(journals, &recording.binaries.paths(), &Default::default(), |_, _| ());
    let mut programs = BTreeMap::<_, Faults>::new();
    for journal in journals {
        let program = journal.program();
        let faults = programs
            .entry(file_name(program.map_or("unknown", |program| &program.path)))
            .or_default();
        for module in &journal.modules {
            let subject = match (Some(module) == program, &journal.root) {
                (true, None) => "the allocator is linked, but the program".into(),
                (true, Some(_)) => "the program".into(),
                (_, None) => continue,
                (_, Some(_)) => file_name(&module.path),
            };
            faults.extend(
                symbols.defect(journal, module).map(|it| format!("{subject} {}", it.advice())),
            );
        }
        let notes = journal.notes.iter().filter(|note| note.incomplete);
        faults.extend(notes.map(|note| note.message.clone()));
        faults.extend(journal.losses().map(str::to_owned));
        faults.extend((!journal.finished).then(|| {
            "it was killed, aborted or left running, so it may have allocated more than was recorded".to_owned()
        }));
    }
    let mut unseen = recording.folder.missed(journals);
    // Those are listed under their own names.
    unseen.retain(|problem| !problem.contains(NOT_LINKED));
    programs.extend((!unseen.is_empty()).then(|| ("not recorded".into(), unseen)));
    // Programs that are deleted once they have run have their rows already.
    let mut collector = Collector::default();
    if table::read_csv(&recording.folder.csv(), &[], &mut collector)? == Found::Rows {
        let run = Run::from(judge::finish(collector)?);
        let notes = run.losses.iter().chain(&run.warnings).map(|note| note.message.to_string());
        programs.insert("doctests".into(), notes.collect());
    }
    Ok(programs)
}
