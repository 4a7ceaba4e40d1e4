//! Cuts blocks into lines and inserts them, one retried step per line.

use retry_coverage::pool::{Consumer, Task};
use retry_coverage::{Checkpoint, OutOfMemory};
use retry_coverage_examples::granted::Granted;

use crate::fault::Fault;
use crate::sorter::Sorter;

pub struct Lines<'task> {
    task: &'task Task,
    consumer: Consumer,
    /// The start of a line whose end is in a later block.
    partial: Granted<u8>,
    read: u64,
}

/// What a step uses up before it knows whether the sorter has room.
struct Cursor<'a> {
    unread: &'a [u8],
    partial: &'a mut Granted<u8>,
}

impl<'a> Checkpoint for Cursor<'a> {
    type Saved = (&'a [u8], usize);

    fn checkpoint(&self) -> Self::Saved {
        (self.unread, self.partial.items.len())
    }

    fn restore(&mut self, (unread, partial): Self::Saved) {
        // Without this, the line of a failed attempt is lost.
        self.unread = unread;
        // Without this, the end of a line that spans blocks is repeated.
        self.partial.items.truncate(partial);
    }
}

impl Cursor<'_> {
    fn insert_next(&mut self, consumer: &Consumer, sorter: &Sorter) -> Result<(), OutOfMemory> {
        let Some(end) = memchr::memchr(b'\n', self.unread) else {
            let start = std::mem::take(&mut self.unread);
            return self.keep(consumer, start);
        };
        let line = &self.unread[..end];
        self.unread = &self.unread[end + 1..];
        if self.partial.items.is_empty() {
            return sorter.insert(line);
        }
        self.keep(consumer, line)?;
        sorter.insert(&self.partial.items)?;
        *self.partial = Granted::default();
        Ok(())
    }

    fn keep(&mut self, consumer: &Consumer, bytes: &[u8]) -> Result<(), OutOfMemory> {
        if self.partial.room() < bytes.len() {
            let needed = self.partial.items.len() + bytes.len();
            self.partial.move_into(Granted::with_capacity(consumer, needed + needed / 2)?);
        }
        self.partial.items.extend_from_slice(bytes);
        Ok(())
    }
}

impl<'task> Lines<'task> {
    pub fn new(task: &'task Task) -> Self {
        Self { task, consumer: task.consumer("partial line"), partial: Granted::default(), read: 0 }
    }

    pub fn feed(&mut self, block: &[u8], sorter: &Sorter) -> Result<(), Fault> {
        self.read += block.len() as u64;
        let mut cursor = Cursor { unread: block, partial: &mut self.partial };
        while !cursor.unread.is_empty() {
            self.task
                .retry()
                .run(&mut cursor, |cursor| cursor.insert_next(&self.consumer, sorter))?;
        }
        Ok(())
    }

    /// Ends a last line that has no newline. Returns the size that the output must have.
    pub fn finish(mut self, sorter: &Sorter) -> Result<u64, Fault> {
        if !self.partial.items.is_empty() {
            self.feed(b"\n", sorter)?;
        }
        Ok(self.read)
    }
}
