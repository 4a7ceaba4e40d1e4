//! What is known of each return address: its rule, and its name in a stack. Each is found once.

use std::num::NonZeroU64;
use std::ops::Range;

use super::rule::{self, Rule};
use crate::recorder::collections::AppendMap;
use crate::recorder::registry::{self, FrameAddress};
use crate::recorder::runtime::{guard, health};
use crate::recorder::sys::loader;

/// The second word of a key in the cache.
const RULE: u64 = 0;
const FRAME: u64 = 1;

/// Which modules a cache may know.
#[derive(Clone, Copy)]
pub enum Reach {
    Permanent,
    /// Also those from `dlopen`. Such a cache is right only until a module is unloaded.
    Loaded,
}

pub struct RuleCache {
    known: AppendMap,
    reach: Reach,
}

impl RuleCache {
    pub const fn new(reach: Reach) -> Self {
        Self { known: AppendMap::new(), reach }
    }

    /// # Safety
    /// `address` is a return address on the calling thread's stack.
    pub unsafe fn rule(&self, address: u64) -> Rule {
        if let Some(known) = self.known.get(address, RULE) {
            return Rule::unpack(known.get());
        }
        let tables = self.unwind_tables(address as usize);
        let derived = guard::run_locking(|| {
            // SAFETY: a module with a frame on this stack stays mapped.
            let rule = unsafe { derive(tables, address) }.unwrap_or(Rule::Inexpressible);
            self.keep(address, RULE, rule.pack()).and(Some(rule))
        });
        derived.unwrap_or(Rule::Inexpressible)
    }

    /// For an address that has a rule.
    pub fn frame(&self, address: u64) -> Option<FrameAddress> {
        match (self.reach, self.known.get(address, FRAME)) {
            (Reach::Permanent, _) => Some(FrameAddress(address)),
            (Reach::Loaded, Some(known)) => Some(FrameAddress(known.get())),
            (Reach::Loaded, None) => {
                let frame = registry::frame_address(address as usize)?;
                guard::run_locking(|| self.keep(address, FRAME, frame.0)).and(Some(frame))
            }
        }
    }

    fn keep(&self, address: u64, what: u64, value: u64) -> Option<()> {
        health::stop_if_full(self.known.insert(address, what, NonZeroU64::new(value)?))
    }

    fn unwind_tables(&self, address: usize) -> Option<(Range<usize>, usize)> {
        registry::unwind_tables(address).or_else(|| match self.reach {
            Reach::Permanent => None,
            Reach::Loaded => guard::run(|| loader::holding(address, |it| it.unwind_tables())?),
        })
    }
}

/// # Safety
/// The segment of `tables` is mapped.
unsafe fn derive(tables: Option<(Range<usize>, usize)>, address: u64) -> Option<Rule> {
    let (segment, index) = tables?;
    // SAFETY: the caller's promise, and the segment is read-only.
    let bytes = unsafe { std::slice::from_raw_parts(segment.start as *const u8, segment.len()) };
    rule::derive(bytes, segment.start as u64, index as u64, address)
}
