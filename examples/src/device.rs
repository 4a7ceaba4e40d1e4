//! A pool of DEVICE memory that reports through `record_alloc` and `record_free`.
//!
//! Host memory plays the device, so the example runs without a GPU.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use retry_coverage::{Kind, OutOfMemory};

/// A fixed amount of device memory. Clones share it.
#[derive(Clone, Debug)]
pub struct DevicePool {
    free_bytes: Arc<AtomicUsize>,
}

/// A column on the device, given back to its pool on drop.
pub(crate) struct DeviceBuffer {
    pub values: Box<[u64]>,
    pool: DevicePool,
}

impl DevicePool {
    /// A pool of `bytes`.
    pub fn new(bytes: usize) -> Self {
        Self { free_bytes: Arc::new(AtomicUsize::new(bytes)) }
    }

    /// What is not handed out.
    pub fn free_bytes(&self) -> usize {
        self.free_bytes.load(Relaxed)
    }

    pub(crate) fn allocate(&self, rows: usize) -> Result<DeviceBuffer, OutOfMemory> {
        let bytes = rows * size_of::<u64>();
        self.free_bytes
            .fetch_update(Relaxed, Relaxed, |free| free.checked_sub(bytes))
            .map_err(|_| OutOfMemory::new(Kind::Device, bytes))?;
        // Ignored as HOST memory, where a real pool would call the driver.
        let values = retry_coverage::ignore(|| vec![0; rows].into_boxed_slice());
        if !values.is_empty() {
            retry_coverage::record_alloc(Kind::Device, values.as_ptr().addr(), bytes);
        }
        Ok(DeviceBuffer { values, pool: self.clone() })
    }
}

impl Drop for DeviceBuffer {
    fn drop(&mut self) {
        if !self.values.is_empty() {
            retry_coverage::record_free(Kind::Device, self.values.as_ptr().addr());
        }
        self.pool.free_bytes.fetch_add(size_of_val(&*self.values), Relaxed);
    }
}
