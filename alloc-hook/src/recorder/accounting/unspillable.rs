//! What a pool's task could not spill when it entered a scope.

use std::cell::Cell;

use super::{charge, is_counted};
use crate::Kind;
use crate::ambient::{Ambient, ScopeOrigin};
use crate::format::journal::Subject;
use crate::recorder::{registry, unwind};

thread_local! {
    /// For each kind, the scopes up to this depth have seen a request to a pool since they opened.
    static SEEN_DEPTH: Cell<[u32; 2]> = const { Cell::new([0; 2]) };
}

/// A scope opens inside `depth` others.
#[inline]
pub fn scope_opens(depth: u32) {
    SEEN_DEPTH.set(SEEN_DEPTH.get().map(|seen| seen.min(depth)));
}

#[inline]
pub fn holding(kind: Kind, bytes: usize, scope: Option<&ScopeOrigin>) {
    if is_counted() {
        record(kind, bytes, scope.copied());
    }
}

#[inline(never)]
fn record(kind: Kind, bytes: usize, entering: Option<ScopeOrigin>) {
    unwind::settle();
    let Ambient { depth, scope, outer, label, ignored, .. } = Ambient::current();
    let mut seen = SEEN_DEPTH.get();
    let (scopes, new) = match entering {
        Some(_) => ([entering, None], 1),
        None => (
            [scope, outer],
            depth.saturating_sub(std::mem::replace(&mut seen[kind as usize], depth)),
        ),
    };
    SEEN_DEPTH.set(seen);
    for scope in scopes.into_iter().take(new as usize).flatten().filter(|_| !ignored) {
        let key =
            registry::scope(scope).and_then(|id| registry::key(kind, Subject::Entered(id), label));
        key.and_then(|key| charge::count_only(key, bytes));
    }
}
