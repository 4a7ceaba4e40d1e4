//! Each format, read back as its readers would read it.

mod data;
mod svg;

use std::io;

use retry_coverage_flamegraph::{Frame, Profile, Unit, Weight};

/// Names that look like some format's syntax.
const AWKWARD: [&str; 10] = [
    "<[u8; 32] as T>::go",
    "fn(A) -> B",
    "worker 12",
    "version 1.5",
    "# comment",
    "</script><g><title>&\"']]>",
    "--",
    "all",
    "kernel_[k]",
    "größe::列",
];

/// A profile in which every call has a frame of its own.
fn profile<'a>(stacks: &[&[&'a str]]) -> Profile<'a> {
    let mut profile = Profile { title: "<g><title>A & B\x1b".into(), ..Profile::default() };
    for stack in stacks {
        let start = profile.frames.len() as u32;
        let frame = |&function| Frame { function, file: Some("src/a.rs"), line: Some(7) };
        profile.frames.extend(stack.iter().map(frame));
        profile.stacks.push((start..profile.frames.len() as u32).collect());
    }
    profile
}

fn bytes(values: &[u64]) -> Weight {
    Weight { name: "size".into(), unit: Unit::Bytes, values: values.into() }
}

fn count(values: &[u64]) -> Weight {
    Weight { name: "calls".into(), unit: Unit::Count, values: values.into() }
}

fn written(write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> Vec<u8> {
    let mut out = Vec::new();
    write(&mut out).unwrap();
    out
}

fn text(write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> String {
    String::from_utf8(written(write)).unwrap()
}

#[test]
fn input_that_breaks_a_rule_is_an_error() {
    let one = profile(&[&["a"]]);
    let dangling = Profile { stacks: vec![vec![1]], ..one.clone() };
    for result in [
        one.write_svg(&bytes(&[1, 2]), io::sink()),
        one.write_differential_svg(&bytes(&[1]), &count(&[1]), io::sink()),
        one.write_speedscope(&[], io::sink()),
        dangling.write_pprof(&[bytes(&[1])], io::sink()),
        profile(&[&[]]).write_folded(&bytes(&[1]), io::sink()),
    ] {
        assert_eq!(result.unwrap_err().kind(), io::ErrorKind::InvalidInput);
    }
}

#[test]
fn a_full_output_is_an_error() {
    let result = profile(&[&["main"]]).write_folded(&bytes(&[1]), &mut [0; 2][..]);
    assert_eq!(result.unwrap_err().kind(), io::ErrorKind::WriteZero);
}
