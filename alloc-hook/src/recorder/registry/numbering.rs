//! Finding a thing's number without a lock, and asking the writer for one on first sight.

use std::hash::BuildHasher;
use std::io;
use std::num::NonZeroU64;
use std::ops::Range;
use std::path::PathBuf;

use super::command;
use super::frame_address::FrameAddress;
use super::journal_file::JournalFile;
use super::permanent::PermanentModules;
use super::tag::{Cover, Meaning, Tag};
use super::writer::{KeyId, Writer};
use crate::Kind;
use crate::ambient::{NameId, ScopeOrigin};
use crate::format::journal::{
    Hosted, Key, Loop, Node, NodeId, Note, Record, ScopeId, Subject, Thread,
};
use crate::preloaded::IS_LIBRARY;
use crate::preloaded::Remedy;
use crate::recorder::collections::AppendMap;
use crate::recorder::runtime::mode::{self, Restart};
use crate::recorder::runtime::{Lock, Renewable, guard, health};
use crate::recorder::sys::fork_gate::ForkGate;
use crate::recorder::sys::loader;

struct Registry {
    /// (caller's node, frame) → node. Stacks are paths in this tree.
    nodes: Renewable<AppendMap>,
    scopes: AppendMap,
    covers: AppendMap,
    modules: AppendMap,
    keys: Renewable<AppendMap>,
    /// The names that threads have had.
    threads: AppendMap,
    permanent: PermanentModules,
    /// `Some` from [`open`] to [`close`].
    writer: Lock<Option<Writer>>,
}

/// The maps last as long as the process. They are read without a lock, and added to under the
/// writer's, so that each thing gets one number.
static REGISTRY: Registry = Registry {
    nodes: Renewable::new(AppendMap::new()),
    scopes: AppendMap::new(),
    covers: AppendMap::new(),
    modules: AppendMap::new(),
    keys: Renewable::new(AppendMap::new()),
    threads: AppendMap::new(),
    permanent: PermanentModules::new(),
    writer: Lock::new(None),
};

/// Keeps forks away from the writer, which a child goes on with.
pub static FORKS: ForkGate = ForkGate::new();

fn create(path: PathBuf, about: impl IntoIterator<Item = Record>) -> io::Result<JournalFile> {
    let (mut journal, losses) = JournalFile::create(path)?;
    health::keep_losses_in(losses);
    about.into_iter().try_for_each(|record| journal.append(&record))?;
    Ok(journal)
}

/// Starts a journal at `path`, with what is known `about` the process, and its permanent modules.
pub fn open(path: PathBuf, about: impl IntoIterator<Item = Record>) -> io::Result<()> {
    let mut writer = Writer::new(create(path, about)?);
    let full = || io::Error::from(io::ErrorKind::StorageFull);
    for module in REGISTRY.permanent.read() {
        writer.add_module(module).ok_or_else(full)?;
    }
    let ours = REGISTRY.permanent.locate(loader::our_address()).filter(|_| !IS_LIBRARY);
    if let Some((module @ 2.., _)) = ours {
        writer.write(&Record::Hosted(Hosted { module })).ok_or_else(full)?;
    }
    REGISTRY.writer.with_timeout(|place| place.replace(writer));
    Ok(())
}

/// Like [`open`], in a forked child.
pub fn reopen(
    restart: &Restart,
    path: PathBuf,
    about: impl IntoIterator<Item = Record>,
) -> io::Result<()> {
    REGISTRY.nodes.renew(restart, AppendMap::new());
    REGISTRY.keys.renew(restart, AppendMap::new());
    let journal = create(path, about)?;
    let moved = REGISTRY.writer.with_timeout(|writer| Some(writer.as_mut()?.move_to(journal)));
    moved.unwrap_or_else(|| Err(io::ErrorKind::NotFound.into()))
}

/// Whether no thread is writing.
pub fn is_idle() -> bool {
    REGISTRY.writer.is_free()
}

/// Takes the writer away for good.
pub fn close() -> Option<Writer> {
    REGISTRY.writer.with_timeout(Option::take)
}

/// Runs `work` under the writer's lock.
pub fn with_writer<T>(work: impl FnOnce(&mut Writer) -> Option<T>) -> Option<T> {
    FORKS.pass(|| REGISTRY.writer.with(|writer| work(writer.as_mut()?)))
}

/// Like [`with_writer`], under the reentrancy guard and with a bounded wait.
#[cfg(retry_coverage_preload)]
pub fn with_writer_in_time<T>(work: impl FnOnce(&mut Writer) -> Option<T>) -> Option<T> {
    REGISTRY.writer.with_timeout(|writer| work(writer.as_mut()?))
}

/// Marks the data incomplete, for the reason that `message` gives.
pub fn admit(kind: Kind, message: &str) {
    with_writer(|writer| writer.write(&Record::Note(Note::loss(kind, message.to_owned()))));
}

/// For a record that can be done without: it is dropped if another thread is writing.
pub fn write_if_free(record: &Record) {
    FORKS.pass(|| REGISTRY.writer.with_if_free(|writer| writer.as_mut()?.write(record)));
}

/// The number that `map` has for two words. `add` gives it on first sight.
#[inline]
fn number(
    map: &AppendMap,
    words: (u64, u64),
    add: impl FnOnce(&mut Writer) -> Option<u32>,
) -> Option<u32> {
    match map.get(words.0, words.1) {
        Some(known) => Some(known.get() as u32),
        None => first_sight(map, words, add),
    }
}

#[cold]
fn first_sight(
    map: &AppendMap,
    words: (u64, u64),
    add: impl FnOnce(&mut Writer) -> Option<u32>,
) -> Option<u32> {
    with_writer(|writer| number_locked(writer, map, words, add))
}

