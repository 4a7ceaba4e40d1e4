//! The stacks of a flamegraph, with a width by each weight.

use std::cmp::Reverse;

use foldhash::HashSet;
use indexmap::IndexMap;
use retry_coverage::Kind;
use retry_coverage::format::row::Status;
use retry_coverage_flamegraph::{Frame, Profile, Unit, Weight};

use crate::analysis::Analysis;
use crate::input::dataset::Entry;
use crate::settings::Sort;

/// In the order of speedscope's and pprof's profiles.
pub const SORTS: [Sort; 6] =
    [Sort::Bytes, Sort::Count, Sort::Held, Sort::Largest, Sort::Gap, Sort::Most];

const FOREIGN: Frame<'_> = mark("[no frame of your own]");
const TEST_CODE: Frame<'_> = mark("[test code]");
const LEFT_OUT: Frame<'_> = mark("[callers of small stacks left out]");

const fn mark(function: &str) -> Frame<'_> {
    Frame { function, file: None, line: None }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Product,
    TestCode,
    Foreign,
}

#[derive(Clone)]
pub struct Stack {
    /// Root first.
    frames: Vec<u32>,
    /// How many of the innermost frames lead up to its site.
    inner: usize,
    pub part: Part,
    /// One for each weight.
    pub widths: Vec<u64>,
}

#[derive(Clone)]
pub struct Stacks<'a> {
    /// Starts with the three marks.
    frames: Vec<Frame<'a>>,
    pub all: Vec<Stack>,
}

impl<'a> Stacks<'a> {
    /// One kind's uncovered stacks, with a width by each of `sorts`.
    pub fn of(analysis: &Analysis<'a>, kind: Kind, sorts: &[Sort]) -> Self {
        let known = analysis.frames.iter().map(|it| Frame {
            function: it.function,
            file: it.file,
            line: it.line,
        });
        let mut stacks = Self {
            frames: [FOREIGN, TEST_CODE, LEFT_OUT].into_iter().chain(known).collect(),
            all: Vec::new(),
        };
        for site in analysis.with_tests(Status::Uncovered).filter(|site| site.kind == kind) {
            let part = if analysis.is_apart(site.in_test) { Part::TestCode } else { Part::Product };
            let rows = site.members.iter().map(|member| (member.entry, member.depth + 1));
            stacks.add(part, rows, sorts.iter().map(|&sort| site.widths(sort)).collect());
        }
        let foreign = || analysis.foreign.iter().filter(|entry| entry.kind == kind);
        let widths = |&sort: &Sort| {
            let weights = foreign().map(|entry| sort.weight(&entry.figures()).unwrap_or(0));
            match sort {
                Sort::Largest => {
                    sort.divide(weights.max().unwrap_or(0), foreign().map(|it| it.figures()))
                }
                _ => weights.collect(),
            }
        };
        stacks.add(
            Part::Foreign,
            foreign().map(|&entry| (entry, 1)),
            sorts.iter().map(widths).collect(),
        );
        stacks
    }

    fn add<'e>(
        &mut self,
        part: Part,
        rows: impl Iterator<Item = (&'e Entry, usize)>,
        widths: Vec<Vec<u64>>,
    ) {
        self.all.extend(rows.enumerate().map(|(at, (entry, inner))| Stack {
            frames:
                root(part).into_iter().chain(entry.stack.iter().rev().map(|id| id.0 + 3)).collect(),
            inner,
            part,
            widths: widths.iter().map(|of_all| of_all[at]).collect(),
        }));
    }

    /// Of two sets with one weight each, makes one with the weights before and after.
    pub fn beside(mut self, later: Self) -> Self {
        let shift = self.frames.len() as u32;
        self.all.iter_mut().for_each(|stack| stack.widths.push(0));
        self.frames.extend(later.frames);
        self.all.extend(later.all.into_iter().map(|stack| Stack {
            frames: stack.frames.iter().map(|frame| frame + shift).collect(),
            widths: vec![0, stack.widths[0]],
            ..stack
        }));
        self
    }

    /// Keeps whole the stacks that have the largest shares of the weights, until their text is
    /// `budget` bytes. The others keep their site and the call that allocated. Returns how many were cut.
    pub fn shorten_as_text(&mut self, budget: usize) -> usize {
        let length = |frames: &[Frame<'_>], stack: &[u32]| {
            stack.iter().map(|&id| frames[id as usize].function.len().max(30)).sum()
        };
        self.shorten(budget, length)
    }

