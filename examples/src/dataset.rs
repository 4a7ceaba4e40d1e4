//! Makes the input: a CSV of orders, with no header.

const CUSTOMERS: u32 = 1500;

/// `rows` lines of `customer,price,quantity`, the same on every call. A fixture, so not recorded.
pub fn orders_csv(rows: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    let line = |_| {
        let customer = random.u32(..CUSTOMERS);
        format!("customer-{customer:04},{},{}\n", random.u32(1..1000), random.u32(1..50))
    };
    retry_coverage::ignore(|| (0..rows).map(line).collect())
}
