//! The processes above this one. Only [`words`] allocates.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;

use memmap2::{MmapMut, MmapOptions};

use crate::format::children;

/// More than the kernel lets `exec` pass, with the usual limit on a stack.
const LARGEST_ENVIRONMENT: usize = 4 << 20;

fn read<'a>(pid: u32, file: &str, buffer: &'a mut [u8]) -> Option<&'a [u8]> {
    let mut path = [0; 32];
    write!(&mut path[..], "/proc/{pid}/{file}").ok()?;
    let mut file =
        File::open(OsStr::from_bytes(CStr::from_bytes_until_nul(&path).ok()?.to_bytes())).ok()?;
    let mut length = 0;
    while let more @ 1.. = file.read(&mut buffer[length..]).ok()? {
        length += more;
    }
    Some(&buffer[..length])
}

/// Nearest first.
pub fn all() -> impl Iterator<Item = u32> {
    let parent = |&pid: &u32| {
        let mut buffer = [0; 128];
        // The line starts `pid (name) state parent`, and the name may hold anything.
        let fields = read(pid, "stat", &mut buffer)?.rsplit(|&byte| byte == b')').next()?;
        str::from_utf8(fields).ok()?.split_whitespace().nth(1)?.parse().ok()
    };
    std::iter::successors(Some(std::os::unix::process::parent_id()), parent).take(64)
}

pub fn is_cargo(pid: u32) -> bool {
    matches!(read(pid, "comm", &mut [0; 32]), Some(b"cargo\n" | b"cargo-nextest\n"))
}

/// A process's command line. Empty if it is too long to be worth showing.
pub fn words(pid: u32) -> Vec<String> {
    let mut buffer = vec![0; 2048];
    let line = read(pid, "cmdline", &mut buffer).filter(|line| line.len() < 2048);
    let words =
        line.and_then(|line| line.strip_suffix(b"\0")).map(|it| it.split(|&byte| byte == 0));
    words.into_iter().flatten().map(|word| String::from_utf8_lossy(word).into_owned()).collect()
}

/// The variables that a process was started with.
pub struct Environment {
    bytes: MmapMut,
    length: usize,
}

impl Environment {
    pub fn of(pid: u32) -> Option<Self> {
        let mut bytes =
            MmapOptions::new().len(LARGEST_ENVIRONMENT).no_reserve_swap().map_anon().ok()?;
        let length = read(pid, "environ", &mut bytes)?.len();
        Some(Self { bytes, length })
    }

    pub fn get(&self, name: &CStr) -> Option<&OsStr> {
        let mut all = self.bytes[..self.length].split(|&byte| byte == 0);
        all.find_map(|it| it.strip_prefix(name.to_bytes())?.strip_prefix(b"="))
            .map(OsStr::from_bytes)
    }
}

fn limit() -> libc::rlimit {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid for writing.
    unsafe { libc::getrlimit(libc::RLIMIT_LOCKS, &mut limit) };
    limit
}

/// The process that last called [`mark`], on the way down to this one.
pub fn marker() -> Option<u32> {
    children::marker(limit().rlim_cur as _)
}

/// Does nothing if the hard limit is too low.
pub fn mark() {
    let limit = libc::rlimit { rlim_cur: children::mark_of(std::process::id()) as _, ..limit() };
    // SAFETY: `limit` is valid for reading.
    unsafe { libc::setrlimit(libc::RLIMIT_LOCKS, &limit) };
}
