//! A sparse array whose items never move, read without a lock.

#![allow(unsafe_code)]

use std::alloc::Layout;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use super::thread;

/// Items per page.
pub(super) const PAGE: usize = 256;

/// Pages are made on first use and never freed.
pub(super) struct Pages<T, const PAGES: usize>([AtomicPtr<T>; PAGES]);

impl<T: Default + Sync, const PAGES: usize> Pages<T, PAGES> {
    pub const fn new() -> Self {
        Self([const { AtomicPtr::new(ptr::null_mut()) }; PAGES])
    }

    /// Like `new`, for an array too large to pass over a small thread's stack.
    pub fn boxed() -> Option<Box<Self>> {
        // SAFETY: the layout is not empty.
        let pages = unsafe { std::alloc::alloc_zeroed(Layout::new::<Self>()) }.cast::<Self>();
        // SAFETY: the block has this type's layout, and all zeroes is an array of null pointers.
        (!pages.is_null()).then(|| unsafe { Box::from_raw(pages) })
    }

    #[inline(always)]
    pub fn get(&self, index: u32) -> Option<&T> {
        let page = self.0[index as usize / PAGE % PAGES].load(Acquire);
        if page.is_null() {
            return None;
        }
        // SAFETY: a page that is not null holds `PAGE` initialised items for ever.
        Some(unsafe { &*page.add(index as usize % PAGE) })
    }

    #[inline(always)]
    pub fn get_or_make(&self, index: u32) -> Option<&T> {
        match self.get(index) {
            Some(item) => Some(item),
            None => self.make(index),
        }
    }

    #[cold]
    fn make(&self, index: u32) -> Option<&T> {
        thread::busy(|| {
            let mut page: Vec<T> = (0..PAGE).map(|_| T::default()).collect();
            let slot = &self.0[index as usize / PAGE % PAGES];
            if slot.compare_exchange(ptr::null_mut(), page.as_mut_ptr(), AcqRel, Acquire).is_ok() {
                std::mem::forget(page);
            }
            self.get(index)
        })
    }
}
