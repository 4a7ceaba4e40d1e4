//! A program is about to be started: count it in the run's record, and see that it can start.
//!
//! This may run in a signal handler or after `vfork`, so nothing here allocates.

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::fs::File;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::{iter, ptr, slice};

use memmap2::MmapMut;

use super::next::Strings;
use super::state::PRELOAD;
use crate::format::loading::{self, Library};
use crate::format::run_record::Cause;
use crate::format::variables;
use crate::recorder::runtime::guard;
use crate::recorder::sys::process;
use crate::recorder::sys::stack::GuardedStack;

const STACK_BYTES: usize = 64 << 10;
const LD_PRELOAD: &[u8] = b"LD_PRELOAD=";

/// How a call names its program.
#[derive(Clone, Copy)]
pub enum Program {
    /// From the folder that a descriptor names. With an empty path, the descriptor is the program.
    At(c_int, *const c_char),
    OnPath(*const c_char),
}

impl Program {
    pub fn at(path: *const c_char) -> Self {
        Self::At(libc::AT_FDCWD, path)
    }
}

pub struct Child {
    /// What it was counted under, with its file name.
    counted: Option<(Cause, usize)>,
    name: [u8; 256],
    given: Strings,
    /// The environment without the library. A child of `vfork` leaves this mapping to its parent.
    changed: Option<MmapMut>,
    /// Whether the file exists and may be run.
    pub is_found: bool,
    /// Whether it is an ELF file, or a script with a `#!` line.
    pub is_program: bool,
}

impl Child {
    /// # Safety
    /// `program` holds null or a string, and `variables` is null or a list of strings that ends in null.
    pub unsafe fn before(program: Program, variables: Strings) -> Self {
        let mut child = Self {
            counted: None,
            name: [0; _],
            given: variables,
            changed: None,
            is_found: false,
            is_program: false,
        };
        // The caller may be on a small thread or a signal's stack, and a path alone takes 4 KiB.
        guard::run(|| {
            let library = PRELOAD.library.get()?;
            // SAFETY: the caller's promise.
            let mut look = || _ = unsafe { child.look(library, program) };
            GuardedStack::new(STACK_BYTES)?.run(&mut look);
            Some(())
        });
        child
    }

    /// # Safety
    /// As for [`Self::before`].
    unsafe fn look(&mut self, library: &Library, program: Program) -> Option<()> {
        let (Program::At(_, name) | Program::OnPath(name)) = program;
        // SAFETY: the caller's promise, for both.
        let (name, variables) = unsafe { (CStr::from_ptr(name.as_ref()?), strings(self.given)) };
        let mut buffer = [0; libc::PATH_MAX as usize];
        let file = match program {
            Program::At(file, _) if name.is_empty() => {
                loading::open(loading::link_to(file, &mut [0; _])?)
            }
            Program::At(folder, _) => open_program(folder, name),
            Program::OnPath(_) if name.to_bytes().contains(&b'/') => {
                open_program(libc::AT_FDCWD, name)
            }
            Program::OnPath(_) => open_on_path(name, &mut buffer),
        };
        self.is_found = file.is_some();
        let start = file.and_then(|file| library.before(file));
        self.is_program = start.is_some();
        let obstacle = start.as_ref().and_then(|start| start.obstacle);
        let (others, has_library) = other_libraries(variables.clone(), library);
        if has_library && obstacle.is_some_and(Cause::is_harmful) {
            self.changed = with_libraries(variables.clone(), others);
        }
        let is_kept = has_library
            && [variables::PRELOAD, variables::OUT].iter().all(|name| {
                variables.clone().any(|it| {
                    it.strip_prefix(name.to_bytes()).is_some_and(|it| it.len() > 1 && it[0] == b'=')
                })
            });
        let cause = match obstacle {
            Some(Cause::Static) if is_kept => Cause::Static,
            Some(cause) if cause.is_harmful() => cause,
            _ if !is_kept => Cause::Environment,
            _ => start.as_ref().and(Some(Cause::Unknown))?,
        };
        let path = start.as_ref().and_then(|start| start.real_path(&mut buffer));
        let path = path.unwrap_or(Path::new(OsStr::from_bytes(name.to_bytes())));
        let (record, project) = PRELOAD.run.get()?;
        cause.matters(project, path).then_some(())?;
        let length = (&mut self.name[..]).write(path.file_name()?.as_bytes()).ok()?;
        record.add(cause, &self.name[..length]);
        self.counted = Some((cause, length));
        Some(())
    }

