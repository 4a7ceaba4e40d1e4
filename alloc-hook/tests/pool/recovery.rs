//! What the pool does when it has granted the bytes and the allocator cannot make the page.

use std::error::Error;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::{io, thread};

use retry_coverage::pool::Consumer;
use retry_coverage::{Cause, Kind};

use crate::fixtures::{Device, bounded, cache, cache_with, cause, device_pool};

/// Asks for 10 to 100 bytes of a device that makes at most `largest`, with grants to spill.
/// Returns the sizes that were tried, and whether the page is marked.
fn partial_page(limit: usize, spillable: &[usize], largest: usize) -> (Vec<usize>, bool) {
    let (pool, log) = device_pool(limit, move |_, bytes| bytes <= largest);
    let task = pool.task();
    let _cache = cache(&task, spillable);
    let page = task.consumer("sorter").page_within(10..=100).unwrap();
    let (tried, is_marked) = (log.take_requests(), page.is_last_resort());
    assert_eq!(Some(&page.size()), tried.last());
    let kept = if is_marked { 10 } else { 100 };
    assert_eq!((page.size() + page.unused(), pool.used()), (kept, kept));
    drop(page);
    assert_eq!((pool.used(), log.live_blocks()), (0, 0));
    (tried, is_marked)
}

#[test]
fn with_nothing_to_spill_the_allocators_own_error_is_returned() {
    let (pool, log) = device_pool(1000, |_, _| false);
    let error = pool.task().consumer("sorter").page(100).map(drop).unwrap_err();
    assert_eq!((error.cause(), error.kind(), error.bytes()), (Cause::Allocator, Kind::Device, 100));
    assert_eq!(error.source().unwrap().to_string(), "full");
    assert_eq!((log.take_requests(), pool.used()), (vec![100], 0));
}

#[test]
fn after_a_spill_the_same_grant_is_tried_again() {
    let (pool, log) = device_pool(1000, |number, _| number == 3);
    let task = pool.task();
    let sorter = task.consumer("sorter");
    let watched = sorter.clone();
    let cache = cache_with(&task, &[20, 20, 20], move |_| {
        assert_eq!(watched.held(), 100, "the one grant is kept");
        Ok(())
    });
    let page = sorter.page_within(10..=100).unwrap();
    assert_eq!((page.size(), page.unused(), page.is_last_resort()), (100, 0, false));
    assert_eq!((log.take_requests(), cache.held(), pool.used()), (vec![100; 3], 20, 120));
}

#[test]
fn a_partial_page_comes_from_what_a_spill_released() {
    assert_eq!(partial_page(140, &[40], 99), (vec![100, 100, 40], false));
    assert_eq!(partial_page(1000, &[40], 99), (vec![100, 100, 40], false));
}

#[test]
fn a_partial_page_comes_from_the_free_tail() {
    assert_eq!(partial_page(130, &[], 99), (vec![100, 30], false));
}

#[test]
fn released_bytes_and_the_free_tail_count_their_overlap_once() {
    assert_eq!(partial_page(150, &[20], 99), (vec![100, 100, 50], false));
    assert_eq!(partial_page(150, &[20], 49), (vec![100, 100, 50, 20], false));
}

#[test]
fn every_page_that_the_allocator_cut_to_the_least_size_is_marked() {
    assert_eq!(partial_page(150, &[20], 10), (vec![100, 100, 50, 20, 10], true));
    assert_eq!(partial_page(110, &[], 10), (vec![100, 10], true));
    assert_eq!(partial_page(110, &[10], 10), (vec![100, 100, 10], true));
    let (pool, _) = device_pool(10, |_, _| true);
    assert!(!pool.task().consumer("exact").page_within(10..=100).unwrap().is_last_resort());
}

/// `request` asks for 5 to 7 bytes from inside a spill, and the device fails everything.
fn nested_request_is_tried_once(request: fn(&Consumer<Device>, &Consumer<Device>) -> Cause) {
    let (pool, log) = device_pool(1000, |_, _| false);
    let task = pool.task();
    let (writer, _spare) = (task.consumer("writer"), cache(&task, &[1]));
    let _cache = cache_with(&task, &[200], move |cache| {
        assert_eq!(request(cache, &writer), Cause::Allocator);
        Ok(())
    });
    assert_eq!(cause(task.consumer("sorter").page(100)), Cause::Allocator);
    assert_eq!((log.take_requests(), pool.used()), (vec![100, 7, 100, 100], 0));
}

