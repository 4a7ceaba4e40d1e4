//! A vector whose capacity the pool has granted.

use retry_coverage::pool::{Consumer, Grant, PageAllocator};
use retry_coverage::{Kind, OutOfMemory};

/// Push to `items` only within its capacity.
pub struct Granted<T> {
    /// What it holds.
    pub items: Vec<T>,
    _grant: Option<Grant>,
}

impl<T> Default for Granted<T> {
    fn default() -> Self {
        Self { items: Vec::new(), _grant: None }
    }
}

impl<T> Granted<T> {
    /// Takes the grant, and then allocates.
    #[track_caller]
    pub fn with_capacity(
        consumer: &Consumer<impl PageAllocator>,
        capacity: usize,
    ) -> Result<Self, OutOfMemory> {
        let bytes = capacity.saturating_mul(size_of::<T>());
        let (grant, mut items) = (consumer.grant(bytes)?, Vec::new());
        items.try_reserve_exact(capacity).map_err(|_| OutOfMemory::new(Kind::Host, bytes))?;
        Ok(Self { items, _grant: Some(grant) })
    }

    /// How many more items fit.
    pub fn room(&self) -> usize {
        self.items.capacity() - self.items.len()
    }

    /// Moves the items, and releases the smaller grant.
    pub fn move_into(&mut self, mut larger: Self) {
        larger.items.append(&mut self.items);
        *self = larger;
    }
}
