//! Numbered entries, and rankings of them. Both can make their room beforehand, which std's trees
//! cannot: a request may come at the very moment that HOST memory is out.

use std::collections::TryReserveError;
use std::ops::{Index, IndexMut};

/// Makes room for `count` items in all.
#[inline]
pub fn make_room<T>(items: &mut Vec<T>, count: usize) -> Result<(), TryReserveError> {
    if items.capacity() >= count {
        return Ok(());
    }
    crate::ignore(|| items.try_reserve(count - items.len()))
}

/// Entries whose numbers are used again once they are removed.
pub struct Slots<T> {
    entries: Vec<Option<T>>,
    vacant: Vec<usize>,
}

impl<T> Default for Slots<T> {
    fn default() -> Self {
        Self { entries: Vec::new(), vacant: Vec::new() }
    }
}

impl<T> Slots<T> {
    /// Makes room for one more. Returns a number above every entry's, and above the new one's.
    pub fn make_room(&mut self) -> Result<usize, TryReserveError> {
        let end = self.entries.len() + usize::from(self.vacant.is_empty());
        make_room(&mut self.entries, end).and(make_room(&mut self.vacant, end)).map(|()| end)
    }

    pub fn insert(&mut self, entry: T) -> usize {
        let slot = self.vacant.pop().unwrap_or_else(|| {
            self.entries.push(None);
            // So that removing an entry never allocates.
            self.vacant.reserve(self.entries.len());
            self.entries.len() - 1
        });
        self.entries[slot] = Some(entry);
        slot
    }

    pub fn remove(&mut self, slot: usize) -> T {
        self.vacant.push(slot);
        self.entries[slot].take().expect("an entry is removed once")
    }

    pub fn end(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, slot: usize) -> Option<&T> {
        self.entries[slot].as_ref()
    }
}

impl<T> Index<usize> for Slots<T> {
    type Output = T;

    #[inline]
    fn index(&self, slot: usize) -> &T {
        self.entries[slot].as_ref().expect("an entry lasts as long as its handle")
    }
}

impl<T> IndexMut<usize> for Slots<T> {
    #[inline]
    fn index_mut(&mut self, slot: usize) -> &mut T {
        self.entries[slot].as_mut().expect("an entry lasts as long as its handle")
    }
}

/// Some of the slots, least key first. It is a binary heap that knows where each slot is.
pub struct Ranking<K> {
    heap: Vec<(K, usize)>,
    places: Vec<Option<usize>>,
}

impl<K> Default for Ranking<K> {
    fn default() -> Self {
        Self { heap: Vec::new(), places: Vec::new() }
    }
}

impl<K: Copy + Ord> Ranking<K> {
    /// Makes room for every slot below `end`.
    pub fn make_room(&mut self, end: usize) -> Result<(), TryReserveError> {
        make_room(&mut self.heap, end).and(make_room(&mut self.places, end))
    }

    #[inline]
    pub fn first(&self) -> Option<usize> {
        self.heap.first().map(|&(_, slot)| slot)
    }

    pub fn first_key(&self) -> Option<K> {
        self.heap.first().map(|&(key, _)| key)
    }

    pub fn first_three(&self) -> [Option<usize>; 3] {
        let top = &self.heap[..self.heap.len().min(7)];
        let mut last = None;
        [(); 3].map(|()| {
            last = Some(top.iter().filter(|&entry| Some(entry) > last).min()?);
            last.map(|&(_, slot)| slot)
        })
    }

    /// A slot that is likely to be among the last.
    pub fn late(&self) -> Option<usize> {
        self.heap.last().map(|&(_, slot)| slot)
    }

    /// `None` takes the slot out.
    pub fn set(&mut self, slot: usize, key: Option<K>) {
        let place = match (self.places.get(slot).copied().flatten(), key) {
            (None, None) => return,
            (None, Some(key)) => {
                self.places.resize(self.places.len().max(slot + 1), None);
                self.heap.push((key, slot));
                self.heap.len() - 1
            }
            (Some(place), Some(key)) => {
                self.heap[place].0 = key;
                place
            }
            (Some(place), None) => {
                self.places[slot] = None;
                self.heap.swap_remove(place);
                place
            }
        };
        if place < self.heap.len() {
            self.sift(place);
        }
    }

    fn sift(&mut self, mut place: usize) {
        let entry = self.heap[place];
        loop {
            let parent = place.checked_sub(1).map(|it| it / 2).filter(|&it| entry < self.heap[it]);
            let child = || {
                let children = 2 * place + 1..self.heap.len().min(2 * place + 3);
                children.min_by_key(|&it| self.heap[it]).filter(|&it| self.heap[it] < entry)
            };
            let Some(next) = parent.or_else(child) else { break };
            self.put(place, self.heap[next]);
            place = next;
        }
        self.put(place, entry);
    }

    fn put(&mut self, place: usize, entry: (K, usize)) {
        self.heap[place] = entry;
        self.places[entry.1] = Some(place);
    }
}
