//! Captured calls in an engine: sites, scopes, labels, peaks and caching allocators.

use std::sync::Barrier;
use std::thread;

use retry_coverage::{Kind, ignore, label, record_alloc, record_free, scope};

use crate::stand_ins::{alloc, create, free, map, release, rows_of, unmap};
use crate::support::Rows;

const AT: u64 = 0x7000_0000;
const MIB: usize = 1 << 20;

fn peak(rows: &Rows, name: &str) -> usize {
    rows.kind("DEVICE").status("usage").label(name).only().peak_bytes.unwrap() as usize
}

#[test]
fn a_stack_starts_at_the_rust_function_that_called_the_driver() {
    #[inline(never)]
    fn build_hash_table() {
        alloc(AT, 100);
    }
    let row = rows_of(build_hash_table).kind("DEVICE").status("uncovered").only();
    let callers = ["::call_driver", "::try_alloc", "::alloc", "::build_hash_table"];
    assert!(row.frames().len() >= callers.len(), "{row:?}");
    for (frame, caller) in row.frames().iter().zip(callers) {
        assert!(frame.contains(caller) && frame.contains("tests/cuda/"), "{row:?}");
    }
}

#[test]
fn eight_threads_each_keep_their_own_scope_and_label() {
    let rows = rows_of(|| {
        let barrier = Barrier::new(8);
        let work = |nth: u64| {
            let round = |size| {
                alloc(nth * AT, size);
                free(nth * AT);
            };
            barrier.wait();
            for _ in 0..500 {
                scope(|| round(nth as usize));
                round(100 * nth as usize);
                ignore(|| round(MIB));
            }
        };
        thread::scope(|threads| {
            for nth in 1..=8 {
                threads.spawn(move || label(nth.to_string(), || work(nth)));
            }
        });
    });
    for nth in 1..=8 {
        let own = rows.kind("DEVICE").label(&nth.to_string());
        assert_eq!(own.status("covered").totals(), (500, 500 * nth));
        assert_eq!(own.status("uncovered").totals(), (500, 50_000 * nth));
        assert!(own.status("leaked").is_empty(), "{own:#?}");
    }
}

#[test]
fn peaks_follow_labels_and_frees_on_other_threads() {
    let rows = rows_of(|| {
        label("build", || alloc(AT, 3 * MIB));
        label("probe", || alloc(2 * AT, 2 * MIB));
        thread::spawn(|| free(AT)).join().unwrap();
        label("probe", || alloc(3 * AT, MIB));
    });
    assert_eq!(["", "build", "probe"].map(|name| peak(&rows, name) / MIB), [5, 3, 3]);
    let at_peak = |name| -> u64 {
        rows.label(name).status("uncovered").iter().filter_map(|row| row.peak_bytes).sum()
    };
    assert_eq!([at_peak("build"), at_peak("probe")], [3 << 20, 2 << 20]);
}

/// Hands out two pieces of the slab at `AT`, the later one first, and takes them back.
#[inline(never)]
fn use_pieces() {
    let pieces = [AT as usize + 8 * MIB, AT as usize];
    pieces.iter().for_each(|&piece| record_alloc(Kind::Device, piece, MIB));
    pieces.iter().for_each(|&piece| record_free(Kind::Device, piece));
}

#[track_caller]
fn assert_only_pieces_count(rows: &Rows) {
    let uncovered = rows.kind("DEVICE").status("uncovered");
    assert_eq!(uncovered.through("use_pieces").totals(), (2, 2 << 20));
    assert_eq!(uncovered.totals(), (2, 2 << 20), "{uncovered:#?}");
    assert_eq!(peak(rows, ""), 2 * MIB);
}

#[test]
fn a_caching_allocators_pieces_count_in_place_of_its_slab() {
    assert_only_pieces_count(&rows_of(|| {
        alloc(AT, 64 * MIB);
        use_pieces();
        free(AT);
    }));
}

#[test]
fn pieces_of_virtual_memory_count_in_place_of_its_handle() {
    assert_only_pieces_count(&rows_of(|| {
        create(Some(1), 64 * MIB, 1);
        map(1, AT, 64 * MIB);
        release(1);
        use_pieces();
        unmap(AT, 64 * MIB);
    }));
}

#[test]
fn a_block_that_is_both_captured_and_reported_counts_once() {
    let rows = rows_of(|| {
        alloc(AT, MIB);
        alloc(AT - 100, 100);
        record_alloc(Kind::Device, AT as usize, MIB);
        record_free(Kind::Device, AT as usize);
        free(AT);
    });
    assert_eq!(rows.kind("DEVICE").status("uncovered").totals(), (2, (1 << 20) + 100));
    assert_eq!(peak(&rows, ""), MIB + 100);
}

#[test]
fn blocks_of_a_destroyed_context_end_when_their_memory_is_used_again() {
    let rows = rows_of(|| {
        label("old", || [AT - 50, AT + 4096].into_iter().for_each(|at| alloc(at, 100)));
        alloc(AT, 64 * MIB);
        use_pieces();
    });
    assert!(rows.label("old").status("leaked").is_empty(), "{rows:#?}");
    assert_only_pieces_count(&rows.filter(|row| row.label != "old"));
}
