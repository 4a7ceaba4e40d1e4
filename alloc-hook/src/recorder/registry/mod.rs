//! Numbers for stacks, scopes, names, modules and keys, and the journal that defines them.
//!
//! Each thing is written to the journal when it gets its number. Finding a number takes no
//! lock, and giving one does.

pub mod command;
mod frame_address;
mod journal_file;
mod numbering;
mod permanent;
mod tag;
mod writer;

pub use frame_address::FrameAddress;
pub use numbering::*;
pub use tag::{Cover, Tag};
pub use writer::{KEY_BITS, KeyId, NAME_BITS, Writer, inherited_keys};
