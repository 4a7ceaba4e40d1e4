//! Talking to the command that started the recording.

use std::fs::File;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use crate::format::children::{self, Question};
use crate::format::programs::is_installed;
use crate::recorder::runtime::settings;
use crate::recorder::sys::file;

/// The command reads a large binary's debug info before it answers.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(120);

/// Hands over a binary, whose symbols the command reads at the end. By then nextest has deleted what
/// it took from an archive, and Java what it took from a jar.
///
/// `readable` holds the module that was loaded from `path`. If this fails and the file does go, the
/// report says so.
pub fn hand_over(path: &Path, readable: &Path) -> Option<()> {
    let settings = settings::get();
    (settings.defer && !is_installed(path) && readable.is_file()).then_some(())?;
    let (binary, folder) = (File::open(readable).ok()?, File::open(settings.out.parent()?).ok()?);
    file::send(&binary, &children::binaries_socket(folder.as_raw_fd())).ok()
}

/// `None` if no command listens. This allocates, so the reentrancy guard must be set.
pub fn ask(question: Question, journal: &Path) -> Option<Vec<u8>> {
    let folder = File::open(journal.parent()?).ok()?;
    let mut socket = UnixStream::connect(children::questions_socket(folder.as_raw_fd())).ok()?;
    let mut bytes = [&[question as u8], journal.file_name()?.as_encoded_bytes()].concat();
    socket.set_read_timeout(Some(ANSWER_TIMEOUT)).ok()?;
    socket.write_all(&bytes).and_then(|()| socket.shutdown(Shutdown::Write)).ok()?;
    bytes.clear();
    socket.read_to_end(&mut bytes).ok().and(Some(bytes))
}
