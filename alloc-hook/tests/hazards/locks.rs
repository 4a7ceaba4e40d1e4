//! Whatever lock the program holds when it allocates, forks or exits, nothing hangs.

use std::backtrace::Backtrace;
use std::ffi::{CString, c_void};
use std::hint::black_box;
use std::process;
use std::sync::Barrier;
use std::{fs, io, mem, panic};

use retry_coverage::ignore;

use crate::support::{allocate_once, hold};
use crate::{
    complete, counts_exactly, forks_are_recorded, has_request_of, in_background, journal_of,
    new_stack, on_both_unwinders, on_threads, os,
};

#[test]
fn panics_and_backtraces_beside_allocating_threads_do_not_hang() {
    // An optimised build has names only for the functions that it did not inline.
    #[inline(never)]
    fn own_backtrace() -> String {
        Backtrace::force_capture().to_string()
    }
    let work = |thread| {
        for round in 0..4 {
            match thread % 4 {
                0 => assert!(panic::catch_unwind(|| panic!("round {round}")).is_err()),
                1 => assert!(own_backtrace().contains("own_backtrace")),
                2 => assert!(!backtrace::Backtrace::new_unresolved().frames().is_empty()),
                _ => os::under_loader_lock(|| drop(hold(8))),
            }
            new_stack(thread * 4 + round);
        }
    };
    on_both_unwinders(
        || on_threads(8, work),
        |child| {
            let run = child.env("RUST_BACKTRACE", "1").run();
            assert!(run.stderr.contains("stack backtrace:"), "{}", run.stderr);
            assert_eq!(complete(&run).totals().0, 32);
        },
    );
}

#[test]
fn threads_that_panic_catch_and_allocate_make_progress() {
    counts_exactly(16 * 20, || {
        panic::set_hook(Box::new(|_| allocate_once(8)));
        on_threads(16, |_| {
            (0..20).for_each(|round| assert!(panic::catch_unwind(|| panic!("{round}")).is_err()));
        });
    });
}

#[test]
fn threads_that_contend_on_a_parking_lot_mutex_reach_new_stacks() {
    counts_exactly(16 * 20, || {
        let (mutex, barrier) = (parking_lot::Mutex::new(()), Barrier::new(16));
        on_threads(16, |thread| {
            barrier.wait();
            for round in 0..10 {
                new_stack(thread * 10 + round);
                let _held = mutex.lock();
                new_stack(thread * 10 + round);
                std::thread::yield_now();
            }
        });
    });
}

#[test]
fn forks_beside_recording_threads_do_not_hang_or_repeat_the_parent() {
    let body = || {
        allocate_once(1000);
        in_background(4, |round| {
            retry_coverage::label((round % 64).to_string(), || drop(hold(8)));
            std::thread::sleep(std::time::Duration::from_micros(100));
        });
        (0..200).for_each(|_| os::in_fork(|| ignore(|| allocate_once(8))));
    };
    on_both_unwinders(body, |child| {
        let run = child.run();
        assert_eq!(complete(&run).totals(), (1, 1000));
        let processes = if forks_are_recorded() { 201 } else { 1 };
        assert_eq!(run.rows().status("finished").totals().0, processes);
    });
}

#[test]
fn libraries_come_and_go_while_threads_record_through_them() {
    const NAMES: [&str; 2] = ["first_plugin", "second_plugin"];
    extern "C" fn callback() {
        allocate_once(8);
    }
    fn call(name: &str) {
        let path = CString::new(format!("./{name}.so")).unwrap();
        // SAFETY: the library is the one below, and stays open through the call.
        unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
            let entry = libc::dlsym(library, CString::new(name).unwrap().as_ptr());
            assert!(!library.is_null() && !entry.is_null());
            mem::transmute::<*mut c_void, extern "C" fn(extern "C" fn())>(entry)(callback);
            assert_eq!(libc::dlclose(library), 0);
        }
    }
    let work = |thread: usize| {
        let name = NAMES[thread % 2];
        (0..25).for_each(|_| retry_coverage::label(name, || call(name)));
    };
    let libraries = std::cell::OnceCell::new();
    let build = |child: &crate::Workload, name: &str| {
        fs::write(child.path("plugin.c"), format!("void {name}(void (*f)(void)) {{ f(); }}"))
            .unwrap();
        let mut cc = crate::support::c_compiler();
        cc.args(["-shared", "-fPIC", "-nostdlib", "-g", "plugin.c"]).current_dir(child.path(""));
        assert!(cc.status().expect("a C compiler named cc is needed").success());
        fs::read(child.path("a.out")).unwrap()
    };
    on_both_unwinders(
        || on_threads(4, work),
        |child| {
            let libraries = libraries.get_or_init(|| NAMES.map(|name| build(child, name)));
            for (name, library) in NAMES.iter().zip(libraries) {
                fs::write(child.path(&format!("{name}.so")), library).unwrap();
            }
            let rows = complete(&child.run());
            assert_eq!(NAMES.map(|name| rows.label(name).through(name).totals().0), [50, 50]);
        },
    );
}

#[test]
fn an_exit_under_the_locks_of_std_and_the_loader_beside_busy_threads_writes_whole_rows() {
    counts_exactly(1, || {
        in_background(4, |round| drop(hold(round % 5000 + 1)));
        let _held = (io::stdout().lock(), io::stderr().lock());
        os::under_loader_lock(|| {
            allocate_once(8);
            process::exit(0);
        });
    });
}

/// The handler mostly finds its thread inside `malloc` or the recorder, holding their locks.
#[test]
fn an_exit_from_a_signal_handler_is_prompt_and_leaves_the_journal() {
    let body = || {
        allocate_once(4321);
        os::exit_from_handler_during(|round| {
            new_stack(round);
            // SAFETY: `malloc_trim` has no preconditions.
            (0..200).for_each(|_| _ = black_box(unsafe { libc::malloc_trim(0) }));
        });
    };
    on_both_unwinders(body, |child| {
        let run = child.run();
        // Under the preload library, the tests turn a finished journal into rows.
        match child.path("out.csv").exists() {
            true => assert!(run.rows().filter(|row| row.max_bytes == Some(4321)).totals().0 > 0),
            false => assert!(has_request_of(&journal_of(child), 4321)),
        }
    });
}
