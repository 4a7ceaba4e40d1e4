//! The list of programs that were started under the command, and could not load the preload library.
//!
//! Each entry is a [`Cause`] as one byte, the program's real path, and a NUL.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use object::NativeEndian;
use object::elf::{FileHeader64, PT_INTERP};
use object::read::elf::{FileHeader, ProgramHeader};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum Cause {
    Static = b's',
    /// Its parent gave it an environment without our variables.
    Environment = b'e',
}

pub fn path_beside(out: &Path) -> PathBuf {
    out.with_added_extension("unseen")
}

pub fn parse(list: &[u8]) -> impl Iterator<Item = (Cause, PathBuf)> {
    list.split(|&byte| byte == 0).filter_map(|entry| {
        let (&cause, path) = entry.split_first()?;
        let cause = if cause == Cause::Static as u8 { Cause::Static } else { Cause::Environment };
        Some((cause, String::from_utf8_lossy(path).into_owned().into()))
    })
}

/// Whether a file is a program that runs without the dynamic loader. Does not allocate.
pub fn is_static(mut file: &File) -> bool {
    #[repr(align(8))]
    struct Start([u8; 1536]);
    let Start(start) = &mut Start([0; _]);
    let length = file.read(start).unwrap_or(0);
    let lacks_loader = |bytes: &[u8]| {
        let (header, endian) = (FileHeader64::parse(bytes).ok()?, NativeEndian::default());
        let segments = header.program_headers(endian, bytes).ok()?;
        Some(segments.iter().all(|segment| segment.p_type(endian) != PT_INTERP))
    };
    lacks_loader(&start[..length]) == Some(true)
}
