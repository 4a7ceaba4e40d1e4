//! A vector whose capacity the pool has granted.

use retry_coverage::pool::{Consumer, Grant};
use retry_coverage::{Kind, OutOfMemory};

/// Push to `items` only within its capacity.
pub struct Granted<T> {
    pub items: Vec<T>,
    _grant: Option<Grant>,
}

impl<T> Default for Granted<T> {
    fn default() -> Self {
        Self { items: Vec::new(), _grant: None }
    }
}

impl<T> Granted<T> {
    #[track_caller]
    pub fn with_capacity(consumer: &Consumer, capacity: usize) -> Result<Self, OutOfMemory> {
        let bytes = capacity.saturating_mul(size_of::<T>());
        let (grant, mut items) = (consumer.grant(bytes)?, Vec::new());
        items.try_reserve_exact(capacity).map_err(|_| OutOfMemory::new(Kind::Host, bytes))?;
        Ok(Self { items, _grant: Some(grant) })
    }

    pub fn room(&self) -> usize {
        self.items.capacity() - self.items.len()
    }

    pub fn move_into(&mut self, mut larger: Self) {
        larger.items.append(&mut self.items);
        *self = larger;
    }
}
