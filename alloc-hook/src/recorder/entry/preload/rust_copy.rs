//! The library's side of [`preloaded`](crate::preloaded): serving a program's own copy of the crate.

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;

use super::state::PRELOAD;
use super::{malloc, start};
use crate::ambient::Ambient;
use crate::preloaded::{Ask, BlockEvent, Calls, Place, Reservation, ScopeOrigin, Text, ThreadName};
use crate::recorder::accounting::ownership::Trailer;
use crate::recorder::accounting::{self, is_counted, thread};
use crate::recorder::entry::{blocks, external};
use crate::recorder::probes::refusal;
use crate::recorder::runtime::{guard, mode};
use crate::recorder::sys::loader;
use crate::recorder::{lifecycle, registry};
use crate::{Kind, ambient};

#[unsafe(no_mangle)]
extern "C" fn retry_coverage_rust_1() -> Option<&'static Calls> {
    start::settle().has_trailers().then_some(&CALLS)
}

#[unsafe(no_mangle)]
extern "C" fn retry_coverage_rust_2() -> Option<&'static Calls> {
    retry_coverage_rust_1()
}

const CALLS: Calls = Calls {
    ambient,
    marked: ambient::marker::marked,
    settle,
    intern,
    opening,
    block,
    reservation,
    held_at_close,
    holding,
    live_bytes,
    refuses,
    allocated,
    freed,
    capture,
    counts,
    may_refuse,
    meet_thread,
    mute,
    unmute,
    mark_input: super::c_header::retry_coverage_1_mark_input,
};

extern "C" fn ambient() -> *const c_void {
    ambient::address()
}

extern "C" fn settle() {
    external::settle();
}

extern "C" fn intern(name: Text<'_>) -> u32 {
    lifecycle::resume();
    registry::intern(&name.get()).0
}

extern "C" fn opening(scope: ScopeOrigin) {
    external::opening(scope);
}

extern "C" fn block(event: BlockEvent, kind: Kind, address: usize, size: usize) {
    match event {
        BlockEvent::Recorded => external::record_alloc(kind, address, size),
        BlockEvent::Freed => external::record_free(kind, address),
        BlockEvent::Added => blocks::add(kind, Some(address).filter(|&it| it != 0), size),
        BlockEvent::Released => _ = blocks::release(kind, address),
        BlockEvent::Retracted if is_counted() => blocks::retract(kind, address),
        BlockEvent::Retracted => {}
    }
}

extern "C" fn reservation(change: Reservation, kind: Kind, consumer: Text<'_>, bytes: usize) {
    lifecycle::resume();
    accounting::reservation(change, kind, &consumer.get(), bytes);
}

extern "C" fn held_at_close(kind: Kind, site: Place<'_>, bytes: usize) {
    accounting::held_at_close(kind, site, bytes);
}

extern "C" fn holding(kind: Kind, bytes: usize, scope: Option<&ScopeOrigin>) {
    accounting::holding(kind, bytes, scope);
}

extern "C" fn live_bytes() -> usize {
    accounting::live_bytes()
}

extern "C" fn refuses(ask: Ask) -> bool {
    lifecycle::resume();
    refusal::check(ask).is_err()
}

extern "C" fn allocated(size: usize, growth: usize, granted: bool) -> u64 {
    let owner = (!guard::is_set()).then(|| malloc::charge_request(size, growth, granted));
    Trailer::new(owner.flatten()).0
}

extern "C" fn freed(trailer: u64, size: usize) {
    if let Some(owner) = Trailer(trailer).owner() {
        malloc::charge_free(owner, size);
    }
}

extern "C" fn capture(failure: Text<'_>) {
    PRELOAD.is_capturing.store(true, Relaxed);
    if !failure.get().is_empty() {
        registry::admit(Kind::Device, &failure.get());
    }
}

extern "C" fn counts(malloc: *const c_void) -> bool {
    let is_ours = |module: loader::Loaded<'_>| module.span().contains(&malloc.addr());
    PRELOAD.has_footers.load(Relaxed)
        && loader::holding(loader::our_address(), is_ours) == Some(true)
}

extern "C" fn may_refuse() -> bool {
    mode::get().may_refuse()
}

extern "C" fn meet_thread(ask: ThreadName) {
    thread::meet(ask);
}

extern "C" fn mute(ask: ThreadName) -> bool {
    thread::meet(ask);
    Ambient::set_muted(true)
}

extern "C" fn unmute(was_muted: bool, size: usize, growth: usize, granted: bool) -> u64 {
    Ambient::set_muted(was_muted);
    allocated(size, growth, granted)
}
