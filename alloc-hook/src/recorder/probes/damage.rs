//! Changing the bytes that `retry-coverage damage` chose as they are read, and refusing the request
//! that grows with them. Its first run lists the reads and the sizes to choose from.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::fast::FixedState;

use super::addresses::in_modules;
use super::{crash, injection};
use crate::Kind;
use crate::format::damage::{AFTER_INPUT, BEFORE_INPUT, Damage, MARKED, READ};
use crate::format::injection::{CallPath, Plan};
use crate::format::journal::{Asking, Input, Reading, Record};
use crate::preloaded::{self, Ask};
use crate::recorder::accounting::{self, charge, thread};
use crate::recorder::registry::{self, KeyId, Tag};
use crate::recorder::runtime::mode::{self, Restart};
use crate::recorder::runtime::{Lock, Renewable, guard, settings};
use crate::recorder::sys::signals;
use crate::recorder::unwind;

/// The most bytes that are listed of one read, and of all.
const MOST_OF_A_READ: usize = 4 << 20;
const MOST_IN_ALL: usize = 256 << 20;
/// How many different sizes are listed for each stack.
const MOST_SIZES: usize = 4;

#[derive(Default)]
struct Known {
    /// `None` for a name that is no input.
    by_name: BTreeMap<Vec<u8>, Option<Source>>,
    /// How many inputs each stack was first to read.
    firsts: BTreeMap<CallPath, u64>,
    sizes: BTreeMap<u32, Vec<u64>>,
}

/// Lasts as long as the process. The lock is never held with another.
static KNOWN: Renewable<Lock<Option<Known>>> = Renewable::new(Lock::new(None));
/// It takes no lock, and a forked child inherits it with the bytes.
static LISTED: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static HAS_READ: Cell<bool> = const { Cell::new(false) };
}

pub fn renew(restart: &Restart) {
    KNOWN.renew(restart, Lock::new(None));
}

fn known<T>(work: impl FnOnce(&mut Known) -> Option<T>) -> Option<T> {
    KNOWN.with(|known| work(known.get_or_insert_default()))
}

/// Whether this is a run of `damage`, and the running code is the program's.
pub fn is_on() -> bool {
    mode::get().is_injecting()
        && !guard::is_set()
        && matches!(settings::get().plan, Some(Plan::Trace | Plan::Damage(_)))
}

fn key(kind: Kind, label: &str) -> Option<(KeyId, u32)> {
    let thread = thread::table()?.index;
    Some((unwind::current_key(Tag::uncovered(kind, registry::intern(label)))?, thread))
}

fn write(record: Record) -> Option<()> {
    registry::with_writer(|writer| writer.write(&record))
}

/// An input, by both numbers of [`Input`].
#[derive(Clone, Copy)]
pub struct Source([u64; 2]);

impl Source {
    /// `is_input` is asked once for each name.
    pub fn named(name: &[u8], is_input: impl FnOnce() -> bool) -> Option<Self> {
        (!injection::is_exempt()).then_some(())?;
        known(|it| it.by_name.get(name).copied()).unwrap_or_else(|| {
            let source = is_input().then(|| Self::new(name)).flatten();
            known(|it| *it.by_name.entry(name.into()).or_insert(source))
        })
    }

    fn new(name: &[u8]) -> Option<Self> {
        let path = guard::run_locking(|| {
            let stack = unwind::return_addresses();
            Some(
                in_modules(&stack).fold(CallPath::default(), |path, it| path.then(it.0.plus(it.1))),
            )
        })?;
        let order =
            known(|it| Some(*it.firsts.entry(path).and_modify(|it| *it += 1).or_default()))?;
        let by_name = FixedState::default().hash_one(name);
        let by_order = FixedState::default().hash_one((path, order));
        let input = guard::run(|| Some(Input { by_name, by_order, name: name.into() }))?;
        write(Record::Input(input)).and(Some(Self([by_name, by_order])))
    }

    fn damage(self) -> Option<&'static Damage> {
        match injection::plan()? {
            Plan::Damage(damage) => damage.as_ref().filter(|it| self.0.contains(&it.change.input)),
            _ => None,
        }
    }

    /// The part of a range that [`Self::read`] needs to be shown.
    pub fn wanted(self, range: Range<u64>) -> Range<u64> {
        let part = match (injection::plan(), self.damage()) {
            (Some(Plan::Trace), _) => range.start..range.start + MOST_OF_A_READ as u64,
            (_, Some(damage)) => damage.change.span(),
            _ => 0..0,
        };
        part.start.max(range.start)..part.end.min(range.end)
    }

    /// `bytes` are the first of `length` that were read at `offset`. True if they were changed.
    pub fn read(self, offset: u64, length: u64, bytes: &mut [u8]) -> bool {
        let has_changed = self.damage().is_some_and(|it| it.change.apply(offset, bytes));
        let mut listed = 0;
        if has_changed {
            crash::watch_from_now();
        } else if matches!(injection::plan(), Some(Plan::Trace)) {
            HAS_READ.set(true);
            listed = bytes.len().min(MOST_OF_A_READ);
            listed = listed.min(MOST_IN_ALL.saturating_sub(LISTED.fetch_add(listed, Relaxed)));
        } else {
            return false;
        }
        key(Kind::Host, READ).and_then(|(key, thread)| {
            // That names the test.
            charge::count_only(key, 0);
            let (input, bytes) = (self.0[1], guard::run(|| Some(bytes[..listed].to_vec()))?);
            write(Record::Reading(Reading { input, key: key.0, thread, offset, length, bytes }))
        });
        has_changed
    }
}

/// `mark_input`.
pub fn mark(bytes: &mut [u8]) {
    if is_on() && !injection::is_exempt() {
        Source::new(MARKED.as_bytes()).map(|it| it.read(0, bytes.len() as u64, bytes));
    }
}

/// `Some` if the request must fail. A pool's own limit bounds its grants.
pub(super) fn refuses(Ask { kind, source, size, growth }: Ask) -> Option<()> {
    let (plan, size) =
        (injection::plan().filter(|_| source != preloaded::Source::Pool)?, size as u64);
    let ask =
        |(key, thread): (KeyId, u32)| write(Record::Asking(Asking { key: key.0, thread, size }));
    match plan {
        Plan::Trace => {
            let key = key(kind, if HAS_READ.get() { AFTER_INPUT } else { BEFORE_INPUT })?;
            (LISTED.load(Relaxed) > 0).then_some(())?;
            known(|it| {
                let sizes = it.sizes.entry(key.0.0).or_default();
                (sizes.len() < MOST_SIZES && !sizes.contains(&size)).then(|| sizes.push(size))
            })?;
            ask(key).and(None)
        }
        Plan::Damage(Some(Damage { bounds, .. })) => {
            let is_large = size >= bounds.request;
            (is_large || accounting::live_bytes().saturating_add(growth) as u64 > bounds.live)
                .then_some(())?;
            // Written first: the process may not survive this.
            key(kind, AFTER_INPUT).and_then(ask);
            if !is_large {
                signals::end_process();
            }
            crash::watch();
            Some(())
        }
        _ => None,
    }
}
