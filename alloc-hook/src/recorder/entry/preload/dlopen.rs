//! Looking at a library before it is loaded. It may be deleted before it first allocates, or be
//! told to take `malloc` from libc, and not from us.

use std::ffi::{CStr, OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::Kind;
use crate::recorder::accounting::is_counted;
use crate::recorder::registry;
use crate::recorder::runtime::guard;

// `dlopen` searches the folders of whoever called it, which it knows by its return address.
super::jump::look_then_jump! {
    dlopen(name, flags) => if !name.is_null() && is_counted() {
        // SAFETY: the name is the caller's.
        look_at(unsafe { CStr::from_ptr(name) }, flags)
    };
}

fn look_at(name: &CStr, flags: c_int) {
    let path = Path::new(OsStr::from_bytes(name.to_bytes()));
    guard::run(|| registry::keeper::hand_over(path, path));
    if flags & libc::RTLD_DEEPBIND == 0 {
        return;
    }
    let name = path.display();
    let message = format!(
        "{name} was loaded with RTLD_DEEPBIND, so its calls of malloc are not recorded; load it \
         without that flag"
    );
    registry::admit(Kind::Host, &message);
}
