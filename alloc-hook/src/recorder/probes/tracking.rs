//! Tracking one closure's allocations from inside a test, whether or not recording is on.
//!
//! A tracker travels with the thread's state and its `Context`, so other tests reach it only if it
//! asks for the whole process. They pay for a lock on each free while any tracker is open.

use std::sync::Once;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use super::tracker::Tracker;
pub use super::tracker::{Reach, Rule, Seen, Tally};
use crate::ambient::{Ambient, TrackerId};
use crate::recorder::runtime::{Lock, guard, health, mode};
use crate::recorder::sys::process;
use crate::recorder::unwind;
use crate::{Cause, Kind};

/// Whether the code behind a request can take a failure.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fallible {
    Yes,
    Unknown,
}

struct Trackers {
    open: Vec<Tracker>,
    /// The tracker around tracker `n` is at `n - 1`. A `Context` may outlive an inner tracker.
    outers: Vec<TrackerId>,
}

struct Tracking {
    trackers: Lock<Trackers>,
    /// How many open trackers reach the whole process.
    process_wide: AtomicUsize,
    /// Tracking works with recording off, and then nothing else notices a fork.
    fork_handler: Once,
}

/// A tracker is in here while its closure runs.
static TRACKING: Tracking = Tracking {
    trackers: Lock::new(Trackers { open: Vec::new(), outers: Vec::new() }),
    process_wide: AtomicUsize::new(0),
    fork_handler: Once::new(),
};

fn locked<T>(work: impl FnOnce(&mut Trackers) -> Option<T>) -> Option<T> {
    TRACKING.trackers.with(work)
}

/// Closes its tracker when it is dropped, so a panic in the closure leaves none open.
struct Open(TrackerId, Reach);

impl Open {
    fn take(&self) -> Option<Seen> {
        locked(|trackers| {
            let index = trackers.open.iter().position(|tracker| tracker.id == self.0)?;
            let mut tracker = trackers.open.remove(index);
            tracker.note_peak();
            Some(tracker.seen)
        })
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        self.take();
        TRACKING.process_wide.fetch_sub((self.1 == Reach::Process).into(), SeqCst);
        mode::remove_tracker();
    }
}

/// Runs `step` under a new tracker. `None` if the tracker could not see: in a forked child.
pub fn run<T>(rule: Rule, reach: Reach, step: impl FnOnce() -> T) -> (T, Option<Seen>) {
    TRACKING.fork_handler.call_once(|| _ = process::call_in_forked_child(health::forked_child));
    mode::add_tracker();
    unwind::settle_for_entry();
    let outside = Ambient::current();
    let id = locked(|trackers| {
        trackers.outers.push(outside.tracker);
        let id = TrackerId(trackers.outers.len() as u32);
        trackers.open.push(Tracker::new(id, rule, reach));
        Some(id)
    });
    TRACKING.process_wide.fetch_add((reach == Reach::Process).into(), SeqCst);
    let open = Open(id.unwrap_or_default(), reach);
    let output = Ambient { tracker: open.0, ignored: false, ..outside }.run(step);
    (output, open.take())
}

impl Trackers {
    fn around(&mut self, ambient: Ambient) -> impl DoubleEndedIterator<Item = &mut Tracker> {
        let outers = &self.outers;
        let outer = |id: &TrackerId| Some(outers[id.0.checked_sub(1)? as usize]);
        self.open.iter_mut().filter(move |tracker| {
            tracker.reach == Reach::Process
                || std::iter::successors(Some(ambient.tracker), outer).any(|id| id == tracker.id)
        })
    }

    /// The trackers around the calling code that keep a tally of this request.
    fn concerned(&mut self, ambient: Ambient, size: usize) -> impl Iterator<Item = &mut Tracker> {
        self.around(ambient).filter(move |tracker| match tracker.rule {
            Rule::UncoveredAbove(most) => ambient.depth == 0 && size > most,
            Rule::HeldAbove(_) => true,
            Rule::Fail { .. } => false,
        })
    }

    /// The innermost tracker that may still fail a request of the calling code.
    fn armed(&mut self, ambient: Ambient) -> Option<&mut Tracker> {
        self.around(ambient).rfind(|tracker| match tracker.rule {
            Rule::Fail { after, count, .. } if tracker.seen.fallible >= after + count => false,
            Rule::Fail { cause: Cause::Split, .. } => ambient.can_split,
            Rule::Fail { cause, .. } => cause == Cause::Allocator || ambient.depth > 0,
            _ => false,
        })
    }
}

/// `Some` if a tracker wants the calling code's request to fail.
pub fn refusal(fallible: Fallible) -> Option<Cause> {
    let ambient = Some(Ambient::current()).filter(|ambient| ambient.tracker != TrackerId::NONE)?;
    locked(|trackers| trackers.armed(ambient).map(drop))?;
    unwind::settle();
    let ambient = Ambient::current();
    // The preload library has no symbolizer, and no tracker either: a program's own copy runs those.
    #[cfg(feature = "recorder")]
    (fallible == Fallible::Yes || super::fallible::is_request_fallible()).then_some(())?;
    locked(|trackers| {
        let tracker = trackers.armed(ambient)?;
        tracker.seen.fallible += 1;
        let Rule::Fail { cause, after, .. } = tracker.rule else { return None };
        (tracker.seen.fallible > after).then_some(cause)
    })
}

/// `address` is `None` for a request that failed.
#[cold]
pub fn allocated(kind: Kind, address: Option<usize>, size: usize) -> Option<()> {
    let ambient = Ambient::current();
    if ambient.tracker == TrackerId::NONE && TRACKING.process_wide.load(SeqCst) == 0 {
        return None;
    }
    locked(|trackers| trackers.concerned(Ambient { depth: 0, ..ambient }, size).next().map(drop))?;
    if ambient.depth > 0 || ambient.ignored {
        unwind::settle();
    }
    let ambient = Some(Ambient::current()).filter(|ambient| !ambient.ignored)?;
    locked(|trackers| trackers.concerned(ambient, size).next().map(drop))?;
    let stack = guard::run(|| Some(unwind::return_addresses().into_boxed_slice()))?;
    locked(|trackers| {
        trackers
            .concerned(ambient, size)
            .for_each(|tracker| tracker.add(&stack, address.map(|at| (kind, at)), size));
        drop(stack);
        Some(())
    })
}

#[cold]
pub fn freed(kind: Kind, address: usize) {
    locked(|trackers| {
        trackers.open.iter_mut().for_each(|tracker| tracker.remove((kind, address)));
        Some(())
    });
}

/// Runs `resize` on a HOST block, which another thread may be given the moment that it moves.
pub fn resized(block: usize, size: usize, resize: impl FnOnce() -> Option<usize>) {
    let held = locked(|trackers| {
        let take = |tracker: &mut Tracker| {
            Some((tracker.id, tracker.blocks.remove(&(Kind::Host, block))?))
        };
        Some(trackers.open.iter_mut().filter_map(take).collect::<Vec<_>>())
    });
    let moved = resize();
    locked(|trackers| {
        for (id, entry) in held? {
            let Some(tracker) = trackers.open.iter_mut().find(|tracker| tracker.id == id) else {
                continue;
            };
            match moved {
                Some(_) => tracker.subtract(entry),
                None => drop(tracker.blocks.insert((Kind::Host, block), entry)),
            }
        }
        Some(())
    });
    allocated(Kind::Host, moved, size);
}
