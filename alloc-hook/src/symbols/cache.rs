//! Keeping a large module's symbols for the next run.
//!
//! Each module has one file, which a rebuild replaces. It is renamed into place and has a checksum, so
//! runs at the same time can at worst undo each other's additions. A file that cannot be used is no error.

use std::collections::HashMap;
use std::fs::{self, File};
use std::hash::{BuildHasher, Hash};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use foldhash::quality::FixedState;

use super::call::Call;
use super::elf::Exceptions;
use super::paths::Paths;
use super::resolved::{Callee, Facts, Resolved};
use super::role::Role;
use super::symbol::Symbol;
use crate::format::journal::wire::{Wire, wire_as};

/// The files that were used longest ago go when the folder is larger.
const MOST_BYTES: u64 = 512 << 20;
const EXTENSION: &str = "symbols";

pub(super) struct Entry {
    path: PathBuf,
    /// Of the module's build, and of this program's, whose layout and rules the file follows.
    stamp: u64,
}

impl Entry {
    pub fn of(folder: &Path, module: impl Hash, build: impl Hash) -> Option<Self> {
        let ours = std::env::current_exe().ok()?.metadata().ok()?;
        let stamp =
            FixedState::default().hash_one((&module, build, ours.len(), ours.modified().ok()?));
        let path =
            folder.join(format!("{:016x}.{EXTENSION}", FixedState::default().hash_one(module)));
        Some(Self { path, stamp })
    }

    pub fn load(&self) -> Option<Resolved> {
        let bytes = fs::read(&self.path).ok()?;
        let (mut input, checksum) = bytes.split_last_chunk()?;
        let is_whole = crc32fast::hash(input).to_le_bytes() == *checksum;
        (is_whole && u64::take(&mut input)? == self.stamp).then_some(())?;
        let _ = File::open(&self.path).and_then(|it| it.set_modified(SystemTime::now()));
        Resolved::take(&mut input)
    }

    pub fn store(&self, resolved: &Resolved) -> Option<()> {
        let (mut bytes, folder) = (Vec::new(), self.path.parent()?);
        self.stamp.put(&mut bytes);
        resolved.put(&mut bytes);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        fs::create_dir_all(folder).ok()?;
        // One that a killed run leaves behind grows old like any other.
        let writer =
            FixedState::default().hash_one((std::process::id(), std::thread::current().id()));
        let draft = self.path.with_extension(format!("{writer:x}.{EXTENSION}"));
        let stored = fs::write(&draft, bytes).and_then(|()| fs::rename(&draft, &self.path));
        stored.inspect_err(|_| _ = fs::remove_file(draft)).ok()?;
        trim(folder, MOST_BYTES)
    }
}

fn trim(folder: &Path, most: u64) -> Option<()> {
    let ours = fs::read_dir(folder).ok()?.flatten().map(|it| it.path());
    let ours = ours.filter(|it| it.extension() == Some(EXTENSION.as_ref()));
    let mut all = Vec::from_iter(ours.filter_map(|path| {
        let about = path.metadata().ok()?;
        Some((about.modified().ok()?, about.len(), path))
    }));
    all.sort_unstable();
    let mut bytes = 0;
    for (_, length, path) in all.into_iter().rev() {
        bytes += length;
        _ = (bytes > most).then(|| fs::remove_file(path));
    }
    Some(())
}

/// Stores the named fields of a struct. Any that follow the `;` are not stored.
macro_rules! fields {
    ($($type:ident { $($field:ident),* $(; $other:ident)? })*) => {$(
        impl Wire for $type {
            fn put(&self, out: &mut Vec<u8>) {
                $(self.$field.put(out);)*
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: Wire::take(input)?,)* $($other: None)? })
            }
        }
    )*};
}

