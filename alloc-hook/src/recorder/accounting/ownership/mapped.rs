//! The owners of anonymous mappings.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64};

use super::owner::Owner;
use crate::recorder::runtime::Lock;

#[derive(Clone, Copy)]
pub struct Mapping {
    pub end: usize,
    pub owner: Owner,
    pub charged: usize,
    /// It is a request once it has a page.
    pub was_counted: bool,
}

pub struct Mappings {
    pub by_start: Lock<BTreeMap<usize, Mapping>>,
    pub has_any: AtomicBool,
    /// When all of their pages may next be counted.
    pub next_micros: AtomicU64,
}

impl Mappings {
    pub const fn new() -> Self {
        let by_start = Lock::new(BTreeMap::new());
        Self { by_start, has_any: AtomicBool::new(false), next_micros: AtomicU64::new(0) }
    }
}
