//! Steps that are all covered and all pass, until `retry-coverage inject` makes them fail.
//!
//! ```text
//! cargo build --bin verdicts
//! retry-coverage inject --timeout 2 -- target/debug/verdicts
//! ```

#![forbid(unsafe_code)]

use std::collections::TryReserveError;
use std::hint::black_box;
use std::sync::{Condvar, Mutex};

use retry_coverage::{Kind, OutOfMemory, check_alloc, record_alloc, record_free, with_retry};

retry_coverage::install!();

type Rows = Result<Vec<u64>, TryReserveError>;

/// `recovered`: it allocates fallibly, and changes nothing before that.
#[inline(never)]
fn copy_rows(rows: &[u64]) -> Rows {
    let mut copy = Vec::new();
    copy.try_reserve(rows.len())?;
    copy.extend(rows);
    Ok(copy)
}

/// `failed`: a second attempt appends the rows again.
#[inline(never)]
fn duplicate_rows(rows: &[u64], output: &mut Vec<u64>) -> Rows {
    output.extend(rows);
    let mut index = Vec::new();
    index.try_reserve(output.len())?;
    Ok(index)
}

/// `aborted`: `to_vec` has no way to return an error, in a scope or not.
#[inline(never)]
fn copy_infallibly(rows: &[u64]) -> Rows {
    Ok(rows.to_vec())
}

/// `hung`: a failed attempt keeps its turn, and the next waits for it.
#[inline(never)]
fn keep_the_turn(rows: &[u64]) -> Rows {
    static IS_TAKEN: Mutex<bool> = Mutex::new(false);
    static RETURNED: Condvar = Condvar::new();
    *RETURNED.wait_while(IS_TAKEN.lock().unwrap(), |is_taken| *is_taken).unwrap() = true;
    let mut buffer = Vec::new();
    buffer.try_reserve(rows.len())?;
    *IS_TAKEN.lock().unwrap() = false;
    RETURNED.notify_one();
    Ok(buffer)
}

/// `recovered`, on the DEVICE: it asks before it takes a block.
#[inline(never)]
fn checked_device_block(pool: &mut DevicePool, bytes: usize) -> Result<usize, OutOfMemory> {
    check_alloc(Kind::Device, bytes)?;
    let address = pool.carve(bytes);
    record_alloc(Kind::Device, address, bytes);
    Ok(address)
}

/// `not-reached`: it only reports its block, which is too late to fail.
#[inline(never)]
fn unchecked_device_block(pool: &mut DevicePool, bytes: usize) -> Result<usize, OutOfMemory> {
    let address = pool.carve(bytes);
    record_alloc(Kind::Device, address, bytes);
    Ok(address)
}

/// `leaked`: a failed attempt never frees its device block.
#[inline(never)]
fn leak_a_block(pool: &mut DevicePool, rows: &[u64]) -> Result<Vec<u64>, OutOfMemory> {
    let block = checked_device_block(pool, 4096)?;
    let mut staged = Vec::new();
    staged.try_reserve(rows.len()).map_err(|_| OutOfMemory::new(Kind::Host, size_of_val(rows)))?;
    record_free(Kind::Device, block);
    Ok(staged)
}

/// Hands out addresses in order, with no memory behind them.
struct DevicePool {
    end: usize,
}

impl DevicePool {
    fn carve(&mut self, bytes: usize) -> usize {
        self.end += bytes;
        self.end - bytes
    }
}

fn main() {
    let rows = black_box(&[1, 2, 3][..]);
    assert_eq!(with_retry(|| copy_rows(rows)).unwrap(), rows);
    assert_eq!(with_retry(|| copy_infallibly(rows)).unwrap(), rows);
    black_box(with_retry(|| keep_the_turn(rows)).unwrap());

    let mut output = Vec::with_capacity(100);
    black_box(with_retry(|| duplicate_rows(rows, &mut output)).unwrap());
    assert_eq!(output, rows, "rows were lost or repeated");

    let pool = &mut DevicePool { end: 0x1000 };
    record_free(Kind::Device, with_retry(|| checked_device_block(pool, 256)).unwrap());
    record_free(Kind::Device, with_retry(|| unchecked_device_block(pool, 256)).unwrap());
    black_box(with_retry(|| leak_a_block(pool, rows)).unwrap());
}
