//! What `retry-coverage inject` tells the recorder, and what it finds in the journals afterwards.

use std::fmt;
use std::str::FromStr;

/// The label of the stacks of covered requests that can be made to fail.
pub const INJECTABLE: &str = "\0injectable";
/// The label of the stacks of requests outside every scope of ours, which a plan may ask for.
pub const OUTSIDE: &str = "\0outside";
/// The labels of the stacks of `record_alloc` calls, which come too late to fail.
pub const TOO_LATE: &str = "\0too late";
pub const TOO_LATE_OUTSIDE: &str = "\0too late outside";
/// The labels of the stack that called `exit`.
pub const EXIT_SUCCESS: &str = "\0exit success";
pub const EXIT_FAILURE: &str = "\0exit failure";
/// The label of scopes that were entered. Those in which a request was made also have [`ASKED`].
pub const ENTERED: &str = "\0entered";
pub const ASKED: &str = "\0asked";
/// The journal's note that a request was made to fail.
pub const FIRED: &str = "a failure was injected";

/// A return address, in a form that is the same in every run of one build.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CodeAddress(u64);

impl CodeAddress {
    pub fn new(build_id: &[u8], offset: u64) -> Self {
        Self(
            build_id
                .iter()
                .fold(0_u64, |sum, &byte| sum.wrapping_mul(0x100_0000_01B3) ^ u64::from(byte))
                .wrapping_add(offset),
        )
    }
}

#[derive(Debug)]
pub struct Plan {
    /// The first hit that fails, from 1.
    pub nth: u64,
    /// How many hits fail from there on.
    pub times: u64,
    /// The calls from the allocator to the site, innermost first. With none, nothing fails, and
    /// the stacks of all covered requests are recorded.
    pub call_paths: Vec<Vec<CodeAddress>>,
    /// With `--scope`: calls in the functions that it names. A request below one counts as covered.
    /// If nothing is to fail, the stacks of all requests are recorded instead.
    pub scopes: Option<Vec<CodeAddress>>,
    /// Whether uncovered requests fail, and not covered ones. It needs `scopes`, which may be empty.
    pub is_uncovered: bool,
}

impl fmt::Display for Plan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let list = |addresses: &[CodeAddress]| {
            Vec::from_iter(addresses.iter().map(|address| format!("{:x}", address.0))).join(",")
        };
        write!(formatter, "{} {}", self.nth, self.times)?;
        self.call_paths
            .iter()
            .try_for_each(|call_path| write!(formatter, " {}", list(call_path)))?;
        self.scopes.iter().try_for_each(|scopes| write!(formatter, ";{}", list(scopes)))?;
        formatter.write_str(if self.is_uncovered { ";uncovered" } else { "" })
    }
}

impl FromStr for Plan {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let list = |word: &str| {
            let addresses = word.split_terminator(',');
            addresses.map(|address| u64::from_str_radix(address, 16).map(CodeAddress)).collect()
        };
        let mut parts = text.split(';');
        let mut words = parts.next().unwrap_or_default().split(' ');
        Ok(Self {
            nth: words.next().unwrap_or_default().parse()?,
            times: words.next().unwrap_or_default().parse()?,
            call_paths: words.map(list).collect::<Result<_, _>>()?,
            scopes: parts.next().map(list).transpose()?,
            is_uncovered: parts.next().is_some(),
        })
    }
}
