//! The preload library, as a program's own copy of this crate sees it.
//!
//! Under `retry-coverage run`, one recorder serves the whole process, and it is the one
//! in that library. A copy of this crate in the program keeps its scopes in the library's
//! thread-local state, and passes everything else on through [`Calls`].
//!
//! The two sides come from different releases and compilers. So every type here has C's layout, and
//! may only grow at its end, under a new name beside [`LOOKUP`].

#![allow(unsafe_code)]
#![allow(dead_code, reason = "each side uses its half of the interface")]

use std::borrow::Cow;
use std::ffi::{CStr, c_void};
use std::panic::Location;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use crate::Kind;

/// Whether this build of the crate is the preload library itself.
pub(crate) const IS_LIBRARY: bool = cfg!(retry_coverage_preload);

/// Set by the command, to the project's root folder.
pub const VARIABLE: &CStr = c"RETRY_COVERAGE_INTERNAL_PRELOAD";

/// The library's function that gives its [`Calls`], or null if it does not record this process.
const LOOKUP: &CStr = c"retry_coverage_rust_2";

/// Borrowed text, which need not end in NUL.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Text<'a> {
    start: *const u8,
    length: usize,
    lifetime: std::marker::PhantomData<&'a [u8]>,
}

impl<'a> Text<'a> {
    pub fn new(text: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        let bytes = text.as_ref();
        Self { start: bytes.as_ptr(), length: bytes.len(), lifetime: std::marker::PhantomData }
    }

    pub fn get(self) -> Cow<'a, str> {
        // SAFETY: the fields are those of a slice with this lifetime.
        String::from_utf8_lossy(unsafe { std::slice::from_raw_parts(self.start, self.length) })
    }
}

/// A place in the source that the program names itself.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub name: Text<'a>,
    pub file: Text<'a>,
    pub line: u32,
    pub remedy: Remedy,
}

impl<'a> Place<'a> {
    pub fn at(name: &'a str, at: &'a Location<'_>, remedy: Remedy) -> Self {
        Self { name: Text::new(name), file: Text::new(at.file()), line: at.line(), remedy }
    }
}

/// What a scope does when its step runs out of memory.
#[repr(u8)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Remedy {
    /// The engine has a loop of its own.
    Unknown,
    Retries,
    Splits,
}

/// Where a scope was opened. Both parts are compile-time constants, so no unwind is needed.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub(crate) struct ScopeOrigin {
    /// The address of a constant that only `describe` can read.
    pub constant: usize,
    pub describe: Describe,
}

pub(crate) type Describe = unsafe extern "C" fn(usize) -> Place<'static>;

impl ScopeOrigin {
    /// It is named after the step's type. That of a closure or async block names the function
    /// around it.
    #[track_caller]
    #[inline]
    pub fn of<Step>() -> Self {
        Self::new::<Step, { Remedy::Unknown as usize }>()
    }

    #[track_caller]
    #[inline]
    pub fn retrying<Step>() -> Self {
        Self::new::<Step, { Remedy::Retries as usize }>()
    }

    #[track_caller]
    #[inline]
    pub fn splitting<Step>() -> Self {
        Self::new::<Step, { Remedy::Splits as usize }>()
    }

    #[track_caller]
    #[inline]
    fn new<Step, const REMEDY: usize>() -> Self {
        unsafe extern "C" fn describe<Step, const REMEDY: usize>(
            constant: usize,
        ) -> Place<'static> {
            // SAFETY: this function is only ever paired with the address of a `Location`.
            let at = unsafe { &*ptr::with_exposed_provenance::<Location<'static>>(constant) };
            let remedy = [Remedy::Unknown, Remedy::Retries, Remedy::Splits][REMEDY];
            Place::at(std::any::type_name::<Step>(), at, remedy)
        }
        let constant = ptr::from_ref(Location::caller()).expose_provenance();
        Self { constant, describe: describe::<Step, REMEDY> }
    }

    pub fn place(self) -> Place<'static> {
        // SAFETY: the two fields were made as a pair.
        unsafe { (self.describe)(self.constant) }
    }
}

#[repr(u8)]
#[derive(Clone, Copy)]
pub(crate) enum BlockEvent {
    /// `record_alloc` and `record_free`.
    Recorded,
    Freed,
    /// What CUDA capture reports. A request that it adds has address zero if it failed.
    Added,
    Released,
    Retracted,
}

#[repr(u8)]
#[derive(Clone, Copy)]
pub(crate) enum Reservation {
    Reserve,
    Release,
    Set,
}

/// A request, before it is granted.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Ask {
    pub kind: Kind,
    pub source: Source,
    pub size: usize,
    /// What it adds to live bytes: all of `size`, unless a block is being resized.
    pub growth: usize,
}

/// Who is asked.
#[repr(u8)]
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    /// The global allocator, or `malloc`.
    Heap,
    /// An allocator of the engine's own, which calls `check_alloc`.
    Engine,
    /// Our pool, for a grant. That is a permission to allocate, so no limit applies to it.
    Pool,
}

impl Ask {
    #[inline(always)]
    pub fn new(source: Source, kind: Kind, size: usize) -> Self {
        Self { kind, source, size, growth: size }
    }

