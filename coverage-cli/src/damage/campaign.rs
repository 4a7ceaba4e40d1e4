//! Trying fields and blocks in turn, and proving that a request follows the one that was changed.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use retry_coverage::format::damage::{Change, Damage, Edit, MARKED, hex};
use retry_coverage::format::frame::Frame;
use retry_coverage::format::function::canonical;

use super::fields::Field;
use super::lines::Place;
use super::search::{Block, Effect};
use super::survey::{Candidate, Survey};
use super::trials::{Request, Seen, Trials};
use crate::trial::replay::Replays;
use crate::trial::{Budget, Progress};
use crate::verdicts::Share;
use crate::verdicts::damage::{Fate, Finding, Harm, Input, Results, Unseen};
use crate::words::{counted, size};
use crate::{console, site_name};

/// How often a line may fail to follow a field before it is left alone.
const MOST_DOUBTS: usize = 3;
/// Nearly every wider block of any file holds something that matters.
const NARROW: usize = 8;
/// The bytes of a wider change are not shown.
const WIDEST_SHOWN: usize = 32;

/// A change to one chunk.
#[derive(Clone)]
struct Attempt<'a> {
    chunk: usize,
    at: usize,
    edit: Edit,
    /// With its new value.
    field: Option<(&'a Field, u64)>,
}

impl Attempt<'_> {
    fn of(block: Block) -> [Self; 3] {
        block.edits().map(|edit| Self { chunk: block.chunk, at: block.start, edit, field: None })
    }
}

struct Campaign<'a> {
    survey: &'a Survey,
    trials: Trials<'a>,
    replays: &'a Replays<'a>,
    budget: Budget,
    /// No change is tried twice.
    seen: HashMap<(Change, Option<&'a str>), Rc<Seen>>,
    found: BTreeMap<Place, Finding>,
    doubts: HashMap<Place, usize>,
    /// The narrowest change for each harm at each line, or in each input if it has no line.
    others: BTreeMap<(Harm, String), Finding>,
    /// By input, once it is searched: the narrow blocks that were tried, and those of them that made a difference.
    blocks: HashMap<u64, (u64, u64)>,
}

/// An interruption only ends it early.
pub fn find<'a>(
    survey: &'a Survey,
    trials: Trials<'a>,
    replays: &'a Replays<'a>,
    budget: Budget,
) -> Result<Results> {
    let (seen, found, doubts, others, blocks) = Default::default();
    let mut campaign =
        Campaign { survey, trials, replays, budget, seen, found, doubts, others, blocks };
    let mut results = Results::new(campaign.trials.bounds.request);
    let outcome = campaign.try_all(&mut results);
    results.complete = !campaign.trials.runner.interrupt.happened();
    if results.complete {
        outcome?;
    }
    Ok(campaign.sum_up(results))
}

impl<'a> Campaign<'a> {
    fn try_all(&mut self, results: &mut Results) -> Result<()> {
        let (survey, mut progress, mut courses) =
            (self.survey, Progress::new(), HashSet::default());
        let (candidates, mut search) =
            (survey.candidates(self.trials.bounds.request), survey.search());
        let mut candidates = candidates.iter();
        loop {
            let fields_left =
                candidates.clone().filter(|it| !self.found.contains_key(&it.place)).count();
            results.fields.all = results.fields.tried + fields_left as u64;
            results.blocks.all = results.blocks.tried + search.left() as u64;
            if fields_left + search.left() == 0 || !self.budget.has_time() || self.is_spent() {
                return Ok(());
            }
            if progress.is_due() {
                let (trials, found) = (self.trials.count as u64, self.found.len() as u64);
                console::note(format_args!(
                    "{} in {} so far",
                    counted(found, "finding"),
                    counted(trials, "trial")
                ));
            }
            // Most matches are accidents, so the search does not wait for the last of them.
            let is_fields_turn = results.fields.tried <= results.blocks.tried || search.left() == 0;
            let mut open = candidates.by_ref().filter(|it| !self.found.contains_key(&it.place));
            if let Some(candidate) = is_fields_turn.then(|| open.next()).flatten() {
                self.try_field(candidate)?;
                results.fields.tried += 1;
            } else if let Some(next @ (_, block)) = search.next() {
                let effect = match self.try_block(block)? {
                    Some(seen) if seen.fate == Fate::Hang => Effect::Slow,
                    Some(seen) if seen.is_reached && !seen.is_as_control => {
                        if courses.insert(seen.course) || !seen.requests.is_empty() {
                            Effect::New
                        } else {
                            Effect::Known
                        }
                    }
                    _ => Effect::None,
                };
                let chunk = &survey.chunks[block.chunk];
                search.learn(next, &chunk.bytes, effect);
                let (tried, different) =
                    self.blocks.entry(survey.inputs[chunk.input].number).or_default();
                if block.end - block.start <= NARROW {
                    (*tried, *different) =
                        (*tried + 1, *different + u64::from(effect != Effect::None));
                }
                results.blocks.tried += 1;
            }
        }
    }

