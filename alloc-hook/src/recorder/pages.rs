//! A sparse array whose items never move, read without a lock.

#![allow(unsafe_code)]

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
    pub fn boxed() -> Box<Self> {
        // SAFETY: all zeroes is an array of null pointers.
        unsafe { Box::new_zeroed().assume_init() }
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