    #[inline(always)]
    pub fn of_heap(size: usize, growth: usize) -> Self {
        Self { kind: Kind::Host, source: Source::Heap, size, growth }
    }
}

pub(crate) type Work = unsafe extern "C-unwind" fn(*mut c_void);

#[repr(C)]
pub(crate) struct Calls {
    /// The calling thread's `ambient::cells::Thread`.
    pub ambient: extern "C" fn() -> *const c_void,
    /// The library's `ambient::marker::marked`, which is the one that its unwinder knows.
    pub marked: unsafe extern "C-unwind" fn(*mut c_void, Work, *const c_void),
    /// Makes the thread's state that of the running code.
    pub settle: extern "C" fn(),
    pub intern: extern "C" fn(Text<'_>) -> u32,
    /// A scope is about to be opened.
    pub opening: extern "C" fn(ScopeOrigin),
    /// With an address and a size.
    pub block: extern "C" fn(BlockEvent, Kind, usize, usize),
    /// With a consumer and its bytes.
    pub reservation: extern "C" fn(Reservation, Kind, Text<'_>, usize),
    pub held_at_close: extern "C" fn(Kind, Place<'_>, usize),
    pub holding: extern "C" fn(Kind, usize, Option<&ScopeOrigin>),
    pub live_bytes: extern "C" fn() -> usize,
    /// Whether `inject` or the limit wants a request to fail.
    pub refuses: extern "C" fn(Ask) -> bool,
    /// Charges a request to the global allocator, given its size, its growth and whether it was
    /// granted. The result goes to `freed`, with the size.
    pub allocated: extern "C" fn(usize, usize, bool) -> u64,
    pub freed: extern "C" fn(u64, usize),
    /// CUDA capture has started, or has failed with this message.
    pub capture: extern "C" fn(Text<'_>),
    // Release 2's table, `retry_coverage_rust_1`, ends here.
    /// Whether the library counts the requests made to this `malloc`.
    pub counts: extern "C" fn(*const c_void) -> bool,
    /// Whether `inject` or a limit may want a request to fail.
    pub may_refuse: extern "C" fn() -> bool,
    /// Asks for the calling thread's name, once in its life. Only a global allocator may call it:
    /// inside `malloc`, std may not have set the thread up yet.
    pub meet_thread: extern "C" fn(ThreadName),
    /// Like `meet_thread`, and stops counting the thread's calls of `malloc`. Returns whether it had.
    pub mute: extern "C" fn(ThreadName) -> bool,
    /// Undoes `mute`, given its result, and then does what [`Calls::allocated`] does.
    pub unmute: extern "C" fn(bool, usize, usize, bool) -> u64,
    /// With the start and the length of bytes that it may change.
    pub mark_input: unsafe extern "C" fn(*mut u8, usize),
}

impl Calls {
    pub fn mark(&self, bytes: &mut [u8]) {
        // SAFETY: these are the parts of a slice that nothing else uses.
        unsafe { (self.mark_input)(bytes.as_mut_ptr(), bytes.len()) }
    }
}

/// Shows the calling thread's name to the function. False if std cannot tell.
pub(crate) type ThreadName = extern "C" fn(extern "C" fn(Text<'_>)) -> bool;

/// Null in a process without the library. It takes no lock: threads that race find the same.
static CALLS: AtomicPtr<Calls> = AtomicPtr::new(UNKNOWN);
const UNKNOWN: *mut Calls = ptr::dangling_mut();

/// `None` unless the preload library records this process, and always in the library itself.
#[inline(always)]
pub(crate) fn calls() -> Option<&'static Calls> {
    if IS_LIBRARY || !cfg!(all(target_os = "linux", target_env = "gnu")) {
        return None;
    }
    let known = CALLS.load(Acquire);
    if known.is_null() {
        return None;
    }
    // SAFETY: a preloaded library stays loaded, and its table is a constant.
    unsafe { if known == UNKNOWN { look_up() } else { known }.as_ref() }
}

/// A later `dlsym` would clear what the program's own `dlerror` has to say.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn look_up_early() {
        calls();
    }
    look_up_early
};

#[cold]
fn look_up() -> *mut Calls {
    let found = find_table(LOOKUP).cast();
    CALLS.compare_exchange(UNKNOWN, found, AcqRel, Acquire).err().unwrap_or(found)
}

/// Calls the library's function of this name. Does not allocate, as it may run inside the first
/// allocation.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn find_table(name: &CStr) -> *mut c_void {
    use std::ffi::c_char;
    unsafe extern "C" {
        fn getenv(name: *const c_char) -> *mut c_char;
        fn dlsym(library: *mut c_void, name: *const c_char) -> *mut c_void;
    }
    // SAFETY: both names end in NUL, and the library defines the function with this type.
    unsafe {
        // A lookup that fails would change what the program's own `dlerror` says.
        let is_asked_for = !getenv(VARIABLE.as_ptr()).is_null();
        let function = is_asked_for.then(|| dlsym(ptr::null_mut(), name.as_ptr()));
        (function.filter(|function| !function.is_null())).map_or(ptr::null_mut(), |function| {
            std::mem::transmute::<*mut c_void, extern "C" fn() -> *mut c_void>(function)()
        })
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn find_table(_: &CStr) -> *mut c_void {
    ptr::null_mut()
}
