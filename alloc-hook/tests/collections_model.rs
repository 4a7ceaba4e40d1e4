//! The recorder's lock-free collections, under every schedule and every reordering that loom knows.
//!
//! Their source files are compiled here with loom's atomics and lock in place of std's.

#![allow(dead_code, reason = "the recorder uses more of these files than the models do")]

#[path = "../src/recorder/collections/append_map.rs"]
mod append_map;
#[path = "../src/recorder/collections/sparse_array.rs"]
mod sparse_array;
#[path = "../src/recorder/collections/trail_index.rs"]
mod trail_index;

use std::num::NonZeroU64;

use append_map::AppendMap;
use loom::cell::Cell;
use loom::sync::Arc;
use loom::thread;
use sparse_array::{CHUNK, SparseArray};
use trail_index::{Branch, TrailIndex};

/// The collections start as constants, and loom's types cannot. So these are made on first use,
/// which each model sees to before it starts a thread.
mod sync {
    use std::ops::Deref;
    use std::sync::OnceLock;

    pub use loom::sync::atomic::AtomicU64;

    pub struct AtomicPtr<T>(OnceLock<loom::sync::atomic::AtomicPtr<T>>);

    impl<T> AtomicPtr<T> {
        pub const fn new(null: *mut T) -> Self {
            assert!(null.is_null());
            Self(OnceLock::new())
        }
    }

    impl<T> Deref for AtomicPtr<T> {
        type Target = loom::sync::atomic::AtomicPtr<T>;

        fn deref(&self) -> &Self::Target {
            self.0.get_or_init(Default::default)
        }
    }

    pub struct Mutex<T>(std::sync::Mutex<Option<T>>, OnceLock<loom::sync::Mutex<T>>);

    impl<T> Mutex<T> {
        pub const fn new(value: T) -> Self {
            Self(std::sync::Mutex::new(Some(value)), OnceLock::new())
        }
    }

    impl<T> Deref for Mutex<T> {
        type Target = loom::sync::Mutex<T>;

        fn deref(&self) -> &Self::Target {
            self.1.get_or_init(|| loom::sync::Mutex::new(self.0.lock().unwrap().take().unwrap()))
        }
    }

    /// # Safety
    /// The word is live. loom fails the model if a store can race with this read.
    pub unsafe fn unsync_load(word: *const AtomicU64) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { (*word).unsync_load() }
    }
}

/// Runs the first task on this thread and the second on another, and gives what each returned.
fn race<S: 'static, A, B: 'static>(
    shared: &Arc<S>,
    here: impl FnOnce(&S) -> A,
    there: impl FnOnce(&S) -> B + 'static,
) -> (A, B) {
    let theirs = shared.clone();
    let other = thread::spawn(move || there(&theirs));
    (here(shared), other.join().unwrap())
}

fn value(number: u64) -> NonZeroU64 {
    NonZeroU64::new(number).unwrap()
}

/// A map of four slots with these keys. The fourth key makes it grow.
fn map_of(keys: u64) -> Arc<AppendMap<4>> {
    let map = AppendMap::new();
    (1..=keys).for_each(|key| map.insert(key, key, value(key)).unwrap());
    Arc::new(map)
}

#[test]
fn a_reader_of_the_map_sees_old_entries_and_a_new_one_whole_or_not_at_all() {
    for keys in [1, 3] {
        loom::model(move || {
            let map = map_of(keys);
            let read =
                |map: &AppendMap<4>| [(1, 1), (9, 9), (0, 0)].map(|key| map.get(key.0, key.1));
            let (_, [old, new, absent]) =
                race(&map, |map| map.insert(9, 9, value(90)).unwrap(), read);
            assert_eq!((old, absent), (Some(value(1)), None));
            assert!(new.is_none_or(|new| new == value(90)));
            assert_eq!(map.get(9, 9), Some(value(90)));
        });
    }
}

