//! Whether the preload library can be loaded into a program, which is decided before it starts.
//!
//! A loader that cannot load the library ends the program or prints an error. Nothing here
//! allocates, as it runs in signal handlers and after `vfork`.

#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io::Write;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use memmap2::Mmap;
use object::NativeEndian;
use object::elf::{DF_1_PIE, DT_FLAGS_1, ELFMAG, ET_DYN};
use object::read::elf::{Dyn, FileHeader, ProgramHeader};

use super::programs::{Project, Tool};
use super::run_record::Cause;

#[cfg(target_pointer_width = "32")]
pub type ElfHeader = object::elf::FileHeader32<NativeEndian>;
#[cfg(target_pointer_width = "64")]
pub type ElfHeader = object::elf::FileHeader64<NativeEndian>;

/// The kernel follows this many `#!` lines.
const MOST_SCRIPTS: usize = 5;

pub struct Library {
    /// As `LD_PRELOAD` names it.
    pub path: Box<CStr>,
    /// The device and inode of the running process's loader, which is known to do.
    loader: Option<(u64, u64)>,
}

/// A program that is about to start.
pub struct Start {
    /// The ELF file, which for a script is its interpreter.
    pub file: File,
    pub obstacle: Option<Cause>,
}

impl Library {
    pub fn at(path: Box<CStr>) -> Self {
        let loader = open(c"/proc/self/exe").and_then(|own| loader_of(&own).ok());
        Self { path, loader: loader.as_ref().and_then(identity) }
    }

    /// `None` for a file that is neither a program nor a script with one.
    pub fn before(&self, mut file: File) -> Option<Start> {
        for _ in 0..MOST_SCRIPTS {
            let mut start = [0; 257];
            file.read_at(&mut start[..256], 0).ok()?;
            if start.starts_with(&ELFMAG) {
                return Some(Start { obstacle: self.obstacle(&file), file });
            }
            start.iter_mut().filter(|it| b" \t\n".contains(it)).for_each(|it| *it = 0);
            let mut words = start.strip_prefix(b"#!")?.split_inclusive(|&byte| byte == 0);
            file = open(CStr::from_bytes_with_nul(words.find(|word| word.len() > 1)?).ok()?)?;
        }
        None
    }

    fn obstacle(&self, program: &File) -> Option<Cause> {
        // `access` leaves out the capabilities that a process loses as it starts another program.
        // SAFETY: the path ends in NUL.
        let may_read = unsafe { libc::access(self.path.as_ptr(), libc::R_OK) } == 0;
        let Some(library) = open(&self.path).filter(|_| may_read) else {
            return Some(Cause::Unreachable);
        };
        let loader = match loader_of(program) {
            Ok(loader) if identity(&loader) == self.loader => return None,
            Ok(loader) => loader,
            Err(cause) => return Some(cause),
        };
        let will_do = || {
            let (loader, library) = (map(&loader)?, map(&library)?);
            let machine = |it| Some(ElfHeader::parse(it).ok()?.e_machine(NativeEndian::default()));
            // This is what the loader prints for `--version`. musl's has none, nor has glibc's before 2.33.
            let has = highest_after(&loader, "release version 2.")?;
            Some(
                machine(&*loader)? == machine(&*library)?
                    && has >= highest_after(&library, "GLIBC_2.")?,
            )
        };
        (will_do() != Some(true)).then_some(Cause::Loader)
    }
}

impl Cause {
    /// Whether the library has to be taken out of the program's `LD_PRELOAD`.
    pub fn is_harmful(self) -> bool {
        matches!(self, Self::Loader | Self::Unreachable)
    }

    /// Whether the run lacks something if this holds for the program at a real path.
    pub fn matters(self, project: &Project, program: &Path) -> bool {
        match project.tool(program) {
            None => true,
            // What it starts is out of reach too.
            Some(Tool::Runner) => !matches!(self, Self::Unknown | Self::Static),
            Some(_) => false,
        }
    }
}

/// A loader that is run as a program is its own.
fn loader_of(program: &File) -> Result<File, Cause> {
    let (bytes, endian) = (map(program).ok_or(Cause::Loader)?, NativeEndian::default());
    let Ok(header) = ElfHeader::parse(&*bytes) else {
        return Err(Cause::Loader);
    };
    let segments = header.program_headers(endian, &*bytes).unwrap_or_default();
    if let Some(path) = segments.iter().find_map(|it| it.interpreter(endian, &*bytes).ok()?) {
        let with_nul = &bytes[path.as_ptr().addr() - bytes.as_ptr().addr()..];
        return CStr::from_bytes_until_nul(with_nul).ok().and_then(open).ok_or(Cause::Loader);
    }
    let mut entries = segments.iter().filter_map(|it| it.dynamic(endian, &*bytes).ok()?).flatten();
    let is_pie = entries.any(|it| it.tag(endian) == DT_FLAGS_1 && it.val(endian) & DF_1_PIE.0 != 0);
    match header.e_type(endian) == ET_DYN && !is_pie {
        true => program.try_clone().or(Err(Cause::Loader)),
        false => Err(Cause::Static),
    }
}

fn highest_after(bytes: &[u8], prefix: &str) -> Option<u32> {
    let number = |at: usize| {
        let digits = bytes[at + prefix.len()..].split(|byte| !byte.is_ascii_digit()).next()?;
        str::from_utf8(digits).ok()?.parse().ok()
    };
    memchr::memmem::find_iter(bytes, prefix).filter_map(number).max()
}

fn identity(file: &File) -> Option<(u64, u64)> {
    file.metadata().ok().map(|about| (about.dev(), about.ino()))
}

fn map(file: &File) -> Option<Mmap> {
    // SAFETY: linkers replace a binary by a new file, and leave the old one's bytes alone.
    unsafe { Mmap::map(file) }.ok()
}

/// Opens a regular file, from the folder that a descriptor names.
pub fn open_at(folder: i32, path: &CStr) -> Option<File> {
    // SAFETY: the path ends in NUL, all zeroes is a valid `stat`, and a new descriptor is ours.
    unsafe {
        let mut about = std::mem::zeroed();
        let is_file = libc::fstatat(folder, path.as_ptr(), &mut about, 0) == 0
            && about.st_mode & libc::S_IFMT == libc::S_IFREG;
        let flags = libc::O_RDONLY | libc::O_CLOEXEC;
        let descriptor = if is_file { libc::openat(folder, path.as_ptr(), flags) } else { -1 };
        (descriptor >= 0).then(|| File::from_raw_fd(descriptor))
    }
}

pub fn open(path: &CStr) -> Option<File> {
    open_at(libc::AT_FDCWD, path)
}

/// The name under which a descriptor's file can be opened again.
pub fn link_to(descriptor: i32, buffer: &mut [u8; 32]) -> Option<&CStr> {
    write!(&mut buffer[..], "/proc/self/fd/{descriptor}\0").ok()?;
    CStr::from_bytes_until_nul(buffer).ok()
}

impl Start {
    /// The path that the kernel will give as the process's executable.
    pub fn real_path<'a>(&self, buffer: &'a mut [u8]) -> Option<&'a Path> {
        let mut link = [0; _];
        let link = link_to(self.file.as_raw_fd(), &mut link)?;
        // SAFETY: the link ends in NUL, and the buffer has room for this many bytes.
        let length =
            unsafe { libc::readlink(link.as_ptr(), buffer.as_mut_ptr().cast(), buffer.len()) };
        Some(OsStr::from_bytes(buffer.get(..usize::try_from(length).ok()?)?).as_ref())
    }
}
