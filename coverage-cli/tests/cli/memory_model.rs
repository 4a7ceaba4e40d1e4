//! Held bytes, the gap, labels and leaks on one thread, against a model that checks every move.

use std::hint::black_box;
use std::{env, fs, mem, process, thread};

use retry_coverage::{
    Kind, ignore, label, live_bytes, record_alloc, record_free, record_release, record_reserve,
    scope,
};
use serde_json::{Value, json};

use crate::support::{Report, Sandbox, workload};

const SLOTS: usize = 24;
const LABELS: [&str; 3] = ["", "build", "probe"];
const CONSUMERS: [&str; 2] = ["sort", "join"];
/// The functions that allocate. The last opens a scope.
const SITES: [&str; 3] = ["::at_first", "::at_second", "::in_scope"];

#[derive(Clone, Copy)]
enum Move {
    /// Allocates or reallocates the block in a slot, or frees it if `bytes` is zero.
    Resize {
        slot: usize,
        site: usize,
    },
    Reserve {
        consumer: usize,
    },
    Release {
        consumer: usize,
    },
}

/// A move, its label and its bytes.
type Step = (Move, usize, usize);

fn plan(seed: u64, moves: usize, kind: Kind) -> Vec<Step> {
    let mut random = fastrand::Rng::with_seed(seed);
    // A busy thread batches small moves and publishes large ones at once.
    let most = [1 << 10, 1 << 17][seed as usize % 2];
    let (mut sizes, mut label) = ([0; SLOTS], 0);
    let step = |index| {
        if random.u8(..8) == 0 {
            label = random.usize(..LABELS.len());
        }
        // Sizes grow, so that the maxima come late.
        let bytes = random.usize(1..most + most * 2 * index / moves);
        let (slot, site, consumer) = (random.usize(..SLOTS), random.usize(..3), random.usize(..2));
        match random.u8(..16) {
            0 if kind == Kind::Host => (Move::Reserve { consumer }, label, bytes),
            1 if kind == Kind::Host => (Move::Release { consumer }, label, bytes + bytes / 4),
            choice => {
                sizes[slot] = if choice < 7 || sizes[slot] == bytes { 0 } else { bytes };
                (Move::Resize { slot, site }, label, sizes[slot])
            }
        }
    };
    (0..moves).map(step).collect()
}

struct Block {
    kind: Kind,
    address: usize,
    is_live: bool,
    heap: Vec<u8>,
}

/// A macro, so that the function that uses it is the site.
macro_rules! resize {
    ($block:ident, $bytes:ident) => {
        if $block.kind == Kind::Device {
            if mem::replace(&mut $block.is_live, $bytes > 0) {
                record_free(Kind::Device, $block.address);
            }
            if $block.is_live {
                record_alloc(Kind::Device, $block.address, $bytes);
            }
        } else if $bytes > $block.heap.capacity() {
            black_box(&mut $block.heap).reserve_exact($bytes);
        } else {
            black_box(&mut $block.heap).shrink_to($bytes);
        }
        black_box(&mut *$block);
    };
}

#[inline(never)]
fn at_first(block: &mut Block, bytes: usize) {
    resize!(block, bytes);
}

#[inline(never)]
fn at_second(block: &mut Block, bytes: usize) {
    resize!(block, bytes);
    // Keeps the optimiser from folding this function into its twin.
    black_box(2);
}

#[inline(never)]
fn in_scope(block: &mut Block, bytes: usize) {
    scope(|| at_first(block, bytes));
}

/// Plays the plan, and prints the live bytes that the process had before it.
fn play(kind: Kind, plan: &[Step]) {
    // The harness's thread allocates until it sleeps, and its own peak must be left far below.
    let harness = || fs::read_to_string(format!("/proc/self/task/{}/stat", process::id()));
    while !ignore(|| harness().unwrap().contains(") S ")) {
        thread::yield_now();
    }
    mem::forget(black_box(Vec::<u8>::with_capacity(8 << 20)));
    ignore(|| println!("before={}=", if kind == Kind::Host { live_bytes() } else { 0 }));
    let mut blocks: [_; SLOTS] =
        std::array::from_fn(|address| Block { kind, address, is_live: false, heap: Vec::new() });
    for &(action, name, bytes) in plan {
        let mut act = || match action {
            Move::Resize { slot, site } => {
                [at_first, at_second, in_scope][site](&mut blocks[slot], bytes)
            }
            Move::Reserve { consumer } => record_reserve(CONSUMERS[consumer], bytes),
            Move::Release { consumer } => record_release(CONSUMERS[consumer], bytes),
        };
        if name == 0 { act() } else { label(LABELS[name], act) }
    }
    mem::forget(blocks);
}

/// The maxima of one label, or of the process for the empty label, and who held what at them.
#[derive(Default)]
struct Marks {
    peak: usize,
    reserved: usize,
    gap: usize,
    at_peak: [usize; 3],
    at_gap: [usize; 3],
}

#[derive(Default)]
struct Model {
    /// Site, label and bytes.
    blocks: [(usize, usize, usize); SLOTS],
    /// Each consumer's labels and bytes, oldest first.
    books: [Vec<(usize, usize)>; 2],
    marks: [Marks; 3],
}

