//! Any text splits into frames that lose nothing, and each has an identity.

#![no_main]
#![allow(dead_code, unused_imports, reason = "the CLI's modules hold more than the names")]

#[path = "../../src/analysis/identity.rs"]
mod identity;
#[path = "../../src/impl_name.rs"]
mod impl_name;
#[path = "../../src/model/mod.rs"]
mod model;

use retry_coverage::format::frame::{self, Frame, SEPARATOR};

libfuzzer_sys::fuzz_target!(|stack: &str| {
    let texts: Vec<_> = frame::split(stack).collect();
    assert_eq!(texts.join(SEPARATOR), stack);
    let frames: Vec<_> = texts.into_iter().map(Frame::parse).collect();
    assert_eq!(identity::of_frames(&frames, &model::Run::default()).len(), frames.len());
    for frame in frames {
        frame::is_toolchain_name(frame.function);
        frame.file.and_then(frame::dependency);
    }
    let text = Frame { function: stack, file: Some("src/lib.rs"), line: Some(7) }.to_text();
    assert_eq!(frame::split(&[&*text; 2].join(SEPARATOR)).count(), 2, "{text:?}");
});