fields! {
    Resolved { symbols, calls, jumped_from, imports, functions, facts; defect }
    Facts { paths, build_folder, is_installed, has_symbol_table, has_rust_main, links_recorder, has_own_allocator }
    Paths { root, toolchain, toolchain_version, ours, is_foreign }
    Symbol { text, role, starts_job, package, has_file, allocates_for_caller, may_hide_std, is_reporter, exceptions, call }
}

/// Stores an enum as its variant's place in a list, which the compiler checks is whole.
macro_rules! variants {
    ($($type:ident { $($variant:ident),* })*) => {$(
        wire_as!($type, u8, |it| match it { $($type::$variant)|* => *it as u8 }, |number| {
            [$($type::$variant),*].into_iter().find(|&it| it as u8 == number)
        });
    )*};
}

variants! {
    Role { Program, Toolchain, Runtime, AllocatorShim, RecorderEntry, Preload, Malloc, CRuntime, Harness, Ours, Startup }
    Call { Other, Fallible, TryNew, Reserve, Read, Raw, Throwing }
    Exceptions { On, Off, Unknown }
}

wire_as!(PathBuf, String, |path| path.to_string_lossy().into(), |text| Some(text.into()));
wire_as!(
    Callee,
    Option<u64>,
    |it| if let &Callee::Local(offset) = it { Some(offset) } else { None },
    |offset| Some(offset.map_or(Callee::Elsewhere, Callee::Local))
);

impl<T: Wire> Wire for Option<T> {
    fn put(&self, out: &mut Vec<u8>) {
        self.is_some().put(out);
        self.iter().for_each(|it| it.put(out));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        if bool::take(input)? { T::take(input).map(Some) } else { Some(None) }
    }
}

impl<A: Wire, B: Wire> Wire for (A, B) {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
        self.1.put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Some((A::take(input)?, B::take(input)?))
    }
}

impl<T: Wire + Eq + Hash> Wire for foldhash::HashSet<T> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u64).put(out);
        self.iter().for_each(|it| it.put(out));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Vec::take(input).map(Self::from_iter)
    }
}

impl<K: Wire + Eq + Hash, V: Wire, S: BuildHasher + Default> Wire for HashMap<K, V, S> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u64).put(out);
        for (key, value) in self {
            key.put(out);
            value.put(out);
        }
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Vec::<(K, V)>::take(input).map(Self::from_iter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample() -> Resolved {
        let mut resolved = Resolved::default();
        resolved.symbols.insert(7, vec![Symbol::without_place("engine::sort")]);
        resolved.calls.insert((7, Callee::Local(9)));
        resolved
    }

    #[test]
    fn an_entry_comes_back_only_whole_and_for_its_own_build() {
        let folder = tempfile::tempdir().unwrap();
        let entry = |build| Entry::of(folder.path(), "app", build).unwrap();
        entry(1).store(&sample()).unwrap();
        let loaded = entry(1).load().unwrap();
        assert!(loaded.symbols[&7][0].text == "engine::sort" && loaded.calls == sample().calls);
        assert!(entry(2).load().is_none());
        let whole = fs::read(entry(1).path).unwrap();
        for at in 0..whole.len() {
            let mut damaged = whole.clone();
            damaged[at] ^= 1;
            fs::write(entry(1).path, damaged).unwrap();
            assert!(entry(1).load().is_none(), "{at}");
        }
    }

    #[test]
    fn the_entries_that_were_used_longest_ago_go_first() {
        let folder = tempfile::tempdir().unwrap();
        let entries = ["a", "b", "c"].map(|name| Entry::of(folder.path(), name, 0).unwrap());
        for (entry, second) in entries.iter().zip(1..) {
            entry.store(&sample()).unwrap();
            let time = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(second);
            File::open(&entry.path).unwrap().set_modified(time).unwrap();
        }
        entries[0].load().unwrap();
        trim(folder.path(), entries[0].path.metadata().unwrap().len() * 5 / 2);
        assert_eq!(entries.map(|it| it.path.exists()), [true, false, true]);
    }
}
