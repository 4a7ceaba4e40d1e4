//! Looking at a library before it is loaded. It may be deleted before it first allocates, or be
//! told to take `malloc` from libc, and not from us.

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::jump::{Arguments, look_then_jump};
use super::next::{self, Function};
use crate::Kind;
use crate::recorder::accounting::is_counted;
use crate::recorder::registry;
use crate::recorder::runtime::guard;

// `dlopen` searches the folders of whoever called it, which it knows by its return address.
look_then_jump! {
    // SAFETY: these are the function's arguments.
    dlopen(call) => unsafe { look_at(call.pointer(0), call.number(1) as c_int, false); next::address(Function::dlopen) };
    // SAFETY: as above. The first is zero for the program's own namespace.
    dlmopen(call) => unsafe { look_at(call.pointer(1), call.number(2) as c_int, call.number(0) != 0); next::address(Function::dlmopen) };
}

/// # Safety
/// `name` is null or a string.
unsafe fn look_at(name: *const c_char, flags: c_int, has_own_libc: bool) {
    if name.is_null() || !is_counted() {
        return;
    }
    // SAFETY: the caller's promise.
    let path = Path::new(OsStr::from_bytes(unsafe { CStr::from_ptr(name) }.to_bytes()));
    guard::run(|| registry::command::hand_over(path, path));
    let (how, fix) = match flags & libc::RTLD_DEEPBIND {
        _ if has_own_libc => ("dlmopen", "with dlopen"),
        0 => return,
        _ => ("RTLD_DEEPBIND", "without that flag"),
    };
    let name = path.display();
    let message = format!(
        "{name} was loaded with {how}, so its calls of malloc are not recorded; load it {fix}"
    );
    registry::admit(Kind::Host, &message);
}