impl Model {
    fn held(&self, counts: impl Fn(usize) -> bool) -> [usize; 3] {
        let mut held = [0; 3];
        for &(site, _, bytes) in self.blocks.iter().filter(|block| counts(block.1)) {
            held[site] += bytes;
        }
        held
    }

    fn apply(&mut self, (action, label, mut bytes): Step) {
        match action {
            Move::Resize { slot, site } => self.blocks[slot] = (site, label, bytes),
            Move::Reserve { consumer } => {
                match self.books[consumer].iter_mut().find(|share| share.0 == label) {
                    Some(share) => share.1 += bytes,
                    None => self.books[consumer].push((label, bytes)),
                }
            }
            Move::Release { consumer } => {
                let mut shares = Vec::from_iter(&mut self.books[consumer]);
                shares.sort_by_key(|share| share.0 != label);
                for (_, held) in shares {
                    (*held, bytes) = (held.saturating_sub(bytes), bytes.saturating_sub(*held));
                }
                self.books[consumer].retain(|share| share.1 > 0);
            }
        }
        for name in 0..LABELS.len() {
            let counts = |label| name == 0 || label == name;
            let shares = self.books.iter().flatten().filter(|share| counts(share.0));
            let (held, reserved) = (self.held(counts), shares.map(|share| share.1).sum::<usize>());
            let (live, marks) = (held.iter().sum::<usize>(), &mut self.marks[name]);
            marks.reserved = marks.reserved.max(reserved);
            if live > marks.peak {
                (marks.peak, marks.at_peak) = (live, held);
            }
            if live > marks.gap + reserved {
                (marks.gap, marks.at_gap) = (live - reserved, held);
            }
        }
    }

    fn check_label_gaps(&self, csv: &str) {
        let outermost = |stack: &str| {
            SITES.into_iter().filter_map(|it| Some((stack.find(it)?, it))).max().map(|it| it.1)
        };
        let column = csv.split(',').position(|name| name == "gap_bytes").unwrap();
        for (name, marks) in LABELS.into_iter().zip(&self.marks).skip(1) {
            let held = |site: &str| -> usize {
                let rows = csv.lines().filter_map(|line| line.split_once(",at_label_gap,"));
                let rows = rows.filter(|(stack, rest)| {
                    outermost(stack) == Some(site) && rest.split(',').any(|it| it == name)
                });
                rows.map(|(_, rest)| {
                    rest.split(',').nth(column - 3).unwrap().parse::<usize>().unwrap()
                })
                .sum()
            };
            assert_eq!(SITES.map(held), marks.at_gap, "{name}");
        }
    }

    fn check(&self, report: &Report, kind: Kind, before: usize, case: &str) {
        let figure = |list: &str, status: &str, site: &str, field: &str| {
            let is_it = |entry: &&Value| {
                entry["status"] == status && entry["function"].as_str().unwrap().ends_with(site)
            };
            let found = report.0[list].as_array().unwrap().iter().find(is_it);
            found.map_or(0, |entry| entry[field].as_u64().unwrap() as usize)
        };
        let (process, leaked) = (&self.marks[0], self.held(|label| label != 0));
        for (index, site) in SITES.into_iter().enumerate() {
            let (list, status) =
                if index == 2 { ("scopes", "covered") } else { ("sites", "uncovered") };
            let [at_peak, at_gap] =
                ["peak_bytes", "gap_bytes"].map(|field| figure(list, status, site, field));
            assert_eq!(
                [at_peak, at_gap, figure("sites", "leaked", site, "bytes")],
                [process.at_peak[index], process.at_gap[index], leaked[index]],
                "{site} with {case}"
            );
        }
        let usages = report.0["labels"].as_array().unwrap();
        for (name, marks) in LABELS.into_iter().zip(&self.marks) {
            let before = if name.is_empty() { before } else { 0 };
            let expected = json!({
                "kind": kind.as_str(),
                "label": name,
                "peak_bytes": before + marks.peak,
                "reserved_bytes": marks.reserved,
                "gap_bytes": before + marks.gap,
                "lower_bound": false,
            });
            assert!(usages.contains(&expected), "{case}: no {expected} in {usages:#?}");
        }
    }
}

fn agrees_with_the_model(kind: Kind, moves: usize, seeds: u64) {
    let workload = workload(|| {
        let plan = ignore(|| plan(env::var("SEED").unwrap().parse().unwrap(), moves, kind));
        play(kind, &plan);
    });
    for seed in 0..seeds {
        let sandbox = Sandbox::new();
        let run = workload.recorded(&sandbox).env("SEED", seed.to_string()).exits(0);
        let before = run.stdout.split('=').nth(1).unwrap().parse().unwrap();
        let mut model = Model::default();
        plan(seed, moves, kind).into_iter().for_each(|step| model.apply(step));
        model.check(&sandbox.report("out.csv"), kind, before, &format!("seed {seed}"));
        model.check_label_gaps(&sandbox.read("out.csv"));
    }
}

#[test]
fn host_figures_are_exact_on_one_thread() {
    agrees_with_the_model(Kind::Host, 400, 4);
}

#[test]
fn host_figures_stay_exact_on_a_thread_busy_enough_to_batch() {
    agrees_with_the_model(Kind::Host, 30_000, 2);
}

#[test]
fn device_figures_are_exact() {
    agrees_with_the_model(Kind::Device, 12_000, 2);
}
