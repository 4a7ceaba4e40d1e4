//! Folded text, speedscope and pprof.

use std::io::Read;

use prost::Message;
use serde_json::{Value, json};

use crate::{AWKWARD, bytes, count, profile, text, written};

#[test]
fn folded_stacks_are_merged_sorted_and_saturated() {
    let mut profile = profile(&[&["m", "b"], &["m", "a\n"], &["m", "b"], &["zero"], &["m", ""]]);
    profile.frames[0].line = Some(99);
    let folded = text(|out| profile.write_folded(&bytes(&[u64::MAX, 2, 3, 0, 4]), out));
    assert_eq!(folded, format!("m;[unnamed] 4\nm;a\\n 2\nm;b {}\n", u64::MAX));
}

#[test]
fn inferno_reads_any_folded_name_as_one_frame() {
    for name in AWKWARD.into_iter().chain(["#", "padded 1 "]) {
        let folded = text(|out| profile(&[&[name]]).write_folded(&bytes(&[5]), out));
        let svg = text(|out| {
            inferno::flamegraph::from_lines(&mut Default::default(), folded.lines(), out)
        });
        assert_eq!(svg.matches("<g>").count(), 2, "{folded}");
        assert!(svg.contains(" (5 samples, 100.00%)<"), "{folded}");
    }
}

#[test]
fn speedscope_has_a_profile_per_weight_and_only_the_frames_in_use() {
    let mut profile = profile(&[&["m", "a;b"], &["unused"], &["m"]]);
    (profile.frames[1].file, profile.frames[1].line) = (None, None);
    let weights = [bytes(&[8, 0, 0]), count(&[1, 0, 2])];
    let file: Value =
        serde_json::from_slice(&written(|out| profile.write_speedscope(&weights, out))).unwrap();
    let expected = json!({
        "$schema": "https://www.speedscope.app/file-format-schema.json",
        "name": "<g><title>A & B\\u{1b}",
        "shared": {"frames": [{"name": "a;b"}, {"name": "m", "file": "src/a.rs"}]},
        "profiles": [
            {"type": "sampled", "name": "size", "unit": "bytes", "startValue": 0, "endValue": 8,
             "samples": [[1, 0]], "weights": [8]},
            {"type": "sampled", "name": "calls", "unit": "none", "startValue": 0, "endValue": 3,
             "samples": [[1], [1, 0]], "weights": [2, 1]},
        ],
    });
    assert_eq!(file, expected);
}

#[test]
fn speedscope_keeps_its_profile_when_there_are_no_stacks() {
    let json = written(|out| profile(&[]).write_speedscope(&[bytes(&[])], out));
    let file: Value = serde_json::from_slice(&json).unwrap();
    assert_eq!(file["profiles"][0]["samples"], json!([]));
}

#[test]
fn pprof_samples_are_leaf_first_and_their_total_fits() {
    #[derive(Message)]
    struct Pprof {
        #[prost(message, repeated, tag = "2")]
        samples: Vec<Sample>,
        #[prost(string, repeated, tag = "6")]
        strings: Vec<String>,
    }
    #[derive(Message)]
    struct Sample {
        #[prost(uint64, repeated, tag = "1")]
        locations: Vec<u64>,
        #[prost(int64, repeated, tag = "2")]
        values: Vec<i64>,
    }

    let profile = profile(&[&["a", "b"], &["unused"], &["a"]]);
    let weights = [bytes(&[8, 0, u64::MAX]), count(&[1, 0, 2])];
    let gzip = written(|out| profile.write_pprof(&weights, out));
    let mut message = Vec::new();
    flate2::read::GzDecoder::new(&gzip[..]).read_to_end(&mut message).unwrap();
    let Pprof { samples, strings } = Pprof::decode(&message[..]).unwrap();

    let samples: Vec<_> = samples.into_iter().map(|s| (s.locations, s.values)).collect();
    assert_eq!(samples, [(vec![2, 1], vec![8, 1]), (vec![1], vec![i64::MAX - 8, 2])]);
    assert_eq!(strings[0], "");
    assert_eq!(strings[2..], ["bytes", "size", "count", "calls", "a", "src/a.rs", "b"]);
}
