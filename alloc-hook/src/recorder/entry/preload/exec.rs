//! Standing in for each function of libc that starts a program.

use std::ffi::{c_char, c_int, c_void};

use super::child::{Child, Program};
use super::next::{self, Function, Strings};
use crate::recorder::lifecycle;
use crate::recorder::sys::glibc;

unsafe extern "C" {
    static environ: Strings;
}

/// # Safety
/// As for [`Child::before`].
unsafe fn exec(program: Program, variables: Strings, call: impl Fn(Strings) -> c_int) -> c_int {
    // SAFETY: the caller's promise.
    let child = unsafe { Child::before(program, variables) };
    let call = || call(child.variables());
    // A search of `PATH` tries many files that do not exist.
    let code = if child.is_found { lifecycle::around_exec(call) } else { call() };
    child.did_not_start();
    code
}

macro_rules! execs {
    ($(fn $name:ident($($argument:ident: $type:ty),*): $program:expr, $given:ident => $call:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            // SAFETY: the arguments are the caller's.
            unsafe { exec($program, $given, $call) }
        }
    )*};
}

execs! {
    fn execve(path: *const c_char, words: Strings, given: Strings):
        Program::at(path), given => |variables| next::execve(path, words, variables);
    fn execv(path: *const c_char, words: Strings):
        Program::at(path), environ => |variables| next::execve(path, words, variables);
    fn execveat(folder: c_int, path: *const c_char, words: Strings, given: Strings, flags: c_int):
        Program::At(folder, path), given => |variables| next::execveat(folder, path, words, variables, flags);
    fn fexecve(file: c_int, words: Strings, given: Strings):
        Program::At(file, c"".as_ptr()), given => |variables| next::fexecve(file, words, variables);
    fn execvpe(name: *const c_char, words: Strings, given: Strings):
        Program::OnPath(name), given => |variables| next::execvpe(name, words, variables);
    fn execvp(name: *const c_char, words: Strings):
        Program::OnPath(name), environ => |variables| next::execvpe(name, words, variables);
}

macro_rules! spawns {
    ($($name:ident: $find:path),*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(pid: *mut c_void, program: *const c_char, actions: *const c_void, attributes: *const c_void, words: Strings, given: Strings) -> c_int {
            type Spawn = unsafe extern "C" fn(*mut c_void, *const c_char, *const c_void, *const c_void, Strings, Strings) -> c_int;
            // SAFETY: the arguments are the caller's, and each version of the function has this type.
            unsafe {
                let child = Child::before($find(program), given);
                // The version before glibc 2.15 differs only in giving such a file to the shell.
                let theirs = (child.is_found && !child.is_program).then(|| glibc::as_caller_links(stringify!($name)));
                let real = theirs.flatten().unwrap_or(next::address(Function::$name));
                let code = std::mem::transmute::<*mut c_void, Spawn>(real)(pid, program, actions, attributes, words, child.variables());
                if code != 0 {
                    child.did_not_start();
                }
                code
            }
        }
    )*};
}

spawns!(posix_spawn: Program::at, posix_spawnp: Program::OnPath);

#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod by_jump {
    use memmap2::MmapMut;

    use super::super::jump::{Arguments, look_then_jump};
    use super::*;

    // Rust cannot define a variadic function, nor one that a thread may be cancelled in.
    look_then_jump! {
        // SAFETY: these are the function's arguments, here and below.
        execl(call) => unsafe { with_words(call, |words, _| execv(call.pointer(0), words)) };
        // SAFETY: as above.
        execlp(call) => unsafe { with_words(call, |words, _| execvp(call.pointer(0), words)) };
        // SAFETY: as above, and the environment follows the null that ends the words.
        execle(call) => unsafe { with_words(call, |words, end| execve(call.pointer(0), words, call.pointer(end + 1))) };
        system(_call) => through_shell(Function::system);
        popen(_call) => through_shell(Function::popen);
    }

    fn through_shell(function: Function) -> *const c_void {
        // SAFETY: the path is a string, and `environ` is such a list.
        unsafe { Child::before(Program::at(c"/bin/sh".as_ptr()), environ) };
        next::address(function)
    }

    /// Gives `exec` the words as a list, and the place of their null. Returns a function that fails.
    ///
    /// # Safety
    /// The arguments after the first are strings, up to a null.
    unsafe fn with_words(call: Arguments, exec: impl Fn(Strings, usize) -> c_int) -> *const c_void {
        extern "C" fn failed() -> c_int {
            -1
        }
        // SAFETY: the caller's promise.
        let word = |place| unsafe { call.number(place) };
        let end = (1..).find(|&place| word(place) == 0).unwrap_or_default();
        let (mut few, size) = ([0_usize; 32], size_of::<usize>());
        let mut many = (end > few.len()).then(|| MmapMut::map_anon(end * size));
        let list = match &mut many {
            None => few.as_mut_ptr(),
            Some(Ok(memory)) => memory.as_mut_ptr().cast(),
            Some(Err(_)) => return failed as *const c_void,
        };
        // SAFETY: either list has room for `end` words.
        (1..=end).for_each(|place| unsafe { list.add(place - 1).write(word(place)) });
        exec(list.cast(), end);
        failed as *const c_void
    }
}
