//! The batches that operators pass to each other.

use std::collections::TryReserveError;

use retry_coverage::with_retry;

use crate::column::{Column, try_column};

/// Rows of the input. Text is borrowed from the CSV.
pub struct Orders<'csv> {
    pub customers: Column<&'csv str>,
    pub prices: Column<u64>,
    pub quantities: Column<u64>,
}

/// Rows of a customer and an amount of money.
#[derive(Default)]
pub struct Amounts<'csv> {
    pub customers: Column<&'csv str>,
    pub amounts: Column<u64>,
}

/// `SELECT customer, price * quantity`
pub fn project_revenue(orders: Orders<'_>) -> Result<Amounts<'_>, TryReserveError> {
    let mut amounts = with_retry(|| try_column(orders.prices.len()))?;
    amounts.extend(orders.prices.iter().zip(&*orders.quantities).map(|(price, n)| price * n));
    Ok(Amounts { customers: orders.customers, amounts })
}

/// The values of `column` at `rows`.
pub fn take<T: Copy>(column: &[T], rows: &[u64]) -> Result<Column<T>, TryReserveError> {
    let mut taken = with_retry(|| try_column(rows.len()))?;
    taken.extend(rows.iter().map(|&row| column[row as usize]));
    Ok(taken)
}

/// One batch with the rows of all.
pub fn concat_batches<'csv>(batches: &[Amounts<'csv>]) -> Amounts<'csv> {
    let rows = batches.iter().map(|batch| batch.amounts.len()).sum();
    // Uncovered: a second copy of the whole input, made while the first is still held.
    let (mut customers, mut amounts) = (Vec::with_capacity(rows), Vec::with_capacity(rows));
    for batch in batches {
        customers.extend_from_slice(&batch.customers);
        amounts.extend_from_slice(&batch.amounts);
    }
    Amounts { customers: customers.into(), amounts: amounts.into() }
}
