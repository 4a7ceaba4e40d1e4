//! Telling the process's recorder of CUDA's blocks.

use crate::Kind;
use crate::preloaded::{self, BlockEvent};
use crate::recorder::entry::blocks;

#[inline(always)]
fn forward(event: BlockEvent, kind: Kind, address: usize, size: usize) {
    if let Some(calls) = preloaded::calls() {
        (calls.block)(event, kind, address, size);
    }
}

#[inline(always)]
pub fn add(kind: Kind, address: Option<usize>, size: usize) {
    blocks::add(kind, address, size);
    forward(BlockEvent::Added, kind, address.unwrap_or(0), size);
}

pub fn release(kind: Kind, address: usize) {
    blocks::release(kind, address);
    forward(BlockEvent::Released, kind, address, 0);
}

pub fn retract(kind: Kind, address: usize) {
    blocks::retract(kind, address);
    forward(BlockEvent::Retracted, kind, address, 0);
}
