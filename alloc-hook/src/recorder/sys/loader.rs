//! Asking the dynamic loader what it has loaded.

use std::ffi::{CStr, OsStr};
use std::ops::{ControlFlow, Range};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;
use std::{io, slice};

use object::NativeEndian;
use object::read::elf::NoteIterator;

use super::fork_gate::ForkGate;
use super::process::{OWN_BINARY, call_around_fork};
use super::{find_object, loader_lock, own_library, stack};
use crate::format::journal::Module;
use crate::format::loading::ElfHeader;
use crate::preloaded::IS_LIBRARY;

#[cfg(target_pointer_width = "32")]
use libc::Elf32_Phdr as ProgramHeader;
#[cfg(target_pointer_width = "64")]
use libc::Elf64_Phdr as ProgramHeader;

/// A module as the loader shows it, during one call of `dl_iterate_phdr`.
pub struct Loaded<'a> {
    /// `None` for the executable.
    pub name: Option<&'a Path>,
    pub bias: usize,
    /// How many modules the process has unloaded so far.
    unloads: u64,
    headers: &'a [ProgramHeader],
}

impl Loaded<'_> {
    /// # Safety
    /// The name and the headers of `info` outlive the result.
    unsafe fn new(info: &libc::dl_phdr_info) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            let name = if info.dlpi_name.is_null() { c"" } else { CStr::from_ptr(info.dlpi_name) };
            Self {
                name: (!name.is_empty()).then(|| Path::new(OsStr::from_bytes(name.to_bytes()))),
                bias: info.dlpi_addr as usize,
                unloads: info.dlpi_subs,
                headers: slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()),
            }
        }
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = (&ProgramHeader, Range<usize>)> {
        self.headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.bias.wrapping_add(header.p_vaddr as usize);
            (header, start..start.wrapping_add(header.p_memsz as usize))
        })
    }

    pub fn span(&self) -> Range<usize> {
        let loads = self.segments(libc::PT_LOAD).map(|(_, range)| range);
        loads.reduce(|all, next| all.start.min(next.start)..all.end.max(next.end)).unwrap_or(0..0)
    }

    /// Its static data.
    #[cfg(retry_coverage_preload)]
    pub fn writable(&self) -> impl Iterator<Item = Range<usize>> {
        let data = self.segments(libc::PT_LOAD).filter(|(it, _)| it.p_flags & libc::PF_W != 0);
        data.map(|(_, range)| range)
    }

    /// The loaded, readable segment that holds all of `bytes`. Other segments only describe the
    /// file, and the loader does not check that what they point at is in memory.
    fn loaded_around(&self, bytes: &Range<usize>) -> Option<(&ProgramHeader, Range<usize>)> {
        self.segments(libc::PT_LOAD).find(|(header, range)| {
            header.p_flags & libc::PF_R != 0
                && (range.start..=bytes.end).contains(&bytes.start)
                && bytes.end <= range.end
        })
    }

    /// The read-only segment that holds `.eh_frame_hdr`, and that section's address.
    pub fn unwind_tables(&self) -> Option<(Range<usize>, usize)> {
        let (_, index) = self.segments(libc::PT_GNU_EH_FRAME).next()?;
        let (header, segment) = self.loaded_around(&index)?;
        (header.p_flags & libc::PF_W == 0).then_some((segment, index.start))
    }

    fn build_id(&self) -> Option<Vec<u8>> {
        self.segments(libc::PT_NOTE).find_map(|(header, range)| {
            self.loaded_around(&range)?;
            // SAFETY: the range is mapped and readable, and the loader's lock keeps it so.
            let bytes = unsafe { slice::from_raw_parts(range.start as *const u8, range.len()) };
            let endian = NativeEndian::default();
            let notes = NoteIterator::<ElfHeader>::new(endian, header.p_align, bytes);
            let note = notes.ok()?.map_while(Result::ok).find(|note| {
                note.name() == object::elf::ELF_NOTE_GNU
                    && note.n_type(endian) == object::elf::NT_GNU_BUILD_ID
            });
            Some(note?.desc().to_vec())
        })
    }

    /// Where its file can be read now.
    pub fn readable_path(&self) -> PathBuf {
        let held = self.span().contains(&our_address()).then(own_library::path).flatten();
        held.unwrap_or_else(|| self.name.unwrap_or(OWN_BINARY.as_ref()).into())
    }

    pub fn describe(&self) -> Module {
        let path = self
            .name
            .map_or_else(program_path, |name| std::path::absolute(name).unwrap_or_default());
        let build_id = self.build_id().unwrap_or_else(|| Module::stand_in_for_build_id(&path));
        Module { path: path.to_string_lossy().into_owned(), build_id }
    }
}

/// For a message about the module at a [`Loaded::readable_path`].
#[cfg(retry_coverage_preload)]
pub fn file_name(module: &Path) -> String {
    let path = module.canonicalize().unwrap_or_else(|_| module.into());
    path.file_name().unwrap_or_default().display().to_string()
}