    fn is_spent(&self) -> bool {
        self.trials.count >= self.budget.most_trials()
    }

    fn change(&self, attempt: &Attempt<'_>) -> Change {
        let (chunk, edit) = (&self.survey.chunks[attempt.chunk], attempt.edit.clone());
        Change {
            input: self.survey.inputs[chunk.input].number,
            offset: chunk.offset + attempt.at as u64,
            edit,
        }
    }

    /// `None` once `--runs` is spent.
    fn run(&mut self, attempt: &Attempt<'_>) -> Result<Option<Rc<Seen>>> {
        let key = (self.change(attempt), self.survey.chunks[attempt.chunk].test.as_deref());
        if self.seen.contains_key(&key) || self.is_spent() {
            return Ok(self.seen.get(&key).cloned());
        }
        let seen = self.trials.run(&key.0, key.1)?;
        let harm = match (seen.requests.first(), seen.fate) {
            (Some(request), _) => {
                (request.size < self.trials.bounds.request).then_some(Harm::AteMemory)
            }
            (None, Fate::Hang) => Some(Harm::Hung),
            (None, Fate::Crash) => Some(Harm::Crashed),
            _ => None,
        };
        if let Some(harm) = harm.filter(|_| seen.is_reached) {
            self.note(harm, self.finding(attempt, &seen, seen.requests.first()));
        }
        Ok(Some(Rc::clone(self.seen.entry(key).or_insert(seen))))
    }

    fn note(&mut self, harm: Harm, finding: Finding) {
        let key = (harm, finding.stack.first().unwrap_or(&finding.input).clone());
        if self.others.get(&key).is_none_or(|known| finding.width < known.width) {
            self.others.insert(key, Finding { harm, ..finding });
        }
    }

