//! The stacks of a flamegraph, with a width by each weight.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;

use crate::model::Class;
use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use hashbrown::HashTable;
use indexmap::{IndexMap, IndexSet};
use retry_coverage::Kind;
use retry_coverage_flamegraph::{Frame, Profile, Unit, Weight};

use crate::analysis::Analysis;
use crate::model::{self, FrameId};
use crate::settings::Sort;

/// In the order of speedscope's and pprof's profiles.
pub const SORTS: [Sort; 6] =
    [Sort::Bytes, Sort::Count, Sort::Held, Sort::Largest, Sort::Gap, Sort::Most];

/// The roots of the two parts that are not the product's, and what stands for a site's callers.
const MARKS: [Frame<'_>; 3] = [
    mark("[no frame of your own]"),
    mark("[test code]"),
    mark("[callers of small stacks left out]"),
];
const CALLERS: u32 = 2;

const fn mark(function: &str) -> Frame<'_> {
    Frame { function, file: None, line: None }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Product,
    TestCode,
    Foreign,
}

/// A row's stack. Its frames are copied only if it is drawn whole.
#[derive(Clone, Copy)]
struct Stack<'a> {
    /// Innermost first.
    frames: &'a [FrameId],
    /// Where its dataset's frames start among those of the [`Stacks`].
    shift: u32,
    /// The place of its site in `frames`.
    depth: u16,
    part: Part,
}

/// How much of a stack is drawn.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Detail {
    Whole,
    /// The site, and the call that allocated.
    Call,
    Site,
}

pub struct Stacks<'a> {
    /// Starts with the three marks.
    frames: Vec<Frame<'a>>,
    /// For each of `frames`, the one that is drawn in its place.
    drawn_as: Vec<u32>,
    all: Vec<Stack<'a>>,
    /// For each weight, the width of each stack.
    widths: Vec<Vec<u64>>,
}

/// Stacks that fit a file.
pub struct Shortened<'a> {
    frames: Vec<Frame<'a>>,
    /// Each stack, root first, with its width by each weight.
    stacks: IndexMap<Vec<u32>, Vec<u64>, RandomState>,
    /// How many stacks lost their callers.
    pub cut: usize,
}

impl<'a> Stacks<'a> {
    /// One kind's uncovered stacks, with a width by each of `sorts`.
    pub fn of(analysis: &Analysis<'a>, kind: Kind, sorts: &[Sort]) -> Self {
        let known = analysis.frames.iter().map(|it| Frame {
            function: it.function,
            file: it.file,
            line: it.line,
        });
        let frames = Vec::from_iter(MARKS.into_iter().chain(known));
        let (mut all, mut widths) = (Vec::new(), vec![Vec::new(); sorts.len()]);
        let stack = |recorded: &'a model::Stack, depth: usize, part| Stack {
            frames: &recorded.frames,
            shift: MARKS.len() as u32,
            depth: depth as u16,
            part,
        };
        for site in analysis.with_tests(Class::Uncovered).filter(|site| site.kind == kind) {
            let part = if analysis.is_apart(site.in_test) { Part::TestCode } else { Part::Product };
            all.extend(site.members.iter().map(|it| stack(it.stack, it.depth, part)));
            widths.iter_mut().zip(sorts).for_each(|(all, &sort)| all.extend(site.widths(sort)));
        }
        let foreign = || analysis.foreign.iter().filter(|it| it.kind == kind);
        all.extend(foreign().map(|it| stack(it, 0, Part::Foreign)));
        for (widths, &sort) in widths.iter_mut().zip(sorts) {
            let weights = foreign().map(|it| sort.weight(&it.figures()).unwrap_or(0));
            match sort {
                Sort::Largest => widths.extend(
                    sort.divide(weights.max().unwrap_or(0), foreign().map(|it| it.figures())),
                ),
                _ => widths.extend(weights),
            }
        }
        Self { drawn_as: (0..frames.len() as u32).collect(), frames, all, widths }
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    /// Of two sets with one weight each, makes one with the weights before and after.
    pub fn beside(mut self, later: Self) -> Self {
        let shift = self.frames.len() as u32;
        self.widths.push([&vec![0; self.all.len()][..], &later.widths[0]].concat());
        self.all.extend(later.all.iter().map(|&it| Stack { shift: it.shift + shift, ..it }));
        self.widths[0].resize(self.all.len(), 0);
        self.frames.extend(later.frames);
        self.drawn_as.extend(shift..self.frames.len() as u32);
        self
    }

