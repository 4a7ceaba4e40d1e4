//! The record of one run: the programs that were started and not recorded, and how the command ended.
//!
//! Whoever starts a program counts it here, and the preload library takes that count back once it
//! runs in the program. So what is left at the end was missed, whatever the reason.
//!
//! Each process maps the file as it starts. It can then still write after a change of user or root,
//! on a full disk and with no descriptor left. Nothing here allocates but [`RunRecord::missed`].

#![allow(unsafe_code)]

use std::fs::File;
use std::hash::BuildHasher;
use std::io;
use std::path::Path;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};

use memmap2::MmapRaw;

/// Why a program has no journal. The numbers are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u8)]
pub enum Cause {
    /// Nothing stood in the way that could be seen beforehand.
    Unknown = 1,
    Static,
    /// Its parent gave it an environment without our variables.
    Environment,
    /// Its dynamic loader could not load the library.
    Loader,
    /// It could not have opened the library.
    Unreachable,
    Unwritable,
    /// A test binary without the allocator, under `--no-preload`.
    NotLinked,
    /// It is no program, but a function of `[[allocator]]` that no program had.
    NoSuchFunction,
}

const CAUSES: [Cause; 8] = {
    use Cause::*;
    [Unknown, Static, Environment, Loader, Unreachable, Unwritable, NotLinked, NoSuchFunction]
};

/// How the command ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Passed,
    Failed,
    /// It was sent this signal, whatever it made of it.
    Interrupted(u8),
}

const SLOTS: usize = 1024;
pub const NAME_BYTES: usize = 116;

#[repr(C)]
struct Slot {
    /// A hash of the name, above the cause. Zero while the slot is free.
    key: AtomicU64,
    count: AtomicU32,
    name: [AtomicU8; NAME_BYTES],
}

#[repr(C)]
struct Table {
    /// Zero until the command has ended.
    ending: AtomicU32,
    /// Counts, without names, the programs for which there was no slot.
    others: Slot,
    slots: [Slot; SLOTS],
}

pub struct RunRecord(MmapRaw);

impl RunRecord {
    /// Writes every byte, since a store into a hole on a full disk would raise `SIGBUS`.
    pub fn create(path: &Path) -> io::Result<Self> {
        std::fs::write(path, vec![0; size_of::<Table>()])?;
        Self::open(path, false)
    }

    /// With `is_held`, the file has a shared lock until this process and its forks have ended.
    pub fn open(path: &Path, is_held: bool) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(path)?;
        if file.metadata()?.len() != size_of::<Table>() as u64 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        let _ = is_held.then(|| file.try_lock_shared());
        MmapRaw::map_raw(&file).map(Self)
    }

    fn table(&self) -> &Table {
        // SAFETY: the mapping has this size and starts a page. Every field is an atomic integer.
        unsafe { &*self.0.as_ptr().cast() }
    }

    fn slot(&self, cause: Cause, name: &[u8], may_add: bool) -> Option<&Slot> {
        // The kernel adds this to the name of a file that has gone.
        let name = name.strip_suffix(b" (deleted)").unwrap_or(name);
        let hash = foldhash::quality::FixedState::default().hash_one(name);
        let (key, Table { slots, others, .. }) = (hash << 8 | cause as u64, self.table());
        let (late, early) = slots.split_at(hash as usize % SLOTS);
        for slot in early.iter().chain(late) {
            match slot.key.compare_exchange(0, if may_add { key } else { 0 }, SeqCst, SeqCst) {
                Ok(_) if !may_add => return None,
                Ok(_) => slot.name.iter().zip(name).for_each(|(at, &byte)| at.store(byte, SeqCst)),
                Err(other) if other != key => continue,
                Err(_) => {}
            }
            return Some(slot);
        }
        Some(others)
    }

    /// `name` is the program's file name.
    pub fn add(&self, cause: Cause, name: &[u8]) {
        self.slot(cause, name, true).map(|slot| slot.count.fetch_add(1, SeqCst));
    }

    pub fn take_back(&self, cause: Cause, name: &[u8]) {
        let Some(Slot { count, .. }) = self.slot(cause, name, false) else { return };
        while let seen @ 1.. = count.load(SeqCst)
            && count.compare_exchange(seen, seen - 1, SeqCst, SeqCst).is_err()
        {}
    }

    /// A name is cut at [`NAME_BYTES`], and is empty if it is not known.
    pub fn missed(&self) -> impl Iterator<Item = (Cause, String)> {
        let Table { slots, others, .. } = self.table();
        slots.iter().chain([others]).filter(|slot| slot.count.load(SeqCst) > 0).map(|slot| {
            let cause = CAUSES.into_iter().find(|&it| it as u8 == slot.key.load(SeqCst) as u8);
            let name = slot.name.iter().map(|it| it.load(SeqCst)).take_while(|&byte| byte != 0);
            (cause.unwrap_or(Cause::Unknown), String::from_utf8_lossy(&Vec::from_iter(name)).into())
        })
    }

    pub fn end(&self, ending: Ending) {
        let number = match ending {
            Ending::Passed => 1,
            Ending::Failed => 2,
            Ending::Interrupted(signal) => u32::from(signal) << 8,
        };
        self.table().ending.store(number, SeqCst);
    }

    /// `None` while the command runs, and for good if whoever waited for it was killed.
    pub fn ending(&self) -> Option<Ending> {
        match self.table().ending.load(SeqCst) {
            0 => None,
            1 => Some(Ending::Passed),
            2 => Some(Ending::Failed),
            number => Some(Ending::Interrupted((number >> 8) as u8)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_not_taken_back_is_missed_however_many_programs_there_are() {
        let folder = tempfile::tempdir().unwrap();
        let record = RunRecord::create(&folder.path().join("record")).unwrap();
        let names = Vec::from_iter((0..3 * SLOTS).map(|number| format!("test-{number}")));
        record.take_back(Cause::Unknown, b"test-0");
        names.iter().for_each(|name| record.add(Cause::Unknown, name.as_bytes()));
        names[1..].iter().for_each(|name| record.take_back(Cause::Unknown, name.as_bytes()));
        assert_eq!(Vec::from_iter(record.missed()), [(Cause::Unknown, "test-0".into())]);
        record.add(Cause::Static, b"late");
        assert_eq!(record.missed().count(), 2);
    }
}
