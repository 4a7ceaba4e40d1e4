//! The work that is measured.

use std::hint::black_box;

/// The frame that every allocation of a workload has in its stack.
pub const PASS_FRAME: &str = "workloads::pass";
/// Each fork doubles the number of stacks, so there are 64.
const FORKS: u32 = 6;
const ALLOCATIONS: u32 = 8192;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Workload {
    /// 64-byte blocks, 32 frames deep, from 64 rotating stacks that differ near the leaf
    Depth32,
    /// The same, 128 frames deep
    Depth128,
    /// As depth32, but the stacks differ near the root
    Root,
    /// Parse a Rust file with syn
    Syn,
    /// Parse a document into a `serde_json::Value`
    Json,
    /// Vectors that grow by `push`, and `vec![0; n]`, from the stacks of depth32
    Grow,
}

impl Workload {
    pub fn parses(self) -> bool {
        matches!(self, Self::Syn | Self::Json)
    }
}

#[inline(never)]
pub fn pass(workload: Workload, input: &str) {
    match workload {
        Workload::Depth32 => descend(32 - FORKS, || rotate(allocate)),
        Workload::Depth128 => descend(128 - FORKS, || rotate(allocate)),
        Workload::Root => rotate(|| descend(32 - FORKS, allocate)),
        Workload::Grow => descend(32 - FORKS, || rotate(grow)),
        Workload::Syn => drop(black_box(syn::parse_file(input).expect("the input is not Rust"))),
        Workload::Json => drop(black_box(
            serde_json::from_str::<serde_json::Value>(input).expect("the input is not JSON"),
        )),
    }
    // Here and below, work after a call keeps the caller's frame on the stack.
    black_box(());
}

fn allocate() {
    black_box(Vec::<u8>::with_capacity(64));
}

/// One allocation, three `realloc`s, and one zeroed allocation.
fn grow() {
    let mut values = Vec::new();
    (0..black_box(20_u64)).for_each(|value| values.push(value));
    black_box((values, vec![0_u8; black_box(200)]));
}

#[inline(never)]
fn descend(frames: u32, then: fn()) {
    if frames > 1 {
        descend(frames - 1, then)
    } else {
        then()
    }
    black_box(frames);
}

fn rotate(then: fn()) {
    for path in 0..ALLOCATIONS {
        fork::<0>(FORKS, black_box(path), then);
    }
}

/// The bits of `path` choose between two copies of this function.
#[inline(never)]
fn fork<const SIDE: u8>(forks: u32, path: u32, then: fn()) {
    match (forks, path & 1) {
        (0, _) => then(),
        (_, 0) => fork::<0>(forks - 1, path >> 1, then),
        _ => fork::<1>(forks - 1, path >> 1, then),
    }
    black_box(SIDE);
}
