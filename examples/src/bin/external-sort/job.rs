//! One sort, as one task of the pool.

use std::fs::File;
use std::io::Read;
use std::time::Duration;

use retry_coverage::pool::{Pool, Task};

use crate::fault::Fault;
use crate::lines::Lines;
use crate::merge::Merger;
use crate::prefetch::Prefetch;
use crate::runs::Writer;
use crate::sorter::Sorter;

/// Room for the fixed buffers, and for a few pages of lines.
pub const LEAST_MEMORY: usize = 8 << 10;
/// How long a failed sort waits for its prefetch, which may be stuck on a pipe.
const CLOSING_TIME: Duration = Duration::from_millis(100);

pub fn sort(pool: &Pool, input: impl Read + Send + 'static, output: &File) -> Result<(), Fault> {
    let task = pool.task();
    let outcome = sort_in(&task, pool.limit(), input, output);
    task.close(CLOSING_TIME);
    outcome
}

fn sort_in(
    task: &Task,
    limit: usize,
    input: impl Read + Send + 'static,
    output: &File,
) -> Result<(), Fault> {
    let page_bytes = (limit / 32).clamp(512, 1 << 20);
    let sorter = Sorter::new(task, limit, page_bytes)?;
    let mut lines = Lines::new(task);
    Prefetch::start(task, input, page_bytes)?.for_each(|block| lines.feed(block, &sorter))?;
    let read = lines.finish(&sorter)?;

    let written = sorter.close(|memory, runs, buffer| {
        if runs.count() == 0 {
            let mut writer = Writer::new(output, 0, buffer);
            memory.sorted().try_for_each(|line| writer.line(line)).map_err(Fault::Output)?;
            return writer.finish().map_err(Fault::Output);
        }
        memory.spill(runs, buffer).map_err(Fault::Spill)?;
        Merger::new(task, limit - task.held(), page_bytes, runs)?.merge_all(runs, buffer, output)
    })?;
    if read == written { Ok(()) } else { Err(Fault::Miscount { read, written }) }
}
