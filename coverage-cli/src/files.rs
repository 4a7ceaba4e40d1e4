//! Writing files whole or not at all, and reading text however an editor saved it.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::exit::Exit;

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn make_folder(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).with_context(|| {
        format!("cannot make the folder {}; choose a place that you can write to", folder.display())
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
        let draft = tempfile::Builder::new()
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(folder_of(path))?;
        fill(draft.as_file())?;
        draft.persist(path)?;
        Ok(())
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

/// UTF-8 without a byte order mark.
pub fn decoded(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

pub fn read_text(path: &Path) -> io::Result<String> {
    io::read_to_string(decoded(File::open(path)?))
}

/// Like [`read_text`], for source code, whose comments may be in any encoding.
pub fn read_source(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    decoded(File::open(path)?).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
