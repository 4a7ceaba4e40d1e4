//! The recorder's environment variables, read once at the first allocation.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::Instant;

use super::health;
use super::variables::{self, text};
use crate::format::injection::Plan;
use crate::format::limit::Limit;
use crate::format::variables::{DEFER, EXEMPT_TESTS, INJECT, LIMIT, MIN_SIZE, OUT, PRELOAD};
use crate::preloaded::IS_LIBRARY;

/// The values of `RETRY_COVERAGE_UNWINDER`.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Unwinder {
    Tuned,
    Portable,
    /// Both, on every allocation, with the data marked incomplete if they ever differ.
    Verify,
}

pub struct Settings {
    /// The CSV, as an absolute path.
    pub out: PathBuf,
    /// Whether `retry-coverage run` will turn the journal into rows.
    pub defer: bool,
    pub package: String,
    /// The project's folder, in the preload library.
    pub root: Option<String>,
    /// The test's name, when nextest runs the whole process for one.
    pub only_test: Option<String>,
    pub unwinder: Unwinder,
    /// What `retry-coverage inject` asks for.
    pub plan: Option<Plan>,
    pub limit: Option<Limit>,
    /// Why the limit that was asked for does not apply.
    pub bad_limit: Option<String>,
    /// Whether test code's memory is left out of the limit.
    pub exempts_tests: bool,
    started: Instant,
}

struct Stored {
    all: OnceLock<Settings>,
    /// Apart from the rest because every allocation reads it.
    min_size: AtomicUsize,
    /// The process that the journal is of.
    pid: AtomicU32,
}

/// Written once, by the thread that starts the recorder, and read without a lock.
static SETTINGS: Stored =
    Stored { all: OnceLock::new(), min_size: AtomicUsize::new(0), pid: AtomicU32::new(0) };

/// Does not allocate.
pub fn asks_for_recording() -> bool {
    variables::with(OUT, |_| ()).is_some()
}

pub fn get() -> &'static Settings {
    SETTINGS.all.get_or_init(read)
}

/// Smaller uncovered requests are counted without a stack.
#[inline(always)]
pub fn min_size() -> usize {
    SETTINGS.min_size.load(Relaxed)
}

/// When the settings were read, if they have been.
pub fn started() -> Option<Instant> {
    Some(SETTINGS.all.get()?.started)
}

/// Whether the recording is of this very process.
pub fn is_own_process() -> bool {
    SETTINGS.pid.load(Relaxed) == std::process::id()
}

/// Makes it so.
pub fn adopt() {
    SETTINGS.pid.store(std::process::id(), Relaxed);
}

pub fn micros_since_start() -> u64 {
    started().map_or(0, |started| started.elapsed().as_micros() as u64)
}

fn read() -> Settings {
    adopt();
    SETTINGS.min_size.store(read_min_size(), Relaxed);
    let limit = text(LIMIT).map(|text| {
        text.parse().map_err(|expected| {
            format!("RETRY_COVERAGE_LIMIT={text:?} was not applied: {expected}")
        })
    });
    let bad_limit = limit.clone().and_then(Result::err);
    bad_limit.iter().for_each(|message| health::warn(format_args!("{message}")));
    Settings {
        out: variables::claim_output(),
        defer: text(DEFER).is_some(),
        package: text(c"CARGO_PKG_NAME").unwrap_or_default(),
        root: text(PRELOAD).filter(|_| IS_LIBRARY),
        only_test: text(c"NEXTEST_TEST_NAME"),
        unwinder: read_unwinder(),
        plan: text(INJECT).and_then(|plan| plan.parse().ok()),
        limit: limit.and_then(Result::ok),
        bad_limit,
        exempts_tests: text(EXEMPT_TESTS).is_some(),
        started: Instant::now(),
    }
}

fn read_min_size() -> usize {
    let Some(size) = text(MIN_SIZE) else { return 0 };
    let bytes = parse_size::parse_size(&size).unwrap_or_else(|_| {
        health::warn(format_args!(
            "RETRY_COVERAGE_MIN_SIZE={size:?} is not a size such as 512 or 1KiB, so every \
             allocation is recorded"
        ));
        0
    });
    bytes.try_into().unwrap_or(usize::MAX)
}

fn read_unwinder() -> Unwinder {
    match text(c"RETRY_COVERAGE_UNWINDER").as_deref() {
        None | Some("tuned") => Unwinder::Tuned,
        Some("portable") => Unwinder::Portable,
        Some("verify") => Unwinder::Verify,
        Some(other) => {
            health::warn(format_args!(
                "RETRY_COVERAGE_UNWINDER={other:?} is not tuned, portable or verify, so tuned is used"
            ));
            Unwinder::Tuned
        }
    }
}
