//! Rows merged from any number of files, with each frame's text held once.

use std::cmp::Reverse;
use std::io;

use retry_coverage::Kind;
use retry_coverage::format::frame;
use retry_coverage::format::row::{self, Column, Numbers, OnFailure, Row, Status};

use crate::model::{FrameId, KeyNumber, PackedNumbers, Text, Witness};
use crate::threads;

/// One merged row. What its fields mean depends on its status, as `docs/csv.md` says.
#[derive(Clone, Debug)]
pub struct Merged {
    pub kind: Kind,
    /// `Err` holds a status from a later release.
    pub status: Result<Status, Text>,
    /// Innermost first.
    pub stack: Box<[FrameId]>,
    pub scope: Box<[FrameId]>,
    pub label: Text,
    pub packed: PackedNumbers,
    pub witness: Witness,
    pub detail: Text,
    pub on_failure: OnFailure,
    /// The folder that it was recorded in, for as long as it has not been judged.
    pub root: Option<Text>,
    pub is_blame_unknown: bool,
    /// Rows that have one are never merged.
    pub key: Option<KeyNumber>,
}

impl Merged {
    pub fn numbers(&self) -> Numbers {
        self.packed.into()
    }

    /// Whether its frames called each other. Those of some statuses are only a set.
    pub fn is_call_stack(&self) -> bool {
        use Status::{AtLabelGap, HeldThen, InScope, LastRefusal, Leaked, Survived, Uncovered};
        matches!(
            self.status,
            Ok(Uncovered | InScope | Leaked | Survived | LastRefusal | HeldThen | AtLabelGap)
        )
    }
}

/// Sorted throughout, so that the order of the input leaves no trace.
#[derive(Clone, Debug)]
pub struct Table {
    pub frames: Vec<Box<str>>,
    /// By `FrameId`: whether any row says that the frame is test code.
    pub is_test: Vec<bool>,
    pub rows: Vec<Merged>,
}

impl Table {
    pub(super) fn sort(&mut self) {
        fn order(row: &Merged) -> impl Ord {
            let Merged { status, kind, stack, label, detail, scope, on_failure, .. } = row;
            (
                status,
                kind,
                stack,
                label,
                detail,
                scope,
                on_failure,
                &row.root,
                row.is_blame_unknown,
                row.key,
            )
        }
        // Most of the order is settled by a short key, without a visit to every stack's memory.
        let start = |row: &Merged| {
            let status = row.status.as_ref().map_or(u8::MAX, |&known| known as u8);
            let frame = |depth| row.stack.get(depth).map_or(0, |id: &FrameId| id.0 + 1);
            (status, row.status.is_ok().then(|| (row.kind, [0, 1].map(frame))))
        };
        self.rows.sort_by_cached_key(start);
        let alike = Vec::from_iter(
            self.rows.chunk_by_mut(|a, b| start(a) == start(b)).filter(|it| it.len() > 1),
        );
        threads::map(alike, |rows| rows.sort_unstable_by(|a, b| order(a).cmp(&order(b))));
        self.lay_out_stacks();
    }

    /// Moves the stacks among their own blocks, so that they lie in the order of the rows. Each later pass
    /// would otherwise wait for memory at every row.
    fn lay_out_stacks(&mut self) {
        let lengths = Vec::from_iter(self.rows.iter().map(|row| row.stack.len() as u32));
        let mut all = Vec::with_capacity(lengths.iter().map(|&it| it as usize).sum());
        self.rows.iter().for_each(|row| all.extend_from_slice(&row.stack));
        let mut blocks = foldhash::HashMap::<_, Vec<_>>::default();
        for row in &mut self.rows {
            blocks.entry(row.stack.len()).or_default().push(std::mem::take(&mut row.stack));
        }
        blocks.values_mut().for_each(|it| it.sort_unstable_by_key(|it| Reverse(it.as_ptr())));
        let mut rest = &all[..];
        for (row, length) in self.rows.iter_mut().zip(lengths.into_iter().map(|it| it as usize)) {
            row.stack = blocks.get_mut(&length).and_then(Vec::pop).expect("each row gave a block");
            row.stack.copy_from_slice(rest.split_off(..length).expect("each row gave its frames"));
        }
    }

    /// A stack as a row has it.
    fn text(&self, stack: &[FrameId]) -> String {
        Vec::from_iter(stack.iter().map(|id| &*self.frames[id.index()])).join(frame::SEPARATOR)
    }

    /// A column that no row needs is left out, so files of one release merge into a file of that release.
    fn columns(&self) -> Vec<Column> {
        let any = |has: fn(&Merged) -> bool| self.rows.iter().any(has);
        let is_release_1 = !self.is_test.contains(&true)
            && !any(|row| {
                row.numbers().most_bytes.is_some()
                    || row.on_failure != OnFailure::Unknown
                    || !row.scope.is_empty()
                    || !row.witness.command.is_empty()
            });
        let is_needed = |column: &Column| match column {
            Column::MostBytes | Column::OnFailure | Column::Scope | Column::TestFrames => {
                !is_release_1
            }
            Column::Command => any(|row| !row.witness.command.is_empty()),
            Column::Root => any(|row| row.root.is_some()),
            Column::Blame => any(|row| row.is_blame_unknown),
            _ => true,
        };
        Column::ALL.iter().copied().filter(is_needed).collect()
    }

    pub fn write_csv(&self, out: &mut impl io::Write) -> io::Result<()> {
        let columns = self.columns();
        out.write_all(row::header(&columns).as_bytes())?;
        // `finished` goes last, so that a file cut between two rows does not pass for whole.
        let is_end = |row: &&Merged| matches!(row.status, Ok(Status::Finished | Status::Killed));
        let (ends, others): (Vec<_>, Vec<_>) = self.rows.iter().partition(is_end);
        let mut out = row::Writer::new(out, &columns);
        others.into_iter().chain(ends).try_for_each(|row| {
            out.write(&Row {
                kind: row.kind,
                call_stack: self.text(&row.stack).into(),
                status: row.status.as_ref().copied().map_err(|name| &**name),
                numbers: row.numbers(),
                label: &row.label,
                test: &row.witness.test,
                package: &row.witness.package,
                command: (*row.witness.command).into(),
                detail: (*row.detail).into(),
                on_failure: row.on_failure,
                scope: self.text(&row.scope).into(),
                test_frames: row::test_frames(row.stack.iter().map(|id| self.is_test[id.index()])),
                root: row.root.as_deref().unwrap_or_default().into(),
                is_blame_unknown: row.is_blame_unknown,
            })
        })?;
        out.flush()
    }
}
