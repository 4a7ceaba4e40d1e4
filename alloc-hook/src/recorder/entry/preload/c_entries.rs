//! The entries that the C header's macros make, and their end: with their block, or by a `longjmp`.

use std::cell::Cell;
use std::mem::MaybeUninit;

use crate::ambient::{Ambient, RunningScope};
use crate::recorder::entry::external;
use crate::recorder::unwind::{self, Unmarked};

/// The header's `retry_coverage_saved_`.
pub type Saved = MaybeUninit<[u64; 24]>;
const _: () = assert!(size_of::<Entry>() <= size_of::<Saved>());

#[repr(C)]
struct Entry {
    /// [`Unmarked::number`], or [`LEFT`].
    number: u64,
    earlier: Ambient,
    earlier_from_c: Option<Unmarked>,
    scope: RunningScope,
}

const LEFT: u64 = u64::MAX;

thread_local! {
    /// The number of the thread's latest entry from C.
    static COUNT: Cell<u32> = const { Cell::new(0) };
}

/// The state of the running code.
pub fn current() -> Ambient {
    external::settle();
    Ambient::current()
}

/// Scopes have the odd numbers.
pub fn enter(saved: &mut Saved, state: Ambient, is_scope: bool) {
    let number = (COUNT.get() | 1).wrapping_add(1) | u32::from(is_scope);
    COUNT.set(number);
    let earlier = state.enter(saved.as_ptr().expose_provenance());
    let mut scope = RunningScope::default();
    if is_scope {
        scope.swap();
    }
    let new = Unmarked { state: Ambient::current(), number, height: Unmarked::UNKNOWN_HEIGHT };
    let earlier_from_c = unwind::replace_unmarked(Some(new));
    // SAFETY: there is room for it, as asserted above.
    unsafe {
        saved.as_mut_ptr().cast::<Entry>().write(Entry {
            number: number.into(),
            earlier,
            earlier_from_c,
            scope,
        })
    };
    external::settle();
}

/// # Safety
/// [`enter`] has written it.
pub unsafe fn leave(saved: *mut Saved) {
    // SAFETY: the caller's promise. The mark keeps it from being taken twice.
    let Entry { number, earlier, earlier_from_c, mut scope } = unsafe {
        let number = saved.cast::<u64>().replace(LEFT);
        if number == LEFT {
            return;
        }
        Entry { number, ..saved.cast::<Entry>().read() }
    };
    if number % 2 == 1 {
        scope.swap();
    }
    earlier.return_to();
    unwind::replace_unmarked(earlier_from_c.filter(|_| Ambient::has_open_entries()));
}

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod jumps {
    use std::ffi::c_void;
    use std::ptr;

    use super::super::jump::{Arguments, look_then_jump};
    use super::super::next::{self, Function};
    use super::*;
    use crate::format::journal::Loss;
    use crate::recorder::runtime::{guard, health};

    /// glibc's `jmp_buf` has the registers, an `int`, and then four bytes of padding.
    const PADDING: usize = 8 * if cfg!(target_arch = "aarch64") { 22 } else { 8 } + 4;

    look_then_jump! {
        setjmp(call) => set(call, Function::setjmp);
        _setjmp(call) => set(call, Function::_setjmp);
        __sigsetjmp(call) => set(call, Function::__sigsetjmp);
        longjmp(call) => jump(call, Function::longjmp);
        _longjmp(call) => jump(call, Function::_longjmp);
        siglongjmp(call) => jump(call, Function::siglongjmp);
        __longjmp_chk(call) => jump(call, Function::__longjmp_chk);
    }

    fn padding(call: Arguments) -> *mut u32 {
        // SAFETY: each of these functions has a first argument.
        unsafe { call.pointer::<u32>(0).cast_mut().wrapping_byte_add(PADDING) }
    }

    fn set(call: Arguments, function: Function) -> *const c_void {
        // SAFETY: the buffer is about to be written, and libc never reads this part.
        unsafe { padding(call).write(COUNT.get()) };
        next::address(function)
    }

    /// Leaves the entries that were made since the buffer was set.
    fn jump(call: Arguments, function: Function) -> *const c_void {
        // A signal handler is leaving the recorder for good.
        if guard::is_set() {
            health::mark(Loss::Missed);
        }
        // A pool that runs out may leave by a jump.
        super::super::patch::leave();
        let age = |number| COUNT.get().wrapping_sub(number);
        // SAFETY: `set` has written it.
        let is_later = |it: &Unmarked| age(it.number) < age(unsafe { padding(call).read() });
        while let Some(Unmarked { state: Ambient { entry, .. }, .. }) =
            unwind::unmarked().filter(is_later)
        {
            if current().entry == entry {
                // SAFETY: the entry was just found among the callers.
                unsafe { leave(ptr::with_exposed_provenance_mut(entry)) };
            }
            if unwind::unmarked().is_some_and(|it| it.state.entry == entry) {
                unwind::replace_unmarked(None);
            }
        }
        next::address(function)
    }
}
