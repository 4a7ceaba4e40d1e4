//! Merges runs, in more than one pass if there is no room to read them all at once.

use std::cmp::Reverse;
use std::collections::binary_heap::{BinaryHeap, PeekMut};
use std::fs::File;
use std::io;

use retry_coverage::pool::{Consumer, Page, Task};
use retry_coverage::with_retry;
use retry_coverage_examples::granted::Granted;

use crate::fault::Fault;
use crate::runs::{Reader, Runs, Writer};

pub struct Merger {
    consumer: Consumer,
    /// A read buffer for each of `fan_in` runs.
    buffers: Page,
    fan_in: usize,
}

impl Merger {
    /// Reads as many runs at once as fit in `free` bytes. There must be a run.
    pub fn new(task: &Task, free: usize, page_bytes: usize, runs: &Runs) -> Result<Self, Fault> {
        let least = (runs.longest_line() + 1).max(page_bytes / 4);
        let fan_in = (free / (least + size_of::<Reader>())).max(2).min(runs.count());
        let each = (free / fan_in).saturating_sub(size_of::<Reader>()).min(page_bytes).max(least);
        let consumer = task.consumer("merge");
        let buffers = with_retry(|| consumer.page_within(fan_in * least..=fan_in * each));
        Ok(Self { buffers: buffers.map_err(Fault::Memory)?, consumer, fan_in })
    }

    /// Returns the bytes written to `output`.
    pub fn merge_all(
        &mut self,
        runs: &mut Runs,
        buffer: &mut [u8],
        output: &File,
    ) -> Result<u64, Fault> {
        while runs.count() > self.fan_in {
            let (mut longer, mut offset) = (Runs::new().map_err(Fault::Spill)?, 0);
            for _ in 0..runs.count().div_ceil(self.fan_in) {
                let end = self.merge(runs, &mut offset, longer.writer(buffer), Fault::Spill)?;
                longer.commit(end).map_err(Fault::Spill)?;
            }
            *runs = longer;
        }
        self.merge(runs, &mut 0, Writer::new(output, 0, buffer), Fault::Output)
    }

    /// Merges up to `fan_in` runs from `offset` on. Returns where the writer ended.
    fn merge(
        &mut self,
        runs: &Runs,
        offset: &mut u64,
        mut writer: Writer<'_>,
        write_fault: fn(io::Error) -> Fault,
    ) -> Result<u64, Fault> {
        let mut readers = with_retry(|| Granted::with_capacity(&self.consumer, self.fan_in))
            .map_err(Fault::Memory)?;
        let mut heap = BinaryHeap::from(std::mem::take(&mut readers.items));
        let each = self.buffers.size() / self.fan_in;
        for buffer in self.buffers.chunks_exact_mut(each).take(self.fan_in) {
            if let Some(reader) = runs.open(offset, buffer).map_err(Fault::Spill)? {
                heap.push(Reverse(reader));
            }
        }
        while let Some(mut least) = heap.peek_mut() {
            writer.line(least.0.line()).map_err(write_fault)?;
            if !least.0.advance().map_err(Fault::Spill)? {
                PeekMut::pop(least);
            }
        }
        writer.finish().map_err(write_fault)
    }
}
