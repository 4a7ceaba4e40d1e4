//! Appending to the journal through a shared mapping.
//!
//! A store into the mapping survives any kill, and costs no system call. No descriptor stays
//! open, so a program that closes all of its own cannot make us write into another file.

#![allow(unsafe_code)]

use std::fs::OpenOptions;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU16, Ordering, compiler_fence};

use memmap2::MmapMut;

use crate::format::journal::{HEADER, LOSSES_AT, Record};
use crate::recorder::sys::file::map;

const FIRST_SIZE: usize = 32 << 10;
const SMALLEST_STEP: usize = 4 << 10;
const LARGEST_STEP: usize = 16 << 20;

pub struct JournalFile {
    path: PathBuf,
    /// The file from `window_start` to its end.
    /// `None` after a lost record, as later ones would refer to the wrong numbers.
    window: Option<MmapMut>,
    window_start: usize,
    used: usize,
    scratch: Vec<u8>,
}

impl JournalFile {
    /// Also returns the header's losses, which can be set without a lock or disk space.
    pub fn create(path: PathBuf) -> io::Result<(Self, &'static AtomicU16)> {
        let file = OpenOptions::new().read(true).write(true).create_new(true).open(&path)?;
        // The header's mapping keeps this lock, in forked children too, so `run` can wait for them.
        let _ = file.try_lock_shared();
        let header = Box::leak(Box::new(map(&file, 0, HEADER.len())?));
        header.copy_from_slice(&HEADER);
        // SAFETY: the mapping is leaked, and this is the only use of those two aligned bytes from now on.
        let losses = unsafe { AtomicU16::from_ptr(header[LOSSES_AT..].as_mut_ptr().cast()) };
        let window = Some(map(&file, HEADER.len(), FIRST_SIZE - HEADER.len())?);
        let (window_start, scratch) = (HEADER.len(), Vec::new());
        Ok((Self { path, window, window_start, used: 0, scratch }, losses))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn append(&mut self, record: &Record) -> io::Result<()> {
        self.append_encoded(|bytes| record.encode(bytes))
    }

    /// `encode` gives one record or more.
    pub fn append_encoded(&mut self, encode: impl FnOnce(&mut Vec<u8>)) -> io::Result<()> {
        let mut window =
            self.window.take().ok_or_else(|| io::Error::other("an earlier write failed"))?;
        self.scratch.clear();
        encode(&mut self.scratch);
        if window.len() - self.used < self.scratch.len() {
            let file = OpenOptions::new().read(true).write(true).open(&self.path)?;
            let start = self.window_start + self.used;
            // With no address space left, a small window still fits where the old one was.
            drop(window);
            window = map(&file, start, start.min(LARGEST_STEP) + self.scratch.len())
                .or_else(|_| map(&file, start, SMALLEST_STEP + self.scratch.len()))?;
            (self.window_start, self.used) = (start, 0);
        }
        // The tag goes in last. A kill before that leaves a zero there, which ends the journal.
        let place = &mut window[self.used..][..self.scratch.len()];
        place[1..].copy_from_slice(&self.scratch[1..]);
        compiler_fence(Ordering::SeqCst);
        place[0] = self.scratch[0];
        self.used += self.scratch.len();
        self.window = Some(window);
        Ok(())
    }
}