    /// The requests past the threshold.
    fn large<'s>(&self, seen: &'s Seen) -> impl Iterator<Item = (Place, &'s Request)> {
        let (lines, large) = (&self.survey.lines, seen.requests.iter());
        let large = large.filter(|it| it.size >= self.trials.bounds.request);
        large.map(|it| (lines.place(&it.calls, &it.read), it))
    }

    fn new_place(&self, seen: &Seen) -> Option<Place> {
        let is_open =
            |it: &Place| !self.found.contains_key(it) && self.doubts.get(it) < Some(&MOST_DOUBTS);
        self.large(seen).map(|it| it.0).find(is_open)
    }

    fn size_at(&mut self, attempt: &Attempt<'_>, place: &Place) -> Result<Option<u64>> {
        let seen = self.run(attempt)?;
        Ok(seen.and_then(|seen| Some(self.large(&seen).find(|it| it.0 == *place)?.1.size)))
    }

    fn try_field(&mut self, &Candidate { chunk, ref field, .. }: &Candidate) -> Result<()> {
        let values = [field.new, field.new.saturating_mul(2), field.new - field.new / 16];
        let attempt = |it| {
            Some(Attempt { chunk, at: field.at, edit: field.edit(it)?, field: Some((field, it)) })
        };
        let attempts = Vec::from_iter(values.into_iter().filter_map(attempt));
        let seen = attempts.first().map(|it| self.run(it)).transpose()?.flatten();
        seen.and_then(|it| self.new_place(&it)).map_or(Ok(()), |place| self.prove(&attempts, place))
    }

    fn try_block(&mut self, mut block: Block) -> Result<Option<Rc<Seen>>> {
        let seen = self.run(&Attempt::of(block)[0])?;
        if let Some(place) = seen.as_ref().and_then(|it| self.new_place(it)) {
            let bytes = &self.survey.chunks[block.chunk].bytes;
            let mut halves = block.halves(bytes);
            while let Some(half) = halves.pop() {
                if self.size_at(&Attempt::of(half)[0], &place)?.is_some() {
                    (block, halves) = (half, half.halves(bytes));
                }
            }
            self.prove(&Attempt::of(block), place)?;
        }
        Ok(seen)
    }

    /// The first attempt has made a large request there. Another value must give it another size.
    fn prove(&mut self, attempts: &[Attempt<'_>], place: Place) -> Result<()> {
        let Some(seen) = self.run(&attempts[0])? else { return Ok(()) };
        let request = self.large(&seen).find(|it| it.0 == place).map(|it| it.1);
        let unexplained = Attempt { field: None, ..attempts[0].clone() };
        let (mut finding, bytes) =
            (self.finding(&unexplained, &seen, request), request.map_or(0, |it| it.size));
        for other in &attempts[1..] {
            let Some(other_bytes) = self.size_at(other, &place)?.filter(|&it| it != bytes) else {
                continue;
            };
            // Bytes that merely overlap the true field do not scale the request as they scale the value.
            let per_unit = |it: &Attempt<'_>, bytes| {
                it.field.map_or(f64::NAN, |it| bytes as f64 / it.1 as f64)
            };
            if (0.999..1.001)
                .contains(&(per_unit(&attempts[0], bytes) / per_unit(other, other_bytes)))
            {
                finding = self.finding(&attempts[0], &seen, request);
            }
            let at = site_name::place(finding.file.as_deref(), finding.line);
            console::note(format_args!(
                "trial {}: {at} asked for {}",
                self.trials.count,
                size(bytes)
            ));
            self.found.insert(place, finding);
            return Ok(());
        }
        *self.doubts.entry(place).or_default() += 1;
        self.note(if self.is_spent() { Harm::Unproven } else { Harm::DidNotFollow }, finding);
        Ok(())
    }

    fn finding(&self, attempt: &Attempt<'_>, seen: &Seen, request: Option<&Request>) -> Finding {
        let (chunk, change) = (&self.survey.chunks[attempt.chunk], self.change(attempt));
        let (offset, width) = (change.offset, change.span().count());
        let old = &chunk.bytes[attempt.at..chunk.bytes.len().min(attempt.at + width)];
        let mut new = [old, &vec![0; width - old.len()]].concat();
        change.apply(offset, &mut new);
        let field = attempt.field.map(|it| it.0);
        let values = match (field, old, &new[..]) {
            (Some(field), ..) => Some((field.old, field.new)),
            (None, &[old], &[new]) => Some((old.into(), new.into())),
            _ => None,
        };
        let stack =
            Vec::from_iter(request.iter().flat_map(|it| it.calls.iter()).map(|it| it.text.clone()));
        let depth = request.map_or(0, |it| self.survey.lines.depth(&it.calls, &it.read));
        let Frame { function, file, line } = Frame::parse(stack.get(depth).map_or("", |it| it));
        let (word, test) = (Damage { bounds: self.trials.bounds, change }, seen.test.as_deref());
        Finding {
            harm: Harm::Followed,
            function: canonical(function),
            file: file.map(str::to_owned),
            line,
            input: self.survey.inputs[chunk.input].name.clone(),
            offset,
            width,
            encoding: field.map(|it| it.encoding.name().into()),
            old_value: values.map(|it| it.0),
            new_value: values.map(|it| it.1),
            old_bytes: (width <= WIDEST_SHOWN).then(|| hex(old)),
            new_bytes: (width <= WIDEST_SHOWN).then(|| hex(&new)),
            requested_bytes: request.map(|it| it.size),
            outcome: seen.fate,
            test: chunk.test.clone(),
            replay: self.replays.of(
                word,
                test,
                (seen.fate == Fate::Hang).then_some(self.trials.limit),
            ),
            stack,
        }
    }

    fn sum_up(self, results: Results) -> Results {
        let mut sites = Vec::from_iter(self.found.into_values());
        sites.sort_by_key(|it| (it.outcome, std::cmp::Reverse(it.requested_bytes)));
        let is_proven =
            |it: &Finding| sites.iter().any(|site| (&site.file, site.line) == (&it.file, it.line));
        let others = Vec::from_iter(
            self.others.into_values().filter(|it| it.stack.is_empty() || !is_proven(it)),
        );
        let mut inputs = BTreeMap::<_, (Input, u64, u64)>::new();
        for chunk in &self.survey.chunks {
            let input = &self.survey.inputs[chunk.input];
            let unseen = match self.blocks.get(&input.number) {
                _ if input.unlisted > 0 => Some(Unseen::TooLarge),
                None => Some(Unseen::NotSearched),
                Some(&(tried, different)) if tried >= 10 && different * 10 > tried * 9 => {
                    Some(Unseen::Rejected)
                }
                _ => None,
            };
            let new = Input { path: input.name.clone(), bytes: input.bytes, unseen };
            let key = (&input.name, (input.name == MARKED).then_some(input.number));
            let (_, opaque, all) = inputs.entry(key).or_insert((new, 0, 0));
            // A sample will do.
            if *all < 1 << 18 {
                *all += chunk.bytes.len() as u64;
                *opaque += if chunk.is_opaque() { chunk.bytes.len() as u64 } else { 0 };
            }
        }
        let inputs = inputs.into_values().map(|(input, opaque, all)| Input {
            unseen: (opaque > all / 2).then_some(Unseen::Compressed).or(input.unseen),
            ..input
        });
        let reached = self.seen.values().filter(|it| it.is_reached).count();
        let (trials, runs) = (Share::of(reached, self.seen.len()), self.trials.runner.runs());
        Results { inputs: inputs.collect(), sites, others, reached: trials, runs, ..results }
    }
}
