//! Runs two queries over generated orders and prints their results.
//!
//! The one optional argument is the number of orders.

#![forbid(unsafe_code)]

use anyhow::{Context, Result};
use retry_coverage_examples::dataset;
use retry_coverage_examples::device::DevicePool;
use retry_coverage_examples::query::{self, Row};

retry_coverage::install!();

const ORDERS: usize = 60_000;
const DEVICE_BYTES: usize = 64 << 20;

fn main() -> Result<()> {
    let orders =
        retry_coverage::ignore(|| std::env::args().nth(1).map_or(Ok(ORDERS), |text| text.parse()));
    let csv = dataset::orders_csv(
        orders.context("the argument must be a number of orders, such as 60000")?,
    );
    let (runtime, pool) = retry_coverage::ignore(|| {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build();
        (runtime, DevicePool::new(DEVICE_BYTES))
    });
    print_rows("Top customers", &query::top_customers(&csv, 3)?);
    print_rows("Largest orders", &query::large_orders(&csv, 10_000, 3, &runtime?, &pool)?);
    Ok(())
}

fn print_rows(title: &str, rows: &[Row<'_>]) {
    retry_coverage::ignore(|| {
        println!("{title}");
        for (customer, amount) in rows {
            println!("  {customer} {amount:>8}");
        }
    });
}
