//! Sorts lines bytewise within a memory limit, on the pool.
//!
//! Lines flow `prefetch` → `lines` → `sorter` → `runs` → `merge`. Every buffer is asked for in a
//! retry scope, and nothing in a scope or a spill allocates infallibly.
//!
//! These are the practices to copy:
//!
//! - `lines`: a step that consumes its input before it allocates has a `Checkpoint`. Without the
//!   restore, a retry would lose or repeat lines.
//! - `sorter`: no request is made under a lock that a spill takes, and capacity is checked again
//!   after each request. A spill frees the array of pointers too, and the next insert makes a new one.
//! - `runs`: a spill allocates nothing, because its file and its buffer are made beforehand.
//! - `prefetch`: the background reader holds a `Load`, so its pages safely outlive a task that fails.
//! - `tests`: a test fails each allocation in turn, and compares the output.
//!
//! A line may be as long as a quarter of the limit. Spill files are made in `TMPDIR` without a name,
//! so none is left behind. The output is written whole or not at all, and may be the input. The
//! limit bounds what is allocated, and `malloc` may keep more than that resident.

#![forbid(unsafe_code)]

mod fault;
mod job;
mod lines;
mod merge;
mod prefetch;
mod runs;
mod sorter;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};
use atomic_write_file::AtomicWriteFile;
use clap::Parser;
use retry_coverage::Cause;
use retry_coverage::pool::Pool;

use fault::Fault;

retry_coverage::install!();

/// Sorts lines bytewise, as `LC_ALL=C sort` does, within a memory limit.
///
/// What does not fit is spilled to unnamed files in TMPDIR.
#[derive(Parser)]
#[command(name = "external-sort")]
struct Arguments {
    /// The limit on all buffers. Allow four times the longest line
    #[arg(long, value_name = "SIZE", default_value = "8MiB", value_parser = parse_memory)]
    memory: usize,
    /// The file to sort
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// The file to write, whole or not at all. It may be IN
    #[arg(value_name = "OUT")]
    output: PathBuf,
}

fn parse_memory(text: &str) -> Result<usize> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text);
    let bytes = usize::try_from(bytes.context("write a size such as 8MiB")?)?;
    ensure!(bytes >= job::LEAST_MEMORY, "give at least {}KiB", job::LEAST_MEMORY >> 10);
    Ok(bytes)
}

fn main() -> ExitCode {
    match sort_file(&Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("external-sort: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn sort_file(arguments: &Arguments) -> Result<()> {
    let explain = |fault| explain(fault, arguments);
    let input = File::open(&arguments.input).map_err(Fault::Input).map_err(explain)?;
    let output = open_output(&arguments.output)?;
    job::sort(&Pool::new(arguments.memory), input, output.as_file()).map_err(explain)?;
    output.commit().map_err(Fault::Output).map_err(explain)
}

/// Follows a link, and refuses a device: the commit would replace either with a file.
fn open_output(path: &Path) -> Result<AtomicWriteFile> {
    ensure!(!path.exists() || path.is_file(), "cannot write {path:?}: OUT must be a regular file");
    AtomicWriteFile::open(fs::canonicalize(path).as_deref().unwrap_or(path))
        .with_context(|| format!("cannot write {path:?}"))
}

fn explain(fault: Fault, Arguments { memory, input, output }: &Arguments) -> anyhow::Error {
    let spill = |error: &dyn Error| {
        let folder = std::env::temp_dir();
        anyhow!("cannot spill to {folder:?}: {error}. Make room there, or set TMPDIR")
    };
    match fault {
        Fault::Input(error) => anyhow!("cannot read {input:?}: {error}"),
        Fault::Output(error) => anyhow!("cannot write {output:?}: {error}"),
        Fault::Spill(error) => spill(&error),
        Fault::Thread(error) => anyhow!("cannot start the prefetch thread: {error}"),
        Fault::Memory(error) => match error.cause() {
            Cause::SpillFailed => spill(error.source().unwrap_or(&error)),
            Cause::Allocator => anyhow!("{error}. Lower --memory to what the machine has"),
            _ => anyhow!(
                "a line of {input:?} is too long for {memory} bytes. Raise --memory ({error})"
            ),
        },
        Fault::Miscount { read, written } => {
            anyhow!("{read} bytes were read and {written} written: lines were lost or repeated")
        }
    }
}
