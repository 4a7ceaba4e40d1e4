//! Asking the dynamic loader what it has loaded.

#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::{ControlFlow, Range};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::slice;

use object::NativeEndian;
use object::read::elf::NoteIterator;

use crate::data::journal::Module;

#[cfg(target_pointer_width = "32")]
use {libc::Elf32_Phdr as ProgramHeader, object::elf::FileHeader32 as FileHeader};
#[cfg(target_pointer_width = "64")]
use {libc::Elf64_Phdr as ProgramHeader, object::elf::FileHeader64 as FileHeader};

/// A module as the loader shows it, during one call of `dl_iterate_phdr`.
pub(super) struct Loaded<'a> {
    name: &'a Path,
    pub bias: usize,
    headers: &'a [ProgramHeader],
}

impl Loaded<'_> {
    fn segments(&self, kind: u32) -> impl Iterator<Item = (&ProgramHeader, Range<usize>)> {
        self.headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.bias.wrapping_add(header.p_vaddr as usize);
            (header, start..start + header.p_memsz as usize)
        })
    }

    pub fn span(&self) -> Range<usize> {
        let loads = self.segments(libc::PT_LOAD).map(|(_, range)| range);
        loads.reduce(|all, next| all.start.min(next.start)..all.end.max(next.end)).unwrap_or(0..0)
    }

    /// The readable segment that holds `.eh_frame_hdr`, and that section's address.
    pub fn unwind_tables(&self) -> Option<(Range<usize>, usize)> {
        let header = self.segments(libc::PT_GNU_EH_FRAME).next()?.1.start;
        let holds = |(segment, range): &(&ProgramHeader, Range<usize>)| {
            range.contains(&header) && segment.p_flags & (libc::PF_R | libc::PF_W) == libc::PF_R
        };
        Some((self.segments(libc::PT_LOAD).find(holds)?.1, header))
    }

    fn build_id(&self) -> Option<Vec<u8>> {
        self.segments(libc::PT_NOTE).find_map(|(header, range)| {
            // SAFETY: note segments lie in mapped memory, and the loader's lock keeps it so.
            let bytes = unsafe { slice::from_raw_parts(range.start as *const u8, range.len()) };
            let endian = NativeEndian::default();
            let notes =
                NoteIterator::<FileHeader<NativeEndian>>::new(endian, header.p_align, bytes);
            let note = notes.ok()?.map_while(Result::ok).find(|note| {
                note.name() == object::elf::ELF_NOTE_GNU
                    && note.n_type(endian) == object::elf::NT_GNU_BUILD_ID
            });
            Some(note?.desc().to_vec())
        })
    }

    pub fn describe(&self) -> Module {
        let path: PathBuf = if self.name.as_os_str().is_empty() {
            program_path()
        } else {
            std::path::absolute(self.name).unwrap_or_default()
        };
        let build_id = self.build_id().unwrap_or_else(|| Module::stand_in_for_build_id(&path));
        Module { path: path.to_string_lossy().into_owned(), build_id }
    }
}

type Visit<'a> = &'a mut dyn FnMut(Loaded<'_>) -> ControlFlow<()>;

/// Takes the loader's lock.
pub(super) fn each_loaded(mut visit: Visit<'_>) {
    unsafe extern "C" fn callback(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, whose name and headers last through
        // this call, and the pointer that `each_loaded` gave it.
        let (loaded, visit) = unsafe {
            let info = &*info;
            let name = if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) };
            let loaded = Loaded {
                name: Path::new(OsStr::from_bytes(name.to_bytes())),
                bias: info.dlpi_addr as usize,
                headers: slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            };
            (loaded, &mut *visit.cast::<Visit<'_>>())
        };
        visit(loaded).is_break().into()
    }
    // SAFETY: `visit` outlives the call, and the callback casts it back to its own type.
    unsafe { libc::dl_iterate_phdr(Some(callback), (&raw mut visit).cast()) };
}

/// Where the dynamic loader itself is loaded, or zero in a static executable.
pub(super) fn interpreter_bias() -> usize {
    // SAFETY: `getauxval` has no preconditions.
    unsafe { libc::getauxval(libc::AT_BASE) as usize }
}

/// Under `ld.so PROGRAM`, the kernel's idea of the executable is the loader.
fn program_path() -> PathBuf {
    let path = std::env::current_exe().unwrap_or_default();
    // SAFETY: `getauxval` has no preconditions.
    let started_as = unsafe { libc::getauxval(libc::AT_EXECFN) } as *const libc::c_char;
    if started_as.is_null()
        || !path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"ld-linux"))
    {
        return path;
    }
    // SAFETY: that entry points at a string that lasts as long as the process.
    let started_as = unsafe { CStr::from_ptr(started_as) };
    std::path::absolute(OsStr::from_bytes(started_as.to_bytes())).unwrap_or(path)
}