fn number_locked(
    writer: &mut Writer,
    map: &AppendMap,
    (first, second): (u64, u64),
    add: impl FnOnce(&mut Writer) -> Option<u32>,
) -> Option<u32> {
    if let Some(raced) = map.get(first, second) {
        return Some(raced.get() as u32);
    }
    let id = add(writer)?;
    health::stop_if_full(map.insert(first, second, NonZeroU64::new(id.into())?))?;
    Some(id)
}

/// The key of a subject other than covered requests.
#[inline]
pub fn key(kind: Kind, subject: Subject, label: NameId) -> Option<KeyId> {
    let (tag, first, second) = subject.to_parts();
    let words = (
        u64::from(label.0) << 16 | (kind as u64) << 8 | u64::from(tag),
        u64::from(second) << 32 | u64::from(first),
    );
    let add = |writer: &mut Writer| writer.add_key(Key { kind, subject, label: label.0 });
    Some(KeyId(number(&REGISTRY.keys, words, add)?))
}

/// The key of the requests that have this stack and this tag.
pub fn stack_key(stack: NodeId, tag: Tag) -> Option<KeyId> {
    match tag.meaning() {
        Meaning::Uncovered(kind, label) => key(kind, Subject::Stack(stack), label),
        Meaning::Covered(cover) => {
            // No other key has zero for its first word.
            let words = (0, u64::from(cover) << 32 | u64::from(stack.0));
            number(&REGISTRY.keys, words, |writer| writer.add_covered_key(stack, cover)).map(KeyId)
        }
    }
}

pub fn covered_tag(cover: Cover) -> Option<Tag> {
    let Cover { kind, label, scope, outer } = cover;
    let scopes = u64::from(outer.map_or(0, |outer| outer.0)) << 32 | u64::from(scope.0);
    let words = (Tag::uncovered(kind, label).0.into(), scopes);
    number(&REGISTRY.covers, words, |writer| writer.add_cover(cover)).map(Tag::covered)
}

pub fn scope(origin: ScopeOrigin) -> Option<ScopeId> {
    let words = (origin.constant as u64, origin.describe as usize as u64);
    let add = |writer: &mut Writer| {
        let place = origin.place();
        let scope = writer.add_scope(place.into())?;
        if place.remedy != Remedy::Unknown {
            writer
                .write(&Record::Loop(Loop { scope, can_split: place.remedy == Remedy::Splits }))?;
        }
        Some(scope)
    };
    number(&REGISTRY.scopes, words, add).map(ScopeId)
}

/// The node of a stack, given innermost frame first.
pub fn stack(mut frames: &[FrameAddress]) -> Option<NodeId> {
    let mut node = 0;
    while let Some((outermost, inner)) = frames.split_last() {
        let Some(known) = REGISTRY.nodes.get(node.into(), outermost.0) else {
            return with_writer(|writer| add_nodes(writer, node, frames));
        };
        (node, frames) = (known.get() as u32, inner);
    }
    Some(NodeId(node))
}

fn add_nodes(writer: &mut Writer, mut parent: u32, frames: &[FrameAddress]) -> Option<NodeId> {
    for &frame in frames.iter().rev() {
        parent = number_locked(writer, &REGISTRY.nodes, (parent.into(), frame.0), |writer| {
            let (module, offset) = frame.locate(&REGISTRY.permanent);
            writer.add_node(Node { parent: NodeId(parent), module, offset })
        })?;
    }
    Some(NodeId(parent))
}

/// Names a return address on the calling thread's stack. Asks the loader, so hold no lock.
pub fn frame_address(address: usize) -> Option<FrameAddress> {
    if REGISTRY.permanent.locate(address).is_some() {
        return Some(FrameAddress(address as u64));
    }
    let found = guard::run(|| Some(loader::holding(address, |it| (it.bias, it.describe()))))?;
    let Some((bias, module)) = found else { return Some(FrameAddress::UNKNOWN) };
    let fingerprint = foldhash::quality::FixedState::default().hash_one(&module);
    if REGISTRY.modules.get(fingerprint, 0).is_none() {
        guard::run(|| command::hand_over(module.path.as_ref(), module.path.as_ref()));
    }
    let number = number(&REGISTRY.modules, (fingerprint, 0), |writer| writer.add_module(module))?;
    Some(FrameAddress::numbered(number, (address - bias) as u64))
}

#[cfg(all(retry_coverage_preload, any(target_arch = "x86_64", target_arch = "aarch64")))]
pub fn is_permanent(address: usize) -> bool {
    REGISTRY.permanent.locate(address).is_some()
}

/// For an address in a permanent module: the segment with its unwind tables, and their index.
#[cfg_attr(not(any(target_arch = "x86_64", target_arch = "aarch64")), expect(dead_code))]
pub fn unwind_tables(address: usize) -> Option<(Range<usize>, usize)> {
    REGISTRY.permanent.unwind_tables(address)
}

/// The number of a label or a test's name.
pub fn intern(name: &str) -> NameId {
    if name.is_empty() || !mode::get().is_recording() {
        return NameId::NONE;
    }
    with_writer(|writer| writer.intern(name)).unwrap_or_default()
}

/// Like [`intern`]. The journal also says, once for each name, that such a thread has run.
pub fn name_thread(name: &str, is_test: bool) -> NameId {
    let id = intern(name);
    let note = |writer: &mut Writer| {
        writer.write(&Record::Thread(Thread { name: id.0, is_test })).and(Some(1))
    };
    number(&REGISTRY.threads, (id.0.into(), 0), note);
    id
}
