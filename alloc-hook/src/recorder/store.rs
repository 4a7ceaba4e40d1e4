//! What all threads share: the numbering of stacks, scopes, names and keys, and the journal.
//!
//! Each thing is written to the journal when it gets its number. Finding a number takes no
//! lock, and giving one does.

use std::collections::BTreeMap;
use std::num::NonZeroU64;
use std::sync::{Mutex, MutexGuard};

use foldhash::fast::FixedState;

use super::journal_file::JournalFile;
use super::modules::{self, FrameAddress};
use super::shared_map::SharedMap;
use super::thread::{self, Table};
use super::{mode, trouble};
use crate::Kind;
use crate::ambient::{NameId, ScopeOrigin};
use crate::data::journal::{Key, Loss, Module, Node, NodeId, Record, Scope, ScopeId, Subject};

pub(super) const KEY_BITS: u32 = 22;
pub(super) const NAME_BITS: u32 = 20;
const MOST_NODES: u32 = 1 << 25;

/// Numbers a kind, subject and label: the unit that counters are kept for. Never zero.
#[derive(Clone, Copy)]
pub(super) struct KeyId(pub u32);

/// (caller's node, frame) → node. Stacks are paths in this tree.
static NODES: SharedMap = SharedMap::new();
static SCOPES: SharedMap = SharedMap::new();
static MODULES: SharedMap = SharedMap::new();
static KEYS: SharedMap = SharedMap::new();
static STORE: Mutex<Option<Store>> = Mutex::new(None);

pub(super) struct Store {
    pub journal: JournalFile,
    names: std::collections::HashMap<Box<str>, NameId, FixedState>,
    nodes: u32,
    scopes: u32,
    modules: u32,
    /// Key `n` is at `n - 1`.
    pub keys: Vec<Key>,
    /// Key → the count and bytes to take off its total.
    pub retracted: BTreeMap<u32, (u64, u64)>,
    pub tables: Vec<&'static Table>,
    idle_tables: Vec<&'static Table>,
}

/// Opens the store over a journal that already lists this many modules.
pub(super) fn open(journal: JournalFile, modules: u32) {
    let store = Store {
        journal,
        names: Default::default(),
        nodes: 0,
        scopes: 0,
        modules,
        keys: Vec::new(),
        retracted: BTreeMap::new(),
        tables: Vec::new(),
        idle_tables: Vec::new(),
    };
    if let Ok(mut slot) = STORE.lock() {
        *slot = Some(store);
    }
}

/// Runs `work` under the lock. `None` if the store is closed, or if this thread is already in
/// the recorder (a signal handler interrupted it) and may hold the lock.
pub(super) fn with<T>(work: impl FnOnce(&mut Store) -> Option<T>) -> Option<T> {
    locked(|| STORE.lock().ok(), work)
}

/// Like [`with`], but gives up instead of waiting.
pub(super) fn with_if_free<T>(work: impl FnOnce(&mut Store) -> Option<T>) -> Option<T> {
    locked(|| STORE.try_lock().ok(), work)
}

fn locked<T>(
    lock: fn() -> Option<MutexGuard<'static, Option<Store>>>,
    work: impl FnOnce(&mut Store) -> Option<T>,
) -> Option<T> {
    if thread::is_busy() {
        return None;
    }
    thread::busy(|| work(lock()?.as_mut()?))
}

/// Takes the store away for good, unless a thread holds the lock.
pub(super) fn try_close() -> Option<Store> {
    STORE.try_lock().ok()?.take()
}

/// The number of a key in `map`, which `make` gives and journals on first sight.
#[inline(always)]
fn number(
    map: &SharedMap,
    (first, second): (u64, u64),
    make: impl FnOnce(&mut Store) -> Option<u32>,
) -> Option<u32> {
    match map.get(first, second) {
        Some(known) => Some(known.get() as u32),
        None => first_sight(map, (first, second), make),
    }
}

#[cold]
fn first_sight(
    map: &SharedMap,
    key: (u64, u64),
    make: impl FnOnce(&mut Store) -> Option<u32>,
) -> Option<u32> {
    with(|store| store.number(map, key, make))
}

