//! Tells the recorder what DataFusion's accounting believes.

use std::fmt;

use datafusion::error::Result;
use datafusion::execution::memory_pool::{
    MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};
use retry_coverage::{record_release, record_reserve};

/// Passes every call to another pool, and records the reservations that it grants.
#[derive(Debug)]
pub struct RecordedPool<P>(pub P);

impl<P: MemoryPool> MemoryPool for RecordedPool<P> {
    fn grow(&self, reservation: &MemoryReservation, bytes: usize) {
        self.0.grow(reservation, bytes);
        record_reserve(reservation.consumer().name(), bytes);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        self.0.try_grow(reservation, bytes)?;
        record_reserve(reservation.consumer().name(), bytes);
        Ok(())
    }

    fn shrink(&self, reservation: &MemoryReservation, bytes: usize) {
        // Recorded first, or another thread could be granted these bytes while they still count.
        record_release(reservation.consumer().name(), bytes);
        self.0.shrink(reservation, bytes);
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.0.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.0.unregister(consumer);
    }

    fn reserved(&self) -> usize {
        self.0.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.0.memory_limit()
    }

    fn name(&self) -> &str {
        self.0.name()
    }
}

impl<P: fmt::Display> fmt::Display for RecordedPool<P> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
