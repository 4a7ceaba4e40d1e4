//! Making requests fail at the line that `retry-coverage inject` chose, and listing what it needs
//! to choose one and to judge the outcome.

use std::ffi::c_int;
use std::num::NonZeroU64;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::addresses::in_modules;
use crate::Kind;
use crate::ambient::{Ambient, NameId, ScopeOrigin};
use crate::format::injection::{
    ASKED, CallPath, CodeAddress, ENTERED, EXIT, FIRED, Failure, INJECTABLE, OUTSIDE, Plan,
    REPORTED, TOO_LATE, TOO_LATE_OUTSIDE,
};
use crate::format::journal::{Note, Progress, Record, Requests, Subject};
use crate::recorder::accounting::{charge, thread};
use crate::recorder::collections::AppendMap;
use crate::recorder::registry::{self, KeyId, Tag};
use crate::recorder::runtime::mode::{self, Restart};
use crate::recorder::runtime::{Renewable, guard, health, settings};
use crate::recorder::unwind;

/// How far the settings' plan has got.
struct Injection {
    hits: AtomicU64,
    /// Key → whether its stack is on one of the plan's call paths.
    on_path: AppendMap,
    /// [`OUTSIDE`] and [`INJECTABLE`].
    labels: [OnceLock<NameId>; 2],
}

/// Lasts as long as the process, and is read without a lock.
static INJECTION: Renewable<Injection> = Renewable::new(fresh());

const fn fresh() -> Injection {
    Injection {
        hits: AtomicU64::new(0),
        on_path: AppendMap::new(),
        labels: [const { OnceLock::new() }; 2],
    }
}

/// A forked child counts its own requests, as its journal does.
pub fn renew(restart: &Restart) {
    INJECTION.renew(restart, fresh());
}

const YES: NonZeroU64 = NonZeroU64::MAX;
const NO: NonZeroU64 = NonZeroU64::MIN;

/// Nothing fails in the recorder, inside `ignore`, or while a panic unwinds, which allocates.
pub(super) fn is_exempt() -> bool {
    let mode = mode::get();
    if mode.is_injecting() || mode.is_limited() && Ambient::current().ignored {
        unwind::settle();
    }
    guard::is_set() || Ambient::current().ignored || std::thread::panicking()
}

/// Lists the stack that ends the process, which tells whether `main` returned.
pub extern "C" fn exiting(status: c_int, _: usize) {
    if plan().is_some() && !guard::is_set() {
        let label = guard::run(|| Some(format!("{EXIT}{}", status & 0xFF)));
        let label = label.map(|label| registry::intern(&label));
        thread::table().and_then(|_| unwind::current_key(Tag::uncovered(Kind::Host, label?)));
    }
}

pub(super) fn plan() -> Option<&'static Plan> {
    mode::get().is_recording().then(settings::get)?.plan.as_ref()
}

fn is_listing() -> bool {
    matches!(plan(), Some(Plan::List)) && !is_exempt()
}

/// Lists a `record_alloc`, so that a pool which never checks shows as not reached.
#[cold]
pub(super) fn reported(kind: Kind, size: usize, has_asked: bool) {
    if is_listing() {
        let scope = Ambient::current().scope.inspect(|&scope| _ = list_scope(scope, ASKED));
        let too_late = if scope.is_some() { TOO_LATE } else { TOO_LATE_OUTSIDE };
        let label = registry::intern(if has_asked { REPORTED } else { too_late });
        unwind::current_key(Tag::uncovered(kind, label))
            .and_then(|key| charge::count_only(key, size));
    }
}

/// Lists a scope, so that one whose allocation the optimiser removed shows as not reached.
#[inline]
pub fn entered(scope: ScopeOrigin) {
    if mode::get().is_injecting() {
        list_scope(scope, ENTERED);
    }
}

#[cold]
fn list_scope(scope: ScopeOrigin, label: &str) -> Option<KeyId> {
    is_listing().then_some(())?;
    registry::key(Kind::Host, Subject::Scope(registry::scope(scope)?), registry::intern(label))
}

/// `Some` if the request must fail.
pub(super) fn by_plan(kind: Kind, size: usize) -> Option<()> {
    let is_covered = Ambient::current().depth > 0;
    let failure = match plan()? {
        Plan::List => None,
        Plan::Fail(it)
            if it.is_in_scope == is_covered
                && INJECTION.hits.load(Relaxed) + 1 < it.nth.saturating_add(it.times) =>
        {
            Some(it)
        }
        _ => return None,
    };
    let table = thread::table()?.index;
    let intern = || registry::intern(if is_covered { INJECTABLE } else { OUTSIDE });
    let label = *INJECTION.labels[usize::from(is_covered)].get_or_init(intern);
    let key = unwind::current_key(Tag::uncovered(kind, label))?;
    let Some(Failure { nth, times, call_paths, .. }) = failure else {
        charge::count_only(key, size);
        list_scope(Ambient::current().scope?, ASKED);
        return None;
    };
    let on_path = INJECTION.on_path.get(key.0.into(), 0).or_else(|| {
        let answer = if is_on_any(call_paths)? { YES } else { NO };
        guard::run_locking(|| {
            health::stop_if_full(INJECTION.on_path.insert(key.0.into(), 0, answer))
                .and(Some(answer))
        })
    });
    let hit = (on_path? == YES).then(|| INJECTION.hits.fetch_add(1, Relaxed) + 1)?;
    (hit.checked_sub(*nth)? < *times).then_some(())?;
    super::crash::watch();
    // Written first: the process may not survive this.
    let refusal =
        Progress { table, key: key.0, test: 0, requests: Requests::default(), refused: true };
    registry::with_writer(|writer| {
        writer.write(&Record::Progress(refusal))?;
        writer.write(&Record::Note(Note {
            kind,
            incomplete: false,
            count: 1,
            message: FIRED.into(),
        }))
    })
}

/// Whether the running code is on one of the call paths.
fn is_on_any(call_paths: &[CallPath]) -> Option<bool> {
    let stack = guard::run_locking(|| Some(unwind::return_addresses()))?;
    let code = |(module, offset): (CodeAddress, u64)| module.plus(offset);
    let addresses = guard::run(|| Some(Vec::from_iter(in_modules(&stack).map(code))))?;
    Some(call_paths.iter().any(|path| path.is_in(&addresses)))
}
