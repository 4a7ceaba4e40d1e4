//! Naming the sites of raw stacks inside the process, for a failed assertion's message.

use std::ops::ControlFlow;

use super::loader::each_loaded;
use crate::data::frame::{self, Frame, dependency};
use crate::data::journal::{Journal, Node, NodeId, UNKNOWN_MODULE};
use crate::data::stack_text::stack_text;
use crate::data::symbols::Symbols;

/// Each stack's innermost frame in the workspace, or failing that its innermost.
pub(crate) fn name_sites(stacks: &[&[usize]]) -> Vec<String> {
    let (mut journal, mut loaded) = (Journal::default(), Vec::new());
    each_loaded(&mut |module| {
        journal.modules.push(module.describe());
        loaded.push((module.span(), module.bias));
        ControlFlow::Continue(())
    });
    let mut add = |parent: NodeId, address: &usize| {
        let found = (1..).zip(&loaded).find(|(_, (span, _))| span.contains(address));
        let (module, offset) =
            found.map_or((UNKNOWN_MODULE, 0), |(module, (_, bias))| (module, address - bias));
        journal.nodes.push(Node { parent, module, offset: offset as u64 });
        NodeId(journal.nodes.len() as u32)
    };
    let leaves: Vec<_> =
        stacks.iter().map(|stack| stack.iter().rev().fold(NodeId(0), &mut add)).collect();
    let symbols = super::finish::symbols_of(&journal);
    name(&journal, &symbols, &leaves)
}

fn name(journal: &Journal, symbols: &Symbols, leaves: &[NodeId]) -> Vec<String> {
    let nodes = symbols.of_nodes(journal);
    let is_own = |text: &&str| match Frame::parse(text) {
        Frame { file: Some(file), .. } => dependency(file).is_none(),
        Frame { function, .. } => !frame::is_toolchain_name(function),
    };
    let site = |stack: String| {
        frame::split(&stack)
            .find(is_own)
            .or(frame::split(&stack).next())
            .unwrap_or_default()
            .to_owned()
    };
    leaves.iter().map(|&leaf| site(stack_text(journal, &nodes, leaf))).collect()
}
