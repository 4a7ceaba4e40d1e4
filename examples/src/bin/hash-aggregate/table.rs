//! A hash table of counts, with its keys in pages, that spills as a sorted run.
//!
//! A spill keeps the slots and the first page. Were it to free them too, a table that is short of
//! memory would start again from nothing after each spill, and could spill once for each record.

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use retry_coverage::pool::{Consumer, Page, Task};
use retry_coverage::{Kind, OutOfMemory, with_retry};
use retry_coverage_examples::granted::Granted;

use crate::job::Bytes;
use crate::runs::Runs;

const FIRST_SLOTS: usize = 4;

/// Empty while its count is zero.
#[derive(Clone, Copy, Default)]
struct Slot {
    count: u64,
    page: u32,
    start: u32,
    len: u32,
    hash: u32,
}

impl Slot {
    fn key<'a, A: Bytes>(&self, pages: &'a [Page<A>]) -> &'a [u8] {
        &pages[self.page as usize][self.start as usize..][..self.len as usize]
    }
}

/// The file and its buffer are made beforehand, so that a spill allocates nothing.
struct State<A: Bytes> {
    slots: Granted<Slot>,
    groups: usize,
    pages: Vec<Page<A>>,
    /// Of the last page.
    used: usize,
    runs: Runs,
    buffer: Page<A>,
}

/// What a new key needs.
enum Lack {
    Slots(usize),
    Page,
}

impl<A: Bytes> State<A> {
    /// The slot of the key, or the empty one where it belongs.
    fn find(slots: &[Slot], hash: u32, is_key: impl Fn(&Slot) -> bool) -> usize {
        let mut places = (hash as usize % slots.len()..slots.len()).chain(0..);
        let is_place = |slot: &Slot| slot.count == 0 || slot.hash == hash && is_key(slot);
        places.find(|&at| is_place(&slots[at])).expect("a quarter of the slots are empty")
    }

    fn add(&mut self, key: &[u8], hash: u32) -> Result<(), Lack> {
        let slots = &mut self.slots.items;
        let at = Self::find(slots, hash, |slot| slot.key(&self.pages) == key);
        if slots[at].count == 0 {
            let page = self.pages.len() - 1;
            if 4 * (self.groups + 1) > 3 * slots.len() {
                return Err(Lack::Slots(2 * slots.len()));
            }
            let room = self.pages[page].get_mut(self.used..self.used + key.len());
            room.ok_or(Lack::Page)?.copy_from_slice(key);
            let (page, start, len) = (page as u32, self.used as u32, key.len() as u32);
            slots[at] = Slot { count: 0, page, start, len, hash };
            (self.groups, self.used) = (self.groups + 1, self.used + key.len());
        }
        slots[at].count += 1;
        Ok(())
    }

    fn move_into(&mut self, mut larger: Granted<Slot>) {
        for slot in self.slots.items.iter().filter(|slot| slot.count > 0) {
            let at = Self::find(&larger.items, slot.hash, |_| false);
            larger.items[at] = *slot;
        }
        self.slots = larger;
    }

    /// After an error the slots are out of order, and the table is of no more use.
    fn spill(&mut self) -> io::Result<()> {
        let (slots, pages) = (&mut self.slots.items, &self.pages);
        if self.groups > 0 {
            // The stable sort would allocate.
            slots.sort_unstable_by_key(|slot| (slot.count == 0, slot.key(pages)));
            let mut groups = slots[..self.groups].iter();
            self.runs.append(&mut self.buffer, |_, run| {
                groups.try_for_each(|slot| run.write(slot.key(pages), slot.count))
            })?;
        }
        slots.fill(Slot::default());
        self.pages.truncate(1);
        (self.groups, self.used) = (0, 0);
        Ok(())
    }
}

pub struct Table<A: Bytes> {
    state: Arc<Mutex<State<A>>>,
    hasher: RandomState,
    /// The consumer of what a spill keeps, and that of the other pages.
    kept: Consumer<A>,
    keys: Consumer<A>,
    page_bytes: usize,
    most_slots: usize,
}

fn lock<A: Bytes>(state: &Mutex<State<A>>) -> MutexGuard<'_, State<A>> {
    state.lock().expect("nothing panics under the table's lock")
}

fn empty_slots<A: Bytes>(
    consumer: &Consumer<A>,
    count: usize,
) -> Result<Granted<Slot>, OutOfMemory> {
    let mut slots = Granted::with_capacity(consumer, count)?;
    slots.items.resize(count, Slot::default());
    Ok(slots)
}

impl<A: Bytes> Table<A> {
    /// A page must hold the longest group. The slots take `slot_bytes` at most.
    pub fn new(task: &Task<A>, page_bytes: usize, slot_bytes: usize) -> io::Result<Self> {
        let kept = task.consumer("slots and buffers");
        let (slots, first, buffer) = with_retry(|| {
            Ok::<_, OutOfMemory>((
                empty_slots(&kept, FIRST_SLOTS)?,
                kept.page(page_bytes)?,
                kept.page(page_bytes)?,
            ))
        })?;
        let state =
            State { slots, groups: 0, pages: vec![first], used: 0, runs: Runs::new()?, buffer };
        let state = Arc::new(Mutex::new(state));
        let spilled = state.clone();
        let keys = task.spilling_consumer("keys", move |_, _| lock(&spilled).spill());
        let most_slots = slot_bytes / size_of::<Slot>();
        Ok(Self { state, hasher: RandomState::new(), kept, keys, page_bytes, most_slots })
    }

    /// Any request may spill this table. So none is made under its lock, and the key is tried
    /// again after each.
    pub fn add(&self, key: &[u8]) -> io::Result<()> {
        let hash = self.hasher.hash_one(key) as u32;
        loop {
            let Err(lack) = lock(&self.state).add(key, hash) else { return Ok(()) };
            let has_room = match lack {
                Lack::Slots(count) if count > self.most_slots => false,
                Lack::Slots(count) => with_retry(|| self.grow_slots(count)).map(|()| true)?,
                Lack::Page => with_retry(|| self.add_page(key.len()))?,
            };
            if !has_room {
                lock(&self.state).spill()?;
            }
        }
    }

    fn grow_slots(&self, count: usize) -> Result<(), OutOfMemory> {
        empty_slots(&self.kept, count).map(|larger| lock(&self.state).move_into(larger))
    }

    /// False if the allocator is down to a page per key. Going to disk is then better.
    fn add_page(&self, least: usize) -> Result<bool, OutOfMemory> {
        let page = self.keys.page_within(least..=self.page_bytes)?;
        let State { pages, used, groups, .. } = &mut *lock(&self.state);
        let is_usable = !page.is_last_resort();
        // If the request spilled, the first page is free again.
        if is_usable && *groups > 0 {
            pages.try_reserve(1).map_err(|_| OutOfMemory::new(Kind::Host, size_of::<Page<A>>()))?;
            pages.push(page);
            *used = 0;
        }
        Ok(is_usable)
    }

    /// Spills what is left, frees the table, and returns the runs and their buffer.
    pub fn close(self) -> io::Result<(Runs, Page<A>)> {
        drop(self.keys);
        let state = Arc::into_inner(self.state).expect("only the callback shared it");
        let mut state = state.into_inner().expect("nothing panics under the table's lock");
        state.spill().map(|()| (state.runs, state.buffer))
    }
}
