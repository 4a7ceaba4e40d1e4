//! Finishing the journal of a process that ends without its exit handlers.

use std::ffi::c_int;

use super::next;
use crate::recorder::lifecycle;
use crate::recorder::probes::injection;

#[unsafe(no_mangle)]
extern "C" fn _exit(status: c_int) {
    if lifecycle::may_finish() {
        injection::exiting(status, 0);
        lifecycle::at_exit();
    }
    // SAFETY: it has no preconditions.
    unsafe { next::_exit(status) }
}

#[unsafe(no_mangle)]
extern "C" fn _Exit(status: c_int) {
    _exit(status);
}
