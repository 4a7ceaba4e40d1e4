//! The ways to read a file: the `read` family, stdio, and a mapping.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::mem::{self, ManuallyDrop};
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, ptr, slice};

use super::super::jump::{Arguments, look_then_jump};
use super::super::next::{self, Function};
use super::kept;
use crate::Kind;
use crate::format::damage::STDIN;
use crate::format::programs;
use crate::recorder::probes::damage::{self, Source};
use crate::recorder::runtime::guard;
use crate::recorder::sys::{glibc, pages};
use crate::recorder::{lifecycle, registry};

/// How much has been read of a standard input that cannot seek.
static PIPED: AtomicU64 = AtomicU64::new(0);

/// Also starts the recording of a forked child.
fn is_watching() -> bool {
    damage::is_on() && {
        lifecycle::resume();
        true
    }
}

/// No function of the family takes more.
type Read = unsafe extern "C-unwind" fn(c_int, *mut u8, usize, i64, usize) -> isize;

macro_rules! reads {
    ($($name:ident: $is_vectored:literal, $has_offset:literal;)*) => {look_then_jump! {$(
        $name(_call) => {
            unsafe extern "C-unwind" fn watched(file: c_int, to: *mut u8, count: usize, offset: i64, more: usize) -> isize {
                // SAFETY: the arguments are the caller's, and the call has filled that many bytes.
                unsafe {
                    let real = mem::transmute::<*mut c_void, Read>(next::address(Function::$name));
                    let length = real(file, to, count, offset, more);
                    if length > 0 {
                        let one = [libc::iovec { iov_base: to.cast(), iov_len: count }];
                        let pieces = if $is_vectored { slice::from_raw_parts(to.cast(), count as c_int as usize) } else { &one };
                        show(file, u64::try_from(offset).ok().filter(|_| $has_offset), pieces, length as usize);
                    }
                    length
                }
            }
            if is_watching() { watched as *const c_void } else { next::address(Function::$name) }
        };
    )*}};
}

// Each says whether it takes a list of buffers, and whether it takes an offset.
reads! {
    read: false, false;
    __read_chk: false, false;
    pread: false, true;
    pread64: false, true;
    __pread_chk: false, true;
    __pread64_chk: false, true;
    readv: true, false;
    preadv: true, true;
    preadv64: true, true;
    preadv2: true, true;
    preadv64v2: true, true;
}

/// # Safety
/// The first `length` bytes of the pieces have just been read from the file.
unsafe fn show(
    file: c_int,
    offset: Option<u64>,
    pieces: &[libc::iovec],
    mut length: usize,
) -> Option<()> {
    let source = source(file)?;
    // SAFETY: it only asks.
    let end =
        || guard::run(|| u64::try_from(unsafe { libc::lseek64(file, 0, libc::SEEK_CUR) }).ok());
    let mut offset = (offset.or_else(|| end()?.checked_sub(length as u64)))
        .unwrap_or_else(|| PIPED.fetch_add(length as u64, Relaxed));
    for piece in pieces {
        let filled = piece.iov_len.min(length);
        if filled > 0 {
            // SAFETY: the caller's promise.
            let bytes = unsafe { slice::from_raw_parts_mut(piece.iov_base.cast(), filled) };
            source.read(offset, filled as u64, bytes);
        }
        (offset, length) = (offset + filled as u64, length - filled);
    }
    Some(())
}

/// `None` unless it is standard input, or a regular file that is not the system's.
fn source(file: c_int) -> Option<Source> {
    let link = |file| PathBuf::from(format!("/proc/self/fd/{file}"));
    let name = guard::run(|| {
        let name = fs::read_link(link(file)).ok()?;
        match fs::metadata(link(file)).ok()?.is_file() {
            true => Some(name),
            false => (name == fs::read_link(link(0)).ok()?).then(|| STDIN.into()),
        }
    })?;
    let bytes = name.as_os_str().as_bytes();
    Source::named(bytes.strip_suffix(b" (deleted)").unwrap_or(bytes), || {
        let is_input =
            || (!is_systems(&name) && std::env::current_exe().ok()? != name).then_some(());
        guard::run(|| is_input().inspect(|()| kept::keep(&name, kept::Intent::Read))).is_some()
    })
}

fn is_systems(path: &Path) -> bool {
    programs::is_installed(path) || ["/etc", "/proc", "/sys"].iter().any(|it| path.starts_with(it))
}

/// A part of a file has just been mapped at `start`. Pages that are to be changed become private copies.
pub fn mapped(start: usize, length: usize, access: c_int, file: c_int, offset: u64) -> Option<()> {
    let source = is_watching().then(|| source(file))??;
    // SAFETY: the caller holds it open, and it is not closed here.
    let open = ManuallyDrop::new(unsafe { File::from_raw_fd(file) });
    let end = guard::run(|| open.metadata().ok())?.len().min(offset + length as u64);
    let wanted = Some(source.wanted(offset..end)).filter(|it| !it.is_empty())?;
    let mut bytes = guard::run(|| {
        let mut bytes = vec![0; (wanted.end - wanted.start) as usize];
        open.read_exact_at(&mut bytes, wanted.start).ok().and(Some(bytes))
    })?;
    source.read(wanted.start, end - wanted.start, &mut bytes).then_some(())?;
    let inside = (wanted.start - offset) as usize;
    let first = inside / pages::page_size() * pages::page_size();
    let (pages, length) = (start + first, inside - first + bytes.len());
    let (writable, flags) =
        (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_FIXED);
    // SAFETY: the pages lie in the new mapping, which the program has not been given yet.
    guard::run(|| unsafe {
        let copy = next::mmap64(pages, length, writable, flags, file, offset as i64 + first as i64);
        (copy == pages).then(|| {
            ptr::copy_nonoverlapping(bytes.as_ptr(), (start + inside) as *mut u8, bytes.len());
            libc::mprotect(pages as *mut _, length, access);
        })
    })
}

/// stdio fills its buffers through a table of functions, and never calls the `read` above.
pub fn watch_stdio() {
    /// Each of glibc's tables has this many words.
    const WORDS: usize = 21;
    unsafe extern "C-unwind" fn fill(stream: *mut libc::FILE, to: *mut u8, count: usize) -> isize {
        // SAFETY: stdio passes an open stream and its buffer.
        unsafe {
            let read = mem::transmute::<*const c_void, Read>(read as *const c_void);
            read(libc::fileno(stream), to, count, 0, 0)
        }
    }
    let replace = |table| {
        let (table, real) =
            (glibc::optional(table).cast::<*mut c_void>(), glibc::optional(c"_IO_file_read"));
        let mut slots = (0..WORDS).filter(|_| !table.is_null()).map(|at| table.wrapping_add(at));
        // SAFETY: the slots are those of the table. Its page is data, and `fill` has the right type.
        unsafe {
            let slot = slots.find(|slot| slot.read() == real)?;
            let page = slot.map_addr(|it| it / pages::page_size() * pages::page_size());
            let is_writable =
                libc::mprotect(page.cast(), 1, libc::PROT_READ | libc::PROT_WRITE) == 0;
            is_writable.then(|| slot.write(fill as *mut c_void))
        }
    };
    let tables = [c"_IO_file_jumps", c"_IO_wfile_jumps"];
    if is_watching() && guard::run(|| tables.into_iter().try_for_each(replace)).is_none() {
        registry::admit(Kind::Host, "what stdio reads cannot be seen with this C library");
    }
}
