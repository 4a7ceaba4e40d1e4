//! Naming the sites of raw stacks inside the process, for a failed assertion's message.

use std::ops::ControlFlow;

use crate::format::frame::{self, Frame, dependency};
use crate::format::journal::{Journal, Node, NodeId, UNKNOWN_MODULE};
use crate::recorder::sys::loader::{each_loaded, spare_paths};
use crate::symbols::{Stack, Symbols};

/// Each stack's innermost frame in the workspace, or failing that its innermost.
pub fn name_sites(stacks: &[&[usize]]) -> Vec<String> {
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
    let symbols =
        Symbols::of(std::slice::from_ref(&journal), &spare_paths(), &Default::default(), |_, _| ());
    name(&journal, &symbols, &leaves)
}

fn name(journal: &Journal, symbols: &Symbols, leaves: &[NodeId]) -> Vec<String> {
    let nodes = symbols.of_nodes(journal);
    let is_own = |text: &&str| match Frame::parse(text) {
        Frame { file: Some(file), .. } => dependency(file).is_none() && !file.starts_with('/'),
        Frame { function, .. } => !frame::is_toolchain_name(function),
    };
    let site = |stack: String| {
        frame::split(&stack)
            .find(is_own)
            .or(frame::split(&stack).next())
            .unwrap_or_default()
            .to_owned()
    };
    leaves.iter().map(|&leaf| site(Stack::of(journal, &nodes, leaf).text())).collect()
}
