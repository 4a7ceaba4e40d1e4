//! What `retry-coverage inject` tells the recorder, and what it finds in the journals afterwards.

use std::fmt;
use std::str::FromStr;

use super::damage::Damage;

/// The label of the stacks of covered requests that can be made to fail.
pub const INJECTABLE: &str = "\0injectable";
/// The same for requests outside every scope of ours.
pub const OUTSIDE: &str = "\0outside";
/// The labels of the stacks of `record_alloc` calls, which come too late to fail.
pub const TOO_LATE: &str = "\0too late";
pub const TOO_LATE_OUTSIDE: &str = "\0too late outside";
/// The label of the other `record_alloc` calls, whose blocks a trial may leak.
pub const REPORTED: &str = "\0reported";
/// With the status behind it, the label of the stack that called `exit`.
pub const EXIT: &str = "\0exit ";
/// The label of scopes that were entered. Those in which a request was made also have [`ASKED`].
pub const ENTERED: &str = "\0entered";
pub const ASKED: &str = "\0asked";
/// The journal's note that a request was made to fail.
pub const FIRED: &str = "a failure was injected";

/// A return address, in a form that is the same in every run of one build.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CodeAddress(pub(super) u64);

impl CodeAddress {
    pub fn new(build_id: &[u8], offset: u64) -> Self {
        let mix = |sum: u64, &byte: &u8| sum.wrapping_mul(0x100_0000_01B3) ^ u64::from(byte);
        Self(build_id.iter().fold(0, mix)).plus(offset)
    }

    #[must_use]
    pub fn plus(self, offset: u64) -> Self {
        Self(self.0.wrapping_add(offset))
    }
}

/// A hash of return addresses in their order, which can be extended by one at a time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallPath {
    length: usize,
    hash: u64,
}

impl CallPath {
    pub fn of(addresses: &[CodeAddress]) -> Self {
        addresses.iter().fold(Self::default(), |path, &address| path.then(address))
    }

    #[must_use]
    pub fn then(self, address: CodeAddress) -> Self {
        let product = u128::from(self.hash ^ address.0) * 0x9E37_79B9_7F4A_7C15;
        Self { length: self.length + 1, hash: (product ^ product >> 64) as u64 }
    }

    pub fn number(self) -> u64 {
        self.hash
    }

    /// A path starts at the call into the recorder, so it can only match at the inner end of a stack.
    pub fn is_in(self, stack: &[CodeAddress]) -> bool {
        stack.windows(self.length.max(1)).any(|frames| Self::of(frames) == self)
    }
}

#[derive(Clone, Debug)]
pub enum Plan {
    /// Nothing fails, and the stack of each request that could is recorded under one of the labels above.
    List,
    /// Nothing fails.
    Control,
    Fail(Failure),
    /// Nothing changes, and the journal gets the bytes that are read and the sizes that follow.
    Trace,
    /// `None` for a control run.
    Damage(Option<Damage>),
}

/// Which requests of each process fail.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// The first hit that fails, from 1.
    pub nth: u64,
    /// How many hits fail from there on.
    pub times: u64,
    /// Whether the hits are inside a scope of ours, or outside all.
    pub is_in_scope: bool,
    /// A request is a hit if its stack starts with one of these.
    pub call_paths: Vec<CallPath>,
}

/// One word that needs no quotes in a shell, since a replay line holds it.
impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}.{}", self.nth, self.times, u8::from(self.is_in_scope))?;
        let path = |CallPath { length, hash }: &_| write!(formatter, ".{length}-{hash:x}");
        self.call_paths.iter().try_for_each(path)
    }
}

impl FromStr for Failure {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let path = |word: &str| {
            let (length, hash) = word.split_once('-')?;
            Some(CallPath {
                length: length.parse().ok()?,
                hash: u64::from_str_radix(hash, 16).ok()?,
            })
        };
        let parse = |mut words: std::str::Split<'_, char>| {
            let mut number = || words.next()?.parse::<u64>().ok();
            let (nth, times, is_in_scope) = (number()?, number()?, number()? == 1);
            Some(Self {
                nth,
                times,
                is_in_scope,
                call_paths: words.map(path).collect::<Option<_>>()?,
            })
        };
        parse(text.split('.')).ok_or("expected the word from a replay line that `inject` printed")
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::List => formatter.write_str("list"),
            Self::Control => formatter.write_str("control"),
            Self::Fail(failure) => failure.fmt(formatter),
            Self::Trace => formatter.write_str("trace"),
            Self::Damage(None) => formatter.write_str("intact"),
            Self::Damage(Some(damage)) => damage.fmt(formatter),
        }
    }
}

impl FromStr for Plan {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "list" => Ok(Self::List),
            "control" => Ok(Self::Control),
            "trace" => Ok(Self::Trace),
            "intact" => Ok(Self::Damage(None)),
            _ => text.parse().map(Self::Fail).or_else(|_| Ok(Self::Damage(Some(text.parse()?)))),
        }
    }
}
