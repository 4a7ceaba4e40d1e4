//! What an engine reports itself: blocks from its own allocators, and its reservations.

use super::charge::{self, Request};
use super::misuse::Misuse;
pub use super::reservations::MOST_BYTES;
use super::reservations::{Reservations, Under};
use super::state::ACCOUNTS;
use super::thread;
use crate::Kind;
use crate::ambient::Ambient;
use crate::format::journal::{Held, Record};
use crate::preloaded::{Place, Reservation};
use crate::recorder::runtime::{guard, mode};
use crate::recorder::{registry, unwind};

/// Whether recording is on, and the call does not come from the recorder itself.
#[inline(always)]
pub fn is_counted() -> bool {
    mode::get().is_recording() && !guard::is_set()
}

pub fn misused(kind: Kind, misuse: Misuse) {
    // A forked child may give back what its parent took.
    if registry::inherited_keys() == 0 || misuse.is_loss() {
        ACCOUNTS.misuse.count(kind, misuse);
    }
}

/// Charges a request for a block that has no trailer. It has no address if it failed.
#[inline(always)]
pub fn add_block(kind: Kind, address: Option<usize>, size: usize) {
    let request = Request { kind, size, growth: size, granted: address.is_some() };
    let owner = charge::allocated(request, None);
    if let Some(address) = address {
        #[cfg(retry_coverage_preload)]
        super::mappings::hand_over(address);
        ACCOUNTS.blocks[kind as usize].insert(address, owner, size);
    }
}

/// The block's size, if the address was live.
pub fn remove_block(kind: Kind, address: usize) -> Option<usize> {
    let (owner, size) = ACCOUNTS.blocks[kind as usize].remove(address)?;
    charge::freed(kind, owner, size);
    Some(size)
}

/// Takes a live block out of the figures as if it had never been allocated.
#[cfg(any(feature = "cuda", retry_coverage_preload))]
pub fn retract_block(kind: Kind, address: usize) -> Option<()> {
    let (owner, size) = ACCOUNTS.blocks[kind as usize].remove(address)?;
    charge::retracted(kind, owner?, size)
}

fn with_reservations(kind: Kind, work: impl FnOnce(&mut Reservations, Under)) {
    let Some(table) = is_counted().then(thread::table).flatten() else { return };
    table.pending(kind).publish(&ACCOUNTS.gauges, kind);
    unwind::settle();
    let Ambient { label, ignored, .. } = Ambient::current();
    ACCOUNTS.reservations[kind as usize].with(|reservations| {
        work(reservations, (!ignored).then_some(label));
        Some(())
    });
}

fn move_gauges(kind: Kind, under: Under, bytes: i64) {
    if let Some(label) = under {
        ACCOUNTS.gauges.add_reserved(kind, label, bytes);
    }
}

pub fn reservation(change: Reservation, kind: Kind, consumer: &str, bytes: usize) {
    with_reservations(kind, |reservations, under| {
        let (more, less) = match change {
            Reservation::Reserve => (Some(bytes), 0),
            Reservation::Release => (None, bytes),
            Reservation::Set => match reservations.held_by(consumer) {
                held if bytes > held => (Some(bytes - held), 0),
                held => (None, held - bytes),
            },
        };
        let taken = |under, part: usize| move_gauges(kind, under, -(part as i64));
        if let Some(more) = more {
            move_gauges(kind, under, reservations.add(consumer, under, more) as i64);
        } else if reservations.remove(consumer, under, less, taken) > 0 {
            misused(kind, Misuse::OverRelease);
        }
    });
}

/// Notes memory that a consumer, which names the site, still held when its task was closed.
pub fn held_at_close(kind: Kind, site: Place<'_>, bytes: usize) {
    if mode::get().is_recording() && !Ambient::current().ignored {
        registry::with_writer(|writer| {
            let (label, test) = (Ambient::current().label.0, thread::current_test().0);
            let site = site.into();
            writer.write(&Record::Held(Held { kind, site, label, test, bytes: bytes as u64 }))
        });
    }
}
