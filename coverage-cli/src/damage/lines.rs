//! The line that a request belongs to: the innermost one that is no helper's.
//!
//! The check belongs where the length was parsed, which may be in a dependency.

use std::rc::Rc;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use retry_coverage::format::frame::{Frame, dependency};
use retry_coverage::format::function::canonical;
use retry_coverage::format::journal::NodeId;
use retry_coverage::format::row::{Row, Status};
use retry_coverage::symbols::{Role, Stack};

use crate::judge::Resolved;

/// How many helpers may stand between a line and the allocator.
const MOST_HELPERS: usize = 4;

pub struct Call {
    pub text: String,
    /// Without generic arguments.
    function: String,
    package: Option<String>,
    pub is_test: bool,
}

/// The program's frames, innermost first.
pub type Calls = Rc<[Rc<Call>]>;

/// Each stack is given with its journal's place.
pub fn name(resolved: &Resolved, stacks: &[(usize, NodeId)]) -> Result<Vec<Calls>> {
    let nodes = Vec::from_iter(resolved.journals.iter().map(|it| resolved.symbols.of_nodes(it)));
    let run = resolved.run_of(stacks.iter().map(|&(process, leaf)| {
        let journal = &resolved.journals[process];
        let shown = Stack::of(journal, &nodes[process], leaf);
        let frames =
            (0..).map_while(|depth| shown.frame(depth)).filter(|it| it.role == Role::Program);
        (journal, Stack::of_frames(frames), Row::event(Status::Uncovered, ""))
    }))?;
    let calls = Vec::from_iter(run.frames.iter().zip(&run.is_test).map(|(text, &is_test)| {
        let Frame { function, file, .. } = Frame::parse(text);
        let package = file.and_then(dependency).map(str::to_owned);
        Rc::new(Call { text: text.to_string(), function: canonical(function), package, is_test })
    }));
    let mut named = vec![Calls::from([]); stacks.len()];
    for (stack, key) in run.uncovered.iter().filter_map(|it| Some((it, it.key?))) {
        named[key.index()] = stack.frames.iter().map(|id| Rc::clone(&calls[id.index()])).collect();
    }
    Ok(named)
}

/// What the first run shows of one function.
#[derive(Default)]
struct Usage {
    lines: HashSet<Option<u32>>,
    /// Those in the product.
    callers: HashSet<String>,
    /// Whether it allocated in a thread that had read no input, and so cannot have parsed its size.
    needs_no_input: bool,
}

#[derive(Default)]
pub struct Lines(HashMap<String, Usage>);

/// What tells one finding from another: the line, and its caller if many may share the line.
pub type Place = (String, Option<String>);

impl Lines {
    pub fn add(&mut self, calls: &Calls, is_before_input: bool) {
        for (depth, call) in calls.iter().enumerate().take(2 * MOST_HELPERS) {
            let usage = self.0.entry(call.function.clone()).or_default();
            usage.lines.insert(Frame::parse(&call.text).line);
            usage
                .callers
                .extend(calls.get(depth + 1).filter(|it| !it.is_test).map(|it| it.text.clone()));
            usage.needs_no_input |= is_before_input;
        }
    }

    /// Unless it allocates at several lines, or never did.
    fn thin(&self, call: &Call) -> Option<&Usage> {
        self.0.get(&call.function).filter(|it| it.lines.len() == 1)
    }

    /// The depth of the line among `calls`. `read` is the stack that read the field.
    pub fn depth(&self, calls: &[Rc<Call>], read: &[Rc<Call>]) -> usize {
        // A container from a package that reads nothing only passes the size on.
        let is_parser =
            |it: &Call| it.package.is_none() || read.iter().any(|read| read.package == it.package);
        let is_driver = |it: &Call| it.is_test || it.function.rsplit("::").next() == Some("main");
        let first = calls
            .iter()
            .position(|it| is_parser(it))
            .filter(|&at| !is_driver(&calls[at]))
            .unwrap_or(0);
        let thin = calls[first..].windows(2).take(MOST_HELPERS).take_while(|it| !it[1].is_test);
        let helpers = thin.map_while(|pair| {
            let (usage, caller) = (self.thin(&pair[0])?, &pair[1].function);
            let has_read = |function: &String| read.iter().any(|it| it.function == *function);
            let is_helper = usage.callers.len() > 1 && (usage.needs_no_input || has_read(caller));
            (!has_read(&pair[0].function)).then_some(is_helper)
        });
        Vec::from_iter(helpers).iter().rposition(|&it| it).map_or(first, |at| first + at + 1)
    }

    pub fn place(&self, calls: &[Rc<Call>], read: &[Rc<Call>]) -> Place {
        let depth = self.depth(calls, read);
        // Many tests may collect one iterator that trusts a length. That is one fault of its reader's.
        let reader = read.iter().find(|it| !it.is_test && it.package.is_none());
        if let Some(reader) = reader.filter(|_| calls.get(depth).is_some_and(|it| it.is_test)) {
            return (String::new(), Some(reader.function.clone()));
        }
        let is_shared =
            calls.get(depth).and_then(|it| self.thin(it)).is_some_and(|it| it.callers.len() > 2);
        let text = |depth| calls.get(depth).map(|it: &Rc<Call>| it.text.clone());
        (text(depth).unwrap_or_default(), text(depth + 1).filter(|_| is_shared))
    }
}
