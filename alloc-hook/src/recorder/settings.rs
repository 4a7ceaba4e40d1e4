//! The recorder's environment variables, read once at the first allocation.

use std::ffi::{CStr, OsStr};
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::unwind::{self, Unwinder};
use super::{inject, os, trouble};
use crate::data::variables::{DEFER, INJECT, MIN_SIZE, OUT};

pub(super) struct Settings {
    /// The CSV, as an absolute path.
    pub out: PathBuf,
    /// Whether `retry-coverage run` will turn the journal into rows.
    pub defer: bool,
    pub package: String,
    only_test: Option<String>,
}

static SETTINGS: OnceLock<Settings> = OnceLock::new();
static SMALLEST_UNWOUND: AtomicUsize = AtomicUsize::new(0);

/// Does not allocate.
pub(super) fn asks_for_recording() -> bool {
    os::with_env(OUT, |_| ()).is_some()
}

pub(super) fn get() -> &'static Settings {
    SETTINGS.get_or_init(read)
}

#[inline(always)]
pub(super) fn min_size() -> usize {
    SMALLEST_UNWOUND.load(Relaxed)
}

/// The test's name, when nextest runs the whole process for one.
pub(super) fn only_test() -> Option<&'static str> {
    get().only_test.as_deref()
}

fn read() -> Settings {
    if let Some(size) = text(MIN_SIZE) {
        match parse_size::parse_size(&size) {
            Ok(bytes) => SMALLEST_UNWOUND.store(bytes.try_into().unwrap_or(usize::MAX), Relaxed),
            Err(_) => trouble::warn(format_args!(
                "RETRY_COVERAGE_MIN_SIZE={size:?} is not a size such as 512 or 1KiB, so every \
                 allocation is recorded"
            )),
        }
    }
    unwind::choose(match text(c"RETRY_COVERAGE_UNWINDER").as_deref() {
        None | Some("tuned") => Unwinder::Tuned,
        Some("portable") => Unwinder::Portable,
        Some("verify") => Unwinder::Verify,
        Some(other) => {
            trouble::warn(format_args!(
                "RETRY_COVERAGE_UNWINDER={other:?} is not tuned, portable or verify, so tuned is used"
            ));
            Unwinder::Tuned
        }
    });
    if let Some(plan) = text(INJECT).and_then(|plan| plan.parse().ok()) {
        inject::arm(plan);
    }
    let path = |name| os::with_env(name, |value: &OsStr| PathBuf::from(value));
    // Cargo starts each package's tests in that package's folder, and leaves PWD as it was.
    let typed_in = path(c"PWD").filter(|folder| folder.is_absolute());
    let base = typed_in.or_else(|| std::env::current_dir().ok()).unwrap_or_default();
    Settings {
        out: base.join(path(OUT).unwrap_or_default()),
        defer: text(DEFER).is_some(),
        package: text(c"CARGO_PKG_NAME").unwrap_or_default(),
        only_test: text(c"NEXTEST_TEST_NAME"),
    }
}

fn text(name: &CStr) -> Option<String> {
    os::with_env(name, |value| value.to_string_lossy().into_owned())
}
