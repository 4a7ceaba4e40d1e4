//! Two queries, each under its own label.

use anyhow::Result;
use retry_coverage::{Context, label};
use tokio::runtime::Runtime;

use crate::aggregate::hash_aggregate;
use crate::batch::{Amounts, Orders, project_revenue, take};
use crate::device::DevicePool;
use crate::kernels::filter_on_device;
use crate::scan::scan_csv;
use crate::sort::sort_batches;

/// A customer and an amount of money.
pub type Row<'csv> = (&'csv str, u64);

/// `SELECT customer, sum(price * quantity) GROUP BY 1 ORDER BY 2 DESC LIMIT limit`, on the host.
pub fn top_customers(csv: &str, limit: usize) -> Result<Vec<Row<'_>>> {
    label("top_customers", || {
        let revenue: Result<Vec<_>, _> = scan_csv(csv)?.into_iter().map(project_revenue).collect();
        let totals = hash_aggregate(&revenue?)?;
        Ok(first_rows(sort_batches(&[totals])?, limit))
    })
}

/// `SELECT customer, price * quantity AS amount WHERE amount >= minimum ORDER BY 2 DESC LIMIT
/// limit`, with the arithmetic and the filter on the device.
pub fn large_orders<'csv>(
    csv: &'csv str,
    minimum: u64,
    limit: usize,
    runtime: &Runtime,
    pool: &DevicePool,
) -> Result<Vec<Row<'csv>>> {
    label("large_orders", || {
        let matches = runtime.block_on(filter_batches(scan_csv(csv)?, minimum, pool))?;
        Ok(first_rows(sort_batches(&matches)?, limit))
    })
}

/// Filters each batch in a task of its own.
async fn filter_batches<'csv>(
    batches: Vec<Orders<'csv>>,
    minimum: u64,
    pool: &DevicePool,
) -> Result<Vec<Amounts<'csv>>> {
    let context = Context::current();
    let mut tasks = Vec::new();
    for Orders { customers, prices, quantities } in batches {
        let filter = filter_on_device(pool.clone(), [prices, quantities], minimum);
        tasks.push((customers, tokio::spawn(context.wrap(filter))));
    }
    let mut filtered = Vec::new();
    for (customers, task) in tasks {
        let matches = task.await??;
        let customers = take(&customers, &matches.rows)?;
        filtered.push(Amounts { customers, amounts: matches.amounts.into() });
    }
    Ok(filtered)
}

fn first_rows(batch: Amounts<'_>, limit: usize) -> Vec<Row<'_>> {
    batch.customers.iter().copied().zip(batch.amounts.iter().copied()).take(limit).collect()
}