    /// The same for an SVG, in which stacks with the same functions are one, and share their callers.
    pub fn shorten_as_tree(&mut self, budget: usize) -> usize {
        let mut first = foldhash::HashMap::default();
        let ids = Vec::from_iter(
            (0..).zip(&self.frames).map(|(id, it)| *first.entry(it.function).or_insert(id)),
        );
        self.all.retain(|stack| stack.widths.iter().any(|&width| width > 0));
        self.all
            .iter_mut()
            .flat_map(|stack| &mut stack.frames)
            .for_each(|id| *id = ids[*id as usize]);
        self.merge();
        let stubs = Vec::from_iter(
            self.all.iter().map(|stack| stub(stack).unwrap_or(stack.frames.clone())),
        );
        let mut drawn = IndexMap::<(usize, u32), ()>::default();
        let mut size = move |frames: &[Frame<'_>], stack: &[u32]| {
            let mut parent = usize::MAX;
            let mut is_new = |id: u32| {
                let (at, known) = drawn.insert_full((parent, id), ());
                parent = at;
                known.is_none()
            };
            stack
                .iter()
                .filter(|&&id| is_new(id))
                .map(|&id| 420 + 3 * frames[id as usize].function.len())
                .sum()
        };
        let distinct = HashSet::from_iter(&stubs);
        let reserved: usize = distinct.into_iter().map(|stub| size(&self.frames, stub)).sum();
        self.shorten(budget.saturating_sub(reserved), size)
    }

    fn shorten(
        &mut self,
        budget: usize,
        mut cost: impl FnMut(&[Frame<'_>], &[u32]) -> usize,
    ) -> usize {
        let weights = self.all.first().map_or(0, |stack| stack.widths.len());
        let sums = Vec::from_iter(
            (0..weights).map(|at| self.all.iter().map(|it| it.widths[at] as f64).sum::<f64>()),
        );
        let mut order = Vec::from_iter(0..self.all.len());
        order.sort_by_cached_key(|&at| {
            let shares = self.all[at]
                .widths
                .iter()
                .zip(&sums)
                .map(|(&width, sum)| width as f64 / sum.max(1.0));
            Reverse(shares.sum::<f64>().to_bits())
        });
        let (mut used, mut cut) = (0, 0);
        for at in order {
            let stack = &mut self.all[at];
            used += if used > budget { 0 } else { cost(&self.frames, &stack.frames) };
            if let Some(stub) = (used > budget).then(|| stub(stack)).flatten() {
                (stack.frames, cut) = (stub, cut + 1);
            }
        }
        if cut > 0 {
            self.merge();
        }
        cut
    }

    fn merge(&mut self) {
        let mut merged = IndexMap::<_, Stack>::new();
        for mut stack in self.all.drain(..) {
            let add = |known: &mut Stack, widths: &[u64]| {
                known
                    .widths
                    .iter_mut()
                    .zip(widths)
                    .for_each(|(sum, width)| *sum = sum.saturating_add(*width));
            };
            merged
                .entry(std::mem::take(&mut stack.frames))
                .and_modify(|known| add(known, &stack.widths))
                .or_insert(stack);
        }
        self.all = merged.into_iter().map(|(frames, stack)| Stack { frames, ..stack }).collect();
    }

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
            values: self.all.iter().map(|stack| stack.widths[at]).collect(),
        });
        let weights = weights.collect();
        (
            Profile {
                title,
                frames: self.frames,
                stacks: self.all.into_iter().map(|it| it.frames).collect(),
            },
            weights,
        )
    }
}

fn root(part: Part) -> Option<u32> {
    [Part::Foreign, Part::TestCode].iter().position(|&it| it == part).map(|at| at as u32)
}

/// A stack without its site's callers, unless it has hardly any.
fn stub(Stack { frames, inner, part, .. }: &Stack) -> Option<Vec<u32>> {
    let site = frames.len().checked_sub(*inner).filter(|&site| site > 1)?;
    let call = frames[site + 1..].last().copied();
    Some(root(*part).into_iter().chain([2, frames[site]]).chain(call).collect())
}
