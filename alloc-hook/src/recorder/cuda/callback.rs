//! Reading CUPTI's description of one driver call.
//!
//! CUPTI calls back on the thread that made the call, so its scope and stack are at hand. A
//! callback must not call CUDA itself, and this one does not.

#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::c_void;
use std::ops::RangeInclusive;

use cudarc::cupti::sys::{
    self, CUpti_ApiCallbackSite, CUpti_CallbackData, CUpti_CallbackDomain,
    CUpti_driver_api_trace_cbid as Id,
};
use cudarc::driver::sys::CUresult;

use super::blocks::{self, Event};
use crate::Kind::{Device, Host};
use crate::recorder::{mode, thread};

/// `CUpti_CallbackFunc`, with the domain as the number that it is in C.
pub(super) type Callback = unsafe extern "C" fn(*mut c_void, u32, u32, *const c_void);

/// Reads a call's parameter block. Its outputs are read only if the call has succeeded.
type Reader = unsafe fn(*const c_void, bool) -> Event;

/// `CU_MEM_LOCATION_TYPE_HOST`, `_HOST_NUMA` and `_HOST_NUMA_CURRENT`, which cudarc names only
/// from CUDA 12.2 on. Later values are on the device again.
const HOST_LOCATIONS: RangeInclusive<u32> = 2..=4;

/// Pairs each callback id with its parameter block.
macro_rules! calls {
    ($($id:ident, $block:ident => |$call:ident, $succeeded:pat_param| $event:expr;)*) => {
        [$((Id::$id, |parameters, $succeeded| {
            // SAFETY: `generated_cuda_meta.h` gives this block for this id. Its pointers are
            // those that a call has just written through or read.
            unsafe {
                let $call = &*parameters.cast::<sys::$block>();
                $event
            }
        })),*]
    };
}

pub(super) const CALLS: [(Id, Reader); 18] = calls! {
    CUPTI_DRIVER_TRACE_CBID_cuMemAlloc_v2, cuMemAlloc_v2_params =>
        |call, ok| Event::Alloc(Device, ok.then(|| *call.dptr as usize), call.bytesize);
    CUPTI_DRIVER_TRACE_CBID_cuMemAllocPitch_v2, cuMemAllocPitch_v2_params =>
        |call, ok| Event::Alloc(Device, ok.then(|| *call.dptr as usize), call.Height.saturating_mul(if ok { *call.pPitch } else { call.WidthInBytes }));
    CUPTI_DRIVER_TRACE_CBID_cuMemAllocManaged, cuMemAllocManaged_params =>
        |call, ok| Event::Alloc(Device, ok.then(|| *call.dptr as usize), call.bytesize);
    CUPTI_DRIVER_TRACE_CBID_cuMemAllocAsync, cuMemAllocAsync_params =>
        |call, ok| Event::Alloc(Device, ok.then(|| *call.dptr as usize), call.bytesize);
    CUPTI_DRIVER_TRACE_CBID_cuMemAllocAsync_ptsz, cuMemAllocAsync_ptsz_params =>
        |call, ok| Event::Alloc(Device, ok.then(|| *call.dptr as usize), call.bytesize);
    CUPTI_DRIVER_TRACE_CBID_cuMemAllocFromPoolAsync, cuMemAllocFromPoolAsync_params =>
        |call, ok| Event::Alloc(Device, ok.then(|| *call.dptr as usize), call.bytesize);
    CUPTI_DRIVER_TRACE_CBID_cuMemAllocFromPoolAsync_ptsz, cuMemAllocFromPoolAsync_ptsz_params =>
        |call, ok| Event::Alloc(Device, ok.then(|| *call.dptr as usize), call.bytesize);
    CUPTI_DRIVER_TRACE_CBID_cuMemAllocHost_v2, cuMemAllocHost_v2_params =>
        |call, ok| Event::Alloc(Host, ok.then(|| (*call.pp).addr()), call.bytesize);
    CUPTI_DRIVER_TRACE_CBID_cuMemHostAlloc, cuMemHostAlloc_params =>
        |call, ok| Event::Alloc(Host, ok.then(|| (*call.pp).addr()), call.bytesize);
    CUPTI_DRIVER_TRACE_CBID_cuMemFree_v2, cuMemFree_v2_params => |call, _| Event::Free(call.dptr as usize);
    CUPTI_DRIVER_TRACE_CBID_cuMemFreeAsync, cuMemFreeAsync_params => |call, _| Event::Free(call.dptr as usize);
    CUPTI_DRIVER_TRACE_CBID_cuMemFreeAsync_ptsz, cuMemFreeAsync_ptsz_params => |call, _| Event::Free(call.dptr as usize);
    CUPTI_DRIVER_TRACE_CBID_cuMemFreeHost, cuMemFreeHost_params => |call, _| Event::Free(call.p.addr());
    CUPTI_DRIVER_TRACE_CBID_cuMemCreate, cuMemCreate_params => |call, ok| {
        let location = (!call.prop.is_null()).then(|| (&raw const (*call.prop).location.type_).cast::<u32>().read());
        let is_host = location.is_some_and(|location| HOST_LOCATIONS.contains(&location));
        Event::Create(if is_host { Host } else { Device }, ok.then(|| *call.handle), call.size)
    };
    CUPTI_DRIVER_TRACE_CBID_cuMemRetainAllocationHandle, cuMemRetainAllocationHandle_params =>
        |call, ok| Event::Retain(ok.then(|| *call.handle));
    CUPTI_DRIVER_TRACE_CBID_cuMemRelease, cuMemRelease_params => |call, _| Event::Release(call.handle);
    CUPTI_DRIVER_TRACE_CBID_cuMemMap, cuMemMap_params => |call, ok| Event::Map(ok.then_some(call.handle), call.ptr as usize, call.size);
    CUPTI_DRIVER_TRACE_CBID_cuMemUnmap, cuMemUnmap_params => |call, _| Event::Unmap(call.ptr as usize, call.size);
};

thread_local! {
    /// Calls that have been entered and not left. One that the driver makes for another is not counted.
    static DEPTH: Cell<u32> = const { Cell::new(0) };
}

#[inline(never)]
pub(super) unsafe extern "C" fn on_call(_: *mut c_void, domain: u32, id: u32, data: *const c_void) {
    let known = CALLS.iter().find(|(known, _)| *known as u32 == id);
    let (Some((_, read)), true) =
        (known, domain == CUpti_CallbackDomain::CUPTI_CB_DOMAIN_DRIVER_API as u32)
    else {
        return;
    };
    // SAFETY: in this domain, CUPTI passes this type.
    let data = unsafe { &*data.cast::<CUpti_CallbackData>() };
    let is_entry = data.callbackSite == CUpti_ApiCallbackSite::CUPTI_API_ENTER;
    let before = DEPTH.get();
    DEPTH.set(if is_entry { before + 1 } else { before.saturating_sub(1) });
    if before > u32::from(!is_entry) || !mode::get().is_recording() || thread::is_busy() {
        return;
    }
    // SAFETY: the parameters are valid throughout a callback, and the result on exit.
    let event = unsafe {
        read(
            data.functionParams,
            !is_entry && *data.functionReturnValue.cast::<u32>() == CUresult::CUDA_SUCCESS as u32,
        )
    };
    // Memory is given back on entry: by the exit, another thread may have its address.
    if is_entry == matches!(event, Event::Free(..) | Event::Release(..) | Event::Unmap(..)) {
        blocks::book(event);
    }
}
