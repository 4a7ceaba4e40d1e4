//! Giving out numbers, each as its record goes into the journal.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::fast::FixedState;

use super::journal_file::JournalFile;
use super::tag::Cover;
use crate::ambient::NameId;
use crate::format::journal::{Key, Loss, Module, Node, NodeId, Record, Scope, Subject};
use crate::preloaded::IS_LIBRARY;
use crate::recorder::runtime::health;

pub const KEY_BITS: u32 = 22;
pub const NAME_BITS: u32 = 20;
const MOST_NODES: u32 = 1 << 25;

/// Numbers a kind, subject and label: the unit that counters are kept for. Never zero.
#[derive(Clone, Copy)]
pub struct KeyId(pub u32);

/// The journal, and how many of each thing it holds. A method that gives `None` has stopped the
/// recorder.
pub struct Writer {
    journal: JournalFile,
    names: HashMap<Box<str>, NameId, FixedState>,
    nodes: u32,
    scopes: u32,
    modules: u32,
    /// Key `n` is at `n - 1`.
    keys: Vec<Key>,
    /// Numbered like keys. The journal has them only as parts of keys.
    covers: Vec<Cover>,
    /// The records that a forked child's journal starts with.
    bequest: Vec<u8>,
}

/// How many keys the ancestors of a forked child had. Written as its recording starts.
static INHERITED_KEYS: AtomicU32 = AtomicU32::new(0);

/// A block holds its key's number plus this, so that one from before a fork is told apart.
#[inline(always)]
pub fn inherited_keys() -> u32 {
    if IS_LIBRARY { INHERITED_KEYS.load(Relaxed) } else { 0 }
}

impl Writer {
    pub(super) fn new(journal: JournalFile) -> Self {
        Self {
            journal,
            names: HashMap::default(),
            nodes: 0,
            scopes: 0,
            modules: 0,
            keys: Vec::new(),
            covers: Vec::new(),
            bequest: Vec::new(),
        }
    }

    /// Goes on in a forked child's journal, with no stacks and no keys.
    pub(super) fn move_to(&mut self, mut journal: JournalFile) -> io::Result<()> {
        journal.append_encoded(|bytes| bytes.extend(&self.bequest))?;
        INHERITED_KEYS.fetch_add(self.keys.len() as u32, Relaxed);
        (self.journal, self.nodes, self.keys) = (journal, 0, Vec::new());
        Ok(())
    }

    pub fn path(&self) -> &Path {
        self.journal.path()
    }

    pub fn keys(&self) -> &[Key] {
        &self.keys
    }

    pub fn name_count(&self) -> u32 {
        self.names.len() as u32
    }

    pub fn write(&mut self, record: &Record) -> Option<()> {
        use Record::{Loop, Module, Name, Scope, Thread};
        if IS_LIBRARY && matches!(record, Module(_) | Name(_) | Scope(_) | Loop(_) | Thread(_)) {
            record.encode(&mut self.bequest);
        }
        self.journal
            .append(record)
            .map_err(|error| health::journal_failed(self.path(), &error))
            .ok()
    }

    pub(super) fn add_key(&mut self, key: Key) -> Option<u32> {
        let id = next(self.keys.len() as u32, (1 << KEY_BITS) - inherited_keys())?;
        health::stop_if_full(self.keys.try_reserve(1))?;
        self.write(&Record::Key(key))?;
        self.keys.push(key);
        Some(id)
    }

    pub(super) fn add_cover(&mut self, cover: Cover) -> Option<u32> {
        let id = next(self.covers.len() as u32, 1 << KEY_BITS)?;
        health::stop_if_full(self.covers.try_reserve(1))?;
        self.covers.push(cover);
        Some(id)
    }

    pub(super) fn add_covered_key(&mut self, stack: NodeId, cover: u32) -> Option<u32> {
        let Cover { kind, label, scope, outer } = self.covers[cover as usize - 1];
        self.add_key(Key {
            kind,
            subject: Subject::Covered { stack, scope, outer },
            label: label.0,
        })
    }

    pub(super) fn add_scope(&mut self, scope: Scope) -> Option<u32> {
        self.write(&Record::Scope(scope))?;
        self.scopes += 1;
        Some(self.scopes)
    }

    pub(super) fn add_node(&mut self, node: Node) -> Option<u32> {
        self.nodes = next(self.nodes, MOST_NODES)?;
        self.write(&Record::Node(node))?;
        Some(self.nodes)
    }

    pub(super) fn add_module(&mut self, module: Module) -> Option<u32> {
        self.write(&Record::Module(module))?;
        self.modules += 1;
        Some(self.modules)
    }

    pub(super) fn intern(&mut self, name: &str) -> Option<NameId> {
        if let Some(&known) = self.names.get(name) {
            return Some(known);
        }
        let id = NameId(next(self.name_count(), 1 << NAME_BITS)?);
        health::stop_if_full(self.names.try_reserve(1))?;
        self.write(&Record::Name(name.to_owned()))?;
        self.names.insert(name.into(), id);
        Some(id)
    }
}

fn next(last: u32, limit: u32) -> Option<u32> {
    if last + 1 >= limit {
        health::stop(Loss::TooMany, format_args!("the recorder's tables are full"));
        return None;
    }
    Some(last + 1)
}
