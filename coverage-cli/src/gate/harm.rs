//! What is worse about one site than it was. Each rule compares measured figures.

use std::collections::BTreeMap;

use foldhash::HashMap;
use retry_coverage::Kind;
use retry_coverage::format::row::Numbers;

use super::accepted::{Accepted, Line};
use super::edits::{Edit, Edits};
use super::finding::{Change, Finding};
use super::matching::{Matching, New, Old, protection};
use crate::analysis::Analysis;
use crate::analysis::parts::{Part, short};
use crate::analysis::site::{Member, Site};
use crate::model::Class;
use crate::settings::Limits;

pub struct Rules<'a, 'b> {
    analysis: &'a Analysis<'a>,
    edits: &'b Edits,
    matching: &'b Matching<'a>,
    limits: Limits,
    /// By function: the protected lines that allocate less than they did, or have gone.
    shrunk: HashMap<(Kind, String), Vec<&'b Old<'a>>>,
}

impl<'a, 'b> Rules<'a, 'b> {
    pub fn new(
        analysis: &'a Analysis<'a>,
        edits: &'b Edits,
        matching: &'b Matching<'a>,
        limits: Limits,
    ) -> Self {
        let mut shrunk = HashMap::<_, Vec<_>>::default();
        for old in
            matching.old.iter().filter(|it| it.left > 0 && it.line.bytes.is_some() && was(it) > 0)
        {
            shrunk.entry((old.entry.kind, short(&old.entry.function))).or_default().push(old);
        }
        Self { analysis, edits, matching, limits, shrunk }
    }

    /// Whether the product could be why a stack is there. Otherwise a changed test has only reached old code.
    fn counts(&self, member: &Member<'_>) -> bool {
        self.edits.is_steady(member)
            || self.edits.path(self.analysis, member).any(|it| it.1 != Edit::Same)
    }

    /// Whether a stack's growth is the product's. Without Git, a change to the tests explains it only
    /// if the product is the same.
    fn is_comparable(&self, member: &Member<'_>) -> bool {
        self.edits.is_steady(member) || !self.edits.is_known()
    }

    /// The lines that are new or less protected. Of those that only changed tests reach, `excuse` is told.
    pub fn lines(
        &self,
        site: &'a Site<'a>,
        lines: &[New<'a>],
        mut excuse: impl FnMut(Finding<'a>),
    ) -> Vec<Finding<'a>> {
        let counted = self.analysis.calls(site, |it| self.counts(it));
        let counted = BTreeMap::from_iter(
            counted.into_iter().map(|it| ((it.file, it.line, it.name.clone()), it)),
        );
        let judge = |new: &New<'a>| {
            let (old, part) = (new.old.map(|at| &self.matching.old[at]), &new.part);
            let finding = |change, old: Option<&Old<'_>>, part: &Part<'a>| {
                Finding::at(site, change, part.clone(), old.map(|it| it.line.clone()))
            };
            if let Some(lost) = self.lost_protection(new, old) {
                let has_left =
                    lost.entry.status != Class::Uncovered && site.status == Class::Uncovered;
                return Some(finding(
                    if has_left { Change::LeftScope } else { Change::NoLongerFallible },
                    Some(lost),
                    part,
                ));
            }
            match counted.get(&(part.file, part.line, part.name.clone())) {
                _ if new.is_old() => {
                    let (before, steady) = (
                        old?.line,
                        new.steady.as_ref().or((!self.edits.is_known()).then_some(part))?,
                    );
                    // A statement may span lines, so an edit near it can be why it asks for more.
                    let (bytes, now) = (before.bytes?, steady.total()?);
                    let is_near_an_edit = self.edits.may_have_changed(part.file)
                        && now / 3 >= bytes
                        && now - bytes >= self.limits.least_of_a_caller();
                    let is_larger = (is_near_an_edit || self.limits.has_grown(bytes, now))
                        && steady.numbers.max_bytes? / 3 >= before.largest?;
                    is_larger.then(|| {
                        finding(Change::AsksForMore(before.largest.unwrap_or(0)), old, steady)
                    })
                }
                Some(part) => Some(finding(Change::NewLine, old, part)),
                None => {
                    excuse(finding(Change::NewLine, None, part));
                    None
                }
            }
        };
        lines.iter().filter_map(judge).collect()
    }

