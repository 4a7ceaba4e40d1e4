//! Merging rows into a dataset as they stream in. Its memory follows the distinct rows only.

use std::hash::BuildHasher;

use anyhow::{Result, ensure};
use foldhash::HashSet;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use indexmap::IndexSet;
use retry_coverage::format::row::{Row, Status, test_rank};
use retry_coverage::format::text::visible;
use retry_coverage::format::{frame, limits};

use super::compact::Text;
use super::dataset::{Dataset, Entry, FrameId};

#[derive(Default)]
pub struct Collector {
    frames: IndexSet<Box<str>, RandomState>,
    test_frames: HashSet<FrameId>,
    texts: HashSet<Text>,
    entries: Vec<Entry>,
    /// The hash of each entry's identity, and its place. A map would hold every entry twice while
    /// it turned into a list.
    index: HashTable<(u64, u32)>,
    hasher: RandomState,
    stack: Vec<FrameId>,
}

/// The fields in which rows must agree to be one.
fn identity(entry: &Entry) -> impl Eq + std::hash::Hash {
    let is_note = entry.status.as_ref().map_or(true, |status| status.is_note());
    let Entry { kind, status, stack, scope, on_failure, label, detail, .. } = entry;
    (kind, status, stack, scope, on_failure, label, is_note.then_some(detail))
}

impl Collector {
    /// Text is made harmless here, once, on its way in.
    fn text(&mut self, text: &str) -> Text {
        self.texts.get(text).cloned().unwrap_or_else(|| {
            let text = Text::from(visible(text).into_owned());
            self.texts.insert(text.clone());
            text
        })
    }

    fn stack(&mut self, text: &str) -> Result<Box<[FrameId]>> {
        self.stack.clear();
        // Spreadsheets and wikis turn spaces into ones that do not break.
        let is_odd_space = |c: char| matches!(c, '\u{a0}' | '\u{2000}'..='\u{200a}' | '\u{202f}');
        let plain = (!text.is_ascii()).then(|| text.replace(is_odd_space, " "));
        for text in frame::split(plain.as_deref().unwrap_or(text)).map(str::trim) {
            ensure!(
                self.stack.len() < limits::FRAMES,
                "a stack has more than {} frames, which is the limit; shorten or remove that row",
                limits::FRAMES
            );
            let known = self.frames.get_index_of(text);
            let at = known.unwrap_or_else(|| self.frames.insert_full(visible(text).into()).0);
            self.stack.push(FrameId(at as u32));
        }
        Ok(self.stack.as_slice().into())
    }

    pub fn add(&mut self, row: &Row<'_>) -> Result<()> {
        let new = Entry {
            kind: row.kind,
            status: row.status.map_err(|name| self.text(name)),
            stack: self.stack(&row.call_stack)?,
            scope: self.stack(&row.scope)?,
            label: self.text(row.label),
            packed: row.numbers.into(),
            test: self.text(row.test),
            package: self.text(row.package),
            command: self.text(&row.command),
            detail: self.text(&row.detail),
            on_failure: row.on_failure,
            is_in_named_scope: false,
        };
        for run in &row.test_frames {
            let frames = new.stack.iter().take(*run.end() as usize + 1).skip(*run.start() as usize);
            self.test_frames.extend(frames);
        }
        let hash = self.hasher.hash_one(identity(&new));
        let is_same = |&(other, at): &(u64, u32)| {
            other == hash && identity(&self.entries[at as usize]) == identity(&new)
        };
        if let Some(&(_, at)) = self.index.find(hash, is_same) {
            merge(&mut self.entries[at as usize], new);
            return Ok(());
        }
        ensure!(
            self.entries.len() < limits::STACKS,
            "there are more than {} distinct stacks, which is the limit; record with RETRY_COVERAGE_MIN_SIZE, or report fewer files at once",
            limits::STACKS
        );
        self.index.insert_unique(hash, (hash, self.entries.len() as u32), |&(hash, _)| hash);
        self.entries.push(new);
        Ok(())
    }

    pub fn finish(self) -> Dataset {
        let Self { frames, test_frames, mut entries, .. } = self;
        let mut frames = Vec::from_iter(frames.into_iter().zip((0..).map(FrameId)));
        frames.sort_unstable();
        let mut renumbered = vec![FrameId(0); frames.len()];
        (0..).zip(&frames).for_each(|(new, (_, old))| renumbered[old.index()] = FrameId(new));
        for id in entries.iter_mut().flat_map(|it| it.stack.iter_mut().chain(&mut it.scope)) {
            *id = renumbered[id.index()];
        }
        let (frames, is_test) =
            frames.into_iter().map(|(text, old)| (text, test_frames.contains(&old))).unzip();
        let mut data = Dataset { frames, is_test, entries };
        data.sort();
        data
    }
}

/// The result is the same in whichever order the two came.
fn merge(known: &mut Entry, new: Entry) {
    fn witness(Entry { test, package, command, .. }: &Entry) -> impl Ord {
        (!command.is_empty(), test_rank(test), package, command)
    }
    // A timeline cannot be added to another, so that of the highest peak stays, with its package.
    let by_peak = matches!(new.status, Ok(Status::Timeline | Status::Resident));
    let peak = |entry: &Entry| entry.numbers().peak_bytes.filter(|_| by_peak);
    let order = (peak(&new), &new.detail).cmp(&(peak(known), &known.detail));
    let test_order = witness(&new).cmp(&witness(known));
    known.packed.change(|numbers| numbers.merge(new.numbers()));
    if if by_peak { order.then(test_order) } else { test_order }.is_gt() {
        (known.test, known.package, known.command) = (new.test, new.package, new.command);
    }
    if order.is_gt() {
        known.detail = new.detail;
    }
}
