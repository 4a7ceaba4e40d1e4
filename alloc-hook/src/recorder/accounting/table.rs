//! Tables of counters, one for each running thread.

use std::collections::BTreeMap;

use super::counter::Counter;
use super::pending::Pending;
use crate::Kind;
use crate::recorder::collections::{CHUNK, SparseArray};
use crate::recorder::registry::{KEY_BITS, KeyId};
use crate::recorder::runtime::{Lock, guard, health};
use crate::recorder::sys::thread::ExitHook;

/// The counters of one running thread. When it ends, the next new thread takes the table over
/// and counts on, so memory follows the most threads alive at once.
#[repr(align(64))]
pub struct Table {
    pub index: u32,
    counters: Box<SparseArray<Counter, { (1 << KEY_BITS) / CHUNK }>>,
    pending: [Pending; 2],
}

impl Table {
    fn new(index: u32) -> Option<Self> {
        let counters = SparseArray::boxed().or_else(health::out_of_memory)?;
        Some(Self { index, counters, pending: Default::default() })
    }

    #[inline(always)]
    pub fn counter(&self, key: KeyId) -> Option<&Counter> {
        match self.counters.get(key.0) {
            Some(counter) => Some(counter),
            None => self.new_counter(key),
        }
    }

    #[cold]
    fn new_counter(&self, key: KeyId) -> Option<&Counter> {
        guard::run(|| self.counters.make(key.0))
    }

    #[inline(always)]
    pub fn counter_if_used(&self, key: KeyId) -> Option<&Counter> {
        self.counters.get(key.0)
    }

    #[inline(always)]
    pub fn pending(&self, kind: Kind) -> &Pending {
        &self.pending[kind as usize]
    }
}

/// What a key's total is made of.
pub struct TableList {
    pub all: Vec<&'static Table>,
    idle: Vec<&'static Table>,
    /// Key → the count and bytes to take off its total.
    pub retracted: BTreeMap<u32, (u64, u64)>,
}

pub struct Tables {
    pub list: Lock<TableList>,
    /// Tells a thread when to give its table back.
    pub thread_exit: ExitHook,
}

impl Tables {
    pub const fn new() -> Self {
        let list = TableList { all: Vec::new(), idle: Vec::new(), retracted: BTreeMap::new() };
        Self { list: Lock::new(list), thread_exit: ExitHook::new() }
    }

    /// A table for the calling thread.
    pub fn take(&self) -> Option<&'static Table> {
        self.list.with(|list| {
            self.thread_exit.arm();
            list.idle.pop().or_else(|| {
                let table = &*Box::leak(Box::new(Table::new(list.all.len() as u32)?));
                list.all.push(table);
                Some(table)
            })
        })
    }

    pub fn give_back(&self, table: &'static Table) {
        self.list.with(|list| {
            list.idle.push(table);
            Some(())
        });
    }
}
