//! Answering what a recorded process cannot work out for itself, while it waits.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::thread;

use anyhow::{Context, Result, bail};
use nix::sys::socket::{Shutdown, shutdown};
use retry_coverage::format::children::{self, Question};
use retry_coverage::format::frame::dependency;
use retry_coverage::format::journal::{self, Journal};
use retry_coverage::format::row::{Row, Status};
use retry_coverage::symbols::{self, Role, Stack};

use crate::console;
use crate::judge::Resolved;
use crate::model::Blame;

/// It stops listening when it is dropped.
pub struct Questions(UnixListener);

impl Questions {
    /// For the processes that record to `csv`. `None` on a file system that has no sockets.
    pub fn about(csv: PathBuf) -> Option<Self> {
        let folder = File::open(csv.parent()?).ok()?;
        let listener = UnixListener::bind(children::questions_socket(folder.as_raw_fd())).ok()?;
        let ours = listener.try_clone().ok()?;
        thread::spawn(move || {
            for asker in listener.incoming().map_while(Result::ok) {
                let csv = csv.clone();
                thread::spawn(move || {
                    answer(asker, &csv)
                        .unwrap_or_else(|error| console::warn(format_args!("{error:#}")));
                });
            }
        });
        Some(Self(ours))
    }
}

impl Drop for Questions {
    fn drop(&mut self) {
        let _ = shutdown(self.0.as_raw_fd(), Shutdown::Both);
    }
}

fn answer(mut asker: UnixStream, csv: &Path) -> Result<()> {
    let mut bytes = Vec::new();
    asker.read_to_end(&mut bytes)?;
    let Some((&question, name)) = bytes.split_first() else { return Ok(()) };
    let path =
        csv.with_file_name(Path::new(OsStr::from_bytes(name)).file_name().unwrap_or_default());
    let (pid, _) = journal::process_of(&path).context("a process named no journal")?;
    let spares = [PathBuf::from(format!("/proc/{pid}/exe"))];
    match question {
        _ if question == Question::Resolve as u8 => {
            symbols::turn_into_rows(&path, csv, &spares, None, || Ok(()))?
        }
        // The process may have been killed meanwhile.
        _ if question == Question::TestKeys as u8 => {
            _ = asker.write_all(&test_keys(&path, &spares)?)
        }
        _ => bail!(
            "a process links a later retry-coverage than this command; upgrade retry-coverage-cli"
        ),
    }
    Ok(())
}

/// For each key, 1 if it is test code's or the test harness's.
fn test_keys(path: &Path, spares: &[PathBuf]) -> Result<Vec<u8>> {
    let resolved = Resolved::new(vec![Journal::read(path)?], spares, None);
    let (journal, mut answer) = (&resolved.journals[0], vec![0; resolved.journals[0].keys.len()]);
    let nodes = resolved.symbols.of_nodes(journal);
    let keys = Vec::from_iter(
        journal.keys.iter().enumerate().filter_map(|(at, it)| Some((at, it.key.subject.stack()?))),
    );
    let stacks = keys.iter().map(|&(_, leaf)| {
        (journal, Stack::of(journal, &nodes, leaf), Row::event(Status::Uncovered, ""))
    });
    let run = resolved.run_of(stacks)?;
    let frames = run.parsed_frames();
    for (stack, (key, leaf)) in
        run.uncovered.iter().filter_map(|it| Some((it, keys[it.key?.index()])))
    {
        let mut all = journal.stack(leaf).flat_map(|(node, _)| nodes[node]);
        // Code without debug info may be the product's.
        let own = stack
            .frames
            .iter()
            .position(|id| frames[id.index()].file.and_then(dependency).is_none());
        let is_fixture = match own {
            Some(depth) => run.blame(stack, depth) == Blame::Test,
            None => all.any(|symbol| symbol.role == Role::Harness),
        };
        answer[key] = is_fixture.into();
    }
    Ok(answer)
}
