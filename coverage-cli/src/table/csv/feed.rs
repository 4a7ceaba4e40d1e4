//! Parsing rows on a thread of their own, since collecting them takes about as long.

use std::path::Path;
use std::sync::mpsc::{self, SyncSender};
use std::{mem, thread};

use anyhow::{Context, Result};
use retry_coverage::format::row::{Row, Status};

use crate::table::collector::Collector;

const BATCH_BYTES: usize = 128 << 10;

#[derive(Default)]
struct Batch {
    text: String,
    /// Each row without its texts, where each of those ends in `text`, and its line.
    rows: Vec<(Row<'static>, [usize; 9], u64)>,
}

pub struct Feed {
    batch: Batch,
    sender: SyncSender<Batch>,
    /// The line that is being read, for the collector's errors.
    pub line: u64,
}

/// An error of the collector's comes first, as it is about an earlier line.
pub fn with<T: Send>(
    collector: &mut Collector,
    path: &Path,
    read: impl FnOnce(&mut Feed) -> Result<T> + Send,
) -> Result<T> {
    let (sender, batches) = mpsc::sync_channel::<Batch>(4);
    thread::scope(|threads| {
        let reading = threads.spawn(|| {
            let mut feed = Feed { batch: Batch::default(), sender, line: 0 };
            read(&mut feed).and_then(|it| feed.send().and(Ok(it)))
        });
        let added = batches.into_iter().try_for_each(|it| it.add_to(collector, path));
        added.and(reading.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

impl Feed {
    pub fn add(&mut self, row: Row<'_>) -> Result<()> {
        let Row {
            kind,
            call_stack,
            status,
            numbers,
            label,
            test,
            package,
            command,
            detail,
            on_failure,
            scope,
            test_frames,
            root,
            is_blame_unknown,
        } = row;
        let later_status = status.err().unwrap_or_default();
        let ends =
            [&*call_stack, label, test, package, &command, &detail, &scope, &root, later_status]
                .map(|text| {
                    self.batch.text.push_str(text);
                    self.batch.text.len()
                });
        let (status, empty) = (status.map_err(|_| ""), Row::event(Status::Uncovered, ""));
        let rest =
            Row { kind, status, numbers, on_failure, test_frames, is_blame_unknown, ..empty };
        self.batch.rows.push((rest, ends, self.line));
        let bytes = self.batch.text.len() + size_of_val(&*self.batch.rows);
        if bytes < BATCH_BYTES { Ok(()) } else { self.send() }
    }

    fn send(&mut self) -> Result<()> {
        let (text, rows) =
            (String::with_capacity(BATCH_BYTES), Vec::with_capacity(self.batch.rows.capacity()));
        self.sender
            .send(mem::replace(&mut self.batch, Batch { text, rows }))
            .ok()
            .context("the collector has stopped")
    }
}

impl Batch {
    fn add_to(self, collector: &mut Collector, path: &Path) -> Result<()> {
        let mut start = 0;
        self.rows.into_iter().try_for_each(|(rest, ends, line)| {
            let [call_stack, label, test, package, command, detail, scope, root, later_status] =
                ends.map(|end| &self.text[mem::replace(&mut start, end)..end]);
            let [call_stack, command, detail, scope, root] =
                [call_stack, command, detail, scope, root].map(Into::into);
            let status = rest.status.map_err(|_| later_status);
            let row = Row {
                call_stack,
                status,
                label,
                test,
                package,
                command,
                detail,
                scope,
                root,
                ..rest
            };
            collector.add(&row).with_context(|| format!("{}, line {line}", path.display()))
        })
    }
}
