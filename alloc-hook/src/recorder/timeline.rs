//! Live against reserved bytes over time, in a fixed number of samples.

use std::sync::Mutex;

use super::start;
use crate::Kind;
use crate::data::journal::Sample;

const SPANS: usize = 256;

/// One stretch of time: its highest moment, so that no peak is lost, and its last.
#[derive(Clone, Copy)]
struct Span {
    highest: Sample,
    last: Sample,
}

struct Timeline {
    /// A span lasts `1 << shift` microseconds, which doubles whenever time runs past the end.
    shift: u32,
    spans: [Option<Span>; SPANS],
}

static TIMELINES: [Mutex<Timeline>; 2] =
    [const { Mutex::new(Timeline { shift: 0, spans: [None; SPANS] }) }; 2];

fn join(earlier: Option<Span>, later: Option<Span>) -> Option<Span> {
    earlier.into_iter().chain(later).reduce(|earlier, later| Span {
        highest: std::cmp::max_by_key(later.highest, earlier.highest, |sample| sample.live),
        last: later.last,
    })
}

/// Never waits and never allocates: a thread that finds the lock taken skips its sample.
#[cold]
pub(super) fn sample(kind: Kind, live: i64, reserved: i64) {
    let Ok(mut timeline) = TIMELINES[kind as usize].try_lock() else { return };
    let Timeline { shift, spans } = &mut *timeline;
    let sample = Sample {
        micros: start::elapsed_micros(),
        live: live.max(0) as u64,
        reserved: reserved.max(0) as u64,
    };
    while sample.micros >> *shift >= SPANS as u64 {
        for index in 0..SPANS / 2 {
            spans[index] = join(spans[2 * index], spans[2 * index + 1]);
        }
        spans[SPANS / 2..].fill(None);
        *shift += 1;
    }
    let span = &mut spans[(sample.micros >> *shift) as usize];
    *span = join(*span, Some(Span { highest: sample, last: sample }));
}

pub(super) fn samples(kind: Kind) -> Vec<Sample> {
    let Ok(timeline) = TIMELINES[kind as usize].try_lock() else { return Vec::new() };
    let mut samples: Vec<_> =
        timeline.spans.iter().flatten().flat_map(|span| [span.highest, span.last]).collect();
    samples.dedup_by_key(|sample| (sample.micros, sample.live, sample.reserved));
    samples
}
