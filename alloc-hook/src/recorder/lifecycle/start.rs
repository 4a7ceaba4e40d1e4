//! Starting the recorder, inside the process's first allocation.

use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use super::finish;
use crate::Kind;
use crate::format::journal::{self, Launch, Loss, Note, Preloaded, Process, Record};
use crate::format::run_record::{Cause, RunRecord};
use crate::format::variables::DEFER;
use crate::preloaded::IS_LIBRARY;
use crate::recorder::probes::injection;
use crate::recorder::runtime::mode::{self, Wanted};
use crate::recorder::runtime::settings::{self, Settings};
use crate::recorder::runtime::{guard, health, variables};
use crate::recorder::sys::{ancestors, loader, own_library, process};
use crate::recorder::{accounting, registry, unwind};

/// How long, in all, other threads wait for the one that is starting the recorder. That one asks
/// the loader, whose lock a waiting thread might hold through many allocations.
const START_TIMEOUT: Duration = Duration::from_secs(2);

pub const SHARED_STD: &str = "std is linked dynamically, as under `-C prefer-dynamic` or for a `dylib` \
    or `proc-macro` crate, and then it bypasses the global allocator; link it statically, or record \
    with `retry-coverage run`";

#[used]
#[allow(unsafe_code)]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = hold_own_library;

/// The first allocation may be too late for this.
extern "C" fn hold_own_library() {
    extern "C" fn release() {
        own_library::release();
    }
    if !IS_LIBRARY
        && settings::asks_for_recording()
        && loader::holding(loader::our_address(), |ours| own_library::hold(ours.name?))
            .flatten()
            .is_some()
    {
        // Handlers run last to first, so the recorder's own still finds the file.
        _ = process::call_at_exit(release);
    }
}

/// Such a std also frees our blocks, and hands us its own. Does not allocate.
pub fn is_std_shared() -> bool {
    let in_std = (std::env::current_exe as *const ()).addr();
    loader::holding(loader::our_address(), |ours| ours.span().contains(&in_std)) == Some(false)
}

pub(super) fn start_once(is_wanted: bool, watch_forks: fn() -> io::Result<()>) -> bool {
    let wanted = match is_wanted {
        true if is_std_shared() => Wanted::NoTrailers,
        true => Wanted::Everything,
        false => Wanted::Nothing,
    };
    if mode::decide(wanted) {
        mode::started(guard::run(|| start(watch_forks)).is_some());
        if wanted == Wanted::NoTrailers {
            guard::run(|| {
                health::warn(format_args!("{SHARED_STD}"));
                Some(())
            });
            registry::admit(Kind::Host, SHARED_STD);
        }
        return mode::get().is_recording();
    }
    if !guard::is_set() {
        wait_for_start();
    }
    false
}

pub(super) fn wait_for_start() {
    let since =
        settings::started().filter(|_| settings::is_own_process()).unwrap_or_else(Instant::now);
    while mode::get().is_starting() {
        if since.elapsed() > START_TIMEOUT {
            return health::mark(Loss::Missed);
        }
        std::thread::yield_now();
    }
}

fn start(watch_forks: fn() -> io::Result<()>) -> Option<()> {
    health::note_process();
    let settings = settings::get();
    unwind::choose(settings.unwinder);
    if settings.plan.is_some() {
        mode::inject();
    }
    if settings.limit.is_some() {
        mode::limit();
    }
    let opened = open(settings).and_then(|()| watch_forks()).inspect_err(|error| {
        admit_no_journal();
        health::warn(format_args!(
            "cannot write {}: {error}; nothing is recorded. Set RETRY_COVERAGE_OUT to a file in \
             a folder that exists and has room",
            settings.out.display()
        ));
    });
    opened.ok()
}

/// Tells the command, if there is one.
fn admit_no_journal() -> Option<()> {
    let record = RunRecord::open(variables::text(DEFER)?.as_ref(), false).ok()?;
    let program = loader::program_path();
    record.add(Cause::Unwritable, program.file_name().unwrap_or_default().as_encoded_bytes());
    Some(())
}

/// Where this process's journal goes, and its first records.
pub(super) fn describe(settings: &Settings) -> (PathBuf, impl Iterator<Item = Record>) {
    let Settings { out, package, root, bad_limit, .. } = settings;
    let pid = std::process::id();
    let time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    // Only a row needs that, and an experiment makes none.
    let cargo = ancestors::all()
        .take_while(|_| settings.plan.is_none())
        .find(|&pid| ancestors::is_cargo(pid))
        .map(ancestors::words);
    let launch = Launch { words: ancestors::words(pid), cargo: cargo.unwrap_or_default() };
    let about =
        [Record::Process(Process { pid, package: package.clone() }), Record::Launch(launch)]
            .into_iter()
            .chain(root.clone().map(|root| Record::Preloaded(Preloaded { root })))
            .chain(bad_limit.clone().map(|message| Record::Note(Note::loss(Kind::Host, message))));
    (journal::path_beside(out, pid, time), about)
}

fn open(settings @ Settings { out, plan, .. }: &Settings) -> io::Result<()> {
    if out.metadata().is_ok_and(|out| !out.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    let (path, about) = describe(settings);
    registry::open(path, about)?;
    accounting::thread::hook_exits()?;
    loader::keep_forks_out()?;
    process::call_at_exit(finish::at_exit)?;
    let is_unloadable = !IS_LIBRARY
        && loader::holding(loader::our_address(), |it| it.name.is_some()) != Some(false);
    if plan.is_some() && !is_unloadable {
        process::call_with_exit_status(injection::exiting)?;
    }
    Ok(())
}
