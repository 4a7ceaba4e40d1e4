//! Random call chains, each of which ends in one allocation.

use std::cell::RefCell;
use std::thread;

use fastrand::Rng;

use crate::c_frames::{plugin, preloaded};
use crate::rust_frames::{self, OverAligned, holding, recursing};
use crate::support::allocate_once;
use crate::switches;

/// Larger than any other allocation of the child, so that a minimum size selects the leaves.
pub const LEAF_BYTES: usize = 50_000;
/// Room for a chain of nothing but the largest frames.
pub const STACK_BYTES: usize = 6 << 20;
const MOST_LINKS: usize = 6;
const THREADS: usize = 2;
/// How often a chain is run on average: first to be learnt, then to be recognised.
const REPEATS: usize = 10;

/// Makes some frames, and calls [`resume`] from the innermost exactly once.
type Link = fn(&Chain);
/// Links, each with its weight in the draw.
pub type Shapes = &'static [(usize, Link)];

/// What the tuned unwinder must handle itself.
pub const TUNED: Shapes = &[
    (20, holding::<u8>),
    (20, holding::<[u8; 200]>),
    (20, holding::<[u8; 40_000]>),
    (2, holding::<[u8; 520_000]>),
    (20, holding::<OverAligned>),
    (20, |chain| recursing(chain.variant % 8, chain)),
    // On both sides of the 1,024 frames that are kept.
    (1, |chain| recursing(940 + chain.variant % 120, chain)),
    (20, rust_frames::in_closures),
    (20, rust_frames::catching),
    (10, rust_frames::dropping_in_a_panic),
    (10, switches::on_grown_stack),
    (20, |chain| preloaded(c"plain", chain)),
    (20, |chain| preloaded(c"crowded", chain)),
    (40, |chain| preloaded(c"nested_alloca", chain)),
    (20, |chain| preloaded(c"sorting", chain)),
];

/// What it may leave to the portable unwinder.
pub const AWKWARD: Shapes = &[
    (4, holding::<[u8; 530_000]>),
    (8, |chain| preloaded(c"realigned_alloca", chain)),
    (6, switches::in_handler),
    (6, switches::in_handler_on_its_own_stack),
    (6, switches::in_context),
    (3, |chain| plugin(c"plain", chain)),
    (3, |chain| plugin(c"nested_alloca", chain)),
];

/// What is left of a chain.
pub struct Chain<'a> {
    /// The current link's choice of depth or library, which is the same in every run.
    pub variant: usize,
    rest: &'a [(Link, usize)],
    rng: &'a RefCell<Rng>,
}

impl<'a> Chain<'a> {
    pub fn new(links: &'a [(Link, usize)], rng: &'a RefCell<Rng>) -> Self {
        Self { variant: 0, rest: links, rng }
    }

    /// A number that differs from run to run of the same chain.
    pub fn pick(&self, below: usize) -> usize {
        self.rng.borrow_mut().usize(..below)
    }
}

#[inline(never)]
pub extern "C" fn resume(chain: &Chain) {
    match *chain.rest {
        [] => allocate_once(LEAF_BYTES),
        [(link, variant), ref rest @ ..] => link(&Chain { variant, rest, rng: chain.rng }),
    }
    std::hint::black_box(chain);
}

/// Makes `stacks` allocations, on threads that race to learn the same chains.
pub fn run(shapes: &[Shapes], seed: u64, stacks: usize) {
    let mut rng = Rng::with_seed(seed);
    let weighted = shapes.concat().into_iter().flat_map(|(weight, link)| vec![link; weight]);
    let links: Vec<_> = weighted.collect();
    let mut chains: Vec<Vec<(Link, usize)>> = vec![Vec::new()];
    while chains.len() < stacks / REPEATS {
        // A mutant of an earlier chain, so that stacks part near the root as well as the leaf.
        let mut chain = chains[rng.usize(..chains.len())].clone();
        if chain.len() == MOST_LINKS {
            chain.drain(rng.usize(..3)..rng.usize(3..=MOST_LINKS));
        }
        chain.insert(rng.usize(..=chain.len()), (links[rng.usize(..links.len())], rng.usize(..)));
        chains.push(chain);
    }
    thread::scope(|threads| {
        for index in 0..THREADS {
            let (rng, chains) = (RefCell::new(rng.fork()), &chains);
            let work = move || {
                for _ in (index..stacks).step_by(THREADS) {
                    let links = &chains[rng.borrow_mut().usize(..chains.len())];
                    resume(&Chain::new(links, &rng));
                }
            };
            thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(threads, work).unwrap();
        }
    });
}
