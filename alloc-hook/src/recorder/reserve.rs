//! What the engine's own accounting believes, by consumer and label.

use std::collections::HashMap;
use std::panic::Location;
use std::sync::Mutex;

use foldhash::fast::FixedState;

use super::misuse::Misuse;
use super::{gauge, mode, store, thread};
use crate::Kind;
use crate::ambient::{Ambient, NameId};
use crate::data::journal::{Held, Record, Scope};

/// Consumer → the bytes that it holds under each label, and under `None` inside `ignore`.
type Books = HashMap<Box<str>, Vec<(Option<NameId>, usize)>, FixedState>;

static BOOKS: [Mutex<Books>; 2] =
    [const { Mutex::new(HashMap::with_hasher(FixedState::with_seed(0))) }; 2];

/// More than any machine has, and small enough that sums of it do not wrap.
pub(super) const MOST_BYTES: usize = (1_u64 << 52).wrapping_sub(1) as usize;

fn with_books(kind: Kind, work: impl FnOnce(&mut Books, Option<NameId>)) {
    if !mode::get().is_recording() || thread::is_busy() {
        return;
    }
    let Some(table) = thread::table() else { return };
    table.pending(kind).publish(kind);
    thread::busy(|| {
        let Ambient { label, ignored, .. } = Ambient::current();
        work(&mut *BOOKS[kind as usize].lock().ok()?, (!ignored).then_some(label));
        Some(())
    });
}

pub(crate) fn reserve(kind: Kind, consumer: &str, bytes: usize) {
    with_books(kind, |books, label| {
        let shares = books.entry(consumer.into()).or_default();
        let index = shares.iter().position(|share| share.0 == label).unwrap_or_else(|| {
            shares.push((label, 0));
            shares.len() - 1
        });
        let bytes = bytes.min(MOST_BYTES - shares[index].1);
        shares[index].1 += bytes;
        label.into_iter().for_each(|label| gauge::reserve(kind, label, bytes as i64));
    });
}

/// A reservation is often dropped outside its label, so what the current label lacks comes off
/// the others, oldest first.
pub(crate) fn release(kind: Kind, consumer: &str, mut bytes: usize) {
    with_books(kind, |books, label| {
        if let Some(shares) = books.get_mut(consumer) {
            for only_current in [true, false] {
                for (owner, held) in
                    shares.iter_mut().filter(|share| !only_current || share.0 == label)
                {
                    let taken = bytes.min(*held);
                    (*held, bytes) = (*held - taken, bytes - taken);
                    owner.iter().for_each(|&owner| gauge::reserve(kind, owner, -(taken as i64)));
                }
            }
            shares.retain(|share| share.1 > 0);
            if shares.is_empty() {
                books.remove(consumer);
            }
        }
        if bytes > 0 {
            Misuse::OverRelease.count(kind);
        }
    });
}

/// Notes memory that a consumer still held when its task was closed.
pub(crate) fn held_at_close(kind: Kind, consumer: &str, site: &Location<'_>, bytes: usize) {
    if mode::get().is_recording() && !Ambient::current().ignored {
        store::with(|store| {
            let site = Scope {
                step: consumer.to_owned(),
                file: site.file().to_owned(),
                line: site.line(),
            };
            let (label, test) = (Ambient::current().label.0, thread::current_test().0);
            store.write(&Record::Held(Held { kind, site, label, test, bytes: bytes as u64 }))
        });
    }
}
