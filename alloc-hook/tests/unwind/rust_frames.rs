//! Links through Rust frames of several shapes.

use std::hint::black_box;
use std::mem::MaybeUninit;
use std::panic::{self, AssertUnwindSafe};

use crate::chain::{Chain, resume};

#[repr(align(256))]
pub struct OverAligned(#[expect(dead_code, reason = "only its layout matters")] u8);

/// The value is left unwritten, so it holds the return addresses of earlier chains.
#[inline(never)]
pub fn holding<T>(chain: &Chain) {
    let mut value = MaybeUninit::<T>::uninit();
    black_box(&mut value);
    resume(chain);
    black_box(&mut value);
}

#[inline(never)]
pub fn recursing(depth: usize, chain: &Chain) {
    match depth {
        0 => resume(chain),
        _ => recursing(depth - 1, chain),
    }
    black_box(depth);
}

pub fn in_closures(chain: &Chain) {
    let boxed: Box<dyn FnOnce() + '_> = Box::new(|| [chain].into_iter().for_each(|it| resume(it)));
    black_box(boxed)();
}

pub fn catching(chain: &Chain) {
    panic::catch_unwind(AssertUnwindSafe(|| resume(chain))).unwrap();
}

pub fn dropping_in_a_panic(chain: &Chain) {
    struct Guard<'a>(&'a Chain<'a>);
    impl Drop for Guard<'_> {
        fn drop(&mut self) {
            resume(self.0);
        }
    }
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        let _guard = Guard(chain);
        panic::resume_unwind(Box::new(()));
    }));
    assert!(outcome.is_err());
}
