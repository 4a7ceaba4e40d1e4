//! Mapped files that stay mapped as long as what was read from them.

#![allow(unsafe_code)]

use std::borrow::Cow;
use std::fs::File;
use std::path::Path;
use std::sync::OnceLock;

use memmap2::Mmap;

/// `None` unless the path holds a regular file.
pub fn map(path: &Path) -> Option<Mmap> {
    path.metadata().ok()?.is_file().then_some(())?;
    // SAFETY: compilers and linkers replace their output by a new file, and leave the old bytes alone.
    unsafe { Mmap::map(&File::open(path).ok()?) }.ok()
}

enum Bytes {
    Mapped(Mmap),
    Decompressed(Vec<u8>),
}

/// A list that only grows, so that it can lend out its bytes while more are added.
#[derive(Default)]
pub struct Files(OnceLock<Box<(Bytes, Files)>>);

impl Files {
    fn entries(&self) -> impl Iterator<Item = &(Bytes, Self)> {
        std::iter::successors(self.0.get(), |entry| entry.1.0.get()).map(|entry| &**entry)
    }

    fn add(&self, bytes: Bytes) -> &[u8] {
        let end = self.entries().last().map_or(self, |(_, rest)| rest);
        match &end.0.get_or_init(|| Box::new((bytes, Self::default()))).0 {
            Bytes::Mapped(bytes) => bytes,
            Bytes::Decompressed(bytes) => bytes,
        }
    }

    pub fn keep_mapped(&self, file: Mmap) -> &[u8] {
        self.add(Bytes::Mapped(file))
    }

    pub fn keep<'a>(&'a self, section: Cow<'a, [u8]>) -> &'a [u8] {
        match section {
            Cow::Borrowed(bytes) => bytes,
            Cow::Owned(bytes) => self.add(Bytes::Decompressed(bytes)),
        }
    }

    /// Lets go of the pages that were read so far. Most of a large binary would otherwise be resident.
    pub fn release_pages(&self) {
        #[cfg(unix)]
        for (bytes, _) in self.entries() {
            if let Bytes::Mapped(file) = bytes {
                // SAFETY: the mapping is of a file and read-only, so its pages come back the same.
                let _ = unsafe { file.unchecked_advise(memmap2::UncheckedAdvice::DontNeed) };
            }
        }
    }
}