    fn has_width(&self, at: usize) -> bool {
        self.widths.iter().any(|widths| widths[at] > 0)
    }

    /// Whether a part would be seen.
    pub fn has(&self, part: Part) -> bool {
        (0..self.all.len()).any(|at| self.all[at].part == part && self.has_width(at))
    }

    /// Takes a part's widths away.
    pub fn hide(&mut self, part: Part) {
        for at in (0..self.all.len()).filter(|&at| self.all[at].part == part) {
            self.widths.iter_mut().for_each(|widths| widths[at] = 0);
        }
    }

    /// Leaves a stack's frames in `path`, root first. False if they are all of it.
    fn trace(&self, at: usize, detail: Detail, path: &mut Vec<u32>) -> bool {
        let Stack { frames, shift, depth, part } = self.all[at];
        let (depth, id) =
            (usize::from(depth), |id: &FrameId| self.drawn_as[(id.0 + shift) as usize]);
        path.clear();
        path.extend(root(part));
        let callers = path.len() + frames.len().saturating_sub(depth + 1);
        let is_cut = detail != Detail::Whole && callers > 1;
        if is_cut {
            path.extend([CALLERS, id(&frames[depth])]);
            path.extend(frames[..depth].first().filter(|_| detail == Detail::Call).map(id));
        } else {
            path.extend(frames.iter().rev().map(id));
        }
        is_cut
    }

