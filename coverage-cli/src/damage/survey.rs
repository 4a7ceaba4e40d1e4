//! What the first run read, and the requests that followed.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Result, ensure};
use flate2::{Compression, write::DeflateEncoder};
use foldhash::{HashMap, HashSet};
use retry_coverage::format::damage::{AFTER_INPUT, BEFORE_INPUT, MARKED, READ};
use retry_coverage::format::journal::{Asking, Journal, Reading, Step};
use retry_coverage::format::test_name::is_test_name;

use super::fields::{Field, Index};
use super::lines::{self, Calls, Lines, Place};
use super::search::Search;
use crate::judge::Resolved;

/// A request is matched with this many of the chunks before it.
const RECENT_CHUNKS: usize = 4;
/// Smaller reads that follow one another are joined, since a field may lie across them.
const SMALL_READ: usize = 4096;
const FIELDS_OF_A_REQUEST: usize = 3;
const FIELDS_OF_A_LINE: usize = 16;

pub struct Input {
    pub name: String,
    /// How the recorder is told of it.
    pub number: u64,
    by_name: u64,
    /// How much of it was read, and how much of that was not listed.
    pub bytes: u64,
    pub unlisted: u64,
}

/// Bytes that one thread read in a row.
pub struct Chunk {
    pub input: usize,
    pub offset: u64,
    pub bytes: Vec<u8>,
    pub test: Option<String>,
    calls: Calls,
    /// Places in [`Survey::requests`], each with how many chunks came between.
    requests: Vec<(usize, i32)>,
}

pub struct Candidate {
    pub chunk: usize,
    pub field: Field,
    /// That of the request which it would explain.
    pub place: Place,
}

#[derive(Default)]
pub struct Survey {
    pub inputs: Vec<Input>,
    pub chunks: Vec<Chunk>,
    pub lines: Lines,
    requests: Vec<(Calls, u64)>,
    /// Of all requests, and of any process's live bytes.
    pub largest: u64,
    pub peak: u64,
}

impl Survey {
    pub fn of(first: &Resolved) -> Result<Self> {
        let keys = first.journals.iter().enumerate().flat_map(|(process, journal)| {
            let keys = (1..)
                .zip(&journal.keys)
                .map(move |(key, it)| (key, journal.name(it.key.label), it));
            let keys =
                keys.filter(|(_, label, _)| [READ, BEFORE_INPUT, AFTER_INPUT].contains(label));
            keys.filter_map(move |(key, label, it)| {
                Some(((process, key, label), (process, it.key.subject.stack()?)))
            })
        });
        let (keys, stacks): (Vec<_>, Vec<_>) = keys.unzip();
        let (mut survey, mut named) =
            (Self::default(), vec![HashMap::default(); first.journals.len()]);
        for ((process, key, label), calls) in keys.into_iter().zip(lines::name(first, &stacks)?) {
            if label != READ {
                survey.lines.add(&calls, label == BEFORE_INPUT);
            }
            named[process].insert(key, calls);
        }
        first.journals.iter().zip(&named).for_each(|(journal, named)| survey.add(journal, named));
        ensure!(
            !survey.chunks.is_empty(),
            "the command read no input, so there is nothing to damage. Files of the system do not count; for bytes from anywhere else, call `mark_input`"
        );
        Ok(survey)
    }

    fn add(&mut self, journal: &Journal, named: &HashMap<u32, Calls>) {
        let granted = journal.keys.iter().filter(|it| !it.refused).map(|it| it.requests.max_bytes);
        self.largest = granted.fold(self.largest, u64::max);
        self.peak = journal.usages.iter().map(|it| it.peak).fold(self.peak, u64::max);
        let inputs = HashMap::from_iter(
            (self.inputs.len()..).zip(&journal.inputs).map(|(at, it)| (it.by_order, at)),
        );
        self.inputs.extend(journal.inputs.iter().map(|it| Input {
            name: String::from_utf8_lossy(&it.name).into(),
            number: it.by_order,
            by_name: it.by_name,
            bytes: 0,
            unlisted: 0,
        }));
        // The chunks of each thread, and under `None` those of all.
        let mut recent = HashMap::<Option<u32>, Vec<usize>>::default();
        // A forked child has what its parent read.
        recent.insert(
            None,
            (self.chunks.len().saturating_sub(RECENT_CHUNKS)..self.chunks.len()).collect(),
        );
        for step in &journal.steps {
            let (Step::Reading(Reading { key, thread, .. })
            | Step::Asking(Asking { key, thread, .. })) = *step;
            let calls = named.get(&key).cloned().unwrap_or_default();
            match *step {
                Step::Asking(Asking { size, .. }) => {
                    let chunks =
                        recent.get(&Some(thread)).or(recent.get(&None)).into_iter().flatten();
                    for (&chunk, age) in chunks.rev().take(RECENT_CHUNKS).zip(0..) {
                        self.chunks[chunk].requests.push((self.requests.len(), age));
                    }
                    self.requests.push((calls, size));
                }
                Step::Reading(Reading { input, offset, length, ref bytes, .. }) => {
                    let Some(&input) = inputs.get(&input) else { continue };
                    let about = &mut self.inputs[input];
                    about.bytes = about.bytes.max(offset + length);
                    about.unlisted += length.saturating_sub(bytes.len() as u64);
                    let last = recent
                        .get(&Some(thread))
                        .and_then(|it| it.last())
                        .map(|&at| &mut self.chunks[at]);
                    let goes_on = |it: &&mut Chunk| {
                        (it.input, it.offset + it.bytes.len() as u64) == (input, offset)
                    };
                    if let Some(last) =
                        last.filter(goes_on).filter(|it| it.bytes.len() < SMALL_READ)
                    {
                        last.bytes.extend(bytes);
                        continue;
                    }
                    for whose in [Some(thread), None] {
                        recent.entry(whose).or_default().push(self.chunks.len());
                    }
                    let test = Some(journal.name(journal.keys[key as usize - 1].test));
                    let test = test.filter(|it| is_test_name(it)).map(str::to_owned);
                    self.chunks.push(Chunk {
                        input,
                        offset,
                        bytes: bytes.clone(),
                        test,
                        calls,
                        requests: Vec::new(),
                    });
                }
            }
        }
    }

