//! Each captured CUDA call, as one allocation and its free.

use std::ffi::{CStr, c_void};
use std::mem;
use std::ptr::null_mut;

use anyhow::{Result, ensure};
use cudarc::driver::sys::{self as cu, CUdeviceptr, CUmemoryPool, CUresult, CUstream};
use cudarc::runtime::sys as rt;

/// Makes one request for about this many bytes, frees it, and returns its exact size.
pub type Round = fn(usize) -> Result<usize>;

/// Defines each round. `$at` and `$host` take a device and a host address.
macro_rules! rounds {
    (|$bytes:ident, $at:ident, $host:ident| $($name:literal, $kind:literal => $body:block)*) => {
        &[$(($name, $kind, |$bytes| {
            #[allow(unused_mut, unused_variables, reason = "a call uses one of the two")]
            let (mut $at, mut $host): (CUdeviceptr, *mut c_void) = (0, null_mut());
            // SAFETY: outputs go to live locals, and what is freed was just allocated.
            Ok(unsafe { $body })
        })),*]
    };
}

type AllocAsync = unsafe extern "C" fn(*mut CUdeviceptr, usize, CUstream) -> CUresult;
type FromPool = unsafe extern "C" fn(*mut CUdeviceptr, usize, CUmemoryPool, CUstream) -> CUresult;
type FreeAsync = unsafe extern "C" fn(CUdeviceptr, CUstream) -> CUresult;

pub const DRIVER: &[(&str, &str, Round)] = rounds! { |bytes, at, host|
    "cuMemAlloc", "DEVICE" => {
        cu::cuMemAlloc_v2(&mut at, bytes).result()?;
        cu::cuMemFree_v2(at).result()?;
        bytes
    }
    "cuMemAllocAsync", "DEVICE" => {
        cu::cuMemAllocAsync(&mut at, bytes, null_mut()).result()?;
        cu::cuMemFreeAsync(at, null_mut()).result()?;
        bytes
    }
    "cuMemAllocAsync_ptsz", "DEVICE" => {
        function::<AllocAsync>(c"cuMemAllocAsync_ptsz")?(&mut at, bytes, null_mut()).result()?;
        function::<FreeAsync>(c"cuMemFreeAsync_ptsz")?(at, null_mut()).result()?;
        bytes
    }
    "cuMemAllocFromPoolAsync", "DEVICE" => {
        cu::cuMemAllocFromPoolAsync(&mut at, bytes, pool()?, null_mut()).result()?;
        cu::cuMemFreeAsync(at, null_mut()).result()?;
        bytes
    }
    "cuMemAllocFromPoolAsync_ptsz", "DEVICE" => {
        let from_pool = function::<FromPool>(c"cuMemAllocFromPoolAsync_ptsz")?;
        from_pool(&mut at, bytes, pool()?, null_mut()).result()?;
        function::<FreeAsync>(c"cuMemFreeAsync_ptsz")?(at, null_mut()).result()?;
        bytes
    }
    "cuMemAllocPitch", "DEVICE" => {
        let mut pitch = 0;
        cu::cuMemAllocPitch_v2(&mut at, &mut pitch, bytes / 10, 10, 4).result()?;
        cu::cuMemFree_v2(at).result()?;
        pitch * 10
    }
    "cuMemAllocManaged", "DEVICE" => {
        let everywhere = cu::CUmemAttach_flags::CU_MEM_ATTACH_GLOBAL as u32;
        cu::cuMemAllocManaged(&mut at, bytes, everywhere).result()?;
        cu::cuMemFree_v2(at).result()?;
        bytes
    }
    "cuMemAllocHost", "HOST" => {
        cu::cuMemAllocHost_v2(&mut host, bytes).result()?;
        cu::cuMemFreeHost(host).result()?;
        bytes
    }
    "cuMemHostAlloc", "HOST" => {
        cu::cuMemHostAlloc(&mut host, bytes, 0).result()?;
        cu::cuMemFreeHost(host).result()?;
        bytes
    }
    "cuMemCreate", "DEVICE" => {
        let mut properties: cu::CUmemAllocationProp = mem::zeroed();
        properties.type_ = cu::CUmemAllocationType::CU_MEM_ALLOCATION_TYPE_PINNED;
        properties.location.type_ = cu::CUmemLocationType::CU_MEM_LOCATION_TYPE_DEVICE;
        let least = cu::CUmemAllocationGranularity_flags::CU_MEM_ALLOC_GRANULARITY_MINIMUM;
        let (mut unit, mut handle, mut again) = (0, 0, 0);
        cu::cuMemGetAllocationGranularity(&mut unit, &properties, least).result()?;
        let size = bytes.next_multiple_of(unit);
        cu::cuMemCreate(&mut handle, size, &properties, 0).result()?;
        cu::cuMemAddressReserve(&mut at, size, 0, 0, 0).result()?;
        cu::cuMemMap(at, size, 0, handle, 0).result()?;
        cu::cuMemRetainAllocationHandle(&mut again, at as *mut c_void).result()?;
        cu::cuMemRelease(handle).result()?;
        cu::cuMemRelease(again).result()?;
        cu::cuMemUnmap(at, size).result()?;
        cu::cuMemAddressFree(at, size).result()?;
        size
    }
};

pub const RUNTIME: &[(&str, &str, Round)] = rounds! { |bytes, at, pointer|
    "cudaMalloc", "DEVICE" => {
        succeeds(rt::cudaMalloc(&mut pointer, bytes))?;
        succeeds(rt::cudaFree(pointer))?;
        bytes
    }
    "cudaMallocAsync", "DEVICE" => {
        succeeds(rt::cudaMallocAsync(&mut pointer, bytes, null_mut()))?;
        succeeds(rt::cudaFreeAsync(pointer, null_mut()))?;
        bytes
    }
    "cudaMallocHost", "HOST" => {
        succeeds(rt::cudaMallocHost(&mut pointer, bytes))?;
        succeeds(rt::cudaFreeHost(pointer))?;
        bytes
    }
};

pub fn has_driver() -> bool {
    // SAFETY: it only loads NVIDIA's library.
    unsafe { cu::is_culib_present() }
}

pub fn has_runtime() -> bool {
    // SAFETY: it only loads NVIDIA's library.
    unsafe { rt::is_culib_present() }
}

fn succeeds(code: rt::cudaError_t) -> Result<()> {
    ensure!(code == rt::cudaError_t::cudaSuccess, "{code:?}");
    Ok(())
}

fn pool() -> Result<CUmemoryPool> {
    let mut pool = null_mut();
    // SAFETY: the output is a live local.
    unsafe { cu::cuDeviceGetDefaultMemPool(&mut pool, 0) }.result()?;
    Ok(pool)
}

/// A per-thread-stream function, which cudarc does not wrap. `F` must be its type.
unsafe fn function<F: Copy>(name: &CStr) -> Result<F> {
    // SAFETY: the caller gives the type, and cudarc never unloads the driver.
    Ok(*unsafe { cu::culib().get::<F>(name) }?)
}
