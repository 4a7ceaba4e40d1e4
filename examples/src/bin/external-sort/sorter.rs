//! Holds lines in pages, sorts an array of pointers to them, and spills, as Spark's shuffle
//! sorter does.
//!
//! Any request to the pool may spill this sorter. So none is made under its lock, and what was
//! true before a request is checked again after it.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use retry_coverage::pool::{Consumer, Page, Task};
use retry_coverage::{Kind, OutOfMemory, with_retry};
use retry_coverage_examples::granted::Granted;

use crate::fault::Fault;
use crate::runs::{Runs, prefix};

const SMALLEST_ARRAY: usize = 32;

struct Pointer {
    prefix: u64,
    page: u32,
    start: u32,
    len: usize,
}

impl Pointer {
    fn line<'a>(&self, pages: &'a [Page]) -> &'a [u8] {
        &pages[self.page as usize][self.start as usize..][..self.len]
    }
}

/// The lines since the last spill.
#[derive(Default)]
pub struct Memory {
    pointers: Granted<Pointer>,
    pages: Vec<Page>,
    /// Of the last page.
    used: usize,
}

impl Memory {
    fn page_fits(&self, line: &[u8]) -> bool {
        self.pages.last().is_some_and(|page| page.size() - self.used >= line.len().max(1))
    }

    /// False if the array or the page is full.
    fn push(&mut self, line: &[u8]) -> bool {
        let fits = self.pointers.room() > 0 && self.page_fits(line);
        if fits {
            let (page, start, len) = (self.pages.len() - 1, self.used, line.len());
            self.pages[page][start..][..len].copy_from_slice(line);
            self.used += len;
            let (page, start) = (page as u32, start as u32);
            self.pointers.items.push(Pointer { prefix: prefix(line), page, start, len });
        }
        fits
    }

    fn add_page(&mut self, page: Page) -> Result<(), OutOfMemory> {
        self.pages.try_reserve(1).map_err(|_| OutOfMemory::new(Kind::Host, size_of::<Page>()))?;
        self.pages.push(page);
        self.used = 0;
        Ok(())
    }

    pub fn sorted(&mut self) -> impl Iterator<Item = &[u8]> {
        let pages = &self.pages;
        // The stable sort would allocate.
        self.pointers.items.sort_unstable_by(|a, b| {
            a.prefix.cmp(&b.prefix).then_with(|| a.line(pages).cmp(b.line(pages)))
        });
        self.pointers.items.iter().map(|pointer| pointer.line(pages))
    }

    /// Frees the array with the pages, and leaves it to the next insert to make another: a
    /// request from here would be one from inside a spill. A failed spill keeps every line.
    pub fn spill(&mut self, runs: &mut Runs, buffer: &mut [u8]) -> io::Result<()> {
        if !self.pointers.items.is_empty() {
            runs.append(buffer, self.sorted())?;
        }
        *self = Self::default();
        Ok(())
    }
}

/// The file and its buffer are made beforehand, so that a spill allocates nothing.
struct State {
    memory: Memory,
    runs: Runs,
    buffer: Page,
}

impl State {
    fn spill(&mut self) -> io::Result<()> {
        self.memory.spill(&mut self.runs, &mut self.buffer)
    }
}

pub struct Sorter {
    state: Arc<Mutex<State>>,
    /// Holds the array and the pages alike, so the pool sees a spill free both.
    consumer: Consumer,
    limit: usize,
    page_bytes: usize,
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().expect("nothing panics under the sorter's lock")
}

impl Sorter {
    pub fn new(task: &Task, limit: usize, page_bytes: usize) -> Result<Self, Fault> {
        let writer = task.consumer("write buffer");
        let buffer = with_retry(|| writer.page(page_bytes)).map_err(Fault::Memory)?;
        let runs = Runs::new().map_err(Fault::Spill)?;
        let state = Arc::new(Mutex::new(State { memory: Memory::default(), runs, buffer }));
        let spilled = state.clone();
        let consumer = task.spilling_consumer("sorter", move |_, _| lock(&spilled).spill());
        Ok(Self { state, consumer, limit, page_bytes })
    }

    /// Takes the line, or fails without it.
    pub fn insert(&self, line: &[u8]) -> Result<(), OutOfMemory> {
        if lock(&self.state).memory.push(line) {
            return Ok(());
        }
        self.make_room_in_array()?;
        if !lock(&self.state).memory.page_fits(line) {
            let Some(page) = self.page_or_disk(line)? else { return Ok(()) };
            // If no page fitted beside the array, the request spilled it. The smallest is made
            // now, while the page is out of a spill's reach.
            self.make_room_in_array()?;
            lock(&self.state).memory.add_page(page)?;
        }
        assert!(lock(&self.state).memory.push(line), "only an insert spills the sorter");
        Ok(())
    }

    /// A larger array is kept even if asking for it spilled: the next run will need it too.
    fn make_room_in_array(&self) -> Result<(), OutOfMemory> {
        let state = lock(&self.state);
        let (room, len) = (state.memory.pointers.room(), state.memory.pointers.items.len());
        drop(state);
        if room > 0 {
            return Ok(());
        }
        // A request above the limit would be refused without a spill. One that cannot be met
        // has spilled, so the retry asks for the smallest array.
        let capacity = (2 * len).max(SMALLEST_ARRAY).min(self.limit / size_of::<Pointer>());
        let larger = Granted::with_capacity(&self.consumer, capacity)?;
        lock(&self.state).memory.pointers.move_into(larger);
        Ok(())
    }

    /// `None` if the allocator is down to a page per line, and the line went to disk instead.
    fn page_or_disk(&self, line: &[u8]) -> Result<Option<Page>, OutOfMemory> {
        let least = line.len().max(1);
        let page = self.consumer.page_within(least..=least.max(self.page_bytes))?;
        let State { runs, buffer, .. } = &mut *lock(&self.state);
        // If the disk fails too, the page will do until the next spill reports it.
        let is_on_disk = page.is_last_resort() && runs.append(buffer, [line]).is_ok();
        Ok((!is_on_disk).then_some(page))
    }

    /// Ends spilling, and gives `finish` the lines in memory, the runs, and the write buffer.
    pub fn close<T>(self, finish: impl FnOnce(&mut Memory, &mut Runs, &mut [u8]) -> T) -> T {
        drop(self.consumer);
        let State { memory, runs, buffer } = &mut *lock(&self.state);
        finish(memory, runs, buffer)
    }
}

#[cfg(test)]
#[path = "sorter_tests.rs"]
mod tests;
