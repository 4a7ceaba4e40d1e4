//! Watching one closure's allocations from inside a test, whether or not recording is on.
//!
//! A watch travels with the thread's state and its `Context`, so other tests never reach it.
//! They only pay for a lock on each free while any watch is open.

use std::sync::{Mutex, Once};

use foldhash::HashMap;

use super::{fallible, mode, os, thread, trouble, unwind};
use crate::ambient::{Ambient, WatchId};
use crate::{Cause, Kind};

/// Return addresses, innermost first.
pub(crate) type RawStack = Box<[usize]>;

#[derive(Clone, Copy)]
pub(crate) enum Rule {
    UncoveredAbove(usize),
    HeldAbove(usize),
    /// Lets `after` fallible requests pass, and fails the next `count`. To force a retry or a
    /// split, it takes only those in a scope that can do that.
    Fail {
        cause: Cause,
        after: usize,
        count: usize,
    },
}

/// Whether the code behind a request can take a failure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fallible {
    Yes,
    Unknown,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    pub count: usize,
    pub largest: usize,
    pub held: usize,
    /// What was held when the total was above the rule's limit, and within 1% of its peak.
    pub held_at_peak: usize,
}

#[derive(Default)]
pub(crate) struct Seen {
    pub stacks: HashMap<RawStack, usize>,
    pub tallies: Vec<Tally>,
    pub peak: usize,
    /// The requests that a [`Rule::Fail`] has passed or failed.
    pub fallible: usize,
}

struct Watch {
    id: WatchId,
    rule: Rule,
    seen: Seen,
    /// Address → tally and size.
    blocks: HashMap<(Kind, usize), (usize, usize)>,
    held: usize,
    noted_peak: usize,
}

struct Watches {
    open: Vec<Watch>,
    /// The watch around watch `n` is at `n - 1`. A `Context` may outlive an inner watch.
    outers: Vec<WatchId>,
}

static WATCHES: Mutex<Watches> = Mutex::new(Watches { open: Vec::new(), outers: Vec::new() });

fn locked<T>(work: impl FnOnce(&mut Watches) -> Option<T>) -> Option<T> {
    if thread::is_busy() || trouble::is_forked_child() {
        return None;
    }
    thread::busy(|| work(&mut *WATCHES.lock().ok()?))
}

/// Closes its watch when it is dropped, so a panic in the closure leaves none open.
struct Open(WatchId);

impl Open {
    fn take(&self) -> Option<Seen> {
        locked(|watches| {
            let index = watches.open.iter().position(|watch| watch.id == self.0)?;
            let mut watch = watches.open.remove(index);
            watch.note_peak();
            Some(watch.seen)
        })
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.take();
        mode::unwatch();
    }
}

/// Runs `step` under a new watch. `None` if the watch could not see: in a forked child.
pub(crate) fn run<T>(rule: Rule, step: impl FnOnce() -> T) -> (T, Option<Seen>) {
    static FORK_HANDLER: Once = Once::new();
    FORK_HANDLER.call_once(|| os::call_in_forked_child(trouble::forked_child));
    let outside = Ambient::current();
    let id = locked(|watches| {
        watches.outers.push(outside.watch);
        let id = WatchId(watches.outers.len() as u32);
        let (seen, blocks) = Default::default();
        watches.open.push(Watch { id, rule, seen, blocks, held: 0, noted_peak: 0 });
        Some(id)
    });
    mode::watch();
    let open = Open(id.unwrap_or_default());
    let output = Ambient { watch: open.0, ignored: false, ..outside }.run(step);
    (output, open.take())
}

impl Watches {
    fn around(&mut self, ambient: Ambient) -> impl DoubleEndedIterator<Item = &mut Watch> {
        let outers = &self.outers;
        let outer = |id: &WatchId| Some(outers[id.0.checked_sub(1)? as usize]);
        self.open.iter_mut().filter(move |watch| {
            std::iter::successors(Some(ambient.watch), outer).any(|id| id == watch.id)
        })
    }

    /// The watches around the calling code that keep a tally of this request.
    fn concerned(&mut self, ambient: Ambient, size: usize) -> impl Iterator<Item = &mut Watch> {
        self.around(ambient).filter(move |watch| match watch.rule {
            Rule::UncoveredAbove(most) => ambient.depth == 0 && size > most,
            Rule::HeldAbove(_) => true,
            Rule::Fail { .. } => false,
        })
    }

