//! `SELECT customer, sum(amount) GROUP BY customer`, in a partial and a final phase.

use std::collections::{HashMap, TryReserveError};

use retry_coverage::with_retry;

use crate::batch::Amounts;

const PARTITIONS: usize = 4;

#[derive(Default)]
struct GroupTable<'csv> {
    group_of: HashMap<&'csv str, usize>,
    groups: Amounts<'csv>,
}

impl<'csv> GroupTable<'csv> {
    fn update_batch(&mut self, batch: &Amounts<'csv>) -> Result<(), TryReserveError> {
        // Covered, and still fatal: `with_capacity` aborts, so the scope never gets an error to retry.
        let mut group_ids =
            with_retry(|| Ok::<_, TryReserveError>(Vec::with_capacity(batch.customers.len())))?;
        for customer in batch.customers.iter() {
            group_ids.push(self.intern_key(customer));
        }
        self.grow_accumulators()?;
        for (&group, amount) in group_ids.iter().zip(batch.amounts.iter()) {
            self.groups.amounts[group] += amount;
        }
        Ok(())
    }

    fn intern_key(&mut self, customer: &'csv str) -> usize {
        let next = self.groups.customers.len();
        // Uncovered: the table doubles in the middle of a batch, where no retry can start again.
        let group = *self.group_of.entry(customer).or_insert(next);
        if group == next {
            self.groups.customers.push(customer);
        }
        group
    }

    fn grow_accumulators(&mut self) -> Result<(), TryReserveError> {
        let Amounts { customers, amounts } = &mut self.groups;
        let new_groups = customers.len() - amounts.len();
        // Uncovered: a failure ends the query with an error, and nothing tries again.
        amounts.try_reserve(new_groups)?;
        amounts.resize(customers.len(), 0);
        Ok(())
    }
}

/// One row per customer, in order of first appearance.
pub fn hash_aggregate<'csv>(batches: &[Amounts<'csv>]) -> Result<Amounts<'csv>, TryReserveError> {
    let mut merged = GroupTable::default();
    for partition in batches.chunks(batches.len().div_ceil(PARTITIONS).max(1)) {
        merged.update_batch(&partial_aggregate(partition)?)?;
    }
    Ok(merged.groups)
}

fn partial_aggregate<'csv>(batches: &[Amounts<'csv>]) -> Result<Amounts<'csv>, TryReserveError> {
    let mut table = GroupTable::default();
    for batch in batches {
        table.update_batch(batch)?;
    }
    Ok(table.groups)
}