#[inline(always)]
pub(super) fn key(kind: Kind, subject: Subject, label: NameId) -> Option<KeyId> {
    let (tag, first, second) = subject.to_parts();
    let words = (
        u64::from(label.0) << 16 | (kind as u64) << 8 | u64::from(tag),
        u64::from(second) << 32 | u64::from(first),
    );
    let make = |store: &mut Store| {
        let key = Key { kind, subject, label: label.0 };
        let id = next(store.keys.len() as u32, 1 << KEY_BITS)?;
        trouble::room(store.keys.try_reserve(1))?;
        store.write(&Record::Key(key))?;
        store.keys.push(key);
        Some(id)
    };
    Some(KeyId(number(&KEYS, words, make)?))
}

pub(super) fn scope(ScopeOrigin { location, step }: ScopeOrigin) -> Option<ScopeId> {
    let words = (std::ptr::from_ref(location) as u64, step as usize as u64);
    let make = |store: &mut Store| {
        let (step, file) = (step().to_owned(), location.file().to_owned());
        store.write(&Record::Scope(Scope { step, file, line: location.line() }))?;
        store.scopes += 1;
        Some(store.scopes)
    };
    number(&SCOPES, words, make).map(ScopeId)
}

/// The number of the module with this fingerprint.
pub(super) fn module(fingerprint: u64, describe: impl FnOnce() -> Module) -> Option<u32> {
    number(&MODULES, (fingerprint, 0), |store| store.add_module(describe()))
}

/// The node of a stack, given innermost frame first.
pub(super) fn stack(mut frames: &[FrameAddress]) -> Option<NodeId> {
    let mut node = 0;
    while let Some((outermost, inner)) = frames.split_last() {
        let Some(known) = NODES.get(node.into(), outermost.0) else {
            return with(|store| store.add_nodes(node, frames));
        };
        (node, frames) = (known.get() as u32, inner);
    }
    Some(NodeId(node))
}

/// The number of a label or a test's name.
pub(crate) fn intern(name: &str) -> NameId {
    if name.is_empty() || !mode::get().is_recording() {
        return NameId::NONE;
    }
    with(|store| store.intern(name)).unwrap_or_default()
}

fn next(last: u32, limit: u32) -> Option<u32> {
    if last + 1 >= limit {
        trouble::stop(Loss::TooMany, format_args!("the recorder's tables are full"));
        return None;
    }
    Some(last + 1)
}

impl Store {
    pub fn write(&mut self, record: &Record) -> Option<()> {
        self.journal
            .append(record)
            .map_err(|error| trouble::journal_failed(self.journal.path(), &error))
            .ok()
    }

    fn number(
        &mut self,
        map: &SharedMap,
        (first, second): (u64, u64),
        make: impl FnOnce(&mut Self) -> Option<u32>,
    ) -> Option<u32> {
        if let Some(raced) = map.get(first, second) {
            return Some(raced.get() as u32);
        }
        let id = make(self)?;
        map.insert(self, first, second, NonZeroU64::new(id.into())?)?;
        Some(id)
    }

    fn add_nodes(&mut self, mut parent: u32, frames: &[FrameAddress]) -> Option<NodeId> {
        for &frame in frames.iter().rev() {
            parent = self.number(&NODES, (parent.into(), frame.0), |store| {
                let (module, offset) = modules::locate(frame);
                store.nodes = next(store.nodes, MOST_NODES)?;
                store.write(&Record::Node(Node { parent: NodeId(parent), module, offset }))?;
                Some(store.nodes)
            })?;
        }
        Some(NodeId(parent))
    }

    fn add_module(&mut self, module: Module) -> Option<u32> {
        self.write(&Record::Module(module))?;
        self.modules += 1;
        Some(self.modules)
    }

    fn intern(&mut self, name: &str) -> Option<NameId> {
        if let Some(&known) = self.names.get(name) {
            return Some(known);
        }
        let id = NameId(next(self.names.len() as u32, 1 << NAME_BITS)?);
        trouble::room(self.names.try_reserve(1))?;
        self.write(&Record::Name(name.to_owned()))?;
        self.names.insert(name.into(), id);
        Some(id)
    }

    pub fn name_count(&self) -> u32 {
        self.names.len() as u32
    }

    pub fn take_table(&mut self) -> Option<&'static Table> {
        self.idle_tables.pop().or_else(|| {
            let table = &*Box::leak(Box::new(Table::new(self.tables.len() as u32)?));
            self.tables.push(table);
            Some(table)
        })
    }

    pub fn return_table(&mut self, table: &'static Table) {
        self.idle_tables.push(table);
    }
}
