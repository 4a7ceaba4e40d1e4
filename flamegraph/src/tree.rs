//! Merges stacks into a call tree, widest frames first, until a budget is spent.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

/// A value on both sides of a comparison. With nothing to compare, `before` is 0.
#[derive(Clone, Copy, Default)]
pub(crate) struct Amount {
    pub before: u128,
    pub after: u128,
}

impl Amount {
    pub fn width(self) -> u128 {
        self.before + self.after
    }

    fn of(stacks: &[Stack]) -> Self {
        Self {
            before: stacks.iter().map(|stack| stack.amount.before).sum(),
            after: stacks.iter().map(|stack| stack.amount.after).sum(),
        }
    }
}

/// Functions, root first, and their amount.
pub(crate) struct Stack {
    pub functions: Vec<u32>,
    pub amount: Amount,
}

/// What a node stands for. Siblings are drawn in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Content {
    All,
    Function(u32),
    /// The callees of the parent that were not kept.
    LeftOut,
}

pub(crate) struct Node {
    pub content: Content,
    /// An earlier node; 0 for the root itself.
    pub parent: usize,
    pub depth: usize,
    pub amount: Amount,
}

pub(crate) struct Tree {
    /// The root comes first.
    pub nodes: Vec<Node>,
    /// How many distinct stacks there are.
    pub stacks: usize,
    /// How many of those are not drawn to their leaf.
    pub cut_stacks: usize,
}

/// A node that may be kept, with the sorted stacks that pass through it.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    width: u128,
    /// Among equals the latest parent wins, so some stacks are whole instead of all being stubs.
    parent: usize,
    start: Reverse<usize>,
    end: usize,
}

/// The callees of a kept node that are not kept, so far.
#[derive(Default)]
struct Pending {
    stacks: usize,
    amount: Amount,
}

impl Tree {
    /// The costs of the nodes below the root add up to at most `budget`.
    pub fn new(mut stacks: Vec<Stack>, budget: usize, cost: impl Fn(Content) -> usize) -> Self {
        merge(&mut stacks);
        let total = Amount::of(&stacks);
        let marker_cost = cost(Content::LeftOut);

        let mut nodes = vec![Node { content: Content::All, parent: 0, depth: 0, amount: total }];
        let mut pending: Vec<Pending> = Vec::new();
        let mut candidates = BinaryHeap::new();
        let mut through: Range<usize> = 0..stacks.len();
        let mut spent = 0;
        loop {
            // Offer the callees of the newest node. A stack that ends there sorts first.
            let (parent, depth) = (pending.len(), nodes[pending.len()].depth);
            let mut start = through.start
                + stacks[through.clone()].partition_point(|stack| stack.functions.len() == depth);
            let deeper = &stacks[start..through.end];
            pending.push(Pending { stacks: deeper.len(), amount: Amount::of(deeper) });
            spent += if deeper.is_empty() { 0 } else { marker_cost };
            for callee in deeper.chunk_by(|a, b| a.functions[depth] == b.functions[depth]) {
                let (width, end) = (Amount::of(callee).width(), start + callee.len());
                candidates.push(Candidate { width, parent, start: Reverse(start), end });
                start = end;
            }

            let Some(Candidate { parent, start: Reverse(start), end, .. }) = candidates.pop()
            else {
                break;
            };
            let depth = nodes[parent].depth;
            let content = Content::Function(stacks[start].functions[depth]);
            spent += cost(content);
            if spent + marker_cost > budget {
                break;
            }
            through = start..end;
            let amount = Amount::of(&stacks[start..end]);
            nodes.push(Node { content, parent, depth: depth + 1, amount });
            let siblings = &mut pending[parent];
            siblings.stacks -= through.len();
            siblings.amount.before -= amount.before;
            siblings.amount.after -= amount.after;
            spent -= if siblings.stacks == 0 { marker_cost } else { 0 };
        }

        for (parent, rest) in pending.iter().enumerate().filter(|(_, rest)| rest.stacks > 0) {
            let depth = nodes[parent].depth + 1;
            nodes.push(Node { content: Content::LeftOut, parent, depth, amount: rest.amount });
        }
        let cut_stacks = pending.iter().map(|rest| rest.stacks).sum();
        Self { nodes, stacks: stacks.len(), cut_stacks }
    }
}

/// Sorts the stacks and adds up the equal ones.
fn merge(stacks: &mut Vec<Stack>) {
    stacks.sort_unstable_by(|a, b| a.functions.cmp(&b.functions));
    stacks.dedup_by(|repeat, kept| {
        let same = repeat.functions == kept.functions;
        if same {
            kept.amount.before += repeat.amount.before;
            kept.amount.after += repeat.amount.after;
        }
        same
    });
}
