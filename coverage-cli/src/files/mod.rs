//! Writing files whole or not at all.

mod text;

use std::fs::{self, File, Permissions, TryLockError};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;

use anyhow::{Context, Result};
use nix::fcntl::{AT_FDCWD, AtFlags, OFlag};
use nix::unistd::linkat;
use tempfile::Builder;

use crate::console;
use crate::exit::Exit;
pub use text::{decoded, read_source, read_text, source_text};

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn make_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| {
        format!("cannot make the folder {}; choose a place that you can write to", folder.display())
    })
}

/// Keeps other commands of ours from changing the folder's files, until the result is dropped.
pub fn lock_folder(folder: &Path) -> Result<File> {
    let lock = || {
        let file = File::open(folder)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => {
                console::note(format_args!(
                    "waiting for another command that writes in {}",
                    folder.display()
                ));
                file.lock()?;
            }
            outcome => outcome?,
        }
        io::Result::Ok(file)
    };
    lock().with_context(|| {
        format!("cannot lock {}; use a local folder that exists", folder.display())
    })
}

/// A page in a folder that the user names may be theirs. Ours has `mark` in it.
pub fn check_page_is_ours(path: &Path, mark: &str) -> Result<()> {
    if read_text(path).is_ok_and(|text| !text.is_empty() && !text.contains(mark)) {
        let name = path.display();
        return Err(Exit::Usage.because(format!(
            "{name} is another page, and would be replaced; give -o a folder of its own"
        )));
    }
    Ok(())
}

pub fn write(
    path: &Path,
    fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> Result<()> {
    let replace = || {
        // Renaming onto a link or a device such as /dev/stdout would replace it.
        let path = &path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let fill = |file: &File| {
            let mut out = BufWriter::with_capacity(1 << 16, file);
            fill(&mut out).and_then(|()| out.flush())
        };
        if path.metadata().is_ok_and(|existing| !existing.is_file()) {
            return fill(&File::create(path)?);
        }
        // The file has no name until it is whole, so a kill leaves nothing behind.
        let (folder, mode) = (folder_of(path), 0o666);
        let mut options = File::options();
        let draft = match options
            .write(true)
            .mode(mode)
            .custom_flags(OFlag::O_TMPFILE.bits())
            .open(folder)
        {
            Ok(nameless) => {
                fill(&nameless)?;
                let (link, flags) =
                    (format!("/proc/self/fd/{}", nameless.as_raw_fd()), AtFlags::AT_SYMLINK_FOLLOW);
                let name = |name: &Path| Ok(linkat(AT_FDCWD, &*link, AT_FDCWD, name, flags)?);
                Builder::new().make_in(folder, name)?.into_temp_path()
            }
            // Some file systems, such as NFS, have no such files.
            Err(_) => {
                let named =
                    Builder::new().permissions(Permissions::from_mode(mode)).tempfile_in(folder)?;
                fill(named.as_file())?;
                named.into_temp_path()
            }
        };
        Ok(draft.persist(path)?)
    };
    replace().with_context(|| {
        format!(
            "cannot write {}; check that its folder exists, is writable and has room",
            path.display()
        )
    })
}

pub fn write_text(path: &Path, text: &str) -> Result<()> {
    write(path, |out| out.write_all(text.as_bytes()))
}
