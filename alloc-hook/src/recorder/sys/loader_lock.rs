//! Taking the dynamic loader's lock with a timeout.
//!
//! glibc holds it through every callback of `dl_iterate_phdr`, and a callback of the program's may
//! wait for a thread that allocates. No function gives the lock, so we find it by experiment: it is
//! the mutex in the loader's data that this thread owns, once more inside a second such call.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

const NOT_SOUGHT: usize = 0;
const NOT_FOUND: usize = 1;

/// Its address. Threads that race find the same.
static LOCK: AtomicUsize = AtomicUsize::new(NOT_SOUGHT);
/// The longest wait, in milliseconds, that was in vain since the lock was last free. Nobody repeats it.
static WAITED: AtomicUsize = AtomicUsize::new(0);

/// The fields of glibc's `pthread_mutex_t` that we read, by their offsets.
const COUNT: usize = 4;
const OWNER: usize = 8;

type Visit<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> bool;

/// `dl_iterate_phdr`, which ends when `visit` gives true.
pub fn iterate(mut visit: Visit<'_>) {
    unsafe extern "C" fn callback(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and the pointer that it was given below.
        unsafe { (*visit.cast::<Visit<'_>>())(&*info).into() }
    }
    // SAFETY: `visit` outlives the call, and the callback casts it back to its own type.
    unsafe { libc::dl_iterate_phdr(Some(callback), (&raw mut visit).cast()) };
}

fn find() -> Option<usize> {
    // SAFETY: neither call has preconditions.
    let (loader, thread) =
        unsafe { (libc::getauxval(libc::AT_BASE) as usize, libc::syscall(libc::SYS_gettid)) };
    // musl holds no lock during a callback.
    (cfg!(target_env = "gnu") && loader != 0).then_some(())?;
    // SAFETY: it is used only for aligned addresses in the loader's data.
    let read = |at: usize| unsafe { ptr::with_exposed_provenance::<i32>(at).read_volatile() };
    let is_taken_again = |&mutex: &usize| {
        let (before, mut inside) = (read(mutex + COUNT), 0);
        iterate(&mut |_| {
            inside = read(mutex + COUNT);
            true
        });
        inside == before.wrapping_add(1)
    };
    let mut found = None;
    iterate(&mut |module| {
        // SAFETY: the loader's headers last through the callback.
        let headers =
            unsafe { std::slice::from_raw_parts(module.dlpi_phdr, module.dlpi_phnum.into()) };
        let is_loader = module.dlpi_addr as usize == loader;
        let data = headers
            .iter()
            .filter(|it| is_loader && it.p_type == libc::PT_LOAD && it.p_flags & libc::PF_W != 0);
        let places = data.flat_map(|segment| {
            let start = loader + segment.p_vaddr as usize;
            let last = start + segment.p_memsz as usize - size_of::<libc::pthread_mutex_t>();
            (start.next_multiple_of(size_of::<usize>())..=last).step_by(size_of::<usize>())
        });
        found = places.filter(|mutex| read(mutex + OWNER) == thread as i32).find(is_taken_again);
        is_loader
    });
    found
}

/// Runs `work`, which may take the lock again, unless another thread holds it for too long.
pub fn within(timeout: Duration, work: impl FnOnce()) -> bool {
    if LOCK.load(Relaxed) == NOT_SOUGHT {
        LOCK.store(find().unwrap_or(NOT_FOUND), Relaxed);
    }
    let lock = match LOCK.load(Relaxed) {
        NOT_FOUND => {
            work();
            return true;
        }
        address => ptr::with_exposed_provenance_mut::<libc::pthread_mutex_t>(address),
    };
    // SAFETY: it is a recursive mutex that lasts as long as the process, and is released if taken.
    unsafe {
        let wait = || {
            let end = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default() + timeout;
            let mut until = std::mem::zeroed::<libc::timespec>();
            (until.tv_sec, until.tv_nsec) = (end.as_secs() as _, end.subsec_nanos() as _);
            libc::pthread_mutex_timedlock(lock, &until) == 0
        };
        let (millis, waited) = (timeout.as_millis() as usize, WAITED.load(Relaxed));
        let is_taken = libc::pthread_mutex_trylock(lock) == 0 || waited < millis && wait();
        if !is_taken || waited != 0 {
            WAITED.store(if is_taken { 0 } else { waited.max(millis) }, Relaxed);
        }
        if is_taken {
            work();
            libc::pthread_mutex_unlock(lock);
        }
        is_taken
    }
}
