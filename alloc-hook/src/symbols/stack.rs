//! A recorded stack as its row shows it.

use std::sync::LazyLock;

use super::failure::on_failure;
use super::{NodeSymbols, Role, Symbol, iterators};
use crate::format::frame::{CUT, SEPARATOR, UNKNOWN};
use crate::format::journal::{Journal, NodeId};
use crate::format::row::OnFailure;
use crate::format::{limits, runtimes};

/// When a process's stacks take more text than this, those of small requests are abridged.
const BULKY: usize = 64_000_000;
pub(super) const SMALL: u64 = 1024;
const INNERMOST: usize = 8;
const LEFT_OUT: &str = "[frames left out]";
static SPAWNED: LazyLock<Symbol> = LazyLock::new(|| Symbol::without_place(runtimes::JOB));

pub struct Stack<'a> {
    /// The program's frames, after the one call into std or the runtime that allocated. `None`
    /// stands for frames that were left out.
    frames: Vec<Option<&'a Symbol>>,
    pub on_failure: OnFailure,
    /// Whether it is a thread's table of TLS, which glibc keeps for the next thread.
    pub(super) is_kept_by_glibc: bool,
}

impl<'a> Stack<'a> {
    pub fn of(journal: &Journal, nodes: &[NodeSymbols<'a>], leaf: NodeId) -> Self {
        let all: Vec<&Symbol> = journal.stack(leaf).flat_map(|(node, _)| nodes[node]).collect();
        let all = without_recorder(&all);
        let harness = all.iter().rposition(|symbol| symbol.role == Role::Harness);
        let all = &all[..harness.map_or(all.len(), |at| at + 1)];
        let mut in_c = all.iter().take_while(|it| matches!(it.role, Role::Malloc | Role::CRuntime));
        let is_kept_by_glibc = in_c.any(|it| it.text.starts_with("pthread_create "));
        Self { on_failure: on_failure(all), is_kept_by_glibc, ..Self::of_frames(shown(all)) }
    }

    pub fn of_frames(frames: impl IntoIterator<Item = &'a Symbol>) -> Self {
        let frames = frames.into_iter().map(Some).collect();
        Self { frames, on_failure: OnFailure::Unknown, is_kept_by_glibc: false }
    }

    pub fn text(&self) -> String {
        let texts = || self.frames.iter().map(|frame| frame.map_or(LEFT_OUT, |frame| &frame.text));
        let length: usize = texts().map(|frame| frame.len() + SEPARATOR.len()).sum();
        let mut text = String::with_capacity(length.min(limits::ROW_BYTES));
        for (index, frame) in texts().enumerate() {
            text += if index == 0 { "" } else { SEPARATOR };
            if index + 1 >= limits::FRAMES || text.len() + frame.len() > limits::ROW_BYTES / 4 {
                return text + CUT;
            }
            text += frame;
        }
        if text.is_empty() { UNKNOWN.to_owned() } else { text }
    }

    /// Whether std was printing a panic, an allocation failure or a backtrace.
    pub(super) fn is_report(&self) -> bool {
        self.frames.iter().flatten().any(|frame| frame.is_reporter)
    }

    /// The frame at a place in its text.
    pub fn frame(&self, depth: usize) -> Option<&'a Symbol> {
        *self.frames.get(depth)?
    }

    /// The innermost frame of the workspace, and that of each dependency. One of them is the site,
    /// whichever crates count as own. An engine's allocation layer is a package of its own here.
    pub(super) fn innermost_of_each_package(&self) -> Vec<&'a Symbol> {
        let mut found: Vec<&Symbol> = Vec::new();
        for &frame in
            self.frames.iter().flatten().filter(|it| it.has_file && it.role == Role::Program)
        {
            let part = (&frame.package, frame.allocates_for_caller);
            if found.iter().all(|known| (&known.package, known.allocates_for_caller) != part) {
                found.push(frame);
            }
        }
        found
    }

    /// Keeps the innermost frames, all of the workspace's, and the innermost of each dependency.
    pub(super) fn abridge(&mut self) {
        let (mut kept, mut packages) = (Vec::new(), Vec::new());
        for (index, &frame) in self.frames.iter().flatten().enumerate() {
            let package = frame.package.as_deref();
            if index < INNERMOST
                || frame.starts_job
                || package.is_none_or(|package| !packages.contains(&package))
            {
                packages.extend(package);
                kept.push(Some(frame));
            } else if kept.last().is_some_and(Option::is_some) {
                kept.push(None);
            }
        }
        self.frames = kept;
    }
}

