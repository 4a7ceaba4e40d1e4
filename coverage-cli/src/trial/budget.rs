//! How long a campaign of trials goes on, and how often it says where it is.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

const DEFAULT_TIME: Duration = Duration::from_secs(60);
const PROGRESS_EVERY: Duration = Duration::from_secs(2);

/// `--runs`, or else a minute.
#[derive(Clone, Copy)]
pub struct Budget {
    runs: Option<NonZeroUsize>,
    since: Instant,
}

impl Budget {
    pub fn from_now(runs: Option<NonZeroUsize>) -> Self {
        Self { runs, since: Instant::now() }
    }

    pub fn most_trials(self) -> usize {
        self.runs.map_or(usize::MAX, NonZeroUsize::get)
    }

    pub fn has_time(self) -> bool {
        self.runs.is_some() || self.since.elapsed() < DEFAULT_TIME
    }
}

pub struct Progress(Instant);

impl Progress {
    pub fn new() -> Self {
        Self(Instant::now())
    }

    /// True once in each interval.
    pub fn is_due(&mut self) -> bool {
        let is_due = self.0.elapsed() > PROGRESS_EVERY;
        if is_due {
            *self = Self::new();
        }
        is_due
    }
}

/// For `--timeout`.
pub fn time(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .or_else(|| Some(text.parse::<jiff::SignedDuration>().ok()?.as_secs_f64()));
    let time = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("expected a time such as 30, 30s or 2m")
}
