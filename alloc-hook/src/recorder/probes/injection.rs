//! Making requests fail at the line that `retry-coverage inject` chose, and listing what it needs
//! to choose one and to judge the outcome.

use std::ffi::c_int;
use std::num::NonZeroU64;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::Kind;
use crate::ambient::{Ambient, NameId, ScopeOrigin};
use crate::format::injection::{
    ASKED, CodeAddress, ENTERED, EXIT_FAILURE, EXIT_SUCCESS, FIRED, INJECTABLE, OUTSIDE, Plan,
    TOO_LATE, TOO_LATE_OUTSIDE,
};
use crate::format::journal::{Note, Progress, Record, Requests, Subject};
use crate::recorder::accounting::{charge, thread};
use crate::recorder::collections::AppendMap;
use crate::recorder::registry::{self, KeyId, Tag};
use crate::recorder::runtime::{guard, health, mode, settings};
use crate::recorder::sys::loader::{self, Loaded};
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
static INJECTION: Injection = Injection {
    hits: AtomicU64::new(0),
    on_path: AppendMap::new(),
    labels: [const { OnceLock::new() }; 2],
};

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
        let label = registry::intern(if status == 0 { EXIT_SUCCESS } else { EXIT_FAILURE });
        thread::table().and_then(|_| unwind::current_key(Tag::uncovered(Kind::Host, label)));
    }
}

fn plan() -> Option<&'static Plan> {
    mode::get().is_recording().then(settings::get)?.plan.as_ref()
}

/// The plan, if it may be about the calling code.
fn plan_here() -> Option<&'static Plan> {
    plan().filter(|plan| Ambient::current().depth > 0 || plan.scopes.is_some())
}

/// Lists a `record_alloc`, so that a pool which never checks shows as not reached.
#[cold]
pub(super) fn too_late(kind: Kind, size: usize) {
    if !is_exempt() && plan_here().is_some_and(|plan| plan.call_paths.is_empty()) {
        let scope = Ambient::current().scope.inspect(|&scope| _ = list_scope(scope, ASKED));
        let label = registry::intern(if scope.is_some() { TOO_LATE } else { TOO_LATE_OUTSIDE });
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
    plan().filter(|plan| plan.call_paths.is_empty() && !is_exempt())?;
    registry::key(Kind::Host, Subject::Scope(registry::scope(scope)?), registry::intern(label))
}

/// `Some` if the request must fail.
pub(super) fn by_plan(kind: Kind, size: usize) -> Option<()> {
    let Plan { nth, times, call_paths, scopes, is_uncovered } = plan_here().filter(|plan| {
        plan.call_paths.is_empty()
            || INJECTION.hits.load(Relaxed) + 1 < plan.nth.saturating_add(plan.times)
    })?;
    let table = thread::table()?.index;
    let is_covered = Ambient::current().depth > 0;
    let intern = || registry::intern(if is_covered { INJECTABLE } else { OUTSIDE });
    let label = *INJECTION.labels[usize::from(is_covered)].get_or_init(intern);
    let key = unwind::current_key(Tag::uncovered(kind, label))?;
    if call_paths.is_empty() {
        charge::count_only(key, size);
        list_scope(Ambient::current().scope?, ASKED);
        return None;
    }
    let on_path = INJECTION.on_path.get(key.0.into(), 0).or_else(|| {
        let (is_taken, is_in_named_scope) =
            locate(call_paths, scopes.as_deref().unwrap_or_default())?;
        let answer =
            if is_taken && (is_covered || is_in_named_scope) != *is_uncovered { YES } else { NO };
        guard::run_locking(|| {
            health::stop_if_full(INJECTION.on_path.insert(key.0.into(), 0, answer))
                .and(Some(answer))
        })
    });
    let hit = (on_path? == YES).then(|| INJECTION.hits.fetch_add(1, Relaxed) + 1)?;
    (hit.checked_sub(*nth)? < *times).then_some(())?;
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

/// Whether the running code is on one of the call paths, and whether it is inside one of `scopes`
/// with no job started since. A call path starts at the recorder's entry point, so it can only
/// match at the inner end of a stack.
fn locate(call_paths: &[Vec<CodeAddress>], scopes: &[CodeAddress]) -> Option<(bool, bool)> {
    let stack = guard::run_locking(|| Some(unwind::return_addresses()))?;
    let addresses = guard::run(|| Some(code_addresses(&stack)))?;
    let scope = addresses.iter().position(|address| scopes.contains(address));
    let is_taken = |path: &Vec<_>| addresses.windows(path.len()).any(|frames| frames == path);
    let is_inside = scope.is_some_and(|at| unwind::first_job_start(&stack[..at]).is_none());
    Some((call_paths.iter().any(is_taken), is_inside))
}

fn code_addresses(stack: &[usize]) -> Vec<CodeAddress> {
    let code = |&address: &usize| {
        let in_module =
            |it: Loaded<'_>| CodeAddress::new(&it.describe().build_id, (address - it.bias) as u64);
        loader::holding(address, in_module).unwrap_or(CodeAddress::new(&[], 0))
    };
    stack.iter().map(code).collect()
}
