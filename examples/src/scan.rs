//! Decodes a CSV into batches, on several threads.

use std::{panic, thread};

use anyhow::{Context as _, Result};
use retry_coverage::{Context, with_retry};

use crate::batch::Orders;
use crate::column::try_column;

const THREADS: usize = 4;
const BATCH_ROWS: usize = 4096;

/// The batches of `csv`, in order.
pub fn scan_csv(csv: &str) -> Result<Vec<Orders<'_>>> {
    // A new thread knows neither the query's label nor its scope until it is handed them.
    let context = &Context::current();
    thread::scope(|threads| {
        let scanners: Vec<_> = split_partitions(csv)
            .map(|text| threads.spawn(move || context.run(|| scan_partition(text))))
            .collect();
        let mut batches = Vec::new();
        for scanner in scanners {
            batches.extend(scanner.join().unwrap_or_else(|panic| panic::resume_unwind(panic))?);
        }
        Ok(batches)
    })
}

/// Runs of whole lines, of about equal size.
fn split_partitions(mut csv: &str) -> impl Iterator<Item = &str> {
    (1..=THREADS).rev().map(move |left| {
        let near = csv.floor_char_boundary(csv.len() / left);
        let end = csv[near..].find('\n').map_or(csv.len(), |newline| near + newline + 1);
        let (partition, rest) = csv.split_at(end);
        csv = rest;
        partition
    })
}

fn scan_partition(text: &str) -> Result<Vec<Orders<'_>>> {
    let mut lines = text.lines().peekable();
    let (mut buffer, mut batches) = (Vec::new(), Vec::new());
    while lines.peek().is_some() {
        fill_line_buffer(&mut buffer, &mut lines);
        batches.push(with_retry(|| decode_batch(&buffer))?);
    }
    Ok(batches)
}

fn fill_line_buffer<'csv>(buffer: &mut Vec<&'csv str>, lines: impl Iterator<Item = &'csv str>) {
    buffer.clear();
    // Uncovered: the decoder retries, and the reader that feeds it does not.
    buffer.extend(lines.take(BATCH_ROWS));
}

fn decode_batch<'csv>(lines: &[&'csv str]) -> Result<Orders<'csv>> {
    let mut orders = Orders {
        customers: try_column(lines.len())?,
        prices: try_column(lines.len())?,
        quantities: try_column(lines.len())?,
    };
    for line in lines {
        let (customer, price, quantity) = parse_order(line)
            .with_context(|| format!("{line:?} is not customer,price,quantity"))?;
        orders.customers.push(customer);
        orders.prices.push(price.into());
        orders.quantities.push(quantity.into());
    }
    Ok(orders)
}

fn parse_order(line: &str) -> Option<(&str, u32, u16)> {
    let (customer, numbers) = line.split_once(',')?;
    let (price, quantity) = numbers.split_once(',')?;
    Some((customer, price.parse().ok()?, quantity.parse().ok()?))
}
