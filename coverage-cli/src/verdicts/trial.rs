//! What one trial showed.

use serde::{Deserialize, Serialize};

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Aborted,
    Hung,
    Failed,
    Leaked,
    Unclear,
    NotReached,
    Returned,
    Recovered,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Aborted => "aborted",
            Self::Hung => "hung",
            Self::Failed => "failed",
            Self::Leaked => "leaked",
            Self::Unclear => "unclear",
            Self::NotReached => "not-reached",
            Self::Returned => "returned",
            Self::Recovered => "recovered",
        }
    }

    pub fn is_bad(self) -> bool {
        self < Self::Unclear
    }

    /// Whether the job does not come through.
    pub fn is_fatal(self) -> bool {
        self <= Self::Failed
    }

    pub fn is_good(self) -> bool {
        self > Self::NotReached
    }
}

/// Why a trial has its verdict, worst first. A failed assertion may be about the error alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cause {
    Died,
    DiedInTest,
    Hung,
    WrongResult,
    Leaked,
    Assertion,
    Unclear,
    NotReached,
    Returned,
    Recovered,
}

impl Cause {
    pub fn verdict(self) -> Verdict {
        match self {
            Self::Died | Self::DiedInTest => Verdict::Aborted,
            Self::Hung => Verdict::Hung,
            Self::WrongResult | Self::Assertion => Verdict::Failed,
            Self::Leaked => Verdict::Leaked,
            Self::Unclear => Verdict::Unclear,
            Self::NotReached => Verdict::NotReached,
            Self::Returned => Verdict::Returned,
            Self::Recovered => Verdict::Recovered,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Leak {
    pub bytes: u64,
    /// From the site outward.
    pub stack: Vec<String>,
}

/// How a trial ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seen {
    pub cause: Cause,
    /// In whole sentences.
    pub what: String,
    /// The stack of the crash, the panic or the assertion, innermost first.
    pub ended_at: Vec<String>,
    pub leaked_bytes: u64,
    /// The largest of them.
    pub leaks: Vec<Leak>,
    #[serde(rename = "unchecked_for_leaks")]
    pub is_unchecked_for_leaks: bool,
}

impl Seen {
    pub fn new(cause: Cause, what: impl Into<String>) -> Self {
        let (ended_at, leaks) = Default::default();
        Self {
            cause,
            what: what.into(),
            ended_at,
            leaked_bytes: 0,
            leaks,
            is_unchecked_for_leaks: false,
        }
    }
}

/// A trial that need not be made again.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Done {
    pub seen: Seen,
    /// That of the failed request, from the site outward.
    pub stack: Vec<String>,
    /// False if threads raced, and the request was another of the same line.
    pub is_planned_stack: bool,
    /// The one test that was run, if the command could be narrowed to it.
    pub test: Option<String>,
    pub seconds: f64,
}

/// One fault, or one doubt, by the simplest of the trials that showed it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    pub verdict: Verdict,
    #[serde(flatten)]
    pub seen: Seen,
    /// That of the failed request, from the site outward.
    pub stack: Vec<String>,
    pub covered: bool,
    pub trials: usize,
    pub replay: String,
}
