//! Reads the input ahead of the sorter, on a thread that holds a `Load`.

use std::io::{self, Read};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use retry_coverage::pool::{Load, Page, Task};
use retry_coverage::{Context, with_retry};

use crate::fault::Fault;

/// One page is read into while the other is sorted.
const PAGES: usize = 2;

/// Dropping it abandons the thread, whose pages stay valid and are freed when it ends.
pub struct Prefetch {
    filled: Receiver<(Page, usize)>,
    emptied: SyncSender<Page>,
    thread: JoinHandle<Result<(), Fault>>,
}

impl Prefetch {
    pub fn start(
        task: &Task,
        input: impl Read + Send + 'static,
        page_bytes: usize,
    ) -> Result<Self, Fault> {
        let ((send, filled), (emptied, receive)) = (sync_channel(PAGES), sync_channel(PAGES));
        let (load, context) = (task.load("prefetch"), Context::current());
        let work = move || context.run(|| read_ahead(&load, input, page_bytes, send, receive));
        let thread = thread::Builder::new().spawn(work).map_err(Fault::Thread)?;
        Ok(Self { filled, emptied, thread })
    }

    /// Hands each block of the input to `take`, in order. A block may end inside a line.
    pub fn for_each(self, mut take: impl FnMut(&[u8]) -> Result<(), Fault>) -> Result<(), Fault> {
        for (page, bytes) in &self.filled {
            take(&page[..bytes])?;
            // The thread hangs up at the end of the input, and the page is then freed here.
            self.emptied.send(page).ok();
        }
        self.thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

fn read_ahead(
    load: &Load,
    mut input: impl Read,
    page_bytes: usize,
    filled: SyncSender<(Page, usize)>,
    emptied: Receiver<Page>,
) -> Result<(), Fault> {
    // Both come before the first block, so this thread never spills the sorter in mid-insert.
    let new_page = || with_retry(|| load.page(page_bytes)).map_err(Fault::Memory);
    let pages: [Page; PAGES] = [new_page()?, new_page()?];
    for mut page in pages.into_iter().chain(emptied).take_while(|_| !load.is_cancelled()) {
        let bytes = read(&mut input, &mut page).map_err(Fault::Input)?;
        if bytes == 0 || filled.send((page, bytes)).is_err() {
            break;
        }
    }
    Ok(())
}

fn read(input: &mut impl Read, buffer: &mut [u8]) -> io::Result<usize> {
    loop {
        match input.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}
