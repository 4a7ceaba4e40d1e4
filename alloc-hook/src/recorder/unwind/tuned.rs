//! The tuned unwinder: it recognises a known stack instead of walking it.
//!
//! A return address fixes the size of its frame, and so where the next return address lies. A
//! stack that was walked once is kept as a *trail* of steps, each "move up this far and expect
//! this address". The processor overlaps those loads, where a walk waits for each. When a step
//! finds another address, that address is still a true one, and selects the trail that branches
//! off there. Every return address is compared, so a hit is exact.
//!
//! Only true slots of the current stack are read, so a stack that was switched and unmapped
//! leaves nothing stale. A frame that is sized at run time is crossed by a *hop*, which loads its
//! frame pointer afresh. Only permanent modules have rules, so `dlclose` leaves none stale.

#![allow(unsafe_code)]

use std::num::NonZeroU64;
use std::sync::Mutex;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU64, AtomicUsize};

use super::rules::{self, Rule, Saved};
use super::trails::Branch;
use super::{MOST_FRAMES, Unwinder, arch, portable};
use crate::Kind;
use crate::ambient::NameId;
use crate::data::journal::{NodeId, Note, Subject};
use crate::recorder::modules::{self, FrameAddress};
use crate::recorder::shared_map::SharedMap;
use crate::recorder::store::{self, KeyId};
use crate::recorder::thread;

// A step is a word: slots to move in the low 16 bits, and above them the expected address. With
// the top bit set, which no address has, it is one of these instead, and holds a number there.
/// The trail's stack, or zero if only the portable unwinder can go on. The next word is a [`Memo`].
const END: u64 = 0b10 << 62;
/// How many bytes below the slot the frame pointer was saved. `arch::follow` knows this tag.
const HOP: u64 = 0b11 << 62;

/// One step that never matches, which stands in until there is a first trail.
static NO_TRAIL: u64 = 1;
static FIRST_TRAIL: AtomicUsize = AtomicUsize::new(0);
static RULES: SharedMap = SharedMap::new();
static UNWINDER: AtomicU8 = AtomicU8::new(Unwinder::Tuned as u8);

/// The key that a trail's stack last had, below its label and kind.
type Memo = AtomicU64;

pub(in crate::recorder) fn choose(unwinder: Unwinder) {
    FIRST_TRAIL.store((&raw const NO_TRAIL).expose_provenance(), Release);
    UNWINDER.store(unwinder as u8, Relaxed);
}

/// `None` if the portable unwinder must be asked.
#[inline(always)]
pub(super) fn current_key(kind: Kind, label: NameId) -> Option<KeyId> {
    let visit = match UNWINDER.load(Relaxed) {
        tuned if tuned == Unwinder::Tuned as u8 => recognise,
        both if both == Unwinder::Verify as u8 => verify,
        _ => return None,
    };
    match arch::with_start((label.0 as u64) << 1 | kind as u64, visit) {
        0 => None,
        key => Some(KeyId(key)),
    }
}

fn key_of(stack: NodeId, owner: u64) -> u32 {
    let key = || {
        store::key(
            crate::data::KINDS[owner as usize & 1],
            Subject::Stack(stack),
            NameId((owner >> 1) as u32),
        )
    };
    if stack.0 == 0 { 0 } else { key().map_or(0, |key| key.0) }
}

enum Found {
    End {
        stack: NodeId,
        memo: &'static Memo,
    },
    /// No trail goes on from the address in `slot`.
    Nothing {
        branch: Branch,
        slot: usize,
    },
}

/// # Safety
/// `start` is from [`arch::with_start`], on this thread, as for every `start` below.
#[inline(always)]
unsafe fn search(start: usize) -> Found {
    let (mut trail, mut from) = (FIRST_TRAIL.load(Acquire), start);
    loop {
        // SAFETY: the first trail leads on from the start, and a branch from its address.
        let (place, step, slot, address) = unsafe { arch::follow(trail, from) };
        if step >= END {
            // SAFETY: trails are never freed, and a memo follows each end.
            let memo = unsafe { &*(place as *const Memo) };
            return Found::End { stack: NodeId((step >> 16) as u32), memo };
        }
        let branch = Branch { place: place as u64, address };
        (trail, from) = (branch.trail(), slot);
        if trail == 0 {
            return Found::Nothing { branch, slot };
        }
    }
}

/// The key for a label and kind, or zero.
unsafe extern "C" fn recognise(owner: u64, start: usize) -> u32 {
    // SAFETY: `start` is passed on, here and below.
    match unsafe { search(start) } {
        Found::End { stack, memo } => match memo.load(Relaxed) {
            known if known >> 32 == owner && known != 0 => known as u32,
            known => remember(stack, owner, memo, known),
        },
        // SAFETY: as above.
        Found::Nothing { .. } => unsafe { learn(start) }.map_or(0, |stack| key_of(stack, owner)),
    }
}

/// A memo only moves to a newer label, so threads under different labels do not fight over it.
#[inline(never)]
fn remember(stack: NodeId, owner: u64, memo: &Memo, known: u64) -> u32 {
    let key = key_of(stack, owner);
    if key != 0 && owner >= known >> 32 {
        memo.store(owner << 32 | u64::from(key), Relaxed);
    }
    key
}

