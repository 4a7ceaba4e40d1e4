//! CUDA's live blocks: by address, and for virtual memory by handle.

use std::collections::BTreeMap;

use super::blocks;
use crate::Kind;
use crate::format::entry_section;
use crate::recorder::runtime::Lock;

type Handle = u64;

/// What a driver call did. An address or a handle is `None` if the call failed.
pub enum Event {
    Alloc(Kind, Option<usize>, usize),
    Free(usize),
    Create(Kind, Option<Handle>, usize),
    Retain(Option<Handle>),
    Release(Handle),
    Map(Option<Handle>, usize, usize),
    Unmap(usize, usize),
}

#[derive(Clone, Copy)]
enum Behind {
    Block(Kind),
    Mapping(Handle),
}

struct Live {
    /// Start → size. Addressing is unified, so both kinds share it.
    ranges: BTreeMap<usize, (usize, Behind)>,
    /// Physical memory lasts until its handles are released and its mappings are gone.
    references: BTreeMap<Handle, (Kind, usize)>,
}

/// A block is in here from the call that made it to the one that ends it, under one lock.
static LIVE: Lock<Live> = Lock::new(Live { ranges: BTreeMap::new(), references: BTreeMap::new() });

/// The name that the recorder knows a block by. No pool's address has the top bit set.
fn block_at(address: usize) -> usize {
    !address
}

fn block_of(handle: Handle) -> usize {
    !(handle as usize) ^ 1 << (usize::BITS - 2)
}

/// Destroying a context frees its blocks unseen, so an address that comes again is no misuse.
#[inline(never)]
#[unsafe(link_section = entry_section!())]
pub fn apply(event: Event) {
    match event {
        Event::Alloc(_, _, 0) => {}
        Event::Alloc(kind, address, size) => {
            if let Some(address) = address {
                end_ranges(address, size, |_| true);
            }
            blocks::add(kind, address.map(block_at), size);
            LIVE.with(|live| live.ranges.insert(address?, (size, Behind::Block(kind))));
        }
        Event::Free(address) => {
            end_ranges(address, 1, |(start, behind)| {
                start == address && matches!(behind, Behind::Block(_))
            });
        }
        Event::Create(kind, handle, size) => {
            if let Some(handle) = handle {
                blocks::release(kind, block_of(handle));
            }
            blocks::add(kind, handle.map(block_of), size);
            LIVE.with(|live| live.references.insert(handle?, (kind, 1)));
        }
        Event::Retain(handle) => drop(LIVE.with(|live| live.refer(handle?))),
        Event::Map(handle, address, size) => drop(LIVE.with(|live| {
            live.refer(handle?)?;
            live.ranges.insert(address, (size, Behind::Mapping(handle?)))
        })),
        Event::Release(handle) => release(handle),
        Event::Unmap(address, size) => {
            end_ranges(address, size, |(_, behind)| matches!(behind, Behind::Mapping(_)));
        }
    }
}

/// Ends the ranges that overlap these bytes, from the last, for as long as `is_ended` agrees.
fn end_ranges(address: usize, size: usize, is_ended: impl Fn((usize, Behind)) -> bool) {
    let next = |live: &mut Live| {
        let (start, behind) = live.last_overlap(address, size).filter(|&range| is_ended(range))?;
        live.ranges.remove(&start).and(Some((start, behind)))
    };
    while let Some((start, behind)) = LIVE.with(next) {
        match behind {
            Behind::Block(kind) => blocks::release(kind, block_at(start)),
            Behind::Mapping(handle) => release(handle),
        }
    }
}

impl Live {
    fn last_overlap(&self, address: usize, size: usize) -> Option<(usize, Behind)> {
        let (&start, &(length, behind)) =
            self.ranges.range(..address.saturating_add(size)).next_back()?;
        (start.saturating_add(length) > address).then_some((start, behind))
    }

    fn refer(&mut self, handle: Handle) -> Option<()> {
        self.references.get_mut(&handle).map(|(_, count)| *count += 1)
    }
}

fn release(handle: Handle) {
    let last = LIVE.with(|live| {
        let (_, count) = live.references.get_mut(&handle)?;
        *count -= 1;
        (*count == 0).then(|| live.references.remove(&handle))?
    });
    if let Some((kind, _)) = last {
        blocks::release(kind, block_of(handle));
    }
}

/// The engine has reported a block at `address`. If that lies in one of CUDA's, the engine is
/// handing that out in pieces, and only the pieces count.
pub fn hand_over(address: usize) {
    let outer = LIVE.with(|live| {
        let (start, behind) = live.last_overlap(address, 1)?;
        Some(match behind {
            Behind::Block(kind) => (kind, block_at(start)),
            Behind::Mapping(handle) => (live.references.get(&handle)?.0, block_of(handle)),
        })
    });
    if let Some((kind, block)) = outer {
        blocks::retract(kind, block);
    }
}
