//! Filling the symbol cache while the command runs, with the programs that it has finished with.
//!
//! A process of its own does this. The command may overwrite a program while that is being read,
//! which kills the reader. Whatever is not in the cache is resolved at the end.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::path::Path;
use std::process::{self, Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::Result;
use foldhash::HashSet;
use retry_coverage::format::journal::{self, Journal};
use retry_coverage::symbols::{Means, Symbols};

use crate::{judge, threads};

/// The first argument, when this program is that process. The CSV follows.
pub const AS_RESOLVER: &str = "--as-resolver";

const PAUSE: Duration = Duration::from_millis(100);
/// Looking for journals takes at most one part in this many of the time.
const TIME_SHARE: u32 = 200;

/// The process ends when this is dropped.
pub struct Resolver(Option<Child>);

impl Resolver {
    /// For the processes that record to `csv`. It does nothing on a single core.
    pub fn start(csv: &Path) -> Self {
        let mut command = Command::new("/proc/self/exe");
        command.arg(AS_RESOLVER).arg(csv);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Self((threads::helpers() > 0).then(|| command.spawn().ok()).flatten())
    }
}

impl Drop for Resolver {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            let _ = child.kill();
            // On a busy machine, a process of the lowest priority is slow even to die.
            thread::spawn(move || child.wait());
        }
    }
}

/// Returns only if the folder is gone.
pub fn resolve(csv: &Path) -> Result<Infallible> {
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(0)
    });
    rustix::process::nice(19)?;
    let means = Means { threads: 0, cache: judge::cache_folder() };
    let (mut seen, mut done) = (BTreeSet::new(), HashSet::default());
    // A test runner may start one program many times in a row, so each waits for the next.
    let mut waiting = Vec::<Journal>::new();
    loop {
        let since = Instant::now();
        let mut ended = journal::paths_beside(csv)?;
        ended.retain(|path| !seen.contains(path) && has_ended(path));
        let pause = PAUSE.max(since.elapsed() * TIME_SHARE);
        ended.sort_by_cached_key(|path| path.metadata().and_then(|it| it.modified()).ok());
        for journal in ended.iter().flat_map(|path| Journal::read(path)) {
            let Some(program) = journal.program().filter(|it| !done.contains(*it)) else {
                continue;
            };
            if let Some(earlier) =
                waiting.first().and_then(Journal::program).filter(|it| *it != program)
            {
                done.insert(earlier.clone());
                Symbols::cache_programs(&std::mem::take(&mut waiting), &means);
            }
            waiting.push(journal);
        }
        seen.extend(ended);
        thread::sleep(pause);
    }
}

/// Asking the journal's lock could keep a process that is just starting from taking it.
fn has_ended(journal: &Path) -> bool {
    journal::process_of(journal)
        .is_some_and(|(pid, _)| !Path::new(&format!("/proc/{pid}")).exists())
}
