//! pprof's gzipped `profile.proto`.

use std::io::{self, Write};

use flate2::{Compression, write::GzEncoder};
use indexmap::IndexSet;
use prost::Message;

use crate::frame_table::{FrameTable, SourceLine};
use crate::text::visible;
use crate::{Profile, Unit, Weight};

const MAPPING_ID: u64 = 1;

pub(crate) fn write(profile: &Profile, weights: &[Weight], out: &mut impl Write) -> io::Result<()> {
    let frames = FrameTable::new(profile, weights, SourceLine::of);
    let mut strings = IndexSet::from([String::new()]);
    let mut intern = |text: &str| strings.insert_full(text.to_owned()).0 as i64;

    let mut message = proto::Profile::default();
    message.comment.push(intern(&visible(&profile.title)));
    // A mapping that has its names already keeps readers from looking for a binary.
    message.mapping.push(proto::Mapping { id: MAPPING_ID, has_functions: true });
    for weight in weights {
        let unit = intern(match weight.unit {
            Unit::Bytes => "bytes",
            Unit::Count => "count",
        });
        message.sample_type.push(proto::ValueType { name: intern(&visible(&weight.name)), unit });
    }
    message.default_sample_type = message.sample_type[0].name;

    // Ids count from 1, so a frame's location is its index plus 1.
    for lines in frames.keys.chunk_by(|a, b| (&a.name, &a.file) == (&b.name, &b.file)) {
        let function_id = message.function.len() as u64 + 1;
        message.function.push(proto::Function {
            id: function_id,
            name: intern(&lines[0].name),
            filename: intern(lines[0].file.as_deref().unwrap_or_default()),
        });
        for source in lines {
            message.location.push(proto::Location {
                id: message.location.len() as u64 + 1,
                mapping_id: MAPPING_ID,
                line: vec![proto::Line { function_id, line: source.line.unwrap_or(0).into() }],
            });
        }
    }

    // Readers add values up as `i64`, so it is the total that has to fit.
    let mut room = vec![i64::MAX as u64; weights.len()];
    for (index, stack) in profile.stacks.iter().enumerate() {
        let take = |(weight, room): (&Weight, &mut u64)| {
            let value = weight.values[index].min(*room);
            *room -= value;
            value as i64
        };
        let value: Vec<i64> = weights.iter().zip(&mut room).map(take).collect();
        if value.iter().any(|&value| value > 0) {
            let leaf_first = frames.indexes(stack).into_iter().rev();
            let location_id = leaf_first.map(|frame| u64::from(frame) + 1).collect();
            message.sample.push(proto::Sample { location_id, value });
        }
    }
    message.string_table = strings.into_iter().collect();

    let mut gzip = GzEncoder::new(out, Compression::fast());
    gzip.write_all(&message.encode_to_vec())?;
    gzip.try_finish()
}

/// The fields of `profile.proto` that are written. Text is an index into `string_table`.
mod proto {
    use prost::Message;

    #[derive(Message)]
    pub struct Profile {
        #[prost(message, repeated, tag = "1")]
        pub sample_type: Vec<ValueType>,
        #[prost(message, repeated, tag = "2")]
        pub sample: Vec<Sample>,
        #[prost(message, repeated, tag = "3")]
        pub mapping: Vec<Mapping>,
        #[prost(message, repeated, tag = "4")]
        pub location: Vec<Location>,
        #[prost(message, repeated, tag = "5")]
        pub function: Vec<Function>,
        #[prost(string, repeated, tag = "6")]
        pub string_table: Vec<String>,
        #[prost(int64, repeated, tag = "13")]
        pub comment: Vec<i64>,
        #[prost(int64, tag = "14")]
        pub default_sample_type: i64,
    }

    #[derive(Message)]
    pub struct ValueType {
        #[prost(int64, tag = "1")]
        pub name: i64,
        #[prost(int64, tag = "2")]
        pub unit: i64,
    }

    #[derive(Message)]
    pub struct Sample {
        #[prost(uint64, repeated, tag = "1")]
        pub location_id: Vec<u64>,
        #[prost(int64, repeated, tag = "2")]
        pub value: Vec<i64>,
    }

    #[derive(Message)]
    pub struct Mapping {
        #[prost(uint64, tag = "1")]
        pub id: u64,
        #[prost(bool, tag = "7")]
        pub has_functions: bool,
    }

    #[derive(Message)]
    pub struct Location {
        #[prost(uint64, tag = "1")]
        pub id: u64,
        #[prost(uint64, tag = "2")]
        pub mapping_id: u64,
        #[prost(message, repeated, tag = "4")]
        pub line: Vec<Line>,
    }

    #[derive(Message)]
    pub struct Line {
        #[prost(uint64, tag = "1")]
        pub function_id: u64,
        #[prost(int64, tag = "2")]
        pub line: i64,
    }

    #[derive(Message)]
    pub struct Function {
        #[prost(uint64, tag = "1")]
        pub id: u64,
        #[prost(int64, tag = "2")]
        pub name: i64,
        #[prost(int64, tag = "4")]
        pub filename: i64,
    }
}
