//! Putting back the files that a run has changed, from the copies that its processes kept first.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, Metadata};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, chown, symlink};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use retry_coverage::format::damage::{IDENTITY, ORIGINAL, WRITTEN, identity, is_younger};

use super::strays;
use crate::console;
use crate::exit::Exit;
use crate::recording::inherited;

/// The first argument, when this program is the guardian.
pub const AS_GUARDIAN: &str = "--as-file-guardian";

/// What the kernel changes whenever a file is written or replaced.
type Stamp = [i64; 5];

pub struct Kept {
    pub folder: PathBuf,
    /// The paths that were found as they should be.
    checked: BTreeMap<PathBuf, Stamp>,
    /// Those that existed, and have had to be put back.
    pub restored: BTreeSet<PathBuf>,
    /// Those that the latest run made.
    pub removed: Vec<PathBuf>,
}

/// A process that puts the files back and removes their copies once we have ended, even by `SIGKILL`.
pub struct Guardian(Child);

impl Drop for Guardian {
    fn drop(&mut self) {
        // That closes its standard input.
        let _ = self.0.wait();
    }
}

pub fn guard(folder: &Path) -> Result<Exit> {
    let _ = io::stdin().read(&mut [0]);
    strays::kill_all(folder, None);
    Kept::in_folder(folder.into()).restore()?;
    fs::remove_dir_all(folder)?;
    Ok(Exit::Fine)
}

impl Kept {
    pub fn start() -> Result<(Self, Guardian)> {
        let folder = tempfile::Builder::new()
            .prefix("retry-coverage-kept-")
            .permissions(PermissionsExt::from_mode(0o700))
            .tempdir();
        let folder =
            folder.context("cannot make a temporary folder; set TMPDIR to one with room")?;
        let (mut command, path) = (Command::new("/proc/self/exe"), folder.path().canonicalize()?);
        command.arg(AS_GUARDIAN).arg(&path).env_clear().process_group(0);
        inherited::block_signals(&mut command);
        let guardian = Guardian(command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?);
        _ = folder.keep();
        Ok((Self::in_folder(path), guardian))
    }

    fn in_folder(folder: PathBuf) -> Self {
        Self { folder, checked: BTreeMap::new(), restored: BTreeSet::new(), removed: Vec::new() }
    }

    /// Call it after each run, when none of its processes is left.
    pub fn restore(&mut self) -> Result<()> {
        let all = Vec::from_iter(fs::read_dir(&self.folder)?.flatten().map(|it| it.path()));
        let links = all.iter().filter(|it| it.extension().is_none());
        let links = BTreeMap::from_iter(links.filter_map(|it| Some((fs::read_link(it).ok()?, it))));
        let (old, new): (Vec<_>, Vec<_>) = links
            .into_iter()
            .partition(|(_, link)| link.with_extension(ORIGINAL).symlink_metadata().is_ok());
        // A second name for a file that has a copy can go too.
        let copied =
            |it: &Metadata| self.folder.join(identity(it)).with_extension(ORIGINAL).exists();
        let is_spare = |it: Metadata| {
            !it.is_file() || copied(&it) || is_younger(&it, &self.folder) == Some(true)
        };
        self.removed.clear();
        for (path, link) in new.into_iter().rev() {
            // A folder stays if anyone else has put something in it.
            if path.symlink_metadata().is_ok_and(is_spare) && remove(&path).is_ok() {
                self.removed.push(path);
            }
            fs::remove_file(link)?;
        }
        let mut outcome = Ok(());
        for (path, link) in old {
            outcome = outcome.and(self.put_back(&path, link).with_context(|| {
                let (path, original) = (path.display(), link.with_extension(ORIGINAL));
                format!("cannot put {path} back as it was; copy it from {}", original.display())
            }));
        }
        all.iter()
            .filter(|it| it.extension() == Some(WRITTEN.as_ref()))
            .try_for_each(fs::remove_file)?;
        outcome
    }

    fn put_back(&mut self, path: &Path, link: &Path) -> io::Result<()> {
        let (original, now) = (link.with_extension(ORIGINAL), path.symlink_metadata().ok());
        if now.as_ref().is_some_and(|it| self.checked.get(path) == Some(&stamp(it))) {
            return Ok(());
        }
        let was = original.symlink_metadata()?;
        let is_same_kind = now.as_ref().is_some_and(|it| it.file_type() == was.file_type());
        let is_same = is_same_kind
            && match was.file_type() {
                kind if kind.is_file() => has_same_bytes(path, &original)?,
                kind => kind.is_dir() || fs::read_link(path)? == fs::read_link(&original)?,
            };
        if !is_same {
            if now.as_ref().is_some_and(Metadata::is_file) && !link.with_extension(WRITTEN).exists()
            {
                self.set_aside(path)?;
            }
            // The same file is written in place, for its other names. Another file's must not change.
            let known = fs::read_link(link.with_extension(IDENTITY)).unwrap_or_default();
            if now.as_ref().is_some_and(|it| known != identity(it)) {
                remove(path)?;
            }
            path.parent().map(fs::create_dir_all).transpose()?;
            match was.file_type() {
                kind if kind.is_symlink() => symlink(fs::read_link(&original)?, path)?,
                kind if kind.is_dir() => fs::create_dir(path)
                    .and_then(|()| fs::set_permissions(path, was.permissions()))?,
                _ => {
                    let _ = fs::set_permissions(path, PermissionsExt::from_mode(0o600));
                    fs::copy(&original, path)?;
                    let _ = chown(path, Some(was.uid()), Some(was.gid()));
                }
            }
            self.restored.insert(path.into());
        }
        if !was.is_symlink() && path.metadata()?.permissions() != was.permissions() {
            let _ = fs::set_permissions(path, was.permissions());
        }
        if was.is_file() && path.metadata()?.modified()? != was.modified()? {
            // Only its owner may.
            let _ = File::open(path)?.set_modified(was.modified()?);
        }
        self.checked.insert(path.into(), stamp(&path.symlink_metadata()?));
        Ok(())
    }

    /// The change may be the user's own, or another program's, so each version is saved.
    fn set_aside(&self, path: &Path) -> io::Result<()> {
        let (folder, mut hash) =
            (self.folder.with_added_extension("replaced"), DefaultHasher::new());
        hash.write(&fs::read(path)?);
        if !self.restored.contains(path) {
            console::warn(format_args!(
                "{} changed, and the command was not seen to write it. It is put back, and each changed version is saved in {}",
                path.display(),
                folder.display()
            ));
        }
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let copy = folder
            .join(path.file_name().unwrap_or_default())
            .with_added_extension(format!("{:x}", hash.finish()));
        if copy.exists() { Ok(()) } else { fs::copy(path, copy).map(drop) }
    }
}

fn stamp(about: &Metadata) -> Stamp {
    [about.ino() as i64, about.mtime(), about.mtime_nsec(), about.ctime(), about.ctime_nsec()]
}

fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|error| match error.kind() {
        ErrorKind::IsADirectory => fs::remove_dir(path),
        _ => Err(error),
    })
}

fn has_same_bytes(first: &Path, second: &Path) -> io::Result<bool> {
    let (mut first, mut second) =
        (BufReader::new(File::open(first)?), BufReader::new(File::open(second)?));
    loop {
        let (ours, theirs) = (first.fill_buf()?, second.fill_buf()?);
        let length = ours.len().min(theirs.len());
        if length == 0 || ours[..length] != theirs[..length] {
            return Ok(ours.is_empty() && theirs.is_empty());
        }
        first.consume(length);
        second.consume(length);
    }
}
