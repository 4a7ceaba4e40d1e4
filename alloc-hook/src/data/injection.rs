//! What `retry-coverage inject` tells the recorder, and what it finds in the journals afterwards.

use std::fmt;
use std::str::FromStr;

/// The label of the stacks of covered requests that can be made to fail.
pub const INJECTABLE: &str = "\0injectable";
/// The label of the stacks of covered `record_alloc` calls, which come too late to fail.
pub const TOO_LATE: &str = "\0too late";
/// The label of scopes that were entered. Those in which a request was made also have [`ASKED`].
pub const ENTERED: &str = "\0entered";
pub const ASKED: &str = "\0asked";
/// The journal's note that a request was made to fail.
pub const FIRED: &str = "a failure was injected";

/// A return address, in a form that is the same in every run of one build.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark(u64);

impl Mark {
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
    /// The ways from the allocator to the site, innermost first. With none, nothing fails, and
    /// the stacks of all covered requests are recorded.
    pub routes: Vec<Vec<Mark>>,
}

impl fmt::Display for Plan {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.nth, self.times)?;
        self.routes.iter().try_for_each(|route| {
            let marks: Vec<_> = route.iter().map(|mark| format!("{:x}", mark.0)).collect();
            write!(formatter, " {}", marks.join(","))
        })
    }
}

impl FromStr for Plan {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut words = text.split(' ');
        let (nth, times) =
            (words.next().unwrap_or_default().parse()?, words.next().unwrap_or_default().parse()?);
        let route = |word: &str| {
            word.split(',').map(|mark| u64::from_str_radix(mark, 16).map(Mark)).collect()
        };
        Ok(Self { nth, times, routes: words.map(route).collect::<Result<_, _>>()? })
    }
}
