//! Which of a stack's frames go into its row.

use super::frame::{CUT, Frame, SEPARATOR, UNKNOWN, dependency};
use super::journal::{Journal, NodeId, Subject};
use super::limits;
use super::symbols::{Role, Symbol};

/// When a process's stacks take more text than this, those of small requests are abridged.
const BULKY: usize = 64_000_000;
pub(super) const SMALL: u64 = 1024;
const INNERMOST: usize = 8;
const REPORTERS: [&str; 4] = [
    "std::panicking::default_hook",
    "std::alloc::default_alloc_error_hook",
    "std::sys::backtrace::BacktraceLock",
    "std::backtrace::",
];
const LEFT_OUT: &str = "[frames left out]";

pub fn stack_text(journal: &Journal, nodes: &[&[Symbol]], leaf: NodeId) -> String {
    join(&frames(journal, nodes, leaf))
}

/// The program's frames, after the one call into std or the runtime that allocated.
pub(super) fn frames<'a>(journal: &Journal, nodes: &[&'a [Symbol]], leaf: NodeId) -> Vec<&'a str> {
    let all: Vec<&Symbol> = journal.stack(leaf).flat_map(|(node, _)| nodes[node]).collect();
    let first = |role| all.iter().position(|symbol| symbol.role == role);
    let all =
        &all[first(Role::AllocatorShim).or(first(Role::RecorderEntry)).map_or(0, |at| at + 1)..];
    let all = &all[..all
        .iter()
        .rposition(|symbol| symbol.role == Role::Harness)
        .map_or(all.len(), |at| at + 1)];

    // A backtrace takes tens of megabytes to print, and only under RUST_BACKTRACE. That is no
    // hole in the function that panicked.
    let mut in_std = all.iter().filter(|symbol| symbol.role == Role::Toolchain);
    if let Some(reporter) = in_std.find(|symbol| {
        REPORTERS.iter().any(|name| symbol.text.trim_start_matches('<').starts_with(name))
    }) {
        return vec![&reporter.text];
    }
    let is_library = |symbol: &&&Symbol| matches!(symbol.role, Role::Toolchain | Role::Runtime);
    let allocating = match all.iter().position(|symbol| symbol.role == Role::Program) {
        Some(program) => all[..program].iter().rfind(is_library),
        None => (all.iter().find(|symbol| matches!(symbol.role, Role::Harness | Role::Runtime)))
            .or(all.iter().rfind(is_library)),
    };
    let kept =
        allocating.into_iter().chain(all.iter().filter(|symbol| symbol.role == Role::Program));
    kept.map(|symbol| symbol.text.as_str()).collect()
}

pub(super) fn join(frames: &[&str]) -> String {
    let mut text = String::with_capacity(
        frames
            .iter()
            .map(|frame| frame.len() + SEPARATOR.len())
            .sum::<usize>()
            .min(limits::ROW_BYTES),
    );
    for (index, frame) in frames.iter().enumerate() {
        text += if index == 0 { "" } else { SEPARATOR };
        if index + 1 >= limits::FRAMES || text.len() + frame.len() > limits::ROW_BYTES / 4 {
            return text + CUT;
        }
        text += frame;
    }
    if text.is_empty() { UNKNOWN.to_owned() } else { text }
}

pub(super) fn is_bulky(journal: &Journal, nodes: &[&[Symbol]]) -> bool {
    let mut lengths = vec![0];
    for (node, symbols) in journal.nodes.iter().zip(nodes) {
        let own: usize = symbols
            .iter()
            .filter(|symbol| symbol.role == Role::Program)
            .map(|symbol| symbol.text.len() + SEPARATOR.len())
            .sum();
        lengths.push(own + lengths[node.parent.0 as usize]);
    }
    let length =
        |subject| if let Subject::Stack(leaf) = subject { lengths[leaf.0 as usize] } else { 0 };
    journal.keys.iter().map(|counted| length(counted.key.subject)).fold(0, usize::saturating_add)
        > BULKY
}

/// The innermost frames, all of the workspace's, and the innermost of each dependency. So the
/// site stays the same whichever crates count as own.
pub(super) fn abridged(frames: Vec<&str>) -> Vec<&str> {
    let (mut kept, mut packages) = (Vec::new(), Vec::new());
    for (index, text) in frames.into_iter().enumerate() {
        let package = Frame::parse(text).file.and_then(dependency);
        if index < INNERMOST || package.is_none_or(|package| !packages.contains(&package)) {
            packages.extend(package);
            kept.push(text);
        } else if kept.last() != Some(&LEFT_OUT) {
            kept.push(LEFT_OUT);
        }
    }
    kept
}