    /// Keeps whole the stacks that have the largest shares of the weights, until their text is
    /// `budget` bytes. The others keep their site, and the call that allocated if there is room.
    pub fn shorten_as_text(self, budget: usize) -> Shortened<'a> {
        let length = |frames: &[Frame<'_>], stack: &[u32]| {
            stack.iter().map(|&id| frames[id as usize].function.len().max(30)).sum()
        };
        let all = Vec::from_iter(0..self.all.len() as u32);
        let mut seen = HashSet::default();
        let is_new = |frames: &[Frame<'_>], stack: &[u32]| {
            if seen.contains(stack) {
                0
            } else {
                seen.insert(stack.to_vec());
                length(frames, stack)
            }
        };
        let fits = self.cost_of_stubs(&all, Detail::Call, budget, is_new) <= budget;
        self.shorten(all, if fits { Detail::Call } else { Detail::Site }, budget, length)
    }

    /// The same for an SVG, in which stacks with the same functions are one, and share their callers.
    pub fn shorten_as_tree(mut self, budget: usize) -> Shortened<'a> {
        let mut first = HashMap::default();
        self.drawn_as = Vec::from_iter(
            (0..).zip(&self.frames).map(|(id, it)| *first.entry(it.function).or_insert(id)),
        );
        let distinct = self.merge();
        let reserve = |detail| {
            let mut size = size_in_tree();
            (self.cost_of_stubs(&distinct, detail, budget, &mut size), detail, size)
        };
        let (reserved, detail, size) = Some(reserve(Detail::Call))
            .filter(|(reserved, ..)| *reserved <= budget)
            .unwrap_or_else(|| reserve(Detail::Site));
        self.shorten(distinct, detail, budget.saturating_sub(reserved), size)
    }

    /// Adds each stack's widths to the first that is drawn alike. Returns those that have any.
    fn merge(&mut self) -> Vec<u32> {
        let (mut firsts, hasher) =
            (HashTable::with_capacity(self.all.len()), RandomState::default());
        let (mut distinct, mut path, mut other) = (Vec::new(), Vec::new(), Vec::new());
        for at in 0..self.all.len() {
            if !self.has_width(at) {
                continue;
            }
            self.trace(at, Detail::Whole, &mut path);
            let hash = hasher.hash_one(&path);
            let is_same = |&first: &u32| {
                self.trace(first as usize, Detail::Whole, &mut other);
                other == path
            };
            match firsts.find(hash, is_same).copied() {
                Some(first) => self.widths.iter_mut().for_each(|widths| {
                    widths[first as usize] = widths[first as usize].saturating_add(widths[at]);
                }),
                None => {
                    firsts.insert_unique(hash, at as u32, |_| unreachable!("it has room for all"));
                    distinct.push(at as u32);
                }
            }
        }
        distinct
    }

    /// Stops adding once it is past `budget`.
    fn cost_of_stubs(
        &self,
        stacks: &[u32],
        detail: Detail,
        budget: usize,
        mut cost: impl FnMut(&[Frame<'_>], &[u32]) -> usize,
    ) -> usize {
        let (mut used, mut path) = (0, Vec::new());
        for &at in stacks {
            self.trace(at as usize, detail, &mut path);
            used += cost(&self.frames, &path);
            if used > budget {
                break;
            }
        }
        used
    }

    fn shorten(
        self,
        chosen: Vec<u32>,
        stub: Detail,
        budget: usize,
        mut cost: impl FnMut(&[Frame<'_>], &[u32]) -> usize,
    ) -> Shortened<'a> {
        let sum =
            |widths: &Vec<u64>| chosen.iter().map(|&at| widths[at as usize] as f64).sum::<f64>();
        let sums = Vec::from_iter(self.widths.iter().map(sum));
        let share = |at: u32| {
            let shares = self.widths.iter().zip(&sums);
            shares.map(|(widths, sum)| widths[at as usize] as f64 / sum.max(1.0)).sum::<f64>()
                as f32
        };
        let mut largest =
            BinaryHeap::from_iter(chosen.iter().map(|&at| (share(at).to_bits(), Reverse(at))));
        let (mut whole, mut used, mut path) = (HashSet::default(), 0, Vec::new());
        while let Some((_, Reverse(at))) = largest.pop() {
            self.trace(at as usize, Detail::Whole, &mut path);
            used += cost(&self.frames, &path);
            if used > budget {
                break;
            }
            whole.insert(at);
        }
        let (mut stacks, mut cut) = (IndexMap::<Vec<u32>, Vec<u64>, _>::default(), 0);
        for at in chosen {
            let detail = if whole.contains(&at) { Detail::Whole } else { stub };
            cut += usize::from(self.trace(at as usize, detail, &mut path));
            let place = (stacks.get_index_of(&path))
                .unwrap_or_else(|| stacks.insert_full(path.clone(), vec![0; sums.len()]).0);
            for (sum, widths) in stacks[place].iter_mut().zip(&self.widths) {
                *sum = sum.saturating_add(widths[at as usize]);
            }
        }
        Shortened { frames: self.frames, stacks, cut }
    }
}

impl<'a> Shortened<'a> {
    /// `sorts` are those of the widths, and `name` gives each its words.
    pub fn into_profile(
        self,
        title: String,
        sorts: &[Sort],
        name: fn(Sort) -> &'static str,
    ) -> (Profile<'a>, Vec<Weight>) {
        let weights = sorts.iter().enumerate().map(|(at, &sort)| Weight {
            name: name(sort).to_owned(),
            unit: if sort == Sort::Count { Unit::Count } else { Unit::Bytes },
            values: self.stacks.values().map(|widths| widths[at]).collect(),
        });
        let weights = weights.collect();
        (Profile { title, frames: self.frames, stacks: self.stacks.into_keys().collect() }, weights)
    }
}

/// The bytes that each stack in turn adds to an SVG.
fn size_in_tree() -> impl FnMut(&[Frame<'_>], &[u32]) -> usize {
    let mut drawn = IndexSet::<(usize, u32), RandomState>::default();
    move |frames, stack| {
        let mut parent = usize::MAX;
        let mut is_new = |id: u32| {
            let (at, is_new) = drawn.insert_full((parent, id));
            parent = at;
            is_new
        };
        let new = stack.iter().filter(|&&id| is_new(id));
        new.map(|&id| 420 + 3 * frames[id as usize].function.len()).sum()
    }
}

fn root(part: Part) -> Option<u32> {
    [Part::Foreign, Part::TestCode].iter().position(|&it| it == part).map(|at| at as u32)
}