#[test]
fn a_request_from_inside_a_spill_does_not_recover() {
    bounded(|| {
        nested_request_is_tried_once(|cache, _| cause(cache.page_within(5..=7)));
        nested_request_is_tried_once(|_, writer| cause(writer.page_within(5..=7)));
    });
}

#[test]
fn a_request_from_a_spills_other_thread_does_not_recover() {
    bounded(|| {
        nested_request_is_tried_once(|cache, _| {
            thread::scope(|scope| scope.spawn(|| cause(cache.page_within(5..=7))).join().unwrap())
        });
    });
}

#[test]
fn a_callback_that_reports_success_and_frees_nothing_net_is_asked_once() {
    let (pool, log) = device_pool(1000, |_, _| false);
    let (task, calls) = (pool.task(), Arc::new(AtomicUsize::new(0)));
    let (counted, taken_back) = (calls.clone(), Mutex::new(Vec::new()));
    let _liar = cache_with(&task, &[50], move |liar| {
        counted.fetch_add(1, SeqCst);
        taken_back.lock().unwrap().push(liar.grant(50)?);
        Ok(())
    });
    assert_eq!(cause(task.consumer("sorter").page(100)), Cause::Allocator);
    assert_eq!((calls.load(SeqCst), log.take_requests(), pool.used()), (1, vec![100], 50));
}

#[test]
fn a_spill_that_fails_or_panics_leaves_the_pool_usable() {
    let (pool, _) = device_pool(1000, |_, _| false);
    let (task, calls) = (pool.task(), AtomicUsize::new(0));
    let cache = cache_with(&task, &[50], move |_| match calls.fetch_add(1, SeqCst) {
        0 => Err(io::Error::other("disk full")),
        1 => panic!("bad spill"),
        _ => Ok(()),
    });
    let error = cache.page(100).map(drop).unwrap_err();
    assert_eq!(error.cause(), Cause::SpillFailed);
    assert_eq!(error.source().unwrap().to_string(), "disk full");
    assert_eq!(crate::support::failure(|| cache.page(100)), "bad spill");
    assert_eq!(pool.used(), 50);
    assert_eq!((cause(cache.page(100)), pool.used()), (Cause::Allocator, 0));
}

#[test]
fn repeated_clean_up_releases_once() {
    let (pool, _) = device_pool(100, |_, _| true);
    let task = pool.task();
    let consumer = task.consumer("sorter");
    let (_kept, mut grant) = (consumer.grant(7).unwrap(), consumer.grant(50).unwrap());
    for (bytes, left) in [(20, 20), (20, 20), (40, 20), (0, 0), (0, 0)] {
        grant.shrink_to(bytes);
        assert_eq!((grant.bytes(), pool.used()), (left, 7 + left));
    }
    drop(grant);
    for _ in 0..2 {
        assert_eq!(task.close(Default::default()).leaked[0].bytes, 7);
    }
    drop(task);
    assert_eq!(pool.used(), 7);
}

#[test]
fn under_random_failures_attempts_are_bounded_and_the_pool_returns_to_zero() {
    const MOST_TRIES: usize = 1 + 64 + 3;
    let mut longest = 0;
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (luck, odds) = (Mutex::new(random.fork()), random.f64().powi(3));
        let (pool, log) = device_pool(1000, move |_, _| luck.lock().unwrap().f64() < odds);
        let (task, mut pages) = (pool.task(), Vec::new());
        let sizes: Vec<_> = (0..random.usize(..100)).map(|_| random.usize(1..8)).collect();
        let cache = cache(&task, &sizes);
        for _ in 0..20 {
            let least = random.usize(1..100);
            let sizes = least..=least + random.usize(..200);
            pages.extend(cache.page_within(sizes.clone()).inspect(|page| {
                assert!(sizes.contains(&page.size()), "seed {seed}");
            }));
            longest = longest.max(log.take_requests().len());
            pages.retain(|_| random.u8(..8) > 0);
            assert_eq!(log.live_blocks(), pages.len(), "seed {seed}");
            assert!(pool.used() <= 1000, "seed {seed}");
        }
        drop((pages, cache));
        assert_eq!((pool.used(), log.live_blocks()), (0, 0), "seed {seed}");
    }
    assert!((65..=MOST_TRIES).contains(&longest), "{longest} tries");
}
