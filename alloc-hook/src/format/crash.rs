//! Where a trial's process crashed.
//!
//! It has a file of its own, because a crash often comes after the heap was overwritten, and with it
//! all that the recorder needs in order to add to the journal.

use std::path::{Path, PathBuf};

use super::injection::CodeAddress;
use super::journal::{Journal, Module, Node, NodeId, UNKNOWN_MODULE};

/// With the signal's number behind it, the label of the stack that [`add_to`] gives a journal.
pub const SIGNAL: &str = "\0signal ";

/// `out` is the CSV that the process records to.
pub fn path(out: &Path, pid: u32) -> PathBuf {
    out.with_added_extension(format!("{pid}.crash"))
}

/// The signal, and then each frame's module and offset, innermost first. All are eight bytes long.
pub fn encode(signal: i32, frames: impl Iterator<Item = (CodeAddress, u64)>) -> Vec<u8> {
    let words = frames.flat_map(|(module, offset)| [module.0, offset]);
    std::iter::once(signal as u64).chain(words).flat_map(u64::to_le_bytes).collect()
}

pub fn add_to(journal: &mut Journal, bytes: &[u8]) {
    let words = Vec::from_iter(bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes));
    let Some((signal, frames)) = words.split_first() else { return };
    let mut parent = NodeId(0);
    for &[module, offset] in frames.as_chunks().0.iter().rev() {
        let is_it = |it: &Module| CodeAddress::new(&it.build_id, 0).0 == module;
        let module =
            journal.modules.iter().position(is_it).map_or(UNKNOWN_MODULE, |at| at as u32 + 1);
        journal.nodes.push(Node { parent, module, offset });
        parent = NodeId(journal.nodes.len() as u32);
    }
    journal.add_stack(parent, format!("{SIGNAL}{signal}"));
}
