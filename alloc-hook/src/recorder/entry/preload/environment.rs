//! Following `PYTEST_CURRENT_TEST`, in which pytest names the test that it runs.
//!
//! We watch it being set. Reading it inside `malloc` would race with `setenv`, which allocates.

use std::ffi::{CStr, c_char, c_int};

use super::next;
use crate::recorder::accounting::{is_counted, thread};
use crate::recorder::sys::process;

const VARIABLE: &CStr = c"PYTEST_CURRENT_TEST";

/// A child of a test inherits its name.
pub fn start() {
    process::with_env(VARIABLE, |value| announce(&value.to_string_lossy()));
}

/// The value ends in the test's stage, such as ` (call)`.
fn announce(value: &str) {
    if is_counted() {
        thread::announce_test(value.rsplit_once(" (").map_or(value, |(test, _)| test));
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn setenv(name: *const c_char, value: *const c_char, overwrite: c_int) -> c_int {
    // SAFETY: the arguments are the caller's, and are strings if the call has succeeded.
    unsafe {
        let code = next::setenv(name, value, overwrite);
        if code == 0 && CStr::from_ptr(name) == VARIABLE {
            announce(&CStr::from_ptr(value).to_string_lossy());
        }
        code
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn unsetenv(name: *const c_char) -> c_int {
    // SAFETY: the argument is the caller's, and is a string if the call has succeeded.
    unsafe {
        let code = next::unsetenv(name);
        if code == 0 && CStr::from_ptr(name) == VARIABLE {
            announce("");
        }
        code
    }
}