    /// The environment to start it with.
    pub fn variables(&self) -> Strings {
        self.changed.as_ref().map_or(self.given, |it| it.as_ptr().cast())
    }

    pub fn did_not_start(&self) {
        if let (Some((cause, length)), Some((record, _))) = (self.counted, PRELOAD.run.get()) {
            record.take_back(cause, &self.name[..length]);
        }
    }
}

/// # Safety
/// `list` is null or a list of strings that ends in null, and outlives the result.
unsafe fn strings<'a>(list: Strings) -> impl Iterator<Item = &'a [u8]> + Clone {
    let places = (0..).take_while(move |_| !list.is_null());
    // SAFETY: the caller's promise, and nothing past the null is read.
    places
        .map_while(move |at| unsafe { Some(CStr::from_ptr((*list.add(at)).as_ref()?).to_bytes()) })
}

/// What `LD_PRELOAD` names beside the library, and whether it names that.
fn other_libraries<'a>(
    variables: impl Iterator<Item = &'a [u8]>,
    library: &Library,
) -> (impl Iterator<Item = &'a [u8]> + Clone, bool) {
    let value = variables.filter_map(|it| it.strip_prefix(LD_PRELOAD)).last().unwrap_or_default();
    let (all, ours) = (value.split(|byte| b": ".contains(byte)), library.path.to_bytes());
    (all.clone().filter(move |it| !it.is_empty() && *it != ours), all.clone().any(|it| it == ours))
}

/// A list of the same strings with another `LD_PRELOAD`, whose text lies behind the list.
fn with_libraries<'a>(
    variables: impl Iterator<Item = &'a [u8]> + Clone,
    libraries: impl Iterator<Item = &'a [u8]> + Clone,
) -> Option<MmapMut> {
    let value = libraries.flat_map(|it| [b":", it]).skip(1);
    let text = iter::once(LD_PRELOAD).chain(value.clone()).flatten();
    let places = variables.clone().count() + 1;
    let list_bytes = places * size_of::<Strings>();
    let mut memory = MmapMut::map_anon(list_bytes + text.clone().count() + 1).ok()?;
    let (list, room) = memory.split_at_mut(list_bytes);
    room.iter_mut().zip(text).for_each(|(place, &byte)| *place = byte);
    // SAFETY: the bytes start a page, and all zeroes is a null pointer.
    let list = unsafe { slice::from_raw_parts_mut(list.as_mut_ptr().cast::<*const u8>(), places) };
    let kept = variables.filter(|it| !it.starts_with(LD_PRELOAD)).map(<[u8]>::as_ptr);
    let all = kept.chain((value.count() > 0).then_some(room.as_ptr())).chain([ptr::null()]);
    list.iter_mut().zip(all).for_each(|(place, string)| *place = string);
    Some(memory)
}

fn open_program(folder: c_int, path: &CStr) -> Option<File> {
    // SAFETY: the path ends in NUL.
    (unsafe { libc::faccessat(folder, path.as_ptr(), libc::X_OK, 0) } == 0).then_some(())?;
    loading::open_at(folder, path)
}

fn open_on_path(name: &CStr, buffer: &mut [u8]) -> Option<File> {
    let mut search = |folders: &[u8]| {
        folders.split(|&byte| byte == b':').find_map(|folder| {
            let mut rest = &mut buffer[..];
            let parts =
                [if folder.is_empty() { b"." } else { folder }, b"/", name.to_bytes_with_nul()];
            parts.iter().try_for_each(|part| rest.write_all(part)).ok()?;
            open_program(libc::AT_FDCWD, CStr::from_bytes_until_nul(buffer).ok()?)
        })
    };
    process::with_env(c"PATH", |folders| search(folders.as_encoded_bytes()))
        .unwrap_or_else(|| search(b"/bin:/usr/bin"))
}
