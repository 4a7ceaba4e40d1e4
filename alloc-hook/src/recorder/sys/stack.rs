//! Stacks: one of our own to run on, and what lies on the thread's.

use std::cell::Cell;
use std::{mem, ptr};

use memmap2::{MmapMut, MmapOptions};

/// A whole number of pages, whatever their size.
const GUARD_BYTES: usize = 64 << 10;

/// Memory to use as a stack, resident only as far as it is used. Running off its end faults, as it
/// does on a thread's stack, and overwrites nothing.
pub struct GuardedStack(MmapMut);

impl GuardedStack {
    /// `bytes` is a multiple of 16.
    pub fn new(bytes: usize) -> Option<Self> {
        let mut memory = MmapOptions::new().len(GUARD_BYTES + bytes).stack().map_anon().ok()?;
        // SAFETY: the range starts the mapping, and no reference to those bytes is ever read.
        let code =
            unsafe { libc::mprotect(memory.as_mut_ptr().cast(), GUARD_BYTES, libc::PROT_NONE) };
        (code == 0).then_some(Self(memory))
    }

    fn usable(&mut self) -> &mut [u8] {
        &mut self.0[GUARD_BYTES..]
    }

    /// Runs `work` with this stack in place of the thread's own. A panic in it aborts.
    ///
    /// Signals wait meanwhile. A garbage collector stops a thread with one, and takes all between
    /// the handler's frame and the base of the thread's stack for that stack.
    pub fn run(&mut self, work: &mut dyn FnMut()) {
        let signals = hold_signals();
        let mut away = |top| {
            let earlier = HOME.replace(Some(Home { top, signals: &raw const signals }));
            work();
            HOME.set(earlier);
        };
        // SAFETY: the stack is ours alone, and ends on a page.
        unsafe { switch(&mut (&mut away as Work<'_>), self.usable().as_mut_ptr_range().end) };
        set_signals(&signals);
    }
}

/// It is told the lowest byte in use on the stack that was left.
type Work<'a> = &'a mut dyn FnMut(*mut u8);

/// The stack that a thread has left, and the signals that it had blocked there.
#[derive(Clone, Copy)]
struct Home {
    top: *mut u8,
    signals: *const libc::sigset_t,
}

thread_local! {
    // Constant and without a destructor, so it works in every thread-local's `Drop`.
    static HOME: Cell<Option<Home>> = const { Cell::new(None) };
}

/// Runs `work` on the thread's own stack, with its own signals. Wait for other threads only so: a
/// collector may have stopped them, and lets them go only once this one has taken its signal too.
#[inline]
pub fn at_home(work: &mut dyn FnMut()) {
    match HOME.take() {
        Some(home) => go_home(home, work),
        None => work(),
    }
}

#[cold]
fn go_home(home: Home, work: &mut dyn FnMut()) {
    let mut visit = |_| {
        // SAFETY: the set is in the frame of `run`, which has not returned.
        set_signals(unsafe { &*home.signals });
        work();
        hold_signals();
    };
    // SAFETY: nothing uses the thread's stack below `top` until `run` returns.
    unsafe { switch(&mut (&mut visit as Work<'_>), home.top) };
    HOME.set(Some(home));
}

/// Blocks all signals but those of a fault, which would then kill. Returns the earlier set.
fn hold_signals() -> libc::sigset_t {
    use libc::{SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP};
    // SAFETY: all zeroes is an empty set, and both sets are valid for writing.
    unsafe {
        let (mut held, mut earlier) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut held);
        for fault in [SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP] {
            libc::sigdelset(&mut held, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &held, &mut earlier);
        earlier
    }
}

fn set_signals(blocked: &libc::sigset_t) {
    // SAFETY: the set is valid, and the earlier one is not asked for.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, blocked, ptr::null_mut()) };
}

extern "C" fn enter(work: &mut Work<'_>, left: *mut u8) {
    work(left);
}

/// The registers that calls preserve are left on the old stack, where a collector looks for them.
#[cfg(target_arch = "x86_64")]
#[unsafe(naked)]
unsafe extern "C" fn switch(work: &mut Work<'_>, top: *mut u8) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_adjust_cfa_offset 8",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        ".irp register, rbx, rbx, r12, r13, r14, r15",
        "push \\register",
        ".endr",
        "xchg rsp, rsi",
        "call {enter}",
        "leave",
        ".cfi_def_cfa rsp, 8",
        ".cfi_restore rbp",
        "ret",
        ".cfi_endproc",
        enter = sym enter,
    )
}

#[cfg(target_arch = "aarch64")]
#[unsafe(naked)]
unsafe extern "C" fn switch(work: &mut Work<'_>, top: *mut u8) {
    std::arch::naked_asm!(
        ".cfi_startproc",
        "bti c",
        "stp x29, x30, [sp, #-16]!",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "mov x29, sp",
        ".cfi_def_cfa_register x29",
        "stp x19, x20, [sp, #-16]!",
        "stp x21, x22, [sp, #-16]!",
        "stp x23, x24, [sp, #-16]!",
        "stp x25, x26, [sp, #-16]!",
        "stp x27, x28, [sp, #-16]!",
        "mov x9, sp",
        "mov sp, x1",
        "mov x1, x9",
        "bl {enter}",
        "mov sp, x29",
        ".cfi_def_cfa_register sp",
        "ldp x29, x30, [sp], #16",
        ".cfi_def_cfa_offset 0",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
        enter = sym enter,
    )
}

/// On other processors the thread's own stack has to do.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
unsafe fn switch(work: &mut Work<'_>, top: *mut u8) {
    enter(work, top);
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;

    #[test]
    fn the_byte_below_a_stack_is_inaccessible() {
        let mut stack = super::GuardedStack::new(4096).unwrap();
        let (lowest, (_reader, writer)) = (stack.usable().as_ptr(), std::io::pipe().unwrap());
        // SAFETY: the kernel checks the address, and answers a bad one with an error.
        let copied = |byte: *const u8| unsafe { libc::write(writer.as_raw_fd(), byte.cast(), 1) };
        assert_eq!([copied(lowest), copied(lowest.wrapping_sub(1))], [1, -1]);
    }
}
