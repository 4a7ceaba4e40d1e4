//! Accounting for the bytes of a changed line by those of related lines that have gone.

use std::collections::BTreeSet;
use std::hash::Hash;

use foldhash::{HashMap, HashSet};
use retry_coverage::Kind;

use super::{Matching, Names, New, Old, is_within, protection};
use crate::analysis::Analysis;
use crate::analysis::parts::short;
use crate::gate::accepted::Accepted;
use crate::gate::edits::{Edit, Edits};
use crate::model::Class;

/// How many old lines one line is compared with for each relation, which keeps the work linear.
const MOST_CANDIDATES: usize = 64;

/// Uncovered lines and those in scopes may turn into each other. Leaks and unknowns are listed twice.
fn lane(kind: Kind, status: Class) -> (Kind, Option<Class>) {
    (
        kind,
        matches!(status, Class::Leaked | Class::UnknownInScope | Class::Covered).then_some(status),
    )
}

impl<'a> Matching<'a> {
    pub(super) fn draw_all(
        &mut self,
        analysis: &Analysis<'a>,
        accepted: &[Accepted],
        edits: &Edits,
    ) {
        let (old_names, new_names, is_gone) =
            (self.old_names.clone(), self.new_names.clone(), self.is_gone.clone());
        let of_old = |it: &Old<'_>| old_names[it.place].0[1].clone();
        let of_new = |it: &New<'_>| new_names[it.place].0[1].clone();
        // It went into a scope or came out of one; it was reworded; it moved within its function.
        self.draw(
            |it| vec![(of_old(it), it.line.text.clone())],
            |it| Vec::from_iter(it.line.text.clone().map(|text| (of_new(it), Some(text)))),
        );
        let replaced = |it: &New<'_>| {
            edits
                .replaced(it.part.file, it.part.line)
                .into_iter()
                .map(|text| (it.site.file().map(str::to_owned), Some(text)))
                .collect()
        };
        self.draw(|it| vec![(it.entry.file.clone(), it.line.text.clone())], replaced);
        self.draw(|it| vec![of_old(it)], |it| vec![of_new(it)]);
        // It was extracted from a function that now calls it.
        let extracted_from = |it: &New<'_>| {
            let edited = |member| {
                edits.path(analysis, member).skip(1).take_while(|it| it.1 != Edit::Same).take(3)
            };
            let members = it.site.members.iter().take(MOST_CANDIDATES);
            Vec::from_iter(BTreeSet::from_iter(
                members.flat_map(edited).map(|it| Names::of(it.0, None).0[1].clone()),
            ))
        };
        self.draw(|it| vec![of_old(it)], extracted_from);
        // Its function was inlined into a caller, or renamed and has the same callers.
        let callers = Vec::from_iter(self.sites.iter().map(|site| {
            Vec::from_iter(analysis.callers(site, |_| true).into_iter().map(|it| it.name))
        }));
        let calls = HashSet::from_iter(
            callers
                .iter()
                .zip(&new_names)
                .flat_map(|(all, names)| all.iter().map(move |it| (it, &names.0[1]))),
        );
        let former_callers = |it: &Old<'_>| {
            Vec::from_iter(
                it.entry
                    .callers
                    .keys()
                    .filter(|caller| !calls.contains(&(caller, &of_old(it))))
                    .cloned(),
            )
        };
        self.draw(former_callers, |it| vec![short(&it.site.function)]);
        let places = |callers: Vec<String>, file: Option<&str>| {
            Vec::from_iter(callers.into_iter().chain([file.unwrap_or_default().into()]))
        };
        let of_gone = |it: &Old<'_>| {
            places(it.entry.callers.keys().cloned().collect(), it.entry.file.as_deref())
                .into_iter()
                .filter(|_| is_gone[it.place])
                .collect()
        };
        self.draw(of_gone, |it| places(callers[it.place].clone(), it.site.file()));
        // One of a helper's uses was inlined, and the others stay.
        let mut through = HashMap::<_, Vec<_>>::default();
        for (at, old) in self.old.iter().enumerate().filter(|(_, it)| it.is_paired) {
            former_callers(old)
                .into_iter()
                .for_each(|caller| through.entry(caller).or_default().push(at));
        }
        for new in self.new.iter_mut().filter(|it| !it.is_paired) {
            let caller = short(&new.site.function);
            for &at in through.get(&caller).into_iter().flatten().take(MOST_CANDIDATES) {
                let most = accepted[self.old[at].place].callers[&caller];
                new.take_from(at, &mut self.old[at], most);
            }
        }
    }

    fn draw<Key: Hash + Eq>(
        &mut self,
        of_old: impl Fn(&Old<'a>) -> Vec<Key>,
        of_new: impl Fn(&New<'a>) -> Vec<Key>,
    ) {
        let mut related = HashMap::<_, Vec<_>>::default();
        for (at, old) in
            self.old.iter().enumerate().rev().filter(|(_, it)| !it.is_paired && it.left > 0)
        {
            let lane = lane(old.entry.kind, old.entry.status);
            of_old(old)
                .into_iter()
                .for_each(|key| related.entry((lane, key)).or_default().push(at));
        }
        for new in self.new.iter_mut().filter(|it| !it.is_old() && it.need > 0) {
            let mut candidates = Vec::new();
            for key in of_new(new) {
                let Some(all) = related.get_mut(&(lane(new.site.kind, new.site.status), key))
                else {
                    continue;
                };
                while all.pop_if(|at| self.old[*at].left == 0).is_some() {}
                candidates.extend(all.iter().rev().take(MOST_CANDIDATES));
            }
            candidates.sort_by_key(|&at: &usize| {
                let Old { entry, line, left, .. } = &self.old[at];
                let is_in_scope = |status| status != Class::Uncovered;
                (
                    is_in_scope(entry.status) != is_in_scope(new.site.status),
                    entry.status != new.site.status,
                    line.call != new.line.call,
                    left.abs_diff(new.need),
                )
            });
            candidates.into_iter().for_each(|at| new.take_from(at, &mut self.old[at], u64::MAX));
        }
    }
}

impl New<'_> {
    /// A line that has become safer, or less safe, uses up its old self and gains nothing by it.
    fn take_from(&mut self, at: usize, old: &mut Old<'_>, most: u64) {
        let numbers = self.steady.as_ref().unwrap_or(&self.part).numbers;
        // Format 2 has only a line's high-water mark.
        let size = if old.line.bytes.is_some() { numbers.max_bytes } else { numbers.most_bytes };
        let fits =
            size.zip(old.line.largest).is_none_or(|(now, before)| is_within(now / 2, before));
        if self.need == 0 || old.left == 0 || self.is_old() {
            return;
        }
        self.old.get_or_insert(at);
        if fits {
            let was = protection(old.entry.status, old.line.fallible);
            let bytes = old.left.min(self.need).min(most);
            old.left = if old.line.bytes.is_some() { old.left - bytes } else { 0 };
            let counts = old.entry.status == self.site.status && was <= self.protection();
            if counts {
                (self.need, self.drawn, self.old) =
                    (self.need - bytes, self.drawn + bytes, Some(at));
            } else if is_within(self.need, bytes) {
                (self.need, self.drawn, self.old) = (0, 0, Some(at));
            }
        }
    }
}
