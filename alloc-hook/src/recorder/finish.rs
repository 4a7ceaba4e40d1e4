//! A normal exit: close the journal with exact totals, and turn it into rows of the CSV.
//!
//! Whatever fails here, the journal stays, and `retry-coverage report` picks it up.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io};

use memmap2::MmapOptions;

use super::counter::Share;
use super::settings::Settings;
use super::store::{self, KeyId, Store};
use super::{
    gauge, misuse, mode, modules, os, own_memory, settings, start, thread, timeline, trouble,
    unwind,
};
use crate::ambient::NameId;
use crate::data::journal::{Finished, Holdings, Journal, Record, Requests, Timeline, Total};
use crate::data::row::{Row, Status};
use crate::data::symbols::Symbols;
use crate::data::{KINDS, append, journal_rows};

/// How long to wait for the store, whose holder may have been stopped by a signal handler.
const PATIENCE: Duration = Duration::from_secs(2);

/// This name still opens our binary after it was deleted or rebuilt.
pub(super) const OWN_BINARY: &str = "/proc/self/exe";

const DELETED: &str = "a journal was deleted while its process ran; keep the output away from \
                       what the tests clean, and run again";

pub(super) extern "C" fn at_exit() {
    if trouble::is_forked_child() {
        return;
    }
    mode::stop();
    os::forget_threads();
    // The signal may have interrupted `malloc`, whose lock all that follows would wait for.
    // The journal then tells of a process that was killed, as in effect it was.
    if unwind::is_in_signal_handler() {
        return;
    }
    thread::busy(|| {
        let store = close()?;
        let path = store.journal.path().to_owned();
        let deleted = path.try_exists().is_ok_and(|exists| !exists);
        if deleted {
            trouble::warn(format_args!("{}: {DELETED}", path.display()));
        } else {
            write_totals(store)?;
            if settings::get().defer && modules::executable_outlives_process() {
                return Some(());
            }
        }
        let write = || if deleted { admit_deletion() } else { write_rows(&path) };
        let mut outcome = Err(io::ErrorKind::OutOfMemory.into());
        let ran = os::run_on_fresh_thread(&mut || {
            own_memory::make_thread_expendable();
            outcome = thread::busy(|| Some(write())).unwrap_or(Ok(()));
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
    if let Some(&(count, bytes)) = store.retracted.get(&key.0) {
        requests.count = requests.count.saturating_sub(count);
        requests.bytes = requests.bytes.saturating_sub(bytes);
        requests.max_bytes = requests.max_bytes.min(requests.bytes);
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
    let symbols = symbols_of(&journal);
    // The symbolizer maps the binary twice, and without room for that it leaves names or lines
    // out. The journal can still be resolved by a process that has the room.
    let binary = fs::metadata(OWN_BINARY).map_or(0, |binary| binary.len() as usize);
    MmapOptions::new().len(binary.saturating_mul(2)).no_reserve_swap().map_anon()?;
    append::append(&settings::get().out, &journal_rows::rows(&journal, &symbols))?;
    fs::remove_file(path)
}

/// Without these rows, the other processes' would pass for the whole run.
fn admit_deletion() -> io::Result<()> {
    let Settings { out, package, .. } = settings::get();
    let events =
        [(Status::Started, &**package), (Status::Incomplete, DELETED), (Status::Finished, "")];
    append::append(out, &events.map(|(status, detail)| Row::event(status, detail)))
}

pub(super) fn symbols_of(journal: &Journal) -> Symbols {
    Symbols::of(std::slice::from_ref(journal), &[OWN_BINARY.into()], |_, _| ())
}
