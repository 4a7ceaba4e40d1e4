//! Keeping what is at a path before a run can change it, so that the command can put it back.
//!
//! All of this needs the reentrancy guard.

use std::fs::{self, File};
use std::hash::BuildHasher;
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, chown, symlink};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use foldhash::quality::FixedState;

use crate::format::damage::{IDENTITY, ORIGINAL, WRITTEN, identity, is_younger};
use crate::format::variables::KEPT;
use crate::recorder::runtime::{health, variables};
use crate::recorder::sys::signals;

/// Set as the process starts, and read without a lock.
static FOLDER: OnceLock<PathBuf> = OnceLock::new();

/// Does nothing except under `damage`.
pub fn start_keeping() -> Option<()> {
    FOLDER.set(variables::with(KEPT, |it| it.into())?).ok()
}

pub fn is_keeping() -> bool {
    FOLDER.get().is_some()
}

/// What the program is about to do at a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    /// It may also change the file in a way that we do not see.
    Read,
    Change,
    ChangeOrMake,
}

/// A process that cannot keep a file must not go on.
pub fn keep(path: &Path, intent: Intent) {
    if let Some(Err(error)) = FOLDER.get().map(|folder| keep_in(folder, path, intent))
        // Another thread has kept or removed it meanwhile.
        && !matches!(error.kind(), ErrorKind::AlreadyExists | ErrorKind::NotFound)
    {
        health::warn(format_args!(
            "cannot keep a copy of {}: {error}; make it readable, and set TMPDIR to a folder with room for it",
            path.display()
        ));
        signals::end_process();
    }
}

/// For both ends of a `rename`, and all that lies inside a folder.
pub fn keep_moved(from: &Path, to: &Path) {
    keep(from, Intent::Change);
    keep(to, Intent::ChangeOrMake);
    if from.symlink_metadata().is_ok_and(|it| it.is_dir()) {
        for entry in fs::read_dir(from).into_iter().flatten().flatten() {
            keep_moved(&entry.path(), &to.join(entry.file_name()));
        }
    }
}

fn keep_in(folder: &Path, path: &Path, intent: Intent) -> io::Result<()> {
    let link = folder.join(format!("{:x}", FixedState::default().hash_one(path)));
    if intent != Intent::Read {
        File::create(link.with_extension(WRITTEN))?;
    }
    if link.is_symlink() || ["/proc", "/sys"].iter().any(|it| path.starts_with(it)) {
        return Ok(());
    }
    let about = match path.symlink_metadata() {
        Err(error) if intent == Intent::ChangeOrMake && error.kind() == ErrorKind::NotFound => {
            return symlink(path, link);
        }
        // The program's own call fails in the same way.
        Err(_) => return Ok(()),
        Ok(about) => about,
    };
    let original = link.with_extension(ORIGINAL);
    let kept = match about.file_type() {
        // A build, or a call such as `mkstemp`, has made it since the command began.
        _ if is_younger(&about, folder) == Some(true) => return Ok(()),
        kind if kind.is_dir() => fs::create_dir(&original)
            .and_then(|()| fs::set_permissions(&original, about.permissions())),
        kind if kind.is_symlink() => symlink(fs::read_link(path)?, original),
        kind if kind.is_file() => {
            let copy = folder.join(identity(&about)).with_extension(ORIGINAL);
            if !copy.exists() {
                // SAFETY: it has no preconditions.
                let draft = link.with_extension(unsafe { libc::gettid() }.to_string());
                fs::copy(path, &draft)?;
                File::open(&draft)?.set_modified(about.modified()?)?;
                // Only root may.
                let _ = chown(&draft, Some(about.uid()), Some(about.gid()));
                // The first whole copy stands. A later one may have the changes of whoever made that.
                let _ = fs::hard_link(&draft, &copy);
                fs::remove_file(draft)?;
            }
            fs::hard_link(copy, original)
                .and_then(|()| symlink(identity(&about), link.with_extension(IDENTITY)))
        }
        _ => return Ok(()),
    };
    match kept {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => symlink(path, link),
    }
}
