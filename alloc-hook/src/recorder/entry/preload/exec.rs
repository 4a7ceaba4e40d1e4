//! Noticing a child that this library will not be loaded into, and so could not speak for.
//!
//! These calls may come from a signal handler or after `vfork`, so nothing here allocates.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fs::File;
use std::io::Write;
use std::os::fd::{AsRawFd, FromRawFd};

use super::next::{self, Strings};
use super::state::{Children, PRELOAD};
use crate::format::journal::Loss;
use crate::format::unseen::{self, Cause};
use crate::format::variables;
use crate::recorder::runtime::{guard, health};
use crate::recorder::sys::process;
use crate::recorder::sys::stack::GuardedStack;

const STACK_BYTES: usize = 64 << 10;
const LINK_BYTES: usize = 32;

unsafe extern "C" {
    static environ: Strings;
}

/// How a call names its program.
#[derive(Clone, Copy)]
enum Program {
    AtPath(*const c_char),
    OnPath(*const c_char),
    Open(c_int),
}

const SHELL: Program = Program::AtPath(c"/bin/sh".as_ptr());

/// Exports functions that look at their program and environment, and then make the call on the right.
macro_rules! look_first {
    ($(fn $name:ident($($argument:ident: $type:ty),*): $find:ident $program:ident in $variables:ident => $call:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            // SAFETY: the arguments are the caller's.
            unsafe {
                look_at(Program::$find($program), $variables, false);
                $call
            }
        }
    )*};
}

look_first! {
    fn execve(path: *const c_char, words: Strings, variables: Strings):
        AtPath path in variables => next::execve(path, words, variables);
    fn execv(path: *const c_char, words: Strings):
        AtPath path in environ => next::execve(path, words, environ);
    fn fexecve(file: c_int, words: Strings, variables: Strings):
        Open file in variables => next::fexecve(file, words, variables);
    fn execvpe(name: *const c_char, words: Strings, variables: Strings):
        OnPath name in variables => next::execvpe(name, words, variables);
    fn execvp(name: *const c_char, words: Strings):
        OnPath name in environ => next::execvpe(name, words, environ);
}

/// These return, and so can say whether a program was started.
macro_rules! spawn_first {
    ($($name:ident: $find:ident),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(pid: *mut c_void, program: *const c_char, actions: *const c_void, attributes: *const c_void, words: Strings, variables: Strings) -> c_int {
            // SAFETY: the arguments are the caller's.
            unsafe {
                let code = next::$name(pid, program, actions, attributes, words, variables);
                if code == 0 {
                    look_at(Program::$find(program), variables, true);
                }
                code
            }
        }
    )*};
}

spawn_first!(posix_spawn: AtPath, posix_spawnp: OnPath);

// Rust cannot define a variadic function, nor one that a thread may be cancelled in.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
super::jump::look_then_jump! {
    // SAFETY: the first argument names the program.
    execl(call) => unsafe { look_at(Program::AtPath(call.pointer(0)), environ, false) };
    // SAFETY: as above.
    execlp(call) => unsafe { look_at(Program::OnPath(call.pointer(0)), environ, false) };
    // SAFETY: as above, and the environment follows the null that ends the words.
    execle(call) => unsafe {
        let end = (1..).find(|&place| call.number(place) == 0).unwrap_or_default();
        look_at(Program::AtPath(call.pointer(0)), call.pointer(end + 1), false)
    };
    // SAFETY: `environ` is such a list.
    system(_call) => unsafe { look_at(SHELL, environ, false) };
    // SAFETY: as above.
    popen(_call) => unsafe { look_at(SHELL, environ, false) };
}

/// `has_started` says that the program exists, though perhaps from another folder than ours.
///
/// # Safety
/// `program` holds null or a string, and `variables` is null or a list of strings that ends in null.
unsafe fn look_at(program: Program, variables: Strings, has_started: bool) {
    let Some(children) = PRELOAD.children.get() else { return };
    // The caller may be on a small thread or a signal's stack, and a path alone takes 4 KiB.
    guard::run(|| {
        // SAFETY: the caller's promise.
        GuardedStack::new(STACK_BYTES)?.run(&mut || unsafe {
            list_if_unseen(children, program, keeps_us(variables, &children.library), has_started);
        });
        Some(())
    });
}