#[test]
fn a_reader_that_is_told_of_an_entry_sees_what_was_written_before_it() {
    loom::model(|| {
        let shared = Arc::new((map_of(1), Cell::new(0)));
        let publish = |(map, meaning): &(Arc<AppendMap<4>>, Cell<u32>)| {
            meaning.set(7);
            map.insert(9, 9, value(90)).unwrap();
        };
        let (_, seen) =
            race(&shared, publish, |(map, meaning)| map.get(9, 9).map(|_| meaning.get()));
        assert!(seen.is_none_or(|seen| seen == 7));
    });
}

#[test]
fn two_writers_of_one_key_agree_on_its_value() {
    loom::model(|| {
        let put = |number| {
            move |map: &AppendMap<4>| {
                map.insert(9, 9, value(number)).unwrap();
                map.get(9, 9).unwrap()
            }
        };
        let (first, second) = race(&map_of(3), put(1), put(2));
        assert_eq!(first, second);
    });
}

/// Only the first of a chunk's items is watched, which keeps the model small.
struct Item(Option<Cell<u32>>);

// SAFETY: loom runs one thread at a time, and fails the model if the cell is raced on.
unsafe impl Sync for Item {}

impl Default for Item {
    fn default() -> Self {
        thread_local!(static MADE: std::cell::Cell<usize> = const { std::cell::Cell::new(0) });
        let is_first = MADE.replace(MADE.get() + 1).is_multiple_of(CHUNK);
        Self(is_first.then(|| Cell::new(0)).inspect(|cell| cell.set(7)))
    }
}

#[test]
fn threads_that_make_one_chunk_share_it_and_see_it_initialised() {
    loom::model(|| {
        let array = Arc::new(SparseArray::<Item, 1>::new());
        assert!(array.get(0).is_none());
        let reach = |array: &SparseArray<Item, 1>| {
            let item = array.get(0).or_else(|| array.make(0)).unwrap();
            (std::ptr::from_ref(item).addr(), item.0.as_ref().unwrap().get())
        };
        let (first, second) = race(&array, reach, reach);
        assert_eq!(first, second);
        assert_eq!(first.1, 7);
    });
}

type Trails = TrailIndex<2>;

fn branch(number: u64) -> Branch {
    Branch { place: number << 3, address: number }
}

/// A trail's first word, read as the unwinder reads it: with a plain load.
fn first_step(trail: usize) -> Option<u64> {
    // SAFETY: a trail is the address of words that are never freed.
    (trail != 0).then(|| unsafe { sync::unsync_load(std::ptr::with_exposed_provenance(trail)) })
}

#[test]
fn a_reader_of_the_index_finds_old_trails_and_a_new_one_whole_or_not_at_all() {
    // The second trail makes the index grow, and the fourth finds room.
    for trails in [1, 3] {
        loom::model(move || {
            let index = Arc::new(Trails::new());
            (1..=trails).for_each(|at| index.insert(Some(branch(at)), [at].into_iter()).unwrap());
            let add = |index: &Trails| index.insert(Some(branch(9)), [90].into_iter()).unwrap();
            let read = |index: &Trails| [1, 9].map(|at| first_step(index.get(branch(at))));
            let (_, [old, new]) = race(&index, add, read);
            assert_eq!(old, Some(1));
            assert!(new.is_none_or(|new| new == 90));
            assert_eq!(first_step(index.get(branch(9))), Some(90));
        });
    }
}

#[test]
fn threads_that_race_for_the_first_trail_follow_the_same_one() {
    loom::model(|| {
        let index = Arc::new(Trails::new());
        index.insert(Some(branch(1)), [1].into_iter()).unwrap();
        assert_eq!(index.root(), 0);
        let follow = |step| {
            move |index: &Trails| {
                if index.root() == 0 {
                    index.insert(None, [step].into_iter()).unwrap();
                }
                first_step(index.root()).unwrap()
            }
        };
        let (first, second) = race(&index, follow(10), follow(20));
        assert_eq!(first, second);
    });
}