/// Walks a stack that has no trail, and lays one.
#[cold]
unsafe fn learn(start: usize) -> Option<NodeId> {
    let mut walk = thread::busy(|| {
        Some(Walk { steps: Vec::with_capacity(60), frames: Vec::with_capacity(120) })
    })?;
    // SAFETY: `start` is passed on.
    let stack = match unsafe { walk.up_from(start) } {
        Some(()) => store::stack(&walk.frames)?,
        None => NodeId(0),
    };
    store::with(|_| {
        // SAFETY: as above. Another thread may have laid the trail meanwhile.
        let Found::Nothing { branch, slot } = (unsafe { search(start) }) else { return None };
        let shared = walk.steps.iter().position(|&(_, at)| at == slot)?;
        let is_first = FIRST_TRAIL.load(Relaxed) == (&raw const NO_TRAIL).addr();
        let own = walk.steps[shared + usize::from(!is_first)..].iter().map(|&(step, _)| step);
        let trail = branch.lay(own.chain([END | u64::from(stack.0) << 16, 0]))?;
        is_first.then(|| FIRST_TRAIL.store(trail, Release))
    });
    Some(stack)
}

struct Walk {
    /// Each with the slot that it checks, or zero for a hop.
    steps: Vec<(u64, usize)>,
    frames: Vec<FrameAddress>,
}

impl Walk {
    /// `None` at a frame that no rule describes. The steps up to it still hold.
    unsafe fn up_from(&mut self, start: usize) -> Option<()> {
        let (mut slot, mut slots, mut frame_pointer) = (start, 1, Some(start));
        loop {
            slot = Some(slot + usize::from(slots) * 8).filter(|slot| slot % 8 == 0)?;
            // SAFETY: the rule of a true return address leads to the next one.
            let address = unsafe { arch::read(slot) };
            if address >> 47 != 0 {
                return None;
            }
            if self.steps.capacity() - self.steps.len() < 2
                || self.frames.len() == self.frames.capacity()
            {
                thread::busy(|| self.steps.try_reserve(64).and(self.frames.try_reserve(64)).ok())?;
            }
            self.steps.push((address << 16 | u64::from(slots), slot));
            match address {
                0 => return Some(()),
                _ if self.frames.len() == MOST_FRAMES => {
                    self.frames.push(FrameAddress::CUT);
                    return Some(());
                }
                _ => self.frames.push(FrameAddress(address)),
            }
            let (from_frame_pointer, saved);
            (from_frame_pointer, slots, saved) = match rule(address) {
                Rule::Frame { from_frame_pointer, slots, saved } => {
                    (from_frame_pointer, slots, saved)
                }
                Rule::Outermost => return Some(()),
                Rule::Inexpressible => return None,
            };
            if from_frame_pointer {
                // No hop lies between that slot and this one, so their distance is fixed too.
                let saved_at = frame_pointer.take()?;
                self.steps.push((
                    HOP | u64::from(u32::try_from(slot.checked_sub(saved_at)?).ok()?) << 16,
                    0,
                ));
                // SAFETY: an inner frame's rule says that it saved the register there.
                slot = unsafe { arch::read(saved_at) } as usize;
            }
            match saved {
                Saved::Untouched => {}
                Saved::Below(below) => {
                    frame_pointer = Some(slot + usize::from(slots) * 8 - usize::from(below) * 8)
                }
                Saved::Unknown => frame_pointer = None,
            }
        }
    }
}

fn rule(address: u64) -> Rule {
    if let Some(known) = RULES.get(address, 0) {
        return Rule::unpack(known.get());
    }
    let derived = store::with(|store| {
        let tables = modules::unwind_tables(address as usize);
        let derived = tables.and_then(|(segment, header)| {
            on_side_stack(|| {
                rules::derive(segment, segment.as_ptr() as u64, header as u64, address)
            })
        });
        let rule = derived.unwrap_or(Rule::Inexpressible);
        if RULES.get(address, 0).is_none() {
            RULES.insert(store, address, 0, NonZeroU64::new(rule.pack())?)?;
        }
        Some(rule)
    });
    derived.unwrap_or(Rule::Inexpressible)
}

/// Without optimisation, reading `.eh_frame` takes more stack than a small thread has.
fn on_side_stack(work: impl Fn() -> Option<Rule>) -> Option<Rule> {
    /// 1 MiB, resident only as far as it is used. Only taken under the store's lock.
    static STACK: Mutex<[u128; 1 << 16]> = Mutex::new([0; _]);
    let mut rule = None;
    // SAFETY: `work` does not recurse, and takes a small part of the stack.
    unsafe { arch::on_stack(&mut *STACK.lock().ok()?, &mut || rule = thread::busy(&work)) };
    rule
}

/// Stacks on which the two unwinders agreed, differed, and that only the portable one could walk.
static VERIFIED: [AtomicU64; 3] = [const { AtomicU64::new(0) }; 3];

unsafe extern "C" fn verify(owner: u64, start: usize) -> u32 {
    // SAFETY: `start` is passed on, and the slot after it holds a return address.
    let (key, first) = unsafe { (recognise(owner, start), arch::read(start + 8)) };
    let reference = || {
        let mut frames = portable::addresses()?;
        let ours = frames.iter().position(|frame| frame.0 == first).unwrap_or(0);
        Some(key_of(portable::stack(&mut frames[ours..])?, owner))
    };
    let expected = (key != 0).then(reference).flatten().filter(|&expected| expected != 0);
    let outcome = expected.map_or(2, |expected| usize::from(expected != key));
    VERIFIED[outcome].fetch_add(1, Relaxed);
    key
}

pub(in crate::recorder) fn notes() -> Vec<Note> {
    let messages = [
        (false, "verify: the two unwinders agreed"),
        (
            true,
            "verify: the two unwinders differed; set RETRY_COVERAGE_UNWINDER=portable, and please report this",
        ),
        (false, "verify: a stack was left to the portable unwinder"),
    ];
    let note = |(count, (incomplete, message)): (&AtomicU64, (bool, &str))| Note {
        kind: Kind::Host,
        incomplete,
        count: count.load(Relaxed),
        message: message.into(),
    };
    VERIFIED.iter().zip(messages).map(note).filter(|note| note.count > 0).collect()
}
