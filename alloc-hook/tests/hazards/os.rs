//! The calls into libc that the workloads share.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::{fs, mem, ptr};

use crate::support::allocate_once;

/// Sets the soft limit, and returns the earlier one.
pub fn limit(resource: libc::__rlimit_resource_t, most: libc::rlim_t) -> libc::rlim_t {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: both pointers are to valid limits.
    unsafe {
        assert_eq!(libc::getrlimit(resource, &mut limit), 0);
        assert_eq!(libc::setrlimit(resource, &libc::rlimit { rlim_cur: most, ..limit }), 0);
    }
    limit.rlim_cur
}

/// A size from `/proc/self/status`, in bytes.
pub fn memory(field: &str) -> libc::rlim_t {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    value.trim_matches(|c: char| !c.is_ascii_digit()).parse::<libc::rlim_t>().unwrap() << 10
}

/// Runs `work` on a thread that std knows nothing of.
pub fn on_foreign_thread(stack_bytes: usize, work: fn()) {
    extern "C" fn start(work: *mut c_void) -> *mut c_void {
        // SAFETY: the argument is the function below.
        unsafe { mem::transmute::<*mut c_void, fn()>(work)() };
        ptr::null_mut()
    }
    // SAFETY: each value is initialised by the call before the one that reads it.
    unsafe {
        let (mut attributes, mut thread) = mem::zeroed();
        assert_eq!(libc::pthread_attr_init(&mut attributes), 0);
        let stack_bytes = stack_bytes.max(libc::PTHREAD_STACK_MIN);
        assert_eq!(libc::pthread_attr_setstacksize(&mut attributes, stack_bytes), 0);
        assert_eq!(libc::pthread_create(&mut thread, &attributes, start, work as *mut c_void), 0);
        assert_eq!(libc::pthread_join(thread, ptr::null_mut()), 0);
    }
}

/// Allocates once as this thread ends, in this round of libc's destructors.
pub fn allocate_at_thread_exit(round: usize) {
    thread_local!(static KEY: Cell<libc::pthread_key_t> = const { Cell::new(0) });
    fn arm(rounds: usize) {
        // SAFETY: the key was created, and its value is only a number.
        unsafe { libc::pthread_setspecific(KEY.get(), ptr::without_provenance(rounds)) };
    }
    extern "C" fn destructor(rounds: *mut c_void) {
        if rounds.addr() == 1 { allocate_once(8) } else { arm(rounds.addr() - 1) }
    }
    let mut key = 0;
    // SAFETY: `key` is valid for writing, and the destructor is a safe function.
    assert_eq!(unsafe { libc::pthread_key_create(&mut key, Some(destructor)) }, 0);
    KEY.set(key);
    arm(round);
}

/// Runs `work` in a forked child, which must then exit normally.
pub fn in_fork(work: impl FnOnce()) {
    let mut status = -1;
    // SAFETY: glibc keeps `malloc` and `exit` usable in a forked child.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(30);
            work();
            libc::exit(0);
        }
        assert_eq!(libc::waitpid(child, &mut status, 0), child);
    }
    assert_eq!(status, 0);
}

/// Interrupts this thread after a few milliseconds of `work`, with a handler that calls `exit`.
pub fn exit_from_handler_during(work: fn(usize)) {
    extern "C" fn handler(_: c_int) {
        // SAFETY: the workloads register no exit handler of their own.
        unsafe { libc::exit(0) }
    }
    // SAFETY: the handler is a safe function, and this thread runs until the process ends.
    unsafe {
        libc::signal(libc::SIGTERM, handler as extern "C" fn(c_int) as usize);
        let target = libc::pthread_self();
        std::thread::spawn(move || {
            std::thread::sleep(std::time::Duration::from_millis(3));
            libc::pthread_kill(target, libc::SIGTERM);
        });
    }
    (0..usize::MAX).for_each(work);
}

/// Runs `work` while this thread holds the lock on the loader's list of modules.
pub fn under_loader_lock(work: fn()) {
    extern "C" fn visit(_: *mut libc::dl_phdr_info, _: usize, work: *mut c_void) -> c_int {
        // SAFETY: the argument is the function below.
        unsafe { mem::transmute::<*mut c_void, fn()>(work)() };
        1
    }
    // SAFETY: the callback takes the argument for what it is.
    unsafe { libc::dl_iterate_phdr(Some(visit), work as *mut c_void) };
}
