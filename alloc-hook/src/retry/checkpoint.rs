//! State that is put back after a failed attempt.

/// State that a step changes, and that [`Retry`](crate::Retry) puts back when the step fails.
///
/// Neither method should allocate: both run when memory is short.
pub trait Checkpoint {
    /// What it takes to put the state back.
    type Saved;

    /// Called before each attempt.
    fn checkpoint(&self) -> Self::Saved;

    /// Called after an attempt that returned an error.
    fn restore(&mut self, saved: Self::Saved);
}

/// For a step with no state.
impl Checkpoint for () {
    type Saved = ();

    fn checkpoint(&self) {}

    fn restore(&mut self, (): ()) {}
}

/// For a vector that the step only appends to.
impl<T> Checkpoint for Vec<T> {
    type Saved = usize;

    fn checkpoint(&self) -> usize {
        self.len()
    }

    fn restore(&mut self, len: usize) {
        self.truncate(len);
    }
}

impl<A: Checkpoint, B: Checkpoint> Checkpoint for (A, B) {
    type Saved = (A::Saved, B::Saved);

    fn checkpoint(&self) -> Self::Saved {
        (self.0.checkpoint(), self.1.checkpoint())
    }

    fn restore(&mut self, (first, second): Self::Saved) {
        self.0.restore(first);
        self.1.restore(second);
    }
}