fn shown<'a>(all: &[&'a Symbol]) -> Vec<&'a Symbol> {
    // A backtrace takes tens of megabytes to print, and only under RUST_BACKTRACE. That is no
    // hole in the function that panicked.
    if let Some(&reporter) = all.iter().find(|symbol| symbol.is_reporter) {
        return vec![reporter];
    }
    let is_library = |symbol: &&&Symbol| matches!(symbol.role, Role::Toolchain | Role::Runtime);
    let is_from_malloc = all.iter().any(|symbol| symbol.role == Role::Malloc);
    let is_c = |it: &&&Symbol| is_from_malloc && matches!(it.role, Role::Malloc | Role::CRuntime);
    let program = all.iter().position(|symbol| symbol.role == Role::Program);
    let allocating = match program {
        Some(program) => all[..program].iter().rfind(|it| is_library(it) || is_c(it)),
        None => (all.iter().find(|symbol| matches!(symbol.role, Role::Harness | Role::Runtime)))
            .or(all.iter().rfind(is_library))
            .or(all.iter().find(is_c)),
    };
    let iterator =
        program.zip(allocating).and_then(|(at, call)| iterators::drained_by(call, &all[..at]));
    let mut frames = Vec::from_iter(iterator.into_iter().chain(allocating.copied()));
    let (mut has_program, mut is_past_job) = (false, false);
    for &symbol in all {
        if symbol.role == Role::Program {
            frames.extend((has_program && is_past_job).then_some(&*SPAWNED));
            frames.push(symbol);
            (has_program, is_past_job) = (true, false);
        }
        is_past_job |= symbol.starts_job && symbol.role == Role::Runtime;
    }
    frames
}

/// A stack without its innermost frames that are the recorder's, the unwinder's and the allocator's.
pub(super) fn without_recorder<'a, 'b>(stack: &'a [&'b Symbol]) -> &'a [&'b Symbol] {
    let first = |role| stack.iter().position(|symbol| symbol.role == role);
    // The last frame of a role that comes before the program's own.
    let last = |role| {
        let inside = (first(role)?..stack.len()).take_while(|&at| stack[at].role != Role::Program);
        inside.filter(|&at| stack[at].role == role).last()
    };
    let in_preload = stack.iter().take_while(|it| it.role == Role::Preload).count().checked_sub(1);
    // A program that was built with release 1 has no entry section.
    let entry = (first(Role::AllocatorShim).or_else(|| last(Role::RecorderEntry)))
        .or(in_preload)
        .or_else(|| last(Role::Ours));
    &stack[entry.map_or(0, |at| at + 1)..]
}

pub(super) fn is_bulky(journal: &Journal, nodes: &[NodeSymbols<'_>]) -> bool {
    let mut lengths = vec![0];
    for (node, symbols) in journal.nodes.iter().zip(nodes) {
        let own: usize = symbols
            .into_iter()
            .filter(|symbol| symbol.role == Role::Program)
            .map(|symbol| symbol.text.len() + SEPARATOR.len())
            .sum();
        lengths.push(own + lengths[node.parent.0 as usize]);
    }
    let stacks = journal.keys.iter().filter_map(|counted| counted.key.subject.stack());
    stacks.map(|leaf| lengths[leaf.0 as usize]).fold(0, usize::saturating_add) > BULKY
}
