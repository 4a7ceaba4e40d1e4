//! A normal exit: close the journal with exact totals, and turn it into rows of the CSV.
//!
//! Whatever fails here, the journal stays, and `retry-coverage report` picks it up.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io};

use super::counter::Share;
use super::store::{self, KeyId, Store};
use super::{
    gauge, misuse, mode, modules, os, own_memory, settings, start, thread, timeline, trouble,
    unwind,
};
use crate::ambient::NameId;
use crate::data::journal::{Finished, Holdings, Journal, Record, Requests, Timeline, Total};
use crate::data::symbols::Symbols;
use crate::data::{KINDS, append, journal_rows};

/// How long to wait for the store. A signal handler may exit on the thread that holds it.
const PATIENCE: Duration = Duration::from_secs(2);

pub(super) extern "C" fn at_exit() {
    if trouble::is_forked_child() {
        return;
    }
    mode::stop();
    os::forget_threads();
    thread::busy(|| {
        let store = close()?;
        let path = store.journal.path().to_owned();
        write_totals(store)?;
        if settings::get().defer && modules::executable_outlives_process() {
            return Some(());
        }
        let mut outcome = Err(io::ErrorKind::OutOfMemory.into());
        let ran = os::run_on_fresh_thread(&mut || {
            own_memory::make_thread_expendable();
            outcome = thread::busy(|| Some(write_rows(&path))).unwrap_or(Ok(()));
        });
        if let Err(error) = ran.and(outcome) {
            trouble::warn(format_args!(
                "cannot write {}: {error}; this process's data stays in {}",
                settings::get().out.display(),
                path.display()
            ));
        }
        Some(())
    });
}

fn close() -> Option<Store> {
    let since = Instant::now();
    while since.elapsed() < PATIENCE {
        match store::try_close() {
            Some(store) => return Some(store),
            None => std::thread::sleep(Duration::from_micros(200)),
        }
    }
    None
}

fn write_totals(mut store: Store) -> Option<()> {
    for kind in KINDS {
        store.tables.iter().for_each(|table| table.pending(kind).publish(kind));
        for label in 0..=store.name_count() {
            if let Some(usage) = gauge::usage(kind, NameId(label)) {
                store.write(&Record::Usage(usage))?;
            }
        }
        gauge::sample(kind);
        let samples = timeline::samples(kind);
        if samples.len() > 1 {
            store.write(&Record::Timeline(Timeline { kind, samples }))?;
        }
        misuse::notes(kind).try_for_each(|note| store.write(&Record::Note(note)))?;
    }
    unwind::notes().into_iter().try_for_each(|note| store.write(&Record::Note(note)))?;
    for key in 1..=store.keys.len() as u32 {
        store.write(&Record::Total(total(&store, KeyId(key))))?;
    }
    store.write(&Record::Finished(Finished { micros: start::elapsed_micros() }))
}

fn total(store: &Store, key: KeyId) -> Total {
    let epoch = gauge::process(store.keys[key.0 as usize - 1].kind).epoch();
    let (mut requests, mut sum) = (Requests::default(), Share::default());
    for counter in store.tables.iter().filter_map(|table| table.counter_if_used(key)) {
        requests.add(counter.requests());
        let share = counter.share(epoch);
        sum.live = sum.live.wrapping_add(share.live);
        sum.blocks = sum.blocks.wrapping_add(share.blocks);
        sum.at_peak = sum.at_peak.wrapping_add(share.at_peak);
        sum.at_gap = sum.at_gap.wrapping_add(share.at_gap);
    }
    // A sum can be negative when threads raced at the very moment of the peak.
    let clamp = |sum: i64| sum.max(0) as u64;
    let holdings = Holdings {
        at_peak: clamp(sum.at_peak),
        at_gap: clamp(sum.at_gap),
        at_exit: clamp(sum.live),
        blocks_at_exit: clamp(sum.blocks),
    };
    Total { key: key.0, requests, holdings }
}

fn write_rows(path: &Path) -> io::Result<()> {
    let journal = Journal::read(path)?;
    append::append(&settings::get().out, &journal_rows::rows(&journal, &symbols_of(&journal)))?;
    fs::remove_file(path)
}

pub(super) fn symbols_of(journal: &Journal) -> Symbols {
    // This name still opens our binary after it was deleted or rebuilt.
    let mut symbols = Symbols::with_spares(vec!["/proc/self/exe".into()]);
    symbols.want(journal);
    symbols.resolve(|| ());
    symbols
}
