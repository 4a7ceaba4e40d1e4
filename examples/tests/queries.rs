//! The queries give the answers that a row-by-row evaluation gives, with the allocator installed.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use retry_coverage::{Kind, OutOfMemory, ignore};
use retry_coverage_examples::dataset::orders_csv;
use retry_coverage_examples::device::DevicePool;
use retry_coverage_examples::query::{Row, large_orders, top_customers};
use tokio::runtime::{Builder, Runtime};

retry_coverage::install!();

const ORDERS: usize = 20_000;
const DEVICE_BYTES: usize = 8 << 20;

fn amounts(csv: &str) -> impl Iterator<Item = Row<'_>> {
    csv.lines().map(|line| {
        let mut fields = line.split(',');
        (fields.next().unwrap(), fields.map(|number| number.parse::<u64>().unwrap()).product())
    })
}

fn single_threaded() -> Runtime {
    ignore(|| Builder::new_current_thread().build().unwrap())
}

fn assert_large_orders_are_right(runtime: &Runtime) {
    let (csv, pool) = (orders_csv(ORDERS), DevicePool::new(DEVICE_BYTES));
    let rows = large_orders(&csv, 10_000, usize::MAX, runtime, &pool).unwrap();
    ignore(|| {
        let mut expected: Vec<_> = amounts(&csv).filter(|&(_, amount)| amount >= 10_000).collect();
        expected.sort_by_key(|&(_, amount)| Reverse(amount));
        assert_eq!(rows, expected);
    });
    assert_eq!(pool.free_bytes(), DEVICE_BYTES);
}

#[test]
fn top_customers_sums_every_order_and_ranks_the_totals() {
    let csv = orders_csv(ORDERS);
    let rows = top_customers(&csv, usize::MAX).unwrap();
    assert!(rows.is_sorted_by_key(|&(_, total)| Reverse(total)));
    ignore(|| {
        let mut expected = BTreeMap::new();
        amounts(&csv).for_each(|(name, amount)| *expected.entry(name).or_default() += amount);
        assert_eq!(rows.len(), expected.len());
        assert_eq!(BTreeMap::from_iter(rows), expected);
    });
}

#[test]
fn large_orders_are_right_on_a_single_threaded_runtime() {
    assert_large_orders_are_right(&single_threaded());
}

#[test]
fn large_orders_are_right_on_a_multi_threaded_runtime() {
    let runtime = ignore(|| Builder::new_multi_thread().worker_threads(4).build().unwrap());
    assert_large_orders_are_right(&runtime);
}

#[test]
fn a_limit_keeps_the_first_rows() {
    assert_eq!(top_customers("a,2,3\nb,10,1\nc,1,1\na,5,1\n", 2).unwrap(), [("a", 11), ("b", 10)]);
    assert_eq!(top_customers("", 2).unwrap(), []);
}

#[test]
fn a_bad_line_is_named() {
    let error = top_customers("a,2,3\nb,ten,1\n", 1).unwrap_err();
    assert_eq!(error.to_string(), r#""b,ten,1" is not customer,price,quantity"#);
}

#[test]
fn a_full_device_fails_the_query() {
    let error = large_orders("a,2,3\n", 0, 1, &single_threaded(), &DevicePool::new(8)).unwrap_err();
    assert_eq!(error.downcast_ref(), Some(&OutOfMemory::new(Kind::Device, 8)));
}
