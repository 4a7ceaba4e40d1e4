//! What only the preload library needs of glibc: a heap that does not lead back to it, and the
//! functions that it stands in for.

use std::alloc::{GlobalAlloc, Layout};
use std::ffi::{CStr, CString, c_void};
use std::path::PathBuf;
use std::ptr;
use std::sync::OnceLock;

use object::NativeEndian;
use object::elf::SHT_DYNSYM;
use object::read::elf::FileHeader;

use super::{file, loader, unwinder};
use crate::format::loading::ElfHeader;

unsafe extern "C" {
    safe fn __libc_malloc(size: usize) -> *mut u8;
    safe fn __libc_calloc(count: usize, size: usize) -> *mut u8;
    safe fn __libc_memalign(align: usize, size: usize) -> *mut u8;
    fn __libc_free(block: *mut u8);
    static environ: *const c_void;
}

/// glibc's allocator, under the names that nothing stands in for.
pub struct Heap;

const NATURAL_ALIGNMENT: usize = 2 * size_of::<usize>();

// SAFETY: each block is glibc's, at the layout's alignment or more.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        match layout.align() {
            ..=NATURAL_ALIGNMENT => __libc_malloc(layout.size()),
            align => __libc_memalign(align, layout.size()),
        }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if layout.align() <= NATURAL_ALIGNMENT {
            return __libc_calloc(1, layout.size());
        }
        let block = __libc_memalign(layout.align(), layout.size());
        if !block.is_null() {
            // SAFETY: the block has this size.
            unsafe { block.write_bytes(0, layout.size()) };
        }
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: the block is from one of the calls above.
        unsafe { __libc_free(block) }
    }
}

/// False until glibc has set itself up, before which the loader may already allocate.
pub fn has_environment() -> bool {
    // SAFETY: it is one aligned word, of which we only want to know whether it is null.
    !unsafe { ptr::read_volatile(&raw const environ) }.is_null()
}

/// The definition that would be used if this library had none.
pub fn next(name: &CStr) -> *mut c_void {
    // SAFETY: the name ends in NUL.
    unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) }
}

/// Like [`next`], for a function that may be missing.
pub fn optional(name: &CStr) -> *mut c_void {
    let address = next(name);
    clear_dlerror();
    address
}

/// Unset before glibc 2.33.
pub static MALLINFO2: OnceLock<extern "C" fn() -> libc::mallinfo2> = OnceLock::new();

pub fn find_mallinfo2() -> Option<()> {
    // SAFETY: the address is null, or that of a function of this type.
    let found = unsafe {
        std::mem::transmute::<*mut c_void, Option<extern "C" fn() -> libc::mallinfo2>>(optional(
            c"mallinfo2",
        ))
    };
    MALLINFO2.set(found?).ok()
}

/// An older glibc lacks some of the functions that we look up.
pub fn clear_dlerror() {
    // SAFETY: it has no preconditions. The second call frees the message.
    unsafe { [libc::dlerror(), libc::dlerror()] };
}

/// Like [`next`], in the version that the module which has called this library was linked with.
pub fn as_caller_links(name: &str) -> Option<*mut c_void> {
    let caller = unwinder::caller_of_library()?;
    let bytes = file::map_binary(&loader::holding(caller, |it| it.readable_path())?).ok()?;
    let (bytes, endian) = (&*bytes, NativeEndian::default());
    let sections = ElfHeader::parse(bytes).ok()?.sections(endian, bytes).ok()?;
    let symbols = sections.symbols(endian, bytes, SHT_DYNSYM).ok()?;
    let is_it = |symbol| symbols.symbol_name(endian, symbol) == Ok(name.as_bytes());
    let (index, _) = symbols.enumerate().find(|&(_, symbol)| is_it(symbol))?;
    let versions = sections.versions(endian, bytes).ok()??;
    let version = versions.version(versions.version_index(endian, index).index()).ok()??.name();
    let (name, version) = (CString::new(name).ok()?, CString::new(version).ok()?);
    // SAFETY: both end in NUL.
    let found = unsafe { libc::dlvsym(libc::RTLD_NEXT, name.as_ptr(), version.as_ptr()) };
    (!found.is_null()).then_some(found)
}

/// Allocates and frees one block as the program does, whoever defines those functions.
pub fn call_malloc() {
    // SAFETY: whoever defines these names gives them C's types, and the block is freed once.
    unsafe {
        let [malloc, free] =
            [c"malloc", c"free"].map(|name| libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()));
        let malloc = std::mem::transmute::<*mut c_void, extern "C" fn(usize) -> usize>(malloc);
        std::mem::transmute::<*mut c_void, extern "C" fn(usize)>(free)(malloc(1));
    }
}

/// The file that holds a function, unless that is glibc.
pub fn other_owner_of(function: *mut c_void) -> Option<PathBuf> {
    let glibc = (libc::gnu_get_libc_version as *const ()).addr();
    let other = |it: loader::Loaded<'_>| (!it.span().contains(&glibc)).then(|| it.describe());
    Some(loader::holding(function.addr(), other)??.path.into())
}

/// Before the program's own code runs, so that no other thread reads the environment.
pub fn remove_variable(name: &CStr) {
    // SAFETY: the name ends in NUL.
    unsafe { libc::unsetenv(name.as_ptr()) };
}

/// glibc has room for the first 32 such handlers without allocating.
pub fn call_at_quick_exit(handler: extern "C" fn()) {
    unsafe extern "C" {
        safe fn __cxa_at_quick_exit(handler: extern "C" fn(), module: usize) -> std::ffi::c_int;
    }
    __cxa_at_quick_exit(handler, 0);
}