type Visit<'a> = &'a mut dyn FnMut(Loaded<'_>) -> ControlFlow<()>;

/// How long to wait for the loader's lock where we can do without it, and where we cannot.
const SHORT_WAIT: Duration = Duration::from_millis(20);
const LONG_WAIT: Duration = Duration::from_secs(2);

/// False if the loader's lock was not to be had.
fn with_lock(timeout: Duration, work: &mut dyn FnMut()) -> bool {
    let mut has_run = false;
    stack::at_home(&mut || LOADER.gate.pass(|| has_run = loader_lock::within(timeout, &mut *work)));
    if !has_run && timeout == LONG_WAIT {
        LOADER.has_given_up.store(true, SeqCst);
    }
    has_run
}

/// Whether something was left out because the program kept the loader's lock.
pub fn has_given_up() -> bool {
    LOADER.has_given_up.load(Acquire)
}

/// For the system's unwinder, which takes the loader's lock if it has no other way.
pub fn unwinding(work: &mut dyn FnMut()) {
    if find_object::exists() { work() } else { _ = with_lock(LONG_WAIT, work) }
}

/// Takes the loader's lock.
pub fn each_loaded(visit: Visit<'_>) {
    each_within(LONG_WAIT, visit);
}

fn each_within(timeout: Duration, visit: Visit<'_>) -> bool {
    // The executable comes first. glibc gives it no name, and a static musl gives `/proc/self/exe`.
    let mut is_past_first = false;
    with_lock(timeout, &mut || {
        loader_lock::iterate(&mut |info| {
            // SAFETY: the loader's description lasts through this call.
            let loaded = unsafe { Loaded::new(info) };
            let is_library = std::mem::replace(&mut is_past_first, true);
            visit(Loaded { name: loaded.name.filter(|_| is_library), ..loaded }).is_break()
        })
    })
}

struct Loader {
    gate: ForkGate,
    has_given_up: AtomicBool,
    /// In the preload library: [`unloads`] with the top bit set, or else who is asking for it.
    unloads: AtomicU64,
}

/// Lasts as long as the process, and takes no lock.
static LOADER: Loader = Loader {
    gate: ForkGate::new(),
    has_given_up: AtomicBool::new(false),
    unloads: AtomicU64::new(0),
};

/// Makes `fork` wait until none of our threads holds the loader's lock. libc leaves that lock taken
/// in the child, which would then hang in its first `dlopen`.
pub fn keep_forks_out() -> io::Result<()> {
    extern "C" fn close() {
        LOADER.gate.close();
    }
    extern "C" fn open() {
        LOADER.gate.open();
    }
    extern "C" fn open_in_child() {
        LOADER.gate.open_in_child();
    }
    call_around_fork(close, open, open_in_child)
}

const KNOWN: u64 = 1 << 63;

/// [`unloads`], if the loader need not be asked.
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), expect(dead_code))]
#[inline(always)]
pub fn known_unloads() -> Option<u64> {
    LOADER.unloads.load(Acquire).checked_sub(KNOWN)
}

/// How many modules the process has unloaded. While this stays the same, an address on a stack
/// means the same code. `None` while the program keeps the loader's lock.
pub fn unloads() -> Option<u64> {
    let mut count = 0;
    // No other thread has this address, so the answer is kept only if nothing was loaded meanwhile.
    let ticket = (&raw const count).addr() as u64;
    if IS_LIBRARY {
        LOADER.unloads.store(ticket, SeqCst);
    }
    let mut read = |module: Loaded<'_>| {
        count = module.unloads;
        ControlFlow::Break(())
    };
    each_within(SHORT_WAIT, &mut read).then_some(())?;
    if IS_LIBRARY {
        _ = LOADER.unloads.compare_exchange(ticket, count | KNOWN, SeqCst, Acquire);
    }
    Some(count)
}

/// The loader calls `calloc` before it maps a module. So the preload library, which sees those
/// calls, need not ask the loader again until there has been one.
#[cfg(retry_coverage_preload)]
#[inline(always)]
pub fn may_be_loading() {
    if LOADER.unloads.load(Acquire) != 0 {
        LOADER.unloads.store(0, SeqCst);
    }
}

/// Looks at the module that holds an address, which is ours or that of a frame on the thread's stack.
pub fn holding<T>(address: usize, look: impl Fn(Loaded<'_>) -> T) -> Option<T> {
    let mut found = None;
    let timeout = if find_object::exists() { SHORT_WAIT } else { LONG_WAIT };
    let has_looked = each_within(timeout, &mut |loaded| {
        if !loaded.span().contains(&address) {
            return ControlFlow::Continue(());
        }
        found = Some(look(loaded));
        ControlFlow::Break(())
    });
    if has_looked {
        return found;
    }
    // SAFETY: a module whose code is running stays loaded.
    Some(look(unsafe { Loaded::new(&find_object::describe(address)?) }))
}

/// An address in the module that holds the recorder.
pub fn our_address() -> usize {
    (our_address as *const ()).addr()
}

/// Where the executable, and the module that holds the recorder, can be read even if they were deleted.
pub fn spare_paths() -> Vec<PathBuf> {
    own_library::path().into_iter().chain([OWN_BINARY.into()]).collect()
}

/// Where the dynamic loader itself is loaded, or zero in a static executable.
pub fn interpreter_bias() -> usize {
    // SAFETY: `getauxval` has no preconditions.
    unsafe { libc::getauxval(libc::AT_BASE) as usize }
}

/// Under `ld.so PROGRAM`, the kernel's idea of the executable is the loader.
pub fn program_path() -> PathBuf {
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
