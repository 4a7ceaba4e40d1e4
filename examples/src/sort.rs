//! `ORDER BY amount DESC`

use std::cmp::Reverse;
use std::collections::TryReserveError;

use retry_coverage::with_retry;

use crate::batch::{Amounts, concat_batches, take};
use crate::column::{Column, try_column};

/// All rows in one batch, largest amount first. Equal rows keep their order.
pub fn sort_batches<'csv>(batches: &[Amounts<'csv>]) -> Result<Amounts<'csv>, TryReserveError> {
    let all = concat_batches(batches);
    let rows = sort_to_indices(&all.amounts)?;
    Ok(Amounts { customers: take(&all.customers, &rows)?, amounts: take(&all.amounts, &rows)? })
}

fn sort_to_indices(amounts: &[u64]) -> Result<Column<u64>, TryReserveError> {
    let mut rows = with_retry(|| try_column(amounts.len()))?;
    rows.extend(0..amounts.len() as u64);
    // Uncovered: a stable sort looks in place, and allocates scratch space as large as its input.
    rows.sort_by_key(|&row| Reverse(amounts[row as usize]));
    Ok(rows)
}
