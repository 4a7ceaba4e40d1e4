//! Links through signal handlers, and through stacks that are unmapped afterwards.

use std::cell::Cell;
use std::ffi::c_int;
use std::{mem, ptr};

use crate::chain::{Chain, STACK_BYTES, resume};

thread_local! {
    /// The chain, for entry points that take no pointer.
    static HANDED_OVER: Cell<*const ()> = const { Cell::new(ptr::null()) };
}

extern "C" fn take_over() {
    // SAFETY: the link that set the pointer is waiting for this call to return.
    resume(unsafe { &*HANDED_OVER.get().cast() });
}

extern "C" fn handler(_: c_int) {
    take_over();
}

fn with_fresh_stack(work: impl FnOnce(libc::stack_t)) {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_STACK;
    // SAFETY: a new mapping, at an address of the kernel's choice.
    let start = unsafe { libc::mmap(ptr::null_mut(), STACK_BYTES, access, flags, -1, 0) };
    assert_ne!(start, libc::MAP_FAILED);
    work(libc::stack_t { ss_sp: start, ss_flags: 0, ss_size: STACK_BYTES });
    // SAFETY: the work has left the stack.
    assert_eq!(unsafe { libc::munmap(start, STACK_BYTES) }, 0);
}

fn raise(signal: c_int, flags: c_int, chain: &Chain) {
    HANDED_OVER.set(ptr::from_ref(chain).cast());
    // SAFETY: all zeroes is a valid action. The handler interrupts only `raise`, so it may allocate.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = handler as extern "C" fn(c_int) as usize;
        action.sa_flags = flags | libc::SA_NODEFER;
        assert_eq!(libc::sigaction(signal, &action, ptr::null_mut()), 0);
        assert_eq!(libc::raise(signal), 0);
    }
}

pub fn in_handler(chain: &Chain) {
    raise(libc::SIGUSR1, 0, chain);
}

pub fn in_handler_on_its_own_stack(chain: &Chain) {
    // SAFETY: the earlier signal stack is put back before ours is unmapped.
    with_fresh_stack(|stack| unsafe {
        let mut earlier = mem::zeroed();
        // Refused when an outer link has us on a signal stack already.
        let replaced = libc::sigaltstack(&stack, &mut earlier) == 0;
        raise(libc::SIGUSR2, libc::SA_ONSTACK, chain);
        assert!(!replaced || libc::sigaltstack(&earlier, ptr::null_mut()) == 0);
    });
}

pub fn in_context(chain: &Chain) {
    HANDED_OVER.set(ptr::from_ref(chain).cast());
    // SAFETY: both contexts stay in place until the inner one has returned to the outer.
    with_fresh_stack(|stack| unsafe {
        let (mut outer, mut inner): (libc::ucontext_t, libc::ucontext_t) = mem::zeroed();
        assert_eq!(libc::getcontext(&mut inner), 0);
        (inner.uc_stack, inner.uc_link) = (stack, &raw mut outer);
        libc::makecontext(&mut inner, take_over, 0);
        assert_eq!(libc::swapcontext(&raw mut outer, &inner), 0);
    });
}

pub fn on_grown_stack(chain: &Chain) {
    stacker::grow(STACK_BYTES, || resume(chain));
}
