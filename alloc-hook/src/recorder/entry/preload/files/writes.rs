//! The functions that can change, make or remove a file.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::super::jump::{Arguments, look_then_jump};
use super::super::next::{self, Function};
use super::kept;
use super::kept::Intent::{Change, ChangeOrMake};
use crate::recorder::runtime::guard;

/// The place of a path among the arguments. For `At`, a folder's descriptor comes just before it.
#[derive(Clone, Copy)]
enum Place {
    Plain(usize),
    At(usize),
}
use Place::{At, Plain};

#[derive(Clone, Copy)]
enum Effect {
    /// Flags follow the path.
    Opens(Place),
    /// A mode of stdio's follows the path.
    OpensStream,
    Writes,
    Makes(Place),
    Removes(Place),
    /// Or gives a second name.
    Renames(Place, Place),
}
use Effect::{Makes, Opens, OpensStream, Removes, Renames, Writes};

macro_rules! writes {
    ($($($name:ident)+ => $effect:expr;)*) => {look_then_jump! {$($(
        // SAFETY: the effect describes the function's arguments.
        $name(call) => unsafe { before(call, $effect, Function::$name) };
    )+)*}};
}

writes! {
    open open64 __open_2 __open64_2 => Opens(Plain(0));
    openat openat64 __openat_2 __openat64_2 => Opens(At(1));
    fopen fopen64 freopen freopen64 => OpensStream;
    creat creat64 truncate truncate64 => Writes;
    mkdir => Makes(Plain(0));
    mkdirat => Makes(At(1));
    symlink => Makes(Plain(1));
    symlinkat => Makes(At(2));
    unlink remove rmdir => Removes(Plain(0));
    unlinkat => Removes(At(1));
    rename link => Renames(Plain(0), Plain(1));
    renameat renameat2 linkat => Renames(At(1), At(3));
}

/// # Safety
/// The call has the arguments that `effect` says.
unsafe fn before(call: Arguments, effect: Effect, function: Function) -> *const c_void {
    // SAFETY: the caller's promise, here and below.
    let number = |at| unsafe { call.number(at) } as c_int;
    // SAFETY: as above.
    let text = |at| unsafe {
        call.pointer::<libc::c_char>(at).as_ref().map(|it| CStr::from_ptr(it).to_bytes())
    };
    // The last part may be a link, and is not followed.
    let path = |place @ (Plain(at) | At(at))| {
        let folder = match place {
            At(_) if number(at - 1) != libc::AT_FDCWD => {
                format!("/proc/self/fd/{}", number(at - 1))
            }
            _ => ".".into(),
        };
        let path = Path::new(&folder).join(OsStr::from_bytes(text(at)?));
        Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
    };
    let target = |place| path(place).map(|it: PathBuf| it.canonicalize().unwrap_or(it));
    let keep = || match effect {
        Opens(place @ (Plain(at) | At(at))) => {
            let (flags, writes) = (number(at + 1), libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC);
            target(Some(place).filter(|_| flags & writes != 0)?).map(|it| {
                kept::keep(&it, if flags & libc::O_CREAT == 0 { Change } else { ChangeOrMake })
            })
        }
        OpensStream => {
            let mode = text(1).filter(|it| it.iter().any(|letter| b"wa+".contains(letter)))?;
            target(Plain(0)).map(|it| {
                kept::keep(&it, if mode.starts_with(b"r") { Change } else { ChangeOrMake })
            })
        }
        Writes => target(Plain(0)).map(|it| kept::keep(&it, ChangeOrMake)),
        Makes(place) => path(place).map(|it| kept::keep(&it, ChangeOrMake)),
        Removes(place) => path(place).map(|it| kept::keep(&it, Change)),
        Renames(from, to) => {
            path(from).zip(path(to)).map(|(from, to)| kept::keep_moved(&from, &to))
        }
    };
    if kept::is_keeping() && !guard::is_set() {
        guard::run(keep);
    }
    next::address(function)
}
