//! A program that we did not build: Python, filling and querying a SQLite table.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::build::{self, Workshop};
use crate::measure::{self, Best};
use crate::table::{self, number};
use crate::tool::{self, Tool};
use crate::{Args, name};

/// Every allocation of SQLite's is made in a library from `dlopen`. It prints its own CPU time.
const SCRIPT: &str = "
import sqlite3, time
db = sqlite3.connect(':memory:')
db.execute('create table t (id integer primary key, name text, amount real)')
for row in range(100000):
    db.execute('insert into t values (?, ?, ?)', (row, f'name {row % 977}', row * 0.5))
for query in range(2000):
    db.execute(f'select name, sum(amount) from t where id between {query} and {query + 50} group by 1').fetchall()
print('seconds', time.process_time())";

pub fn compare(args: &Args, workshop: &Workshop) -> Result<()> {
    // A version manager's shim would be measured too.
    let (python, cli) = (Path::new("/usr/bin/python3"), workshop.cli()?);
    if !build::is_installed(python) || !build::is_installed("heaptrack") {
        println!("\nPython is skipped; `apt install python3 heaptrack` adds what it needs.");
        return Ok(());
    }
    let tools = [Tool::Untracked, Tool::Preload, Tool::Heaptrack];
    let best = Best::of(args, tools, |tool| {
        let run = measure::time(args, tool.command(workshop, &cli, python).args(["-c", SCRIPT]))?;
        if tool == Tool::Preload {
            let csv = workshop.folder.join(tool::CSV);
            let count = tool::count_rows(&csv, |status, _| status == "uncovered")?;
            ensure!(count > 200_000, "only {count} allocations were recorded");
        }
        let own = run.stdout.lines().find_map(|line| line.strip_prefix("seconds "));
        Ok([own.unwrap_or_default().parse::<f64>()? * 1e3, run.cpu * 1e3])
    })?;
    let columns = ["its process", "the whole command"].map(str::to_owned);
    table::head("Python running SQLite: ms of CPU.", "python", columns);
    tools.into_iter().for_each(|tool| table::row(&name(tool), best.get(tool).map(number)));
    let added = |tool, at: usize| best.get(tool)[at] - best.get(Tool::Untracked)[at];
    let ratios = (0..2).map(|at| number(added(Tool::Preload, at) / added(Tool::Heaptrack, at)));
    table::row("added: preload ÷ heaptrack", ratios);
    Ok(())
}
