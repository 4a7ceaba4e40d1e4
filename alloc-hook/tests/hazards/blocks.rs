//! Odd requests, and memory that runs out.

use std::alloc::{self, Layout};
use std::hint::black_box;
use std::time::Duration;
use std::{env, fs, slice, thread};

use crate::support::allocate_once;
use crate::{clear, counts_exactly, has_request_of, journal_of, new_stack, on_both_unwinders, os};

#[test]
fn blocks_keep_their_alignment_zeroes_and_content_through_any_realloc() {
    counts_exactly(1, || {
        for (size, align) in [(1, 1), (13, 8), (100, 4096), (3, 1 << 21), (1 << 21, 1 << 26)] {
            let layout = |size| Layout::from_size_align(size, align).unwrap();
            let largest = isize::MAX as usize - (align - 1);
            // SAFETY: no layout is empty, and each block is used and freed at its latest size.
            unsafe {
                let block = black_box(alloc::alloc_zeroed(layout(size)));
                assert!(!block.is_null() && block.addr().is_multiple_of(align));
                assert!(slice::from_raw_parts(block, size) == vec![0; size]);
                block.write_bytes(7, size);
                for refused in [largest / 2, largest] {
                    assert!(black_box(alloc::alloc(layout(refused))).is_null());
                    assert!(black_box(alloc::realloc(block, layout(size), refused)).is_null());
                }
                let block = black_box(alloc::realloc(block, layout(size), size * 3));
                assert!(!block.is_null() && block.addr().is_multiple_of(align));
                assert!(slice::from_raw_parts(block, size) == vec![7; size]);
                alloc::dealloc(block, layout(size * 3));
            }
        }
        allocate_once(8);
    });
}

/// Waits for the harness's main thread to sleep, as it aborts if it finds no memory.
fn settled_address_space() -> libc::rlim_t {
    let is_asleep = |_| {
        thread::sleep(Duration::from_millis(2));
        fs::read_to_string("/proc/self/stat").unwrap().contains(") S ")
    };
    while !(0..3).all(is_asleep) {}
    os::memory("VmSize")
}

/// Takes blocks until not even the smallest is granted.
fn exhaust(blocks: &mut Vec<Vec<u8>>) {
    for size in (3..=20).rev().map(|bits| 1 << bits) {
        while blocks.len() < blocks.capacity() {
            let mut block = Vec::new();
            if block.try_reserve_exact(size).is_err() {
                break;
            }
            blocks.push(block);
        }
    }
    assert!(blocks.len() < blocks.capacity(), "memory never ran out");
}

#[test]
fn a_program_that_exhausts_its_address_space_recovers() {
    let body = || {
        let mut blocks = Vec::with_capacity(100_000);
        let earlier = os::limit(libc::RLIMIT_AS, settled_address_space());
        exhaust(&mut blocks);
        let refused = |_| Vec::<u8>::new().try_reserve(1 << 20).is_err();
        assert!((0..5000).all(refused));
        drop(blocks);
        os::limit(libc::RLIMIT_AS, earlier);
        new_stack(5);
    };
    on_both_unwinders(body, |child| {
        let rows = child.run().rows();
        assert!(rows.through("blocks::exhaust").iter().any(|row| row.detail == "refused"));
        let went_on = rows.through("new_stack").totals().0 == 1;
        assert_eq!(
            rows.status("incomplete").is_empty(),
            went_on,
            "{:#?}",
            rows.status("incomplete")
        );
    });
}

#[test]
fn an_exit_with_little_address_space_leaves_named_rows_or_the_journal() {
    let body = || {
        allocate_once(4321);
        let room: libc::rlim_t = env::var("ROOM_MIB").unwrap().parse().unwrap();
        let mut blocks = Vec::with_capacity(100_000);
        let used = settled_address_space();
        os::limit(libc::RLIMIT_AS, used);
        exhaust(&mut blocks);
        os::limit(libc::RLIMIT_AS, used + (room << 20));
        blocks.leak();
    };
    on_both_unwinders(body, |child| {
        for room in [0, 9, 16, 48, 200] {
            let run = child.env("ROOM_MIB", room.to_string()).run();
            if child.path("out.csv").exists() {
                assert_eq!(run.rows().through("allocate_once").totals(), (1, 4321), "{room} MiB");
            } else {
                assert_eq!(run.warnings().len(), 1, "{room} MiB: {}", run.stderr);
                assert!(has_request_of(&journal_of(child), 4321), "{room} MiB");
            }
            clear(child);
        }
    });
}

/// Rust forbids it, and it works on the system allocator, so programs do it.
#[test]
fn a_block_from_malloc_may_be_grown_and_freed_as_rusts_own() {
    counts_exactly(1, || {
        // Some have no room for a trailer, and some have room that holds anything.
        for size in (1..200).chain([4096 - 16, 1 << 20]) {
            // SAFETY: each block has this size, and is filled before it is read.
            let adopted = |byte| unsafe {
                let block = black_box(libc::malloc(size)).cast::<u8>();
                block.write_bytes(byte, libc::malloc_usable_size(block.cast()));
                Vec::from_raw_parts(block, size, size)
            };
            drop(adopted(0xff));
            let mut grown = adopted(7);
            grown.extend([7; 300]);
            assert!(grown.len() == size + 300 && grown.iter().all(|&byte| byte == 7));
        }
        allocate_once(8);
    });
}
