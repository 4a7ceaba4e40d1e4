//! Making requests fail: at the site that `retry-coverage inject` chose, or as a test asks.
//!
//! Nothing fails in the recorder, inside `ignore`, or while a panic unwinds, which allocates.

use std::cell::Cell;
use std::num::NonZeroU64;
use std::ops::ControlFlow;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::loader::each_loaded;
use super::shared_map::SharedMap;
use super::store::KeyId;
use super::watch::{self, Fallible};
use super::{account, mode, store, thread, unwind};
use crate::ambient::{Ambient, NameId, ScopeOrigin};
use crate::data::injection::{ASKED, ENTERED, FIRED, INJECTABLE, Mark, Plan, TOO_LATE};
use crate::data::journal::{Note, Record, Subject};
use crate::{Cause, Kind, OutOfMemory};

static PLAN: OnceLock<Plan> = OnceLock::new();
static HITS: AtomicU64 = AtomicU64::new(0);
/// Key → whether its stack is on one of the plan's routes.
static ON_ROUTE: SharedMap = SharedMap::new();
const YES: NonZeroU64 = NonZeroU64::MAX;
const NO: NonZeroU64 = NonZeroU64::MIN;

thread_local! {
    /// What a test asked the retry loop to do about the request that was just failed.
    static FORCED: Cell<Option<Cause>> = const { Cell::new(None) };
}

pub(super) fn arm(plan: Plan) {
    PLAN.get_or_init(|| plan);
    mode::inject();
}

pub(crate) fn take_forced() -> Option<Cause> {
    FORCED.take()
}

fn is_exempt() -> bool {
    thread::is_busy() || Ambient::current().ignored || std::thread::panicking()
}

/// For a request to the global allocator.
#[cold]
pub(super) fn refuses(size: usize) -> bool {
    !is_exempt() && (by_test(Fallible::Unknown).is_some() || by_plan(Kind::Host, size).is_some())
}

/// For a request to a pool or another allocator. A pool asks before it spills or recovers, so
/// that the failure reaches the step.
#[inline(never)]
pub(crate) fn check(kind: Kind, bytes: usize) -> Result<(), OutOfMemory> {
    if !mode::get().may_refuse() || is_exempt() {
        return Ok(());
    }
    match by_test(Fallible::Yes) {
        Some(cause) => Err(OutOfMemory::new(kind, bytes).because(cause)),
        None if by_plan(kind, bytes).is_some() => Err(OutOfMemory::new(kind, bytes)),
        None => Ok(()),
    }
}

fn by_test(fallible: Fallible) -> Option<Cause> {
    watch::refusal(fallible)
        .inspect(|&cause| FORCED.set(Some(cause).filter(|&cause| cause != Cause::Allocator)))
}

fn plan() -> Option<&'static Plan> {
    PLAN.get().filter(|_| Ambient::current().depth > 0 && mode::get().is_recording())
}

/// Lists a covered `record_alloc`, so that a pool which never checks shows as not reached.
#[cold]
pub(super) fn too_late(kind: Kind, size: usize) {
    if !is_exempt() && plan().is_some_and(|plan| plan.routes.is_empty()) {
        Ambient::current().scope.map(|scope| list_scope(scope, ASKED));
        unwind::current_key(kind, store::intern(TOO_LATE))
            .and_then(|key| account::count_only(key, size));
    }
}

/// Lists a scope, so that one whose allocation the optimiser removed shows as not reached.
#[inline]
pub(crate) fn entered(scope: ScopeOrigin) {
    if mode::get().is_injecting() {
        list_scope(scope, ENTERED);
    }
}

#[cold]
fn list_scope(scope: ScopeOrigin, label: &str) -> Option<KeyId> {
    PLAN.get()
        .filter(|plan| plan.routes.is_empty() && mode::get().is_recording() && !is_exempt())?;
    store::key(Kind::Host, Subject::Scope(store::scope(scope)?), store::intern(label))
}

/// `Some` if the request must fail.
fn by_plan(kind: Kind, size: usize) -> Option<()> {
    static LABEL: OnceLock<NameId> = OnceLock::new();
    let Plan { nth, times, routes } = plan().filter(|plan| {
        plan.routes.is_empty() || HITS.load(Relaxed) + 1 < plan.nth.saturating_add(plan.times)
    })?;
    thread::table()?;
    let key = unwind::current_key(kind, *LABEL.get_or_init(|| store::intern(INJECTABLE)))?;
    if routes.is_empty() {
        account::count_only(key, size);
        list_scope(Ambient::current().scope?, ASKED);
        return None;
    }
    let on_route = ON_ROUTE.get(key.0.into(), 0).or_else(|| {
        let answer = thread::busy(|| Some(if is_on(routes) { YES } else { NO }))?;
        store::with(|store| {
            ON_ROUTE
                .get(key.0.into(), 0)
                .or_else(|| ON_ROUTE.insert(store, key.0.into(), 0, answer).and(Some(answer)))
        })
    });
    let hit = (on_route? == YES).then(|| HITS.fetch_add(1, Relaxed) + 1)?;
    (hit.checked_sub(*nth)? < *times).then_some(())?;
    // Written first: the process may not survive this.
    store::with(|store| {
        store.write(&Record::Note(Note {
            kind,
            incomplete: false,
            count: 1,
            message: FIRED.into(),
        }))
    })
}

/// A route starts at the allocator's door, so it can only match at the inner end of a stack.
fn is_on(routes: &[Vec<Mark>]) -> bool {
    let stack = unwind::return_addresses();
    let mut marks = vec![Mark::new(&[], 0); stack.len()];
    each_loaded(&mut |module| {
        let (span, build_id) = (module.span(), module.describe().build_id);
        for (mark, address) in
            marks.iter_mut().zip(&stack).filter(|(_, address)| span.contains(address))
        {
            *mark = Mark::new(&build_id, (address - module.bias) as u64);
        }
        ControlFlow::Continue(())
    });
    routes.iter().any(|route| marks.windows(route.len()).any(|frames| frames == route))
}