/// # Safety
/// As for [`look_at`].
unsafe fn list_if_unseen(
    children: &Children,
    program: Program,
    is_kept: bool,
    has_started: bool,
) -> Option<()> {
    let (mut line, mut link) = ([0; libc::PATH_MAX as usize], [0; LINK_BYTES]);
    let name = match program {
        Program::Open(file) => link_to(file, &mut link)?,
        // SAFETY: the caller's promise.
        Program::AtPath(name) | Program::OnPath(name) => unsafe { CStr::from_ptr(name.as_ref()?) },
    };
    let file = match matches!(program, Program::OnPath(_)) && !name.to_bytes().contains(&b'/') {
        true => open_on_path(name, &mut line),
        false => open_program(name),
    };
    (file.is_some() || has_started).then_some(())?;
    // Such a user cannot write to the list either, but has the journal mapped.
    if open(&children.library, libc::O_RDONLY).is_none() && process::errno() == libc::EACCES {
        health::mark(Loss::OtherUser);
    }
    let cause = file.as_ref().is_some_and(unseen::is_static).then_some(Cause::Static);
    line.fill(0);
    line[0] = cause.or((!is_kept).then_some(Cause::Environment))? as u8;
    let length = match &file {
        Some(file) => real_path(file, &mut line[1..])?,
        None => (&mut line[1..]).write(name.to_bytes()).ok()?,
    };
    let flags = libc::O_WRONLY | libc::O_APPEND | libc::O_CREAT;
    open(&children.list, flags)?.write_all(line.get(..length + 2)?).ok()
}

/// Whether an environment still has what makes a child record.
///
/// # Safety
/// As for [`look_at`].
unsafe fn keeps_us(variables: Strings, library: &CStr) -> bool {
    let value = |name: &CStr| {
        // SAFETY: the caller's promise, and nothing past the null is read.
        let all =
            (0..).map(|index| unsafe { *variables.add(index) }).take_while(|it| !it.is_null());
        // SAFETY: the caller's promise.
        let mut all = all.map(|variable| unsafe { CStr::from_ptr(variable) }.to_bytes());
        all.find_map(|it| it.strip_prefix(name.to_bytes())?.strip_prefix(b"=")).unwrap_or_default()
    };
    !variables.is_null()
        && [variables::PRELOAD, variables::OUT].into_iter().all(|name| !value(name).is_empty())
        && value(c"LD_PRELOAD")
            .split(|byte| b": ".contains(byte))
            .any(|it| it == library.to_bytes())
}

fn open(path: &CStr, flags: c_int) -> Option<File> {
    // SAFETY: the path ends in NUL, and a descriptor that `open` returns is ours.
    unsafe {
        let descriptor =
            libc::open(path.as_ptr(), flags | libc::O_CLOEXEC | libc::O_NONBLOCK, 0o666);
        (descriptor >= 0).then(|| File::from_raw_fd(descriptor))
    }
}

fn open_program(path: &CStr) -> Option<File> {
    // SAFETY: the path ends in NUL.
    (unsafe { libc::access(path.as_ptr(), libc::X_OK) } == 0).then_some(())?;
    open(path, libc::O_RDONLY).filter(|file| file.metadata().is_ok_and(|it| it.is_file()))
}

fn open_on_path(name: &CStr, buffer: &mut [u8]) -> Option<File> {
    let mut search = |folders: &[u8]| {
        folders.split(|&byte| byte == b':').find_map(|folder| {
            let mut rest = &mut buffer[..];
            let parts =
                [if folder.is_empty() { b"." } else { folder }, b"/", name.to_bytes_with_nul()];
            parts.iter().try_for_each(|part| rest.write_all(part)).ok()?;
            open_program(CStr::from_bytes_until_nul(buffer).ok()?)
        })
    };
    process::with_env(c"PATH", |folders| search(folders.as_encoded_bytes()))
        .unwrap_or_else(|| search(b"/bin:/usr/bin"))
}

fn link_to(file: c_int, buffer: &mut [u8; LINK_BYTES]) -> Option<&CStr> {
    write!(&mut buffer[..], "/proc/self/fd/{file}\0").ok()?;
    CStr::from_bytes_until_nul(buffer).ok()
}

/// Returns its length.
fn real_path(file: &File, buffer: &mut [u8]) -> Option<usize> {
    let mut link = [0; LINK_BYTES];
    let link = link_to(file.as_raw_fd(), &mut link)?;
    // SAFETY: the link ends in NUL, and the buffer has room for this many bytes.
    let length =
        unsafe { libc::readlink(link.as_ptr(), buffer.as_mut_ptr().cast(), buffer.len() - 1) };
    usize::try_from(length).ok()
}
