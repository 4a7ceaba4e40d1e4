//! What each driver call adds to the rows.

use std::cell::Cell;
use std::ptr::{null_mut, without_provenance_mut};

use retry_coverage::{label, scope};

use crate::stand_ins::{alloc, create, free, map, release, retain, rows_of, try_alloc, unmap};

const AT: u64 = 0x7000_0000;
const SIZE: usize = 4096;
const ON_DEVICE: u32 = 1;

/// Its name, its kind, a request for `SIZE` bytes that gets this address or fails, and the free.
type Family = (&'static str, &'static str, fn(Option<u64>), fn(u64));

macro_rules! device {
    ($id:ident, $block:ident { $($rest:tt)* }) => {
        |address| {
            let out = Cell::new(0);
            call!($id, $block { dptr: out.as_ptr(), bytesize: SIZE, $($rest)* }, out = address)
        }
    };
}

macro_rules! pinned {
    ($id:ident, $block:ident { $($rest:tt)* }) => {
        |address| {
            let out = Cell::new(null_mut());
            let address = address.map(|address| without_provenance_mut(address as usize));
            call!($id, $block { pp: out.as_ptr(), bytesize: SIZE, $($rest)* }, out = address)
        }
    };
}

fn free_async(dptr: u64) {
    call!(
        CUPTI_DRIVER_TRACE_CBID_cuMemFreeAsync,
        cuMemFreeAsync_params { dptr, hStream: null_mut() }
    );
}

fn free_per_thread(dptr: u64) {
    call!(
        CUPTI_DRIVER_TRACE_CBID_cuMemFreeAsync_ptsz,
        cuMemFreeAsync_ptsz_params { dptr, hStream: null_mut() }
    );
}

fn free_pinned(address: u64) {
    let p = without_provenance_mut(address as usize);
    call!(CUPTI_DRIVER_TRACE_CBID_cuMemFreeHost, cuMemFreeHost_params { p });
}

/// Eight rows. The driver pads each to 512 bytes, which a failed call cannot know.
fn pitched(address: Option<u64>) {
    let (out, pitch) = (Cell::new(0), Cell::new(0));
    call!(
        CUPTI_DRIVER_TRACE_CBID_cuMemAllocPitch_v2,
        cuMemAllocPitch_v2_params {
            dptr: out.as_ptr(),
            pPitch: pitch.as_ptr(),
            WidthInBytes: if address.is_some() { 500 } else { 512 },
            Height: 8,
            ElementSizeBytes: 4
        },
        out = address,
        pitch = Some(512)
    );
}

#[rustfmt::skip]
const FAMILIES: [Family; 14] = [
    ("plain", "DEVICE", |address| try_alloc(address, SIZE), free),
    ("pitched", "DEVICE", pitched, free),
    ("managed", "DEVICE", device!(CUPTI_DRIVER_TRACE_CBID_cuMemAllocManaged,
        cuMemAllocManaged_params { flags: 1 }), free),
    ("ordered", "DEVICE", device!(CUPTI_DRIVER_TRACE_CBID_cuMemAllocAsync,
        cuMemAllocAsync_params { hStream: null_mut() }), free_async),
    ("ordered per thread", "DEVICE", device!(CUPTI_DRIVER_TRACE_CBID_cuMemAllocAsync_ptsz,
        cuMemAllocAsync_ptsz_params { hStream: null_mut() }), free_per_thread),
    ("pool", "DEVICE", device!(CUPTI_DRIVER_TRACE_CBID_cuMemAllocFromPoolAsync,
        cuMemAllocFromPoolAsync_params { pool: null_mut(), hStream: null_mut() }), free),
    ("pool per thread", "DEVICE", device!(CUPTI_DRIVER_TRACE_CBID_cuMemAllocFromPoolAsync_ptsz,
        cuMemAllocFromPoolAsync_ptsz_params { pool: null_mut(), hStream: null_mut() }), free_async),
    ("pinned", "HOST", pinned!(CUPTI_DRIVER_TRACE_CBID_cuMemAllocHost_v2,
        cuMemAllocHost_v2_params {}), free_pinned),
    ("pinned with flags", "HOST", pinned!(CUPTI_DRIVER_TRACE_CBID_cuMemHostAlloc,
        cuMemHostAlloc_params { Flags: 1 }), free_pinned),
    ("virtual", "DEVICE", |handle| create(handle, SIZE, ON_DEVICE), release),
    ("virtual on the host", "HOST", |handle| create(handle, SIZE, 2), release),
    ("virtual on a node", "HOST", |handle| create(handle, SIZE, 3), release),
    ("virtual on this node", "HOST", |handle| create(handle, SIZE, 4), release),
    ("virtual in a locality domain", "DEVICE", |handle| create(handle, SIZE, 6), release),
];