    /// The safer line whose bytes this one has taken over: its old self, or another of its function.
    fn lost_protection(&self, new: &New<'a>, old: Option<&'b Old<'a>>) -> Option<&'b Old<'a>> {
        let is_safer = |old: &&Old<'_>| {
            was(old) > new.protection()
                && (old.entry.status != Class::Uncovered || new.site.status == Class::Uncovered)
        };
        let before = if new.is_paired { old?.line.bytes? } else { 0 };
        let gain = new
            .line
            .bytes?
            .checked_sub(before)
            .filter(|&gain| gain >= self.limits.least_total().max(1))?;
        if new.site.status == Class::Leaked || new.is_old() && !new.is_paired {
            return None;
        }
        let in_function =
            self.shrunk.get(&(new.site.kind, short(&new.site.function))).into_iter().flatten();
        let is_its = |old: &&Old<'_>| {
            (!old.is_paired || old.line.text == new.line.text)
                && (gain / 2..=gain.saturating_mul(4)).contains(&old.left)
        };
        old.filter(is_safer).or_else(|| in_function.copied().filter(is_safer).take(64).find(is_its))
    }

    /// The callers that bring more than those which have gone did, each at the line that brings the most.
    pub fn callers(&self, site: &'a Site<'a>, entry: &Accepted) -> Vec<Finding<'a>> {
        let total = |parts: &[&Part<'_>]| {
            parts.iter().filter_map(|it| it.total()).fold(0, u64::saturating_add)
        };
        let by_name = |is_wanted: &dyn Fn(&Member<'_>) -> bool| {
            let mut found = BTreeMap::<_, Vec<_>>::new();
            self.analysis
                .callers(site, is_wanted)
                .into_iter()
                .for_each(|it| found.entry(it.name.clone()).or_default().push(it));
            found
        };
        let (all, steady) = (by_name(&|_| true), by_name(&|it| self.edits.is_steady(it)));
        let now = |name: &str| total(&Vec::from_iter(all.get(name).into_iter().flatten()));
        // A caller that has lost most of its bytes has handed its call to another.
        let lost = entry.callers.iter().filter(|&(name, &bytes)| now(name) <= bytes / 2);
        let mut spare = lost.map(|(name, bytes)| bytes - now(name)).fold(0, u64::saturating_add);
        let judge = |(name, parts): (&String, &Vec<Part<'a>>)| {
            let (before, steady) = (
                entry.callers.get(name).copied(),
                Vec::from_iter(steady.get(name).into_iter().flatten()),
            );
            let edit = |part: &Part<'_>| self.edits.line(part.file, part.line);
            let is_new = |part: &&Part<'_>| {
                edit(part) == Edit::Changed
                    || before.is_none() && (edit(part) == Edit::Unknown || !steady.is_empty())
            };
            let new = Vec::from_iter(parts.iter().filter(is_new));
            let gain =
                total(&steady).saturating_sub(before.map_or(0, |it| it.saturating_add(it / 4)));
            let drawn = spare.min(gain);
            let is_old = match (before, steady.is_empty()) {
                // The site was extracted from this function.
                _ if *name == short(&entry.function) => true,
                (None, true) => spare > 0,
                _ => {
                    gain - drawn
                        <= total(&Vec::from_iter(steady.iter().copied().filter(is_new))) / 3
                }
            };
            spare -= if new.is_empty() { 0 } else { drawn };
            let mut part = (*new.iter().max_by_key(|it| it.total()).filter(|_| !is_old)?).clone();
            part.numbers = new.iter().fold(Numbers::default(), |mut sum, it| {
                sum.add(it.numbers);
                sum
            });
            let before = before.map(|bytes| Line { bytes: Some(bytes), ..Line::default() });
            Some(Finding::at(site, Change::NewCaller, part, before))
        };
        all.iter().filter_map(judge).collect()
    }

    /// Whether the site holds much more, or asks for more than `max_growth` allows.
    pub fn growth(&self, site: &'a Site<'a>, entry: &Accepted) -> Option<Finding<'a>> {
        let sum = |figure: fn(&Line) -> Option<u64>| {
            entry.lines.iter().map(figure).try_fold(0_u64, |sum, it| Some(sum.saturating_add(it?)))
        };
        let before = Line {
            count: sum(|it| it.count),
            bytes: sum(|it| it.bytes),
            largest: entry.max_bytes,
            ..Line::default()
        };
        let comparable =
            site.members.iter().filter(|it| self.is_comparable(it)).map(|it| it.stack.figures());
        // A larger input would have raised what it allocates in all, as well as what it holds.
        let allocates_no_more =
            before.bytes.zip(site.numbers.bytes).is_some_and(|(before, now)| now / 3 < before / 2);
        let is_whole = comparable.clone().count() == site.members.len()
            || allocates_no_more && site.members.iter().any(|it| self.counts(it));
        let most = if is_whole {
            site.numbers.most_bytes
        } else {
            comparable.clone().filter_map(|it| it.most_bytes).max()
        };
        let holds_more = entry
            .most_bytes
            .filter(|&before| most.is_some_and(|now| self.limits.has_grown(before, now)));
        let largest = self.limits.max_growth.zip(comparable.filter_map(|it| it.max_bytes).max());
        let asks_for_more = entry.max_bytes.filter(|&before| {
            largest.is_some_and(|(factor, now)| now as f64 > before as f64 * factor.0)
        });
        let change = holds_more.map(Change::HoldsMore).or(asks_for_more.map(Change::AsksForMore))?;
        let before = Some(before).filter(|_| !entry.lines.is_empty());
        Some(Finding { before, ..Finding::at_site(site, change) })
    }
}

fn was(old: &Old<'_>) -> u8 {
    protection(old.entry.status, old.line.fallible)
}
