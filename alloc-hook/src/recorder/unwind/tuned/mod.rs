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
//! frame pointer afresh.
//!
//! After `dlclose`, other code may come to lie at the same addresses. So the first trails that are
//! searched end at any module from `dlopen`. A stack that passes through one is searched again, in
//! trails that are used only until the next module is unloaded.

#![allow(unsafe_code)]

mod arch;
mod guess;
mod rule;
mod rule_cache;
mod search;
mod step;
mod verify;
mod walk;

use std::ptr;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;

use super::entries::{self, Boundary};
use super::{portable, side_stack};
use crate::ambient::Ambient;
use crate::format::journal::{NodeId, Note};
use crate::recorder::collections::{CHUNK, SparseArray, TrailIndex};
use crate::recorder::registry::{self, FrameAddress, KeyId, Tag};
use crate::recorder::runtime::mode::Restart;
use crate::recorder::runtime::settings::Unwinder;
use crate::recorder::runtime::{Renewable, guard, health};
use crate::recorder::sys::loader;
pub use guess::forget_last_stack;
use rule_cache::{Reach, RuleCache};
use search::{End, Found, Memo, search, search_from};
use verify::Comparisons;
use walk::Walk;

struct Tuned {
    /// An [`Unwinder`], set as the recorder starts.
    choice: AtomicU8,
    permanent: Known,
    /// By the number of modules unloaded so far.
    loaded: SparseArray<Known, { MOST_UNLOADS / CHUNK }>,
    comparisons: Comparisons,
}

/// Each unload leaves trails behind that are never freed. After this many, the portable unwinder
/// takes the stacks that pass through a module from `dlopen`.
const MOST_UNLOADS: usize = 1024;

struct Known {
    trails: TrailIndex,
    rules: RuleCache,
}

impl Known {
    const fn new(reach: Reach) -> Self {
        Self { trails: TrailIndex::new(), rules: RuleCache::new(reach) }
    }
}

impl Default for Known {
    fn default() -> Self {
        Self::new(Reach::Loaded)
    }
}

/// Trails and rules last as long as the process, and are read without a lock. Each has its own for
/// additions.
static TUNED: Renewable<Tuned> = Renewable::new(fresh());

const fn fresh() -> Tuned {
    Tuned {
        choice: AtomicU8::new(Unwinder::Tuned as u8),
        permanent: Known::new(Reach::Permanent),
        loaded: SparseArray::new(),
        comparisons: Comparisons::new(),
    }
}

/// Trails hold the numbers of stacks and keys, which a forked child gives anew.
pub fn renew(restart: &Restart) {
    let choice = TUNED.choice.load(Relaxed);
    TUNED.renew(restart, fresh());
    TUNED.choice.store(choice, Relaxed);
}

pub fn choose(unwinder: Unwinder) {
    TUNED.choice.store(unwinder as u8, Relaxed);
}

pub fn notes() -> Vec<Note> {
    TUNED.comparisons.notes()
}

/// No key has this number. In place of a tag, it asks for no key.
const NO_KEY: u32 = u32::MAX;

/// `None` if the portable unwinder must be asked, and `Some(None)` if the thread's state was stale.
#[inline(always)]
pub fn current_key(tag: Tag) -> Option<Option<KeyId>> {
    let visit = match TUNED.choice.load(Relaxed) {
        tuned if tuned == Unwinder::Tuned as u8 => recognise,
        both if both == Unwinder::Verify as u8 => verify,
        _ => return None,
    };
    match arch::with_start(tag.0 as u64, visit) {
        0 => None,
        NO_KEY => Some(None),
        key => Some(Some(KeyId(key))),
    }
}

/// Puts the thread's state right. False if the portable unwinder must be asked.
#[inline(never)]
pub fn settle() -> bool {
    current_key(Tag(NO_KEY)).is_some()
}

fn key_of(stack: NodeId, tag: u64) -> u32 {
    match (stack.0, tag as u32) {
        (0, _) => 0,
        (_, NO_KEY) => NO_KEY,
        (_, tag) => registry::stack_key(stack, Tag(tag)).map_or(0, |key| key.0),
    }
}

/// The key for a [`Tag`], or zero.
unsafe extern "C" fn recognise(tag: u64, start: usize) -> u32 {
    // SAFETY: `start` is passed on, here and below.
    let end = unsafe { by_guess(start).or_else(|| by_search(start)) };
    // SAFETY: as above, and the end was just found from there.
    match end.map_or(0, |end| unsafe { judge(end, tag, start) }) {
        // SAFETY: as above.
        0 => unsafe { recognise_through_dlopen(tag, start) },
        key => key,
    }
}

#[inline]
unsafe fn by_guess(start: usize) -> Option<End> {
    // SAFETY: a whole trail leads on from the start, and a link follows its memo.
    unsafe {
        let Found::End(end) = search_from(guess::expected()?, start, |_| 0) else { return None };
        guess::hit(&*ptr::with_exposed_provenance(end.after_memo(1)));
        Some(end)
    }
}

#[inline]
unsafe fn by_search(start: usize) -> Option<End> {
    // SAFETY: `start` is passed on. The addresses of the whole trail and of its link follow the
    // memo of a permanent trail, and never change.
    unsafe {
        let end = find(&TUNED.permanent, start)?;
        let [whole, link] = [1, 2].map(|word| arch::read(end.after_memo(word)));
        guess::missed(whole, &*ptr::with_exposed_provenance(link as usize));
        Some(end)
    }
}

