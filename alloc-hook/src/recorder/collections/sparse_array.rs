//! A sparse array whose items never move, read without a lock.

use std::alloc::Layout;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use super::sync::AtomicPtr;

/// Items per chunk.
pub const CHUNK: usize = 256;

/// Chunks are made on first use and never freed.
pub struct SparseArray<T, const CHUNKS: usize>([AtomicPtr<T>; CHUNKS]);

impl<T: Default + Sync, const CHUNKS: usize> SparseArray<T, CHUNKS> {
    pub const fn new() -> Self {
        Self([const { AtomicPtr::new(ptr::null_mut()) }; CHUNKS])
    }

    /// Like `new`, for an array too large to pass over a small thread's stack.
    pub fn boxed() -> Option<Box<Self>> {
        // SAFETY: the layout is not empty.
        let array = unsafe { std::alloc::alloc_zeroed(Layout::new::<Self>()) }.cast::<Self>();
        // SAFETY: the block has this type's layout, and all zeroes is an array of null pointers.
        (!array.is_null()).then(|| unsafe { Box::from_raw(array) })
    }

    #[inline(always)]
    pub fn get(&self, index: u32) -> Option<&T> {
        let chunk = self.0[index as usize / CHUNK % CHUNKS].load(Acquire);
        if chunk.is_null() {
            return None;
        }
        // SAFETY: a chunk that is not null holds `CHUNK` initialised items for ever.
        Some(unsafe { &*chunk.add(index as usize % CHUNK) })
    }

    /// The item, whose chunk is made unless another thread is first.
    pub fn make(&self, index: u32) -> Option<&T> {
        let mut chunk: Vec<T> = (0..CHUNK).map(|_| T::default()).collect();
        let slot = &self.0[index as usize / CHUNK % CHUNKS];
        if slot.compare_exchange(ptr::null_mut(), chunk.as_mut_ptr(), AcqRel, Acquire).is_ok() {
            std::mem::forget(chunk);
        }
        self.get(index)
    }
}