    /// The innermost watch that may still fail a request of the calling code.
    fn armed(&mut self, ambient: Ambient) -> Option<&mut Watch> {
        self.around(ambient).rfind(|watch| match watch.rule {
            Rule::Fail { after, count, .. } if watch.seen.fallible >= after + count => false,
            Rule::Fail { cause: Cause::Split, .. } => ambient.can_split,
            Rule::Fail { cause, .. } => cause == Cause::Allocator || ambient.depth > 0,
            _ => false,
        })
    }
}

/// `Some` if a watch wants the calling code's request to fail.
pub(super) fn refusal(fallible: Fallible) -> Option<Cause> {
    let ambient = Some(Ambient::current()).filter(|ambient| ambient.watch != WatchId::NONE)?;
    locked(|watches| watches.armed(ambient).map(drop))?;
    (fallible == Fallible::Yes || fallible::is_request_fallible()).then_some(())?;
    locked(|watches| {
        let watch = watches.armed(ambient)?;
        watch.seen.fallible += 1;
        let Rule::Fail { cause, after, .. } = watch.rule else { return None };
        (watch.seen.fallible > after).then_some(cause)
    })
}

/// `address` is `None` for a request that failed.
#[cold]
pub(super) fn allocated(kind: Kind, address: Option<usize>, size: usize) -> Option<()> {
    let ambient = Ambient::current();
    if ambient.watch == WatchId::NONE || ambient.ignored {
        return None;
    }
    locked(|watches| watches.concerned(ambient, size).next().map(drop))?;
    let stack = thread::busy(|| Some(unwind::return_addresses().into_boxed_slice()))?;
    locked(|watches| {
        watches
            .concerned(ambient, size)
            .for_each(|watch| watch.add(&stack, address.map(|at| (kind, at)), size));
        drop(stack);
        Some(())
    })
}

#[cold]
pub(super) fn freed(kind: Kind, address: usize) {
    locked(|watches| {
        watches.open.iter_mut().for_each(|watch| watch.remove((kind, address)));
        Some(())
    });
}

/// Runs `resize` on a HOST block, which another thread may be given the moment that it moves.
pub(super) fn resized(block: usize, size: usize, resize: impl FnOnce() -> Option<usize>) {
    let held = locked(|watches| {
        let take = |watch: &mut Watch| Some((watch.id, watch.blocks.remove(&(Kind::Host, block))?));
        Some(watches.open.iter_mut().filter_map(take).collect::<Vec<_>>())
    });
    let moved = resize();
    locked(|watches| {
        for (id, entry) in held? {
            let Some(watch) = watches.open.iter_mut().find(|watch| watch.id == id) else {
                continue;
            };
            match moved {
                Some(_) => watch.subtract(entry),
                None => drop(watch.blocks.insert((Kind::Host, block), entry)),
            }
        }
        Some(())
    });
    allocated(Kind::Host, moved, size);
}

impl Watch {
    fn add(&mut self, stack: &RawStack, block: Option<(Kind, usize)>, size: usize) {
        let Seen { stacks, tallies, .. } = &mut self.seen;
        let index = *stacks.entry(stack.clone()).or_insert_with(|| {
            tallies.push(Tally::default());
            tallies.len() - 1
        });
        let tally = &mut tallies[index];
        (tally.count, tally.largest) = (tally.count + 1, tally.largest.max(size));
        if let (Some(block), Rule::HeldAbove(_)) = (block, self.rule) {
            self.remove(block);
            self.blocks.insert(block, (index, size));
            self.seen.tallies[index].held += size;
            self.held += size;
            self.seen.peak = self.seen.peak.max(self.held);
        }
    }

    fn remove(&mut self, block: (Kind, usize)) {
        if let Some(entry) = self.blocks.remove(&block) {
            self.subtract(entry);
        }
    }

    fn subtract(&mut self, (index, size): (usize, usize)) {
        self.note_peak();
        self.seen.tallies[index].held -= size;
        self.held -= size;
    }

    fn note_peak(&mut self) {
        if matches!(self.rule, Rule::HeldAbove(most) if self.held > most.max(self.noted_peak + self.noted_peak / 100))
        {
            self.noted_peak = self.held;
            self.seen.tallies.iter_mut().for_each(|tally| tally.held_at_peak = tally.held);
        }
    }
}
