//! Merging rows into a table as they stream in. Its memory follows the distinct rows only.

use std::collections::BTreeMap;
use std::hash::BuildHasher;

use anyhow::{Result, ensure};
use foldhash::HashSet;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use indexmap::IndexSet;
use retry_coverage::format::row::{Row, Status};
use retry_coverage::format::text::visible;
use retry_coverage::format::{frame, limits};

use super::merged::{Merged, Table};
use crate::model::{FrameId, KeyNumber, Text, Witness};

/// The most memory that the distinct rows may take, so that a refusal needs less than 1 GiB.
const MOST_BYTES: usize = 768 << 20;
/// What the tables take for each row or text, beside the thing itself.
const OVERHEAD: usize = 80;

#[derive(Default)]
pub struct Collector {
    bytes: usize,
    judged: Merger,
    /// By the folder that they were recorded in. The same path may mean another file in each.
    unjudged: BTreeMap<String, Merger>,
}

impl Collector {
    pub fn add(&mut self, row: &Row<'_>) -> Result<()> {
        self.add_with_key(row, None)
    }

    pub fn add_with_key(&mut self, row: &Row<'_>, key: Option<KeyNumber>) -> Result<()> {
        if !row.root.is_empty() && !self.unjudged.contains_key(&*row.root) {
            self.bytes += row.root.len() + 16 * OVERHEAD;
            self.unjudged.insert(row.root.to_string(), Merger::default());
        }
        let merger = self.unjudged.get_mut(&*row.root).unwrap_or(&mut self.judged);
        let merged = merger.convert(row, key)?;
        merger.insert(merged);
        self.bytes += std::mem::take(&mut merger.new_bytes);
        ensure!(
            self.bytes <= MOST_BYTES,
            "the distinct rows take more than {} MiB of memory, which is the limit; record with RETRY_COVERAGE_MIN_SIZE, or report fewer files at once",
            MOST_BYTES >> 20
        );
        Ok(())
    }

    /// `judge` is given each folder's rows. It may change them, and gives any rows to add.
    pub fn finish(
        self,
        mut judge: impl FnMut(&str, &mut Table) -> Vec<Row<'static>>,
    ) -> Result<Table> {
        let mut all = self.judged;
        for (root, merger) in self.unjudged {
            let mut table = merger.into_table();
            for row in judge(&root, &mut table) {
                let merged = all.convert(&row, None)?;
                all.insert(merged);
            }
            all.absorb(table);
        }
        let mut table = all.into_table();
        table.sort();
        Ok(table)
    }
}

#[derive(Default)]
struct Merger {
    frames: IndexSet<Box<str>, RandomState>,
    test_frames: HashSet<FrameId>,
    texts: HashSet<Text>,
    rows: Vec<Merged>,
    /// The hash of each row's identity, and its place. A map would hold every row twice while it
    /// turned into a list.
    index: HashTable<(u64, u32)>,
    hasher: RandomState,
    stack: Vec<FrameId>,
    /// The memory that it has taken since this was last cleared.
    new_bytes: usize,
}

/// The fields in which rows must agree to be one.
fn identity(row: &Merged) -> impl Eq + std::hash::Hash {
    let is_note = row.status.as_ref().map_or(true, |status| status.is_note());
    let Merged { kind, status, stack, scope, on_failure, label, detail, root, key, .. } = row;
    (kind, status, stack, scope, on_failure, label, is_note.then_some(detail), root, key)
}

impl Merger {
    /// Text is made harmless here, once, on its way in.
    fn text(&mut self, text: &str) -> Text {
        self.texts.get(text).cloned().unwrap_or_else(|| {
            let text = Text::from(visible(text).into_owned());
            self.new_bytes +=
                usize::from(self.texts.insert(text.clone())) * (text.len() + OVERHEAD);
            text
        })
    }

