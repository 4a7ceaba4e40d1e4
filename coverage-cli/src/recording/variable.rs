//! The names of the recorder's environment variables, in the form that a command takes.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;

pub fn variable(name: &CStr) -> &OsStr {
    OsStr::from_bytes(name.to_bytes())
}
