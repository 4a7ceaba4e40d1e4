//! `doctor`: say whether a command's programs can be recorded, and what to change.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;
use std::{iter, thread};

use anyhow::Result;
use retry_coverage::data::row::Status;
use retry_coverage::data::symbols::{Flaw, Symbols};
use retry_coverage::data::text::visible;

use crate::console::{self, BAD, BOLD};
use crate::dataset::Collector;
use crate::exit::Exit;
use crate::input::{self, Found, NOT_LINKED};
use crate::recording::{self, Recording};

/// Run a command, and say whether the allocator, symbols and line tables are there
#[derive(clap::Args)]
#[command(after_help = "Example:\n  retry-coverage doctor -- cargo test")]
pub struct Args {
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    command: Vec<OsString>,
}

/// What is wrong with one program.
type Faults = BTreeSet<String>;

impl Args {
    pub fn run(self) -> Result<Exit> {
        let recording = Recording::in_folder(&std::env::temp_dir())?;
        let (errors, writer) = io::pipe()?;
        let (sender, announced) = mpsc::channel();
        thread::spawn(move || announced_programs(errors).try_for_each(|name| sender.send(name)));
        let status = recording::run_to_end(
            recording.command(&self.command).stdout(io::stderr()).stderr(writer),
        )?;
        let mut programs = examine(&recording)?;
        // A daemon that the command left behind may keep the pipe open.
        for name in iter::from_fn(|| announced.recv_timeout(Duration::from_secs(1)).ok()) {
            programs.entry(name).or_insert_with(|| [NOT_LINKED.to_owned()].into());
        }

        let mut text = String::new();
        for (name, faults) in &programs {
            text += &format!("{BOLD}{}{BOLD:#}\n", visible(name));
            text.extend(
                faults.iter().map(|fault| format!("  {BAD}problem:{BAD:#} {}\n", visible(fault))),
            );
            text += if faults.is_empty() {
                "  ok: the allocator is linked, and symbols and line tables are there\n"
            } else {
                ""
            };
        }
        if programs.is_empty() {
            text += &format!("{BAD}problem:{BAD:#} {}\n", recording::NO_RECORDER);
        }
        console::print(&text)?;
        if !status.success() {
            return Err(Exit::CommandFailed.because(format!("the command failed ({status})")));
        }
        Ok(if !programs.is_empty() && programs.values().all(Faults::is_empty) {
            Exit::Fine
        } else {
            Exit::BadData
        })
    }
}

fn file_name(path: &str) -> String {
    Path::new(path).file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Passes stderr on, and notes each test binary that Cargo says it runs. One without the
/// allocator leaves no other trace.
fn announced_programs(errors: io::PipeReader) -> impl Iterator<Item = String> {
    let announced = |line: Vec<u8>| {
        let _ = io::stderr().write_all(&[&line, b"\n".as_slice()].concat());
        let line = anstream::adapter::strip_str(&String::from_utf8_lossy(&line)).to_string();
        Some(file_name(line.strip_prefix("     Running ")?.strip_suffix(')')?.rsplit_once(" (")?.1))
    };
    BufReader::new(errors).split(b'\n').map_while(Result::ok).filter_map(announced)
}

fn examine(recording: &Recording) -> Result<BTreeMap<String, Faults>> {
    let journals = recording.read_journals()?;
    let symbols = Symbols::of(&journals, &[], |_, _| ());
    let mut programs = BTreeMap::<_, Faults>::new();
    for journal in &journals {
        let program = journal.modules.first();
        let faults = programs
            .entry(file_name(program.map_or("unknown", |program| &program.path)))
            .or_default();
        let flaw = program.and_then(|program| symbols.flaw(program)).map(Flaw::advice);
        faults.extend(
            flaw.map(|advice| format!("the allocator is linked, but the program {advice}")),
        );
        faults.extend(journal.losses().map(str::to_owned));
        faults.extend(
            (!journal.finished)
                .then(|| "it was killed or aborted, so its figures are lower bounds".to_owned()),
        );
    }
    // Programs that are deleted once they have run write their own rows.
    let mut collector = Collector::default();
    if input::read_csv(&recording.csv(), &mut collector)? == Found::Rows {
        let data = collector.finish();
        let notes = data.with_status(Status::Incomplete).chain(data.with_status(Status::Warning));
        programs.insert("doctests".into(), notes.map(|entry| entry.detail.clone()).collect());
    }
    Ok(programs)
}
