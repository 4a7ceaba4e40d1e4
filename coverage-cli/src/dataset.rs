//! Rows merged from any number of files, with each frame's text held once.

use std::io;

use anyhow::{Result, ensure};
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use retry_coverage::Kind;
use retry_coverage::data::row::{self, Numbers, Row, Status, test_rank};
use retry_coverage::data::text::visible;
use retry_coverage::data::{frame, limits};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FrameId(pub u32);

impl FrameId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// One merged row.
#[derive(Debug)]
pub struct Entry {
    pub kind: Kind,
    /// `Err` holds a status from a later release.
    pub status: Result<Status, String>,
    /// Innermost first.
    pub stack: Box<[FrameId]>,
    pub label: String,
    pub numbers: Numbers,
    pub test: String,
    pub package: String,
    pub detail: String,
}

/// Sorted throughout, so that the order of the input leaves no trace.
#[derive(Debug)]
pub struct Dataset {
    pub frames: Vec<Box<str>>,
    pub entries: Vec<Entry>,
}

impl Dataset {
    pub fn with_status(&self, status: Status) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(move |entry| entry.status == Ok(status))
    }

    pub fn write_csv(&self, out: &mut impl io::Write) -> io::Result<()> {
        out.write_all(row::header().as_bytes())?;
        // `finished` goes last, so that a file cut between two rows does not pass for whole.
        let is_end = |entry: &&Entry| matches!(entry.status, Ok(Status::Finished | Status::Killed));
        let (ends, others): (Vec<_>, Vec<_>) = self.entries.iter().partition(is_end);
        others.into_iter().chain(ends).try_for_each(|entry| {
            let frames: Vec<&str> =
                entry.stack.iter().map(|id| &*self.frames[id.index()]).collect();
            let row = Row {
                kind: entry.kind,
                call_stack: frames.join(frame::SEPARATOR).into(),
                status: entry.status.as_ref().copied().map_err(String::as_str),
                numbers: entry.numbers,
                label: &entry.label,
                test: &entry.test,
                package: &entry.package,
                detail: entry.detail.as_str().into(),
            };
            row.write(out)
        })
    }
}

#[derive(Default)]
struct Texts(IndexSet<Box<str>, RandomState>);

impl Texts {
    /// Text is made harmless here, once, on its way in.
    fn id(&mut self, text: &str) -> u32 {
        self.0.get_index_of(text).unwrap_or_else(|| self.0.insert_full(visible(text).into()).0)
            as u32
    }
}

#[derive(PartialEq, Eq, Hash)]
struct Key {
    kind: Kind,
    status: Result<Status, u32>,
    stack: usize,
    label: u32,
    note: Option<u32>,
}

#[derive(Default)]
struct Merged {
    numbers: Numbers,
    test: String,
    package: String,
    detail: String,
}

/// Merges rows as they stream in. Its memory follows the distinct rows only.
#[derive(Default)]
pub struct Collector {
    frames: Texts,
    texts: Texts,
    stacks: IndexSet<Box<[FrameId]>, RandomState>,
    rows: IndexMap<Key, Merged, RandomState>,
    stack: Vec<FrameId>,
}

impl Collector {
    pub fn add(&mut self, row: &Row<'_>) -> Result<()> {
        self.stack.clear();
        for text in frame::split(&row.call_stack) {
            ensure!(
                self.stack.len() < limits::FRAMES,
                "a stack has more than {} frames, which is the limit; shorten or remove that row",
                limits::FRAMES
            );
            self.stack.push(FrameId(self.frames.id(text.trim())));
        }
        let known = self.stacks.get_index_of(self.stack.as_slice());
        let key = Key {
            kind: row.kind,
            status: row.status.map_err(|name| self.texts.id(name)),
            stack: known.unwrap_or_else(|| self.stacks.insert_full(self.stack.as_slice().into()).0),
            label: self.texts.id(row.label),
            note: row.status.map_or(true, Status::is_note).then(|| self.texts.id(&row.detail)),
        };
        ensure!(
            self.rows.len() < limits::STACKS,
            "there are more than {} distinct stacks, which is the limit; record with RETRY_COVERAGE_MIN_SIZE, or report fewer files at once",
            limits::STACKS
        );
        let merged = self.rows.entry(key).or_default();
        let (test, package, detail) =
            (visible(row.test), visible(row.package), visible(&row.detail));
        // A timeline cannot be added to another, so that of the highest peak stays, with its package.
        let by_peak = row.status == Ok(Status::Timeline);
        let newer = (row.numbers.peak_bytes.filter(|_| by_peak), &*detail);
        let order = newer.cmp(&(merged.numbers.peak_bytes.filter(|_| by_peak), &merged.detail));
        let test_order =
            (test_rank(&test), &*package).cmp(&(test_rank(&merged.test), &merged.package));
        if if by_peak { order.then(test_order) } else { test_order }.is_gt() {
            (merged.test, merged.package) = (test.into(), package.into());
        }
        if order.is_gt() {
            merged.detail = detail.into();
        }
        merged.numbers.merge(row.numbers);
        Ok(())
    }

    pub fn finish(self) -> Dataset {
        let mut frames: Vec<(Box<str>, usize)> = self.frames.0.into_iter().zip(0..).collect();
        frames.sort_unstable();
        let mut renumbered = vec![FrameId(0); frames.len()];
        (0..).zip(&frames).for_each(|(new, (_, old))| renumbered[*old] = FrameId(new));
        let text = |id: u32| self.texts.0[id as usize].to_string();
        let mut entries: Vec<Entry> = (self.rows.into_iter())
            .map(|(key, Merged { numbers, test, package, detail })| Entry {
                kind: key.kind,
                status: key.status.map_err(text),
                stack: self.stacks[key.stack].iter().map(|id| renumbered[id.index()]).collect(),
                label: text(key.label),
                numbers,
                test,
                package,
                detail,
            })
            .collect();
        fn order(entry: &Entry) -> impl Ord {
            (&entry.status, entry.kind, &entry.stack, &entry.label, &entry.detail)
        }
        entries.sort_unstable_by(|a, b| order(a).cmp(&order(b)));
        Dataset { frames: frames.into_iter().map(|(text, _)| text).collect(), entries }
    }
}
