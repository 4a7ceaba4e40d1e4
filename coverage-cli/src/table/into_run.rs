//! The one place that knows what each field of a row means under each status.

use std::collections::BTreeMap;

use retry_coverage::format::row::{Numbers, REFUSED, Status};

use super::merged::{Merged, Table};
use crate::model::{
    AboutScope, Group, Impl, LastRefusal, Note, Residency, Run, ScopeFact, Source, Stack, Timeline,
    Usage,
};

impl From<Table> for Run {
    fn from(Table { frames, is_test, mut rows }: Table) -> Self {
        let mut run = Self { frames, is_test, ..Self::default() };
        // Taken from the end, so that the table shrinks as the run grows.
        rows.reverse();
        while let Some(row) = rows.pop() {
            run.unjudged.extend(row.root.clone());
            match row.status.clone() {
                Ok(status) => add(&mut run, status, row),
                Err(later) => {
                    let message = format!(
                        "rows with the unknown status {later:?} are not shown; a later retry-coverage-cli may know it"
                    );
                    run.warnings.push(Note { kind: row.kind, message: message.into(), times: 1 });
                }
            }
            if rows.len() < rows.capacity() / 8 * 7 {
                rows.shrink_to_fit();
            }
        }
        raise_peaks(&mut run);
        run
    }
}

/// A killed process held at least what one of its stacks did, whatever it had time to write down.
fn raise_peaks(run: &mut Run) {
    let mut most = BTreeMap::<_, u64>::new();
    for stack in run.uncovered.iter().chain(&run.in_scope).chain(&run.skipped) {
        let Numbers { lower_bound: true, most_bytes: Some(bytes), .. } = stack.numbers() else {
            continue;
        };
        for label in [String::new().into(), stack.label.clone()] {
            let known = most.entry((stack.kind, label)).or_default();
            *known = bytes.max(*known);
        }
    }
    for ((kind, label), bytes) in most {
        let place = run.usages.binary_search_by(|it| (it.kind, &it.label).cmp(&(kind, &label)));
        let new = Usage { kind, label, peak_bytes: None, reserved_bytes: None, gap_bytes: None };
        let at = place.unwrap_or_else(|at| {
            run.usages.insert(at, new);
            at
        });
        run.usages[at].peak_bytes = run.usages[at].peak_bytes.max(Some(bytes));
    }
}

fn add(run: &mut Run, status: Status, row: Merged) {
    let Numbers {
        count,
        max_bytes,
        most_bytes,
        peak_bytes,
        gap_bytes,
        reserved_bytes,
        lower_bound,
        ..
    } = row.numbers();
    let (kind, detail, processes) = (row.kind, row.detail.clone(), &mut run.processes);
    let note = || Note { kind, message: detail.clone(), times: count };
    let scope = |fact| row.stack.first().map(|&frame| ScopeFact { frame, fact });
    match status {
        Status::Started => {
            processes.started = processes.started.saturating_add(count);
            processes.packages.extend((!detail.is_empty()).then_some(detail));
        }
        Status::Finished => processes.finished = processes.finished.saturating_add(count),
        Status::Preloaded => processes.preloaded = processes.preloaded.saturating_add(count),
        Status::Killed => processes.killed.push(note()),
        Status::Ran if detail.contains("::") => _ = processes.tests.insert(detail),
        Status::Ran => _ = processes.programs.insert(detail),
        Status::Incomplete => run.losses.push(note()),
        Status::Warning => run.warnings.push(note()),
        Status::Source => run.sources.extend(Source::parse(&detail)),
        Status::Commit => run.commit = Some(detail),
        Status::Impl => run.impls.push(Impl { header: detail, frames: row.stack }),

        Status::Uncovered => run.uncovered.push(stack(row)),
        Status::InScope => run.in_scope.push(stack(row)),
        Status::Covered => run.covered.push(stack(row)),
        Status::Leaked => run.leaked.push(stack(row)),
        Status::AtLabelGap => run.at_label_gaps.push(stack(row)),
        Status::Skipped => run.skipped.push(stack(row)),
        Status::Nested => run.nested.push(stack(row)),
        Status::Together => {
            let of = Status::named(&detail)
                .filter(|it| matches!(it, Status::Uncovered | Status::InScope));
            run.groups.extend(of.zip(most_bytes).map(|(of, most_bytes)| Group {
                kind,
                is_in_scope: of == Status::InScope,
                frames: row.stack,
                most_bytes,
            }));
        }

        Status::Splits | Status::Retries => {
            run.scopes.extend(scope(AboutScope::Retries { can_split: status == Status::Splits }));
        }
        Status::Entered => {
            let unspillable_bytes = max_bytes.unwrap_or(0);
            run.scopes.extend(scope(AboutScope::Entered { kind, unspillable_bytes }));
        }
        Status::Usage => {
            run.usages.push(Usage {
                kind,
                label: row.label,
                peak_bytes,
                reserved_bytes,
                gap_bytes,
            });
        }
        Status::Timeline => run.timelines.push(Timeline { kind, samples: samples(&detail) }),
        Status::Resident => run.residency.push(Residency {
            most_bytes,
            anonymous_bytes: max_bytes,
            samples: samples(&detail),
        }),

        Status::Survived => run.survived.push(stack(row)),
        Status::LastRefusal => run.last_refusals.push(LastRefusal {
            process: detail,
            has_died: lower_bound,
            live_bytes: peak_bytes,
            limit: reserved_bytes,
            request: stack(row),
            holders: Vec::new(),
        }),
        // These are sorted after the refusals that they belong to.
        Status::HeldThen => {
            if let Some(refusal) = run.last_refusals.iter_mut().find(|it| it.process == detail) {
                refusal.holders.push(stack(row));
            }
        }
        // Only the judging needs these.
        Status::BuiltIn | Status::RanAt => {}
    }
}

fn stack(row: Merged) -> Stack {
    let Merged { kind, stack, scope, label, packed, witness, on_failure, key, .. } = row;
    Stack {
        kind,
        frames: stack,
        scope,
        label,
        packed,
        witness,
        on_failure,
        was_refused: *row.detail == *REFUSED,
        is_blame_unknown: row.is_blame_unknown || row.root.is_some(),
        is_in_named_scope: false,
        key,
    }
}

/// Reads `1/2/3 4/5/6`, and leaves out what has another form.
fn samples<const N: usize>(text: &str) -> Vec<[u64; N]> {
    let sample = |word: &str| {
        let numbers = word.split('/').map(|number| number.parse().ok());
        numbers.collect::<Option<Vec<u64>>>()?.try_into().ok()
    };
    text.split(' ').filter_map(sample).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_damaged_sample_costs_no_other() {
        assert_eq!(samples("1/20/3 4/x/6 7/8 9/10/11"), [[1, 20, 3], [9, 10, 11]]);
    }
}
