//! Stacks that are small, switched, deep or overflowing.

use std::hint::black_box;
use std::{process, thread};

use retry_coverage::format::frame::CUT;
use retry_coverage::{Kind, label, record_alloc, scope};

use crate::support::{allocate_once, hold};
use crate::{
    complete, counts_exactly, has_request_of, journal_of, new_stack, on_both_unwinders, os,
};

const SMALL: usize = 16 << 10;

/// Takes each of the recorder's slow paths, the growth of the journal included.
fn first_sights() {
    (0..100).for_each(new_stack);
    label("x".repeat(64 << 10), || scope(|| drop(hold(1 << 20))));
    record_alloc(Kind::Device, 0x1000, 8);
}

#[test]
fn small_threads_and_a_small_switched_stack_reach_new_stacks() {
    counts_exactly(300, || {
        os::on_foreign_thread(SMALL, first_sights);
        thread::Builder::new().stack_size(SMALL).spawn(first_sights).unwrap().join().unwrap();
        stacker::grow(SMALL, first_sights);
    });
}

#[test]
fn a_small_thread_can_exit_the_process() {
    counts_exactly(100, || {
        os::on_foreign_thread(SMALL, || {
            first_sights();
            process::exit(0);
        });
    });
}

#[inline(never)]
fn descend(depth: usize) {
    if depth == 0 {
        allocate_once(8)
    } else {
        descend(depth - 1)
    }
    black_box(depth);
}

#[test]
fn a_stack_ten_thousand_deep_is_cut_and_marked() {
    on_both_unwinders(
        || (0..2).for_each(|_| descend(10_000)),
        |child| {
            let row = complete(&child.run()).only();
            assert_eq!((row.count, row.frames().pop()), (2, Some(CUT)));
            assert!((900..=1025).contains(&row.frames().len()), "{}", row.frames().len());
        },
    );
}

#[test]
fn an_overflow_inside_the_recorder_ends_as_any_other_and_leaves_the_journal() {
    #[inline(never)]
    fn overflow(depth: usize) {
        let ballast = black_box([0_u8; 512]);
        allocate_once(4321);
        if black_box(true) {
            overflow(depth + 1);
        }
        black_box((depth, &ballast));
    }
    let thread = thread::Builder::new().stack_size(64 << 10);
    on_both_unwinders(
        || thread.spawn(|| overflow(0)).unwrap().join().unwrap(),
        |child| {
            let run = child.spawn().dies_by(libc::SIGABRT);
            assert!(run.stderr.contains("overflowed its stack"), "{}", run.stderr);
            let journal = journal_of(child);
            assert!(has_request_of(&journal, 4321) && journal.losses().count() == 0);
        },
    );
}
