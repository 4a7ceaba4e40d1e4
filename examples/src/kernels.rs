//! `SELECT price * quantity AS amount WHERE amount >= minimum`, on the device.

use retry_coverage::{FutureExt, OutOfMemory, with_retry};

use crate::column::Column;
use crate::device::{DeviceBuffer, DevicePool};

/// The rows of a batch that passed the filter, and their amounts.
pub struct Matches {
    pub rows: Vec<u64>,
    pub amounts: Vec<u64>,
}

/// Runs one batch through the device.
pub async fn filter_on_device(
    pool: DevicePool,
    columns: [Column<u64>; 2],
    minimum: u64,
) -> Result<Matches, OutOfMemory> {
    let [prices, quantities] = upload_batch(&pool, &columns).in_retry_scope().await?;
    let amounts = with_retry(|| multiply(&pool, &prices, &quantities))?;
    let rows = select_rows(&pool, &amounts, minimum)?;
    let amounts = gather(&pool, &amounts, &rows)?;
    Ok(Matches { rows: copy_to_host(&rows), amounts: copy_to_host(&amounts) })
}

async fn upload_batch(
    pool: &DevicePool,
    [prices, quantities]: &[Column<u64>; 2],
) -> Result<[DeviceBuffer; 2], OutOfMemory> {
    Ok([copy_to_device(pool, prices).await?, copy_to_device(pool, quantities).await?])
}

async fn copy_to_device(pool: &DevicePool, column: &[u64]) -> Result<DeviceBuffer, OutOfMemory> {
    let mut buffer = pool.allocate(column.len())?;
    buffer.values.copy_from_slice(column);
    // Other tasks run while a copy is in flight. The scope does not cover them.
    tokio::task::yield_now().await;
    Ok(buffer)
}

fn multiply(
    pool: &DevicePool,
    left: &DeviceBuffer,
    right: &DeviceBuffer,
) -> Result<DeviceBuffer, OutOfMemory> {
    let mut products = pool.allocate(left.values.len())?;
    for (row, product) in products.values.iter_mut().enumerate() {
        *product = left.values[row] * right.values[row];
    }
    Ok(products)
}

/// Stream compaction: a prefix sum says where each row that passes goes.
fn select_rows(
    pool: &DevicePool,
    amounts: &DeviceBuffer,
    minimum: u64,
) -> Result<DeviceBuffer, OutOfMemory> {
    let ends = prefix_sum(pool, amounts, minimum)?;
    // Uncovered: the size of the output is known only half way through the kernel.
    let mut rows = pool.allocate(ends.values.last().map_or(0, |&count| count as usize))?;
    for (row, &amount) in amounts.values.iter().enumerate() {
        if amount >= minimum {
            rows.values[ends.values[row] as usize - 1] = row as u64;
        }
    }
    Ok(rows)
}

fn prefix_sum(
    pool: &DevicePool,
    amounts: &DeviceBuffer,
    minimum: u64,
) -> Result<DeviceBuffer, OutOfMemory> {
    // Uncovered: temporary storage, which no estimate of the operator's output includes.
    let mut ends = pool.allocate(amounts.values.len())?;
    let mut passed = 0;
    for (end, &amount) in ends.values.iter_mut().zip(&amounts.values) {
        passed += u64::from(amount >= minimum);
        *end = passed;
    }
    Ok(ends)
}

fn gather(
    pool: &DevicePool,
    column: &DeviceBuffer,
    rows: &DeviceBuffer,
) -> Result<DeviceBuffer, OutOfMemory> {
    // Uncovered: it runs after the scope around the arithmetic has ended.
    let mut gathered = pool.allocate(rows.values.len())?;
    for (value, &row) in gathered.values.iter_mut().zip(&rows.values) {
        *value = column.values[row as usize];
    }
    Ok(gathered)
}

fn copy_to_host(buffer: &DeviceBuffer) -> Vec<u64> {
    // Uncovered: device code that forgets that the host can run out too.
    buffer.values.to_vec()
}