#[test]
fn each_call_has_its_exact_count_bytes_and_kind_and_its_free_is_seen() {
    let rows = rows_of(|| {
        for (family, (name, _, request, give_back)) in (1..).zip(FAMILIES) {
            let address = |nth| family * AT + nth * SIZE as u64;
            label(name, || (0..3).for_each(|nth| request(Some(address(nth)))));
            (0..2).for_each(|nth| give_back(address(nth)));
        }
    });
    for (name, kind, ..) in FAMILIES {
        let [asked, left] = ["uncovered", "leaked"].map(|to| rows.label(name).status(to).only());
        assert_eq!((&*asked.kind, asked.count, asked.bytes), (kind, 3, Some(3 * 4096)), "{name}");
        assert_eq!((&*left.kind, left.count, left.bytes), (kind, 1, Some(4096)), "{name}");
    }
}

#[test]
fn each_failed_call_is_recorded_as_refused_and_holds_nothing() {
    let rows = rows_of(|| FAMILIES.iter().for_each(|(name, _, ask, _)| label(name, || ask(None))));
    for (name, kind, ..) in FAMILIES {
        let row = rows.label(name).status("uncovered").only();
        assert_eq!((&*row.kind, row.count, row.bytes), (kind, 1, Some(4096)), "{name}");
        assert_eq!(row.detail, "refused", "{name}");
    }
    assert!(rows.status("leaked").is_empty(), "{rows:#?}");
}

#[test]
fn the_bytes_of_a_retried_request_count_once() {
    let rows = rows_of(|| scope(|| [None, Some(AT)].into_iter().for_each(|to| try_alloc(to, 100))));
    assert_eq!(rows.kind("DEVICE").status("covered").totals(), (2, 100));
}

#[test]
fn calls_that_the_driver_makes_within_a_call_do_not_count() {
    let rows = rows_of(|| {
        let out = Cell::new(0);
        let inner = || {
            create(Some(1), 1 << 21, ON_DEVICE);
            alloc(2 * AT, 7);
            Some(AT)
        };
        call!(
            CUPTI_DRIVER_TRACE_CBID_cuMemAllocAsync,
            cuMemAllocAsync_params { dptr: out.as_ptr(), bytesize: 100, hStream: null_mut() },
            out = inner()
        );
        alloc(3 * AT, 20);
    });
    assert_eq!(rows.kind("DEVICE").status("uncovered").totals(), (2, 120));
}

#[test]
fn virtual_memory_lives_until_its_last_handle_and_mapping_are_gone() {
    /// What happens to a mapped handle, and whether its memory is then live.
    type Case = (&'static str, fn(u64, u64), bool);
    #[rustfmt::skip]
    const CASES: [Case; 8] = [
        ("released", |handle, _| release(handle), true),
        ("unmapped", |_, at| unmap(at, SIZE), true),
        ("both", |handle, at| { release(handle); unmap(at, SIZE) }, false),
        ("both, reversed", |handle, at| { unmap(at, SIZE); release(handle) }, false),
        ("retained", |handle, at| { retain(handle); release(handle); unmap(at, SIZE) }, true),
        ("aliased", |handle, at| { map(handle, at + 4096, SIZE); release(handle); unmap(at, SIZE) }, true),
        ("one unmap of two", |handle, at| { map(handle, at + 4096, SIZE); release(handle); unmap(at, 2 * SIZE) }, false),
        ("after a wrong free", |handle, at| { free(at); release(handle); unmap(at, SIZE) }, false),
    ];
    let rows = rows_of(|| {
        for (handle, (name, then, _)) in (1..).zip(CASES) {
            label(name, || create(Some(handle), SIZE, ON_DEVICE));
            map(handle, handle * AT, SIZE);
            then(handle, handle * AT);
        }
    });
    for (name, _, is_live) in CASES {
        assert_eq!(rows.label(name).status("uncovered").totals(), (1, 4096), "{name}");
        assert_eq!(rows.label(name).status("leaked").len(), usize::from(is_live), "{name}");
    }
}

#[test]
fn empty_requests_and_stray_frees_change_nothing() {
    let rows = rows_of(|| {
        label("block", || [(0, 0), (AT, SIZE)].into_iter().for_each(|(at, size)| alloc(at, size)));
        free(0);
        release(AT);
        unmap(AT, SIZE);
        free(AT);
    });
    assert_eq!(rows.label("block").status("uncovered").totals(), (1, 4096));
    assert!(rows.status("leaked").is_empty(), "{rows:#?}");
}
