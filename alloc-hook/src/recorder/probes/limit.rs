//! The memory limit: refusing the requests that would take live bytes past it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use crate::Kind;
use crate::ambient::Ambient;
use crate::format::children::Question;
use crate::preloaded::{Ask, Source};
use crate::recorder::accounting::charge::{self, Request};
use crate::recorder::accounting::{budget, thread};
use crate::recorder::registry::{self, KeyId};
use crate::recorder::runtime::{guard, mode, settings};
use crate::recorder::unwind;

struct Progress {
    /// The keys up to this one are known to be test code's or not.
    judged: AtomicU32,
    /// For each kind, whether a block that could not be refused has passed the limit.
    was_passed: [AtomicBool; 2],
}

/// Lasts as long as the process, and takes no lock.
static LIMIT: Progress =
    Progress { judged: AtomicU32::new(0), was_passed: [const { AtomicBool::new(false) }; 2] };

/// A forked child numbers its keys anew.
pub fn renew() {
    LIMIT.judged.store(0, Relaxed);
}

fn limit(kind: Kind) -> Option<u64> {
    let mode = mode::get();
    (mode.is_limited() && mode.is_recording()).then(settings::get)?.limit?.of(kind)
}

pub(super) fn refuses(ask: Ask) -> bool {
    let Some(limit) = limit(ask.kind).filter(|_| ask.source != Source::Pool) else { return false };
    !take_room(ask, limit) && refuse(ask, limit).is_some()
}

fn take_room(Ask { kind, source, growth, .. }: Ask, limit: u64) -> bool {
    match source {
        Source::Heap => budget().claim(growth as u64, limit),
        // The block may never be reported, so it makes no claim.
        _ => budget().used(kind).saturating_add(growth as u64) <= limit,
    }
}

/// `None` if the request may go ahead after all.
#[cold]
fn refuse(ask @ Ask { kind, size, growth, .. }: Ask, limit: u64) -> Option<()> {
    thread::table()?;
    unwind::settle();
    let request = Request { kind, size, growth, granted: false };
    let key = charge::find_key(request, &Ambient::current())?;
    if settings::get().exempts_tests {
        let excess = budget().used(kind).saturating_add(growth as u64).saturating_sub(limit);
        exempt_tests(key, excess);
        (!budget().is_exempt(key) && !take_room(ask, limit)).then_some(())?;
    }
    charge::allocated(request, Some(key));
    // Written first: the process may not survive this.
    registry::with_writer(|writer| Some(budget().refuse(writer, key, size as u64, limit))).map(drop)
}

/// A block that nobody asked about may have passed the limit, and the run must then not look as if
/// it had stayed within it.
#[cold]
pub(super) fn too_late(kind: Kind) {
    let excess = || limit(kind).map_or(0, |limit| budget().used(kind).saturating_sub(limit));
    let was_passed = &LIMIT.was_passed[kind as usize];
    if excess() == 0 || was_passed.load(Relaxed) {
        return;
    }
    if settings::get().exempts_tests {
        exempt_tests(KeyId(0), excess());
    }
    if excess() > 0 && !was_passed.swap(true, Relaxed) {
        let message = guard::run(|| {
            Some(format!(
                "{kind} memory passed the limit through a block that could not be refused; call `check_alloc` before each such allocation"
            ))
        });
        message.inspect(|message| registry::admit(Kind::Host, message));
    }
}

/// Asks the command which keys are test code's. That is slow, so it waits until
/// the answer could matter: `asker` is new, or the new keys hold as much as the `excess`.
fn exempt_tests(asker: KeyId, excess: u64) -> Option<()> {
    let judged = LIMIT.judged.load(Relaxed);
    let path = registry::with_writer(|writer| {
        let new = (judged + 1..=writer.keys().len() as u32).map(|key| budget().held_by(KeyId(key)));
        (asker.0 > judged || new.sum::<u64>() >= excess).then(|| writer.path().to_owned())
    })?;
    let answer = guard::run_locking(|| registry::command::ask(Question::TestKeys, &path))?;
    let of_tests = (1..).zip(&answer).skip(judged as usize).filter(|(_, is_test)| **is_test == 1);
    for (key, _) in of_tests {
        let kind = registry::with_writer(|writer| Some(writer.keys().get(key as usize - 1)?.kind))?;
        guard::run_locking(|| {
            budget().exempt(kind, KeyId(key));
            Some(())
        });
    }
    Some(_ = LIMIT.judged.fetch_max(answer.len() as u32, Relaxed))
}
