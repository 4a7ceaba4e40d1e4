//! Threads that the recorder did not see start, and code that runs outside `main`.

use std::sync::Barrier;
use std::{env, thread};

use crate::support::allocate_once;
use crate::{complete, counts_exactly, forks_are_recorded, on_both_unwinders, on_threads, os};

#[test]
fn an_allocation_before_main_is_counted() {
    extern "C" fn before_main() {
        if env::var_os("ALLOCATE_BEFORE_MAIN").is_some() {
            allocate_once(77);
        }
    }
    #[used]
    #[unsafe(link_section = ".init_array")]
    static CONSTRUCTOR: extern "C" fn() = before_main;

    on_both_unwinders(
        || (),
        |child| {
            assert_eq!(complete(&child.env("ALLOCATE_BEFORE_MAIN", "1").run()).totals(), (1, 77))
        },
    );
}

struct AllocatesOnDrop;

impl Drop for AllocatesOnDrop {
    fn drop(&mut self) {
        allocate_once(8);
    }
}

thread_local!(static LOCAL: AllocatesOnDrop = const { AllocatesOnDrop });

#[test]
fn a_thousand_short_threads_and_their_destructors_are_counted_in_constant_memory() {
    let short_threads = |count| {
        let work = || LOCAL.with(|_| allocate_once(8));
        (0..count).for_each(|_| thread::spawn(work).join().unwrap());
        os::memory("VmData")
    };
    counts_exactly(2000, || {
        let (early, late) = (short_threads(100), short_threads(900));
        assert!(late < early + (1 << 20), "{early} bytes grew to {late}");
    });
}

#[test]
fn foreign_threads_are_counted_even_if_they_allocate_only_as_they_end() {
    counts_exactly(4, || {
        os::on_foreign_thread(1 << 20, || os::allocate_at_thread_exit(1));
        os::on_foreign_thread(1 << 20, || {
            LOCAL.with(|_| allocate_once(8));
            os::allocate_at_thread_exit(3);
        });
    });
}

#[test]
fn threads_that_reach_one_new_stack_at_once_make_one_exact_row() {
    let body = || {
        let barrier = Barrier::new(32);
        on_threads(32, |_| {
            barrier.wait();
            allocate_once(8);
        });
    };
    on_both_unwinders(body, |child| assert_eq!(complete(&child.run()).only().count, 32));
}

/// The recorder asks std for the name of a new thread, and std panics once it has dropped it.
#[test]
fn a_panic_in_the_recorder_stays_there_and_marks_the_data() {
    let body = || {
        os::on_foreign_thread(1 << 20, || {
            drop(thread::current());
            os::allocate_at_thread_exit(3);
        });
        allocate_once(8);
    };
    on_both_unwinders(body, |child| {
        let run = child.run();
        assert_eq!(run.warnings().len(), 1, "{}", run.stderr);
        assert!(run.rows().status("incomplete").only().detail.contains("panicked"));
    });
}

#[test]
fn a_forked_child_that_allocates_is_recorded_or_marks_the_data() {
    let body = || os::in_fork(|| allocate_once(8));
    on_both_unwinders(body, |child| {
        let run = child.run();
        if forks_are_recorded() {
            assert_eq!(complete(&run).totals(), (1, 8));
        } else {
            assert!(run.rows().status("incomplete").only().detail.contains("forked"));
        }
    });
}
