//! Deciding whether this process is one of the user's, and starting the recorder if it is.

use std::ffi::{CStr, CString, OsStr};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;

use super::next::{self, Function};
use super::state::PRELOAD;
use crate::Kind;
use crate::format::loading::Library;
use crate::format::programs::{self, Project, Tool};
use crate::format::run_record::{Cause, RunRecord};
use crate::format::variables::{self, DEFER, LEAVE_OUT};
use crate::recorder::entry::cuda;
use crate::recorder::runtime::mode::{self, Mode};
use crate::recorder::runtime::{guard, settings};
use crate::recorder::sys::{glibc, loader, process, registered_frames};
use crate::recorder::{lifecycle, registry};

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = loaded;

/// Other libraries' constructors run first, so an allocation may have started the recorder already.
extern "C" fn loaded() {
    let is_recording = settle().is_recording();
    guard::run(|| {
        let library = loader::holding(loader::our_address(), |it| it.describe().path)?;
        PRELOAD.library.set(Library::at(CString::new(library).ok()?.into())).ok()
    });
    guard::run(|| {
        let project = project()?;
        let tool = tool(&project);
        if tool == Some(Tool::Builder) {
            // What a compiler or a build script starts is no test either.
            glibc::remove_variable(variables::PRELOAD);
        }
        // While a runner lives, it may start more programs.
        let record = RunRecord::open(&path(DEFER)?, tool == Some(Tool::Runner)).ok()?;
        let program = std::env::current_exe().ok()?;
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        if tool == Some(Tool::Utility) || tool == Some(Tool::Runner) && programs::is_shell(&program)
        {
            super::files::start_keeping();
        }
        record.take_back(Cause::Unknown, program.file_name()?.as_encoded_bytes());
        (tool != Some(Tool::Builder)).then(|| PRELOAD.run.set((record, project)).ok())?
    });
    if is_recording {
        admit_another_malloc();
    }
}

/// The mode, once it is decided.
#[cold]
pub fn settle() -> Mode {
    lifecycle::resume();
    if mode::get().is_settled() || guard::is_set() || !glibc::has_environment() {
        return mode::get();
    }
    let is_wanted = guard::run(|| {
        PRELOAD.has_footers.store(other_malloc().is_none(), Relaxed);
        Some(settings::asks_for_recording() && tool(&project()?).is_none())
    });
    if lifecycle::start_once(is_wanted == Some(true)) {
        guard::run(|| process::call_at_exit(admit_missing_capture).ok());
        glibc::call_at_quick_exit(lifecycle::at_exit);
        super::environment::start();
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        {
            guard::run(super::files::start_keeping);
            super::files::watch_stdio();
        }
        guard::run(|| registered_frames::use_libgcc(glibc::optional(c"_Unwind_Find_FDE")));
        // Another `malloc` may stand in for it too, and call `mmap` under the locks that it takes.
        guard::run(|| PRELOAD.has_footers.load(Relaxed).then(glibc::find_mallinfo2));
    }
    mode::get()
}

fn path(variable: &CStr) -> Option<PathBuf> {
    process::with_env(variable, |value: &OsStr| value.into())
}

fn project() -> Option<Project> {
    let left_out = path(LEAVE_OUT).unwrap_or_default();
    Some(Project::new(path(variables::PRELOAD)?, &left_out.to_string_lossy()))
}

fn tool(project: &Project) -> Option<Tool> {
    let program = loader::program_path();
    // Cargo gives this variable to build scripts, but one may pass it on to the tests.
    let name = program.file_name()?.to_string_lossy().replace('_', "-");
    if name.starts_with("build-script-") && path(c"CARGO_CFG_TARGET_ARCH").is_some() {
        return Some(Tool::Builder);
    }
    let parent = format!("/proc/{}/exe", std::os::unix::process::parent_id());
    let is_parent_a_tool =
        || std::fs::read_link(parent).is_ok_and(|it| project.tool(&it).is_some());
    match project.tool(&program)? {
        Tool::Utility if !is_parent_a_tool() => None,
        tool => Some(tool),
    }
}

fn other_malloc() -> Option<PathBuf> {
    glibc::other_owner_of(next::address(Function::malloc))
}

/// The program may define `malloc` in front of us, or a library may behind us.
fn admit_another_malloc() {
    let message = guard::run(|| {
        let name = |path: &Path| path.file_name().unwrap_or_default().display().to_string();
        let program = name(&std::env::current_exe().ok()?);
        PRELOAD.was_reached.store(false, Relaxed);
        PRELOAD.patch_was_reached.store(false, Relaxed);
        glibc::call_malloc();
        match other_malloc() {
            _ if PRELOAD.patch_was_reached.load(Relaxed) => None,
            _ if !PRELOAD.was_reached.load(Relaxed) => Some(format!(
                "{program} has a malloc of its own, which \
                 cannot be recorded; link it with the system's malloc"
            )),
            Some(library) => Some(format!(
                "{program} takes malloc from {}, which cannot be recorded; neither link nor \
                 preload that library",
                name(&library)
            )),
            None => None,
        }
    });
    message.inspect(|message| registry::admit(Kind::Host, message));
}

/// This library has no CUDA capture, and only at the end is it known that no other copy had.
extern "C" fn admit_missing_capture() {
    if mode::get().is_recording() && !PRELOAD.is_capturing.load(Relaxed) {
        cuda::start();
    }
}
