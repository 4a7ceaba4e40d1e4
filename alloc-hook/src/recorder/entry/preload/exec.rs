//! Noticing a child that this library will not be loaded into, and so could not speak for.
//!
//! These calls may come from a signal handler or after `vfork`, so nothing here allocates.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fs::File;
use std::io::Write;
use std::os::fd::{AsRawFd, FromRawFd};

use super::next::{self, Strings};
use super::state::{Children, PRELOAD};
use crate::format::unseen::{self, Cause};
use crate::format::variables;
use crate::recorder::runtime::guard;
use crate::recorder::sys::process;

unsafe extern "C" {
    static environ: Strings;
}

/// How a call finds its program.
#[derive(Clone, Copy, PartialEq)]
enum Find {
    AtPath,
    OnPath,
}

/// Exports functions that look at their program and environment, and then make the call on the right.
macro_rules! look_first {
    ($(fn $name:ident($($argument:ident: $type:ty),*): $find:ident $program:ident in $variables:ident => $call:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            // SAFETY: the arguments are the caller's.
            unsafe {
                look_at(Find::$find, $program, $variables);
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
    fn execvpe(name: *const c_char, words: Strings, variables: Strings):
        OnPath name in variables => next::execvpe(name, words, variables);
    fn execvp(name: *const c_char, words: Strings):
        OnPath name in environ => next::execvpe(name, words, environ);
    fn posix_spawn(pid: *mut c_void, path: *const c_char, actions: *const c_void, attributes: *const c_void, words: Strings, variables: Strings):
        AtPath path in variables => next::posix_spawn(pid, path, actions, attributes, words, variables);
    fn posix_spawnp(pid: *mut c_void, name: *const c_char, actions: *const c_void, attributes: *const c_void, words: Strings, variables: Strings):
        OnPath name in variables => next::posix_spawnp(pid, name, actions, attributes, words, variables);
}

// Rust cannot define a variadic function. The environment that `execle` is given is not looked at.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
super::jump::look_then_jump! {
    // SAFETY: the argument is the caller's.
    execl(path, _) => unsafe { look_at(Find::AtPath, path, environ) };
    // SAFETY: as above.
    execle(path, _) => unsafe { look_at(Find::AtPath, path, environ) };
    // SAFETY: as above.
    execlp(name, _) => unsafe { look_at(Find::OnPath, name, environ) };
}

/// # Safety
/// `program` is null or a string, and `variables` is null or a list of strings that ends in null.
unsafe fn look_at(find: Find, program: *const c_char, variables: Strings) {
    let Some(Children { list, library }) = PRELOAD.children.get().filter(|_| !program.is_null())
    else {
        return;
    };
    // SAFETY: the caller's promise.
    let (program, is_kept) = unsafe { (CStr::from_ptr(program), keeps_us(variables, library)) };
    guard::run(|| {
        let mut line = [0; libc::PATH_MAX as usize];
        let file = match find == Find::OnPath && !program.to_bytes().contains(&b'/') {
            true => open_on_path(program, &mut line)?,
            false => open_program(program)?,
        };
        let cause = unseen::is_static(&file).then_some(Cause::Static);
        line[0] = cause.or((!is_kept).then_some(Cause::Environment))? as u8;
        let length = real_path(&file, &mut line[1..])?;
        let flags = libc::O_WRONLY | libc::O_APPEND | libc::O_CREAT;
        open(list, flags)?.write_all(&line[..length + 2]).ok()
    });
}

/// Whether an environment still has what makes a child record.
///
/// # Safety
/// As for [`look_at`].
unsafe fn keeps_us(variables: Strings, library: &str) -> bool {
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
            .any(|it| it == library.as_bytes())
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

/// Writes it with a NUL behind it, and returns its length.
fn real_path(file: &File, buffer: &mut [u8]) -> Option<usize> {
    let mut link = [0_u8; 32];
    write!(&mut link[..], "/proc/self/fd/{}", file.as_raw_fd()).ok()?;
    // SAFETY: the link ends in NUL, and the buffer has room for this many bytes.
    let length = unsafe {
        libc::readlink(link.as_ptr().cast(), buffer.as_mut_ptr().cast(), buffer.len() - 1)
    };
    usize::try_from(length).ok().inspect(|&length| buffer[length] = 0)
}
