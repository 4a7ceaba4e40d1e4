//! The lines that a change has added, less those that it only moved or reworded.

mod git;
mod renames;
mod rewording;

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use foldhash::{HashMap, HashSet};

use crate::analysis::Analysis;
use crate::analysis::parts::{Part, method};
use crate::project::checkout::Checkout;
use crate::project::tokens::Syntax;

#[derive(Default)]
pub struct NewLines {
    /// Line numbers by file.
    lines: HashMap<String, HashSet<u32>>,
    /// The macros that those lines use, by the name of the function that they are in.
    macro_calls: HashMap<String, Vec<MacroCall>>,
    checkout: Option<Checkout>,
}

struct MacroCall {
    name: String,
    file: String,
    line: u32,
}

pub struct FileChange {
    /// As it is called now.
    file: String,
    old: String,
    new: String,
    hunks: Vec<Hunk>,
}

/// The numbers of lines that were replaced, and of those that replace them. Either may be empty.
pub struct Hunk {
    removed: Range<u32>,
    added: Range<u32>,
}

impl NewLines {
    pub fn since(revision: &str, analysis: &Analysis<'_>) -> Result<Self> {
        let sites = || analysis.sites.iter().chain(&analysis.aborts);
        ensure!(
            sites().next().is_none() || sites().any(|site| site.line().is_some()),
            "--since needs line numbers, and this run has none; set `debug = \"line-tables-only\"` in the Cargo profile"
        );
        let checkout = match Checkout::of(&analysis.frames) {
            None if sites().next().is_none() => return Ok(Self::default()),
            found => found.context("--since needs the source of this run's sites, and none of it is here; run it in the project")?,
        };
        let in_stacks = analysis.frames.iter().filter_map(|frame| frame.file);
        let in_stacks =
            HashSet::from_iter(in_stacks.map(|file| Path::new(file.trim_start_matches("./"))));
        let mut changes = git::changes(checkout.root(), revision, &in_stacks)?;
        // A line that leaves the tests for the product is new there.
        let files = |is_test| {
            let frames = analysis.frames.iter().zip(&analysis.run.is_test);
            HashSet::from_iter(
                frames.filter(|(_, it)| **it == is_test).filter_map(|(frame, _)| frame.file),
            )
        };
        let of_tests = &files(true) - &files(false);
        changes.retain(|change| !analysis.is_apart(of_tests.contains(&*change.file)));

        let mut new = Self { checkout: Some(checkout), ..Self::default() };
        for (change, lines) in changes.iter().zip(rewording::new_lines(&changes)) {
            let syntax = Syntax::of(&change.file, &change.new);
            for call in syntax.macro_calls().filter(|call| lines.contains(&call.line)) {
                let Some(function) = syntax.around("fn", call.line) else { continue };
                let call = MacroCall {
                    name: call.text.into(),
                    file: change.file.clone(),
                    line: call.line,
                };
                new.macro_calls.entry(function.into()).or_default().push(call);
            }
            new.lines.insert(change.file.clone(), lines);
        }
        Ok(new)
    }

    /// A part of `function`, if its line is new. The debug info gives a line of a macro's definition
    /// for all uses of that macro, so such a part is new if a use in the function is, and is placed there.
    pub fn blame<'a>(&'a self, function: &str, part: Part<'a>) -> Option<Part<'a>> {
        let (file, line) = (part.file?.trim_start_matches("./"), part.line?);
        if self.lines.get(file).is_some_and(|lines| lines.contains(&line)) {
            return Some(part);
        }
        let calls = self.macro_calls.get(method(function))?;
        let text = self.checkout.as_ref()?.text(file)?;
        let macros = macros_through(&Syntax::of(file, &text), line);
        let call = calls.iter().find(|call| macros.contains(&&*call.name))?;
        Some(Part { file: Some(&call.file), line: Some(call.line), ..part })
    }
}

/// The macro whose definition holds a line, and those of the same file that use it.
fn macros_through<'a>(syntax: &Syntax<'a>, line: u32) -> Vec<&'a str> {
    let (mut names, mut done) = (Vec::from_iter(syntax.around("macro_rules", line)), 0);
    while let Some(&name) = names.get(done) {
        for call in syntax.macro_calls().filter(|call| call.text == name) {
            let outer = syntax.around("macro_rules", call.line);
            names.extend(outer.filter(|outer| !names.contains(outer)));
        }
        done += 1;
    }
    names
}
