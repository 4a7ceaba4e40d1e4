//! One aggregation, as one task of the pool.

use std::io::{self, Read, Write};

use retry_coverage::pool::{PageAllocator, Pool};
use retry_coverage::with_retry;

use crate::buffers::{COUNT_BYTES, Lines};
use crate::runs::FAN_IN;
use crate::table::Table;

pub const LEAST_MEMORY: usize = 8 << 10;

/// An allocator whose pages can be read and written.
pub trait Bytes: PageAllocator<Block = Box<[u8]>> {}
impl<A: PageAllocator<Block = Box<[u8]>>> Bytes for A {}

/// Returns the number of runs that the table spilled.
pub fn aggregate<A: Bytes>(
    pool: &Pool<A>,
    input: impl Read,
    output: impl Write,
) -> io::Result<usize> {
    let (task, line_bytes) = (pool.task(), (pool.limit() / 32).min(1 << 30) + 1);
    let (buffers, page_bytes) = (task.consumer("read buffers"), line_bytes + COUNT_BYTES);
    // While the slots grow, the old and the new are both held.
    let table = Table::new(&task, page_bytes, pool.limit() / 2)?;

    let mut buffer = with_retry(|| buffers.page(line_bytes))?;
    let mut lines = Lines::new(input, &mut buffer);
    while lines.advance()? {
        table.add(lines.line())?;
    }

    let (mut runs, mut written) = table.close()?;
    let (spills, mut read) = (runs.count(), with_retry(|| buffers.page(FAN_IN * page_bytes))?);
    let mut inputs = read.chunks_exact_mut(page_bytes);
    let inputs = [(); FAN_IN].map(|()| inputs.next().expect("the page has that many"));
    runs.merge_all(inputs, &mut written, output).map(|()| spills)
}
