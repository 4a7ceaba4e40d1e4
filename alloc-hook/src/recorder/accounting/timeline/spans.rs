//! A figure over time, in a fixed number of samples.

use std::sync::Mutex;

use crate::format::journal::{Resident, Sample};

const SPANS: usize = 256;

pub trait Point: Copy + PartialEq {
    fn micros(self) -> u64;
    fn height(self) -> u64;
}

impl Point for Sample {
    fn micros(self) -> u64 {
        self.micros
    }

    fn height(self) -> u64 {
        self.live
    }
}

impl Point for Resident {
    fn micros(self) -> u64 {
        self.micros
    }

    fn height(self) -> u64 {
        self.bytes
    }
}

/// One stretch of time: its highest moment, so that no peak is lost, and its last.
#[derive(Clone, Copy)]
struct Span<P> {
    highest: P,
    last: P,
}

struct Spans<P> {
    /// A span lasts `1 << shift` microseconds, which doubles whenever time runs past the end.
    shift: u32,
    spans: [Option<Span<P>>; SPANS],
}

/// Its lock is never waited for: a thread that finds it taken skips its sample.
pub struct Timeline<P>(Mutex<Spans<P>>);

fn join<P: Point>(earlier: Option<Span<P>>, later: Option<Span<P>>) -> Option<Span<P>> {
    earlier.into_iter().chain(later).reduce(|earlier, later| Span {
        highest: std::cmp::max_by_key(later.highest, earlier.highest, |point| point.height()),
        last: later.last,
    })
}

impl<P: Point> Timeline<P> {
    pub const fn new() -> Self {
        Self(Mutex::new(Spans { shift: 0, spans: [None; SPANS] }))
    }

    /// Never allocates. `take` runs under the lock, so that times never go back.
    #[cold]
    pub fn sample(&self, take: impl FnOnce() -> Option<P>) {
        let Ok(mut timeline) = self.0.try_lock() else { return };
        let (Spans { shift, spans }, Some(sample)) = (&mut *timeline, take()) else { return };
        while sample.micros() >> *shift >= SPANS as u64 {
            for index in 0..SPANS / 2 {
                spans[index] = join(spans[2 * index], spans[2 * index + 1]);
            }
            spans[SPANS / 2..].fill(None);
            *shift += 1;
        }
        let span = &mut spans[(sample.micros() >> *shift) as usize];
        *span = join(*span, Some(Span { highest: sample, last: sample }));
    }

    pub fn samples(&self) -> Vec<P> {
        let Ok(timeline) = self.0.try_lock() else { return Vec::new() };
        let mut samples: Vec<_> =
            timeline.spans.iter().flatten().flat_map(|span| [span.highest, span.last]).collect();
        samples.dedup();
        samples
    }
}