    fn frame(&mut self, text: &str) -> FrameId {
        let index = self.frames.get_index_of(text).unwrap_or_else(|| {
            let (index, is_new) = self.frames.insert_full(visible(text).into());
            self.new_bytes += usize::from(is_new) * (self.frames[index].len() + OVERHEAD);
            index
        });
        FrameId(index as u32)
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
            let id = self.frame(text);
            self.stack.push(id);
        }
        Ok(self.stack.as_slice().into())
    }

    fn convert(&mut self, row: &Row<'_>, key: Option<KeyNumber>) -> Result<Merged> {
        let merged = Merged {
            kind: row.kind,
            status: row.status.map_err(|name| self.text(name)),
            stack: self.stack(&row.call_stack)?,
            scope: self.stack(&row.scope)?,
            label: self.text(row.label),
            packed: row.numbers.into(),
            witness: Witness {
                test: self.text(row.test),
                package: self.text(row.package),
                command: self.text(&row.command),
            },
            detail: self.text(&row.detail),
            on_failure: row.on_failure,
            root: (!row.root.is_empty()).then(|| self.text(&row.root)),
            is_blame_unknown: row.is_blame_unknown,
            key,
        };
        for run in &row.test_frames {
            let frames =
                merged.stack.iter().take(*run.end() as usize + 1).skip(*run.start() as usize);
            self.test_frames.extend(frames);
        }
        Ok(merged)
    }

    fn insert(&mut self, new: Merged) {
        let hash = self.hasher.hash_one(identity(&new));
        let is_same = |&(other, at): &(u64, u32)| {
            other == hash && identity(&self.rows[at as usize]) == identity(&new)
        };
        if let Some(&(_, at)) = self.index.find(hash, is_same) {
            return merge(&mut self.rows[at as usize], new);
        }
        self.new_bytes +=
            size_of_val(&new) + size_of_val(&*new.stack) + size_of_val(&*new.scope) + OVERHEAD;
        if self.rows.len() == self.rows.capacity() {
            self.rows.reserve_exact(self.rows.len() / 8 + 1);
        }
        self.index.insert_unique(hash, (hash, self.rows.len() as u32), |&(hash, _)| hash);
        self.rows.push(new);
    }

    fn absorb(&mut self, Table { frames, is_test, rows }: Table) {
        let ids = Vec::from_iter(frames.iter().map(|text| self.frame(text)));
        self.test_frames.extend(ids.iter().zip(is_test).filter_map(|(id, it)| it.then_some(id)));
        rows.into_iter().for_each(|mut row| {
            renumber(&mut row, &ids);
            self.insert(row)
        })
    }

    /// Its frames are sorted, and its rows are not.
    fn into_table(self) -> Table {
        let Self { frames, test_frames, mut rows, .. } = self;
        let mut frames = Vec::from_iter(frames.into_iter().zip((0..).map(FrameId)));
        frames.sort_unstable();
        let mut renumbered = vec![FrameId(0); frames.len()];
        (0..).zip(&frames).for_each(|(new, (_, old))| renumbered[old.index()] = FrameId(new));
        rows.iter_mut().for_each(|row| renumber(row, &renumbered));
        let (frames, is_test) =
            frames.into_iter().map(|(text, old)| (text, test_frames.contains(&old))).unzip();
        Table { frames, is_test, rows }
    }
}

fn renumber(row: &mut Merged, ids: &[FrameId]) {
    row.stack.iter_mut().chain(&mut row.scope).for_each(|id| *id = ids[id.index()]);
}

/// The result is the same in whichever order the two came.
fn merge(known: &mut Merged, new: Merged) {
    // A timeline cannot be added to another, so that of the highest peak stays, with its package.
    let by_peak = matches!(new.status, Ok(Status::Timeline | Status::Resident));
    let peak = |row: &Merged| row.numbers().peak_bytes.filter(|_| by_peak);
    let order = (peak(&new), &new.detail).cmp(&(peak(known), &known.detail));
    let witness_order = new.witness.rank().cmp(&known.witness.rank());
    known.packed.change(|numbers| numbers.merge(new.numbers()));
    known.is_blame_unknown |= new.is_blame_unknown;
    if if by_peak { order.then(witness_order) } else { witness_order }.is_gt() {
        known.witness = new.witness;
    }
    if order.is_gt() {
        known.detail = new.detail;
    }
}
