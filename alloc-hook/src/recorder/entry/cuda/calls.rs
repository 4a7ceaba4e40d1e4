//! The driver calls that allocate or free, with CUPTI's number and parameter block for each.
//!
//! The numbers and layouts are part of CUPTI's stable ABI. Taking them from cudarc would run its
//! build script, which fails on a toolkit that it does not know, and would switch features on in
//! the user's own copy. The tests call these readers with cudarc's definitions instead.

use std::ffi::c_void;
use std::ops::RangeInclusive;

use super::live::Event;
use crate::Kind::{self, Device, Host};

/// Reads a call's parameter block. Its outputs are read only if the call has succeeded.
type Reader = unsafe fn(*const c_void, bool) -> Event;

/// `CU_MEM_LOCATION_TYPE_HOST`, `_HOST_NUMA` and `_HOST_NUMA_CURRENT`. Later values are on the
/// device again.
const HOST_LOCATIONS: RangeInclusive<u32> = 2..=4;

pub struct Call {
    pub name: &'static str,
    pub id: u32,
    pub read: Reader,
}

/// Each reader lists the leading fields of its block, in order.
macro_rules! readers {
    ($(fn $name:ident($($field:ident: $type:ty),*; $succeeded:pat_param) $event:block)*) => {$(
        unsafe fn $name(parameters: *const c_void, $succeeded: bool) -> Event {
            #[repr(C)]
            struct Block { $($field: $type),* }
            // SAFETY: the block of each call that has this reader starts with these fields. Its
            // pointers are those that the call has just written through or read.
            unsafe {
                let Block { $($field),* } = parameters.cast::<Block>().read();
                $event
            }
        }
    )*};
}

readers! {
    fn on_device(out: *const u64, size: usize; ok) {
        Event::Alloc(Device, ok.then(|| *out as usize), size)
    }
    fn pitched(out: *const u64, pitch: *const usize, width: usize, height: usize; ok) {
        let size = height.saturating_mul(if ok { *pitch } else { width });
        Event::Alloc(Device, ok.then(|| *out as usize), size)
    }
    fn pinned(out: *const usize, size: usize; ok) { Event::Alloc(Host, ok.then(|| *out), size) }
    fn free(address: u64; _) { Event::Free(address as usize) }
    fn free_pinned(address: usize; _) { Event::Free(address) }
    fn create(out: *const u64, size: usize, properties: *const Properties; ok) {
        Event::Create(properties.as_ref().map_or(Device, Properties::kind), ok.then(|| *out), size)
    }
    fn retain(out: *const u64; ok) { Event::Retain(ok.then(|| *out)) }
    fn release(handle: u64; _) { Event::Release(handle) }
    fn map(address: u64, size: usize, _offset: usize, handle: u64; ok) {
        Event::Map(ok.then_some(handle), address as usize, size)
    }
    fn unmap(address: u64, size: usize; _) { Event::Unmap(address as usize, size) }
}

/// The start of `CUmemAllocationProp`.
#[repr(C)]
struct Properties {
    _type: u32,
    _handle_types: u32,
    location: u32,
}

impl Properties {
    fn kind(&self) -> Kind {
        if HOST_LOCATIONS.contains(&self.location) { Host } else { Device }
    }
}

pub const CALLS: [Call; 18] = [
    Call { name: "cuMemAlloc_v2", id: 243, read: on_device },
    Call { name: "cuMemAllocPitch_v2", id: 244, read: pitched },
    Call { name: "cuMemAllocManaged", id: 371, read: on_device },
    Call { name: "cuMemAllocAsync", id: 598, read: on_device },
    Call { name: "cuMemAllocAsync_ptsz", id: 599, read: on_device },
    Call { name: "cuMemAllocFromPoolAsync", id: 611, read: on_device },
    Call { name: "cuMemAllocFromPoolAsync_ptsz", id: 612, read: on_device },
    Call { name: "cuMemAllocHost_v2", id: 294, read: pinned },
    Call { name: "cuMemHostAlloc", id: 39, read: pinned },
    Call { name: "cuMemFree_v2", id: 245, read: free },
    Call { name: "cuMemFreeAsync", id: 600, read: free },
    Call { name: "cuMemFreeAsync_ptsz", id: 601, read: free },
    Call { name: "cuMemFreeHost", id: 38, read: free_pinned },
    Call { name: "cuMemCreate", id: 549, read: create },
    Call { name: "cuMemRetainAllocationHandle", id: 565, read: retain },
    Call { name: "cuMemRelease", id: 550, read: release },
    Call { name: "cuMemMap", id: 551, read: map },
    Call { name: "cuMemUnmap", id: 552, read: unmap },
];