    /// An input that has the same name in a second run is known by it, in every process.
    pub fn keep_names(&mut self, second: &HashSet<u64>) {
        let steady =
            self.inputs.iter_mut().filter(|it| it.name != MARKED && second.contains(&it.by_name));
        steady.for_each(|it| it.number = it.by_name);
    }

    /// Breadth first: the likeliest field of each line, and then the next of each.
    pub fn candidates(&self, threshold: u64) -> Vec<Candidate> {
        let mut best = vec![Vec::<(i32, usize, Field)>::new(); self.requests.len()];
        for (at, chunk) in self.chunks.iter().enumerate() {
            let Some(largest) = chunk.requests.iter().map(|it| self.requests[it.0].1).max() else {
                continue;
            };
            let index = Index::of(&chunk.bytes, largest);
            for (&(request, age), later) in chunk.requests.iter().zip(1_u32..) {
                let (best, fields) =
                    (&mut best[request], index.explain(self.requests[request].1, threshold));
                best.extend(
                    fields
                        .into_iter()
                        .map(|it| (it.doubt + 2 * age + later.ilog2() as i32 / 2, at, it)),
                );
                best.sort_by_key(|(doubt, at, it)| (*doubt, *at, it.at, it.encoding));
                best.truncate(FIELDS_OF_A_REQUEST);
            }
        }
        let mut by_line = BTreeMap::<_, Vec<_>>::new();
        for ((calls, _), fields) in self.requests.iter().zip(best) {
            for field in fields {
                by_line
                    .entry(self.lines.place(calls, &self.chunks[field.1].calls))
                    .or_default()
                    .push(field);
            }
        }
        let mut all = Vec::new();
        for (place, mut fields) in by_line {
            fields.sort_by_key(|it| it.0);
            for ((doubt, chunk, field), round) in fields.into_iter().take(FIELDS_OF_A_LINE).zip(0..)
            {
                all.push((doubt + 2 * round, Candidate { chunk, field, place: place.clone() }));
            }
        }
        all.sort_by_key(|it| it.0);
        let mut seen = HashSet::default();
        let is_new = |Candidate { chunk, field, .. }: &Candidate| {
            let Chunk { input, offset, test, .. } = &self.chunks[*chunk];
            seen.insert((
                self.inputs[*input].number,
                offset + field.at as u64,
                field.encoding,
                field.new,
                test,
            ))
        };
        all.into_iter().map(|it| it.1).filter(is_new).collect()
    }

    pub fn search(&self) -> Search {
        let (mut search, mut seen, mut repeats) =
            (Search::default(), HashSet::default(), HashMap::default());
        for (at, Chunk { input, offset, bytes, test, calls, .. }) in self.chunks.iter().enumerate()
        {
            if seen.insert((self.inputs[*input].number, offset, bytes, test)) {
                let code = Vec::from_iter(calls.iter().filter(|it| !it.is_test).map(|it| &it.text));
                search.add(at, bytes, *repeats.entry(code).and_modify(|it| *it += 1).or_insert(0));
            }
        }
        search
    }
}

impl Chunk {
    /// Whether it cannot be made smaller, as compressed or encrypted bytes cannot.
    pub fn is_opaque(&self) -> bool {
        let sample = &self.bytes[..self.bytes.len().min(16 << 10)];
        let mut deflate = DeflateEncoder::new(Vec::new(), Compression::fast());
        let packed = deflate.write_all(sample).and_then(|()| deflate.finish());
        sample.len() >= 256 && packed.is_ok_and(|it| it.len() > sample.len() / 20 * 19)
    }
}
