//! Counts equal lines within a memory limit, on the pool.
//!
//! Lines flow from `buffers` into `table`, which spills sorted `runs`. Those are merged at the end.
//! The table refuses a last-resort page, and spills instead. A line may be as long as 1/32 of the limit.

#![forbid(unsafe_code)]

mod buffers;
mod job;
mod runs;
mod table;
#[cfg(test)]
mod tests;

use std::io;
use std::process::ExitCode;

use clap::Parser;
use retry_coverage::pool::Pool;

retry_coverage::install!();

/// Counts the equal lines of stdin, as `LC_ALL=C sort | uniq -c` does, within a memory limit.
///
/// What does not fit is spilled to an unnamed file in TMPDIR.
#[derive(Parser)]
#[command(name = "hash-aggregate")]
struct Arguments {
    /// The limit on all buffers. Allow 32 times the longest line
    #[arg(long, value_name = "SIZE", default_value = "8MiB", value_parser = parse_memory)]
    memory: usize,
}

fn parse_memory(text: &str) -> Result<usize, &'static str> {
    let bytes = parse_size::Config::new().with_binary().parse_size(text).ok();
    (bytes
        .and_then(|bytes| usize::try_from(bytes).ok())
        .filter(|&bytes| bytes >= job::LEAST_MEMORY))
    .ok_or("write a size such as 8MiB, and at least 8KiB")
}

fn main() -> ExitCode {
    let pool = Pool::new(Arguments::parse().memory);
    match job::aggregate(&pool, io::stdin().lock(), io::stdout().lock()) {
        Ok(_spills) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("hash-aggregate: {:#}", anyhow::Error::from(error));
            ExitCode::FAILURE
        }
    }
}