#[inline(never)]
unsafe fn recognise_through_dlopen(tag: u64, start: usize) -> u32 {
    let unloads = loader::known_unloads().or_else(|| guard::run(loader::unloads));
    let Some(index) = unloads.filter(|&count| count < MOST_UNLOADS as u64) else { return 0 };
    let known = TUNED.loaded.get(index as u32);
    let known = known.or_else(|| guard::run(|| TUNED.loaded.make(index as u32)));
    // SAFETY: `start` is passed on.
    known.and_then(|known| unsafe { Some(judge(find(known, start)?, tag, start)) }).unwrap_or(0)
}

#[inline(always)]
unsafe fn find(known: &Known, start: usize) -> Option<End> {
    // SAFETY: `start` is passed on, here and below.
    match unsafe { search(&known.trails, start) } {
        Found::End(end) => Some(end),
        // SAFETY: as above.
        _ => unsafe { find_new(known, start) },
    }
}

#[cold]
unsafe fn find_new(known: &Known, start: usize) -> Option<End> {
    // SAFETY: `start` is passed on. The thread's own stack stays as it is.
    side_stack::run(|| unsafe { learn(known, start) })
}

/// The key, if the thread's state is that of the stack.
#[inline]
unsafe fn judge(end: End, tag: u64, start: usize) -> u32 {
    let (stack, has_job) = (step::stack_of(end.word), step::has_job(end.word));
    // SAFETY: the marker's frame is on this stack.
    let entry = if has_job || end.marker == 0 { 0 } else { unsafe { arch::read(end.marker) } };
    if entry as usize != Ambient::current_entry() || entries::has_unmarked() {
        // SAFETY: the arguments are passed on.
        match unsafe { adopt(end, start) } {
            Some(true) => {}
            Some(false) => return NO_KEY,
            None => return 0,
        }
    }
    match end.memo.load(Relaxed) {
        last if last >> 32 == tag && last != 0 => last as u32,
        last => remember(stack, tag, end.memo, last),
    }
}

/// Whether the state was right already, or `None` if the portable unwinder must be asked.
#[inline(never)]
unsafe fn adopt(End { word, last, marker, .. }: End, start: usize) -> Option<bool> {
    let boundary = match (step::has_job(word), marker) {
        _ if step::stack_of(word).0 == 0 => return None,
        // A trail does not say where its job starts, and an entry from C may be on either side.
        (true, _) if entries::has_unmarked() => return None,
        (true, _) => Boundary::Job(start),
        (false, 0) if step::is_cut(word) => Boundary::Cut,
        (false, 0) => Boundary::End(last),
        (false, _) => Boundary::Marker(marker),
    };
    // SAFETY: the end was just found on this stack.
    Some(unsafe { entries::adopt(boundary, start) })
}

/// A memo only moves to a greater tag, so threads with different tags do not fight over it.
#[inline(never)]
fn remember(stack: NodeId, tag: u64, memo: &Memo, known: u64) -> u32 {
    let key = key_of(stack, tag);
    if key != 0 && key != NO_KEY && tag >= known >> 32 {
        memo.store(tag << 32 | u64::from(key), Relaxed);
    }
    key
}

/// Walks a stack that has no trail, and adds one.
#[cold]
unsafe fn learn(known: &Known, start: usize) -> Option<End> {
    let mut walk = Walk::new()?;
    // SAFETY: `start` is passed on.
    let stack = match unsafe { walk.up_from(start, &known.rules) } {
        Some(()) => registry::stack(&walk.frames)?,
        None => NodeId(0),
    };
    let is_cut = walk.frames.last() == Some(&FrameAddress::CUT);
    let end = step::end(stack, stack.0 != 0 && walk.has_job(), is_cut);
    guard::run_locking(|| {
        let mut tried = None;
        let whole = walk.steps.iter().map(|&(step, _)| step).chain([end, 0, 0]);
        let [whole, link] = match ptr::eq(known, &TUNED.permanent) {
            true => {
                let words = health::stop_if_full(known.trails.keep(whole))?;
                [words.first()?, words.last()?]
                    .map(|it| ptr::from_ref(it).expose_provenance() as u64)
            }
            false => [0; 2],
        };
        // Another thread may be first to add a trail at the same place, for another stack.
        loop {
            // SAFETY: as above.
            let (branch, shared) = match unsafe { search(&known.trails, start) } {
                Found::End(end) => return Some(end),
                Found::NoRoot => (None, 0),
                Found::NewBranch { branch, slot } => {
                    (Some(branch), walk.steps.iter().position(|&(_, at)| at == slot)? + 1)
                }
            };
            // The search has got no further, so there is no room for more trails.
            (tried.replace(shared) != Some(shared)).then_some(())?;
            let own = walk.steps[shared..].iter().map(|&(step, _)| step);
            health::stop_if_full(known.trails.insert(branch, own.chain([end, 0, whole, link])))?;
        }
    })
}

unsafe extern "C" fn verify(tag: u64, start: usize) -> u32 {
    // SAFETY: `start` is passed on, and the slot after it holds a return address.
    let (key, first) = unsafe { (recognise(tag, start), arch::read(start + 8)) };
    if key == NO_KEY {
        return key;
    }
    let reference = || {
        let frames = portable::Stack::current()?.addresses;
        let ours = frames.iter().position(|&frame| frame as u64 == first).unwrap_or(0);
        Some(key_of(portable::number(&frames[ours..])?, tag))
    };
    let expected = (key != 0).then(reference).flatten().filter(|&expected| expected != 0);
    TUNED.comparisons.count(expected.map(|expected| expected != key));
    key
}
