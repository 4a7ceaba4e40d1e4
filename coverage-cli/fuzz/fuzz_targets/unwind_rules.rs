//! Any `.eh_frame` gives no rule, or one that survives packing.
//!
//! The input is a return address, as two bytes of distance from the index, then index and frames.

#![no_main]

#[path = "../../../alloc-hook/src/recorder/unwind/tuned/rule.rs"]
mod rule;

mod arch {
    pub const FRAME_POINTER: gimli::Register = gimli::X86_64::RBP;
    pub const RETURN_ADDRESS: gimli::Register = gimli::X86_64::RA;
    pub const STACK_POINTER: gimli::Register = gimli::X86_64::RSP;
    pub const VENDOR: gimli::Vendor = gimli::Vendor::Default;
}

const START: u64 = 1 << 20;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&distance, segment)) = bytes.split_first_chunk() else { return };
    let return_address = START.wrapping_add_signed(i16::from_le_bytes(distance).into());
    if let Some(rule) = rule::derive(segment, START, START, return_address) {
        assert_eq!(rule::Rule::unpack(rule.pack()), rule);
    }
});
