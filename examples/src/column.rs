//! Columns, and the engine's accounting of them.

use std::collections::TryReserveError;
use std::ops::{Deref, DerefMut};

use retry_coverage::{record_release, record_reserve};

const CONSUMER: &str = "columns";

/// Values, and the bytes that the accounting holds for them until they are dropped.
///
/// Only [`try_column`] reserves. What a column gets in any other way is the report's gap.
#[derive(Default)]
pub struct Column<T> {
    values: Vec<T>,
    reserved: usize,
}

/// An empty column with room for `rows`, or the error that makes a scope retry.
pub fn try_column<T>(rows: usize) -> Result<Column<T>, TryReserveError> {
    let mut column = Column { values: Vec::new(), reserved: rows.saturating_mul(size_of::<T>()) };
    record_reserve(CONSUMER, column.reserved);
    column.values.try_reserve_exact(rows)?;
    Ok(column)
}

impl<T> From<Vec<T>> for Column<T> {
    fn from(values: Vec<T>) -> Self {
        Self { values, reserved: 0 }
    }
}

impl<T> Deref for Column<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.values
    }
}

impl<T> DerefMut for Column<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.values
    }
}

impl<T> Drop for Column<T> {
    fn drop(&mut self) {
        // Freed first, or the bytes would show as a gap in between.
        self.values = Vec::new();
        record_release(CONSUMER, self.reserved);
    }
}
