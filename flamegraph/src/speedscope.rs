//! speedscope's own JSON format.

use std::io::{self, Write};

use serde::Serialize;

use crate::frame_table::{FrameTable, SourceLine, weighted};
use crate::text::visible;
use crate::{Profile, Unit, Weight};

#[derive(Serialize)]
struct File {
    #[serde(rename = "$schema")]
    schema: &'static str,
    name: String,
    shared: Shared,
    profiles: Vec<Sampled>,
}

#[derive(Serialize)]
struct Shared {
    frames: Vec<SourceLine>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename = "sampled", rename_all = "camelCase")]
struct Sampled {
    name: String,
    unit: &'static str,
    start_value: u64,
    end_value: u64,
    samples: Vec<Vec<u32>>,
    weights: Vec<u64>,
}

pub(crate) fn write(profile: &Profile, weights: &[Weight], out: &mut impl Write) -> io::Result<()> {
    // The app takes each frame for a function of its own, so lines would split one into many.
    let frames = FrameTable::new(profile, weights, |frame| SourceLine {
        line: None,
        ..SourceLine::of(frame)
    });
    let sampled = |weight: &Weight| {
        let mut stacks: Vec<_> = weighted(profile, weight)
            .map(|(stack, value)| (frames.indexes(stack), value))
            .collect();
        // The app opens in file order, where only neighbours merge.
        stacks.sort_unstable();
        let (samples, weights) = stacks.into_iter().unzip();
        Sampled {
            name: visible(&weight.name),
            unit: match weight.unit {
                Unit::Bytes => "bytes",
                Unit::Count => "none",
            },
            start_value: 0,
            end_value: weight.values.iter().copied().fold(0, u64::saturating_add),
            samples,
            weights,
        }
    };
    let file = File {
        schema: "https://www.speedscope.app/file-format-schema.json",
        name: visible(&profile.title),
        profiles: weights.iter().map(sampled).collect(),
        shared: Shared { frames: frames.keys },
    };
    Ok(serde_json::to_writer(out, &file)?)
}
