//! The two stand-in libraries, and driver calls as CUPTI describes them.

use std::cell::Cell;
use std::ffi::c_void;
use std::process::Command;
use std::sync::LazyLock;
use std::{fs, mem, ptr};

use cudarc::cupti::sys::{CUpti_ApiCallbackSite as Side, CUpti_CallbackData};
use cudarc::driver::sys::{CUmemAllocationProp, CUresult};
use libloading::Library;

use crate::support::{Rows, Workload, workload};

/// A workload with capture on, over the stand-ins.
pub fn captured(body: impl FnOnce()) -> Workload {
    let mut child = workload(body);
    let sources =
        [("libcuda.so.1", include_str!("driver.c")), ("libcupti.so", include_str!("cupti.c"))];
    for (library, source) in sources {
        fs::write(child.path("source.c"), source).unwrap();
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-O1", "-fomit-frame-pointer", "source.c", "-o", library]);
        let status = cc.current_dir(child.path("")).status();
        assert!(status.expect("a C compiler named cc is needed").success());
    }
    let (folder, cupti) = (child.path(""), child.path("libcupti.so"));
    child.env("RETRY_COVERAGE_CUDA", "1").env("RETRY_COVERAGE_CUPTI", cupti);
    child.env("LD_LIBRARY_PATH", folder);
    child
}

/// The rows of a captured workload, which must give no warning.
#[track_caller]
pub fn rows_of(body: impl FnOnce()) -> Rows {
    let run = captured(body).run();
    let rows = run.rows();
    assert!(run.warnings().is_empty(), "{}", run.stderr);
    assert!(rows.status("warning").is_empty() && rows.status("incomplete").is_empty(), "{rows:#?}");
    rows
}

type Cupti = unsafe extern "C" fn(u32, *const CUpti_CallbackData);
type Driver = unsafe extern "C" fn(Cupti, u32, *const CUpti_CallbackData);

static STAND_INS: LazyLock<(Driver, Cupti)> = LazyLock::new(|| {
    // SAFETY: these are `driver.c` and `cupti.c`, with their signatures, and they stay loaded.
    retry_coverage::ignore(|| unsafe {
        let load = |name| mem::ManuallyDrop::new(Library::new(name).unwrap());
        let (driver, cupti) = (load("./libcuda.so.1"), load("./libcupti.so"));
        (*driver.get(c"inside_driver").unwrap(), *cupti.get(c"inside_cupti").unwrap())
    })
});

/// One driver call. `work` runs between its two callbacks, and writes its outputs.
#[inline(never)]
pub fn call_driver(id: u32, parameters: *const c_void, work: impl FnOnce() -> CUresult) {
    let (driver, cupti) = *STAND_INS;
    // SAFETY: all zeroes is an entry with null pointers, so one that has no result yet.
    let mut data: CUpti_CallbackData = unsafe { mem::zeroed() };
    data.functionParams = parameters;
    // SAFETY: `call!` pairs the id with its block.
    unsafe { driver(cupti, id, &data) };
    let mut result = work();
    data.callbackSite = Side::CUPTI_API_EXIT;
    data.functionReturnValue = (&raw mut result).cast();
    // SAFETY: as above.
    unsafe { driver(cupti, id, &data) };
}

/// `call!(ID, block { fields })` succeeds. With `out = value` it writes that output, or with
/// `None` runs out of memory.
macro_rules! call {
    ($id:ident, $block:ident $fields:tt $(, $out:ident = $value:expr)*) => {{
        use cudarc::driver::sys::CUresult;
        let block = cudarc::cupti::sys::$block $fields;
        let id = cudarc::cupti::sys::CUpti_driver_api_trace_cbid::$id as u32;
        $crate::stand_ins::call_driver(id, (&raw const block).cast(), || {
            $(match $value {
                Some(value) => $out.set(value),
                None => return CUresult::CUDA_ERROR_OUT_OF_MEMORY,
            })*
            CUresult::CUDA_SUCCESS
        })
    }};
}

pub fn alloc(address: u64, bytesize: usize) {
    try_alloc(Some(address), bytesize);
}

pub fn try_alloc(address: Option<u64>, bytesize: usize) {
    let out = Cell::new(0);
    call!(
        CUPTI_DRIVER_TRACE_CBID_cuMemAlloc_v2,
        cuMemAlloc_v2_params { dptr: out.as_ptr(), bytesize },
        out = address
    );
}

pub fn free(dptr: u64) {
    call!(CUPTI_DRIVER_TRACE_CBID_cuMemFree_v2, cuMemFree_v2_params { dptr });
}

/// `location` is a `CUmemLocationType`, whose values differ between cudarc's CUDA versions.
pub fn create(handle: Option<u64>, size: usize, location: u32) {
    let (out, mut properties) = (Cell::new(0), mem::MaybeUninit::<CUmemAllocationProp>::zeroed());
    let prop = properties.as_mut_ptr();
    // SAFETY: the field is a C enum within `properties`.
    unsafe { (&raw mut (*prop).location.type_).cast::<u32>().write(location) };
    call!(
        CUPTI_DRIVER_TRACE_CBID_cuMemCreate,
        cuMemCreate_params { handle: out.as_ptr(), size, prop, flags: 0 },
        out = handle
    );
}

pub fn retain(handle: u64) {
    let out = Cell::new(0);
    call!(
        CUPTI_DRIVER_TRACE_CBID_cuMemRetainAllocationHandle,
        cuMemRetainAllocationHandle_params { handle: out.as_ptr(), addr: ptr::null_mut() },
        out = Some(handle)
    );
}

pub fn release(handle: u64) {
    call!(CUPTI_DRIVER_TRACE_CBID_cuMemRelease, cuMemRelease_params { handle });
}

pub fn map(handle: u64, ptr: u64, size: usize) {
    call!(
        CUPTI_DRIVER_TRACE_CBID_cuMemMap,
        cuMemMap_params { ptr, size, offset: 0, handle, flags: 0 }
    );
}

pub fn unmap(ptr: u64, size: usize) {
    call!(CUPTI_DRIVER_TRACE_CBID_cuMemUnmap, cuMemUnmap_params { ptr, size });
}
