//! What an engine says about its own allocators and scopes.

use super::{blocks, cuda};
use crate::ambient::{Ambient, ScopeOrigin};
use crate::format::entry_section;
use crate::preloaded::Ask;
use crate::recorder::accounting::{self, Misuse, is_counted};
use crate::recorder::probes::{injection, refusal};
use crate::recorder::runtime::mode;
use crate::recorder::{lifecycle, unwind};
use crate::{Kind, OutOfMemory};

#[inline(never)]
#[unsafe(link_section = entry_section!())]
pub fn check(ask: Ask) -> Result<(), OutOfMemory> {
    lifecycle::resume();
    refusal::check(ask)
}

#[inline(never)]
#[unsafe(link_section = entry_section!())]
pub fn record_alloc(kind: Kind, address: usize, size: usize) {
    lifecycle::resume();
    if is_counted() || mode::get().is_forwarding() {
        cuda::hand_over(address);
    }
    // The address is in use again, so whatever was there has gone.
    if is_counted() && accounting::remove_block(kind, address).is_some() {
        accounting::misused(kind, Misuse::RepeatedAlloc);
    }
    blocks::add(kind, Some(address), size);
}

pub fn record_free(kind: Kind, address: usize) {
    if blocks::release(kind, address).is_none() && is_counted() {
        accounting::misused(kind, Misuse::UnknownFree);
    }
}

/// Makes the thread's state that of the running code, for a caller that reads or changes it.
#[inline]
pub fn settle() {
    if !mode::passes_through() {
        lifecycle::resume();
        unwind::settle_for_entry();
    }
}

/// A scope is about to be opened.
#[inline]
pub fn opening(scope: ScopeOrigin) {
    injection::entered(scope);
    let Ambient { scope: outer, depth, .. } = Ambient::current();
    if mode::get().is_recording() {
        accounting::scope_opens(depth);
    }
    if let Some(outer) = outer {
        accounting::nested(scope, outer);
    }
}
