//! Changing a site in one step: build the new folder beside the old one, then exchange the two.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::fcntl::{AT_FDCWD, RenameFlags, renameat2};

use super::{FOLDER, RUNS};
use crate::files;

const SCRATCH: &str = ".retry-coverage-draft";

/// The sole right to change a site. The kernel takes it back from a process that is killed.
pub struct Lock<'a> {
    site: &'a Path,
    _locked: File,
}

impl<'a> Lock<'a> {
    pub fn take(site: &'a Path) -> Result<Self> {
        files::make_folder(site)?;
        Ok(Self { site, _locked: files::lock_folder(site)? })
    }

    /// A copy of the site's folder that lacks the paths in `left_out`.
    pub fn draft_without(&self, left_out: &[PathBuf]) -> Result<Draft<'_>> {
        let (live, scratch) = (self.site.join(FOLDER), self.site.join(SCRATCH));
        for folder in [&live, &live.join(RUNS)] {
            ensure!(
                !folder.is_symlink(),
                "{} is a link, which could lead out of the site; make it a folder",
                folder.display()
            );
        }
        // With the lock held, a draft can only be that of a publish that was killed.
        match fs::remove_dir_all(&scratch) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            outcome => outcome.with_context(|| {
                format!("cannot remove the old draft {}; delete it", scratch.display())
            })?,
        }
        let draft = Draft { new: scratch.join(FOLDER), live, scratch, _lock: self };
        files::make_folder(&draft.new)?;
        files::write_text(&draft.scratch.join(".gitignore"), "*\n")?;
        if draft.live.exists() {
            let left_out: Vec<_> = left_out.iter().map(|path| draft.live.join(path)).collect();
            link_all(&draft.live, &draft.new, &left_out)?;
        }
        Ok(draft)
    }
}

/// Dropping it removes whichever folder is not the live one.
pub struct Draft<'a> {
    live: PathBuf,
    new: PathBuf,
    scratch: PathBuf,
    _lock: &'a Lock<'a>,
}

impl Draft<'_> {
    pub fn path(&self) -> &Path {
        &self.new
    }

    pub fn commit(self) -> Result<()> {
        let flags =
            if self.live.exists() { RenameFlags::RENAME_EXCHANGE } else { RenameFlags::empty() };
        renameat2(AT_FDCWD, &self.new, AT_FDCWD, &self.live, flags).with_context(|| {
            format!(
                "cannot replace {} in one step; publish to a local file system, and copy the site from there",
                self.live.display()
            )
        })
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        // What stays is removed, or complained of, by the next publish.
        let _ = fs::remove_dir_all(&self.scratch);
    }
}

/// Copies a folder by hard links. A symbolic link is linked itself, and never followed.
pub fn link_all(from: &Path, to: &Path, left_out: &[PathBuf]) -> Result<()> {
    let cannot = |path: &Path| {
        format!(
            "cannot copy {}; it must be yours, on a file system with hard links",
            path.display()
        )
    };
    files::make_folder(to)?;
    for entry in fs::read_dir(from).with_context(|| cannot(from))? {
        let entry = entry.with_context(|| cannot(from))?;
        let (old, new) = (entry.path(), to.join(entry.file_name()));
        if left_out.contains(&old) {
            continue;
        }
        if entry.file_type()?.is_dir() {
            link_all(&old, &new, left_out)?;
        } else {
            fs::hard_link(&old, &new).with_context(|| cannot(&old))?;
        }
    }
    Ok(())
}
