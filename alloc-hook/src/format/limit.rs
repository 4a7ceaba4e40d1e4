//! The memory limit, as `--limit` and `RETRY_COVERAGE_LIMIT` spell it.

use std::fmt;
use std::str::FromStr;

use super::{KINDS, kind_named};
use crate::Kind;

/// The most live bytes of each kind that a process may have.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limit([Option<u64>; 2]);

impl Limit {
    pub fn of(self, kind: Kind) -> Option<u64> {
        self.0[kind as usize]
    }
}

impl FromStr for Limit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const EXPECTED: &str =
            "expected a size such as 64MiB, or one for each kind, such as host=64MiB,device=1GiB";
        let size = |text: &str| parse_size::parse_size(text.trim()).ok().filter(|&size| size > 0);
        if !text.contains('=') {
            return Ok(Self([Some(size(text).ok_or(EXPECTED)?); 2]));
        }
        let mut limit = Self::default();
        for part in text.split(',') {
            let (kind, bytes) = part.split_once('=').ok_or(EXPECTED)?;
            let (kind, bytes) = kind_named(kind).zip(size(bytes)).ok_or(EXPECTED)?;
            limit.0[kind as usize] = Some(bytes);
        }
        Ok(limit)
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = KINDS.into_iter().filter_map(|kind| Some(format!("{kind}={}", self.of(kind)?)));
        formatter.write_str(&Vec::from_iter(parts).join(","))
    }
}
