//! Starting the recorder, inside the process's first allocation.

use std::ffi::c_void;
use std::io;
use std::sync::OnceLock;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use super::journal_file::JournalFile;
use super::mode::{self, Mode};
use super::{cuda, finish, modules, os, settings, store, thread, trouble};
use crate::data::journal::{self, Loss, Process, Record};

/// How long, in all, other threads wait for the one that is starting the recorder. That one asks
/// the loader, whose lock a waiting thread might hold through many allocations.
const PATIENCE: Duration = Duration::from_secs(2);

static STARTED: OnceLock<Instant> = OnceLock::new();

pub(super) fn elapsed_micros() -> u64 {
    STARTED.get().map_or(0, |started| started.elapsed().as_micros() as u64)
}

/// Decides the mode if nobody has, and returns it.
#[cold]
pub(super) fn settle() -> Mode {
    if mode::decide(settings::asks_for_recording()) {
        mode::started(thread::busy(start).is_some());
        if mode::get().is_recording() {
            cuda::start();
        }
    } else if !thread::is_busy() {
        let since = STARTED.get().copied().unwrap_or_else(Instant::now);
        while mode::get().is_starting() {
            if since.elapsed() > PATIENCE {
                trouble::mark(Loss::Missed);
                break;
            }
            std::thread::yield_now();
        }
    }
    mode::get()
}

fn start() -> Option<()> {
    STARTED.get_or_init(Instant::now);
    let out = &settings::get().out;
    let opened = open().inspect_err(|error| {
        trouble::warn(format_args!(
            "cannot write {}: {error}; nothing is recorded. Set RETRY_COVERAGE_OUT to a file in \
             a folder that exists and has room",
            out.display()
        ));
    });
    opened.ok()
}

fn open() -> io::Result<()> {
    let settings = settings::get();
    if settings.out.metadata().is_ok_and(|out| !out.is_file()) {
        return Err(io::Error::other("it is not a regular file"));
    }
    let pid = std::process::id();
    let time = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    let (mut file, losses) = JournalFile::create(journal::path_beside(&settings.out, pid, time))?;
    trouble::keep_losses_in(losses);

    file.append(&Record::Process(Process { pid, package: settings.package.clone() }))?;
    let permanent = modules::read_permanent();
    let count = permanent.len() as u32;
    for module in permanent {
        file.append(&Record::Module(module))?;
    }
    store::open(file, count);

    extern "C" fn thread_exit(_: *mut c_void) {
        thread::detach();
    }
    os::register(os::Handlers {
        exit: finish::at_exit,
        forked_child: trouble::forked_child,
        thread_exit,
    })
}
