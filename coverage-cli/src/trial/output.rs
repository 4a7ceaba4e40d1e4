//! Comparing a trial's standard output with the part that the control runs have in common.
//!
//! Output is compared word by word, so a time stamp hides nothing else on its line.

use std::hash::{BuildHasher, DefaultHasher, Hasher};

use foldhash::HashMap;
use foldhash::fast::FixedState;

/// Whatever follows is compared as one word.
const KEPT_BYTES: usize = 8 << 20;
const SMALL_UNITS: [&str; 4] = ["ns", "us", "µs", "ms"];
const SECONDS: [&str; 4] = ["s", "sec", "secs", "seconds"];

#[derive(Clone, Default)]
pub struct Output {
    start: Vec<u8>,
    rest: Option<DefaultHasher>,
}

/// The hash of a word, of a run of spaces, or of any other byte.
type Word = u64;

impl Output {
    pub fn add(&mut self, bytes: &[u8]) {
        let (kept, rest) = bytes.split_at(bytes.len().min(KEPT_BYTES - self.start.len()));
        self.start.extend(kept);
        if !rest.is_empty() {
            self.rest.get_or_insert_default().write(rest);
        }
    }

    /// Each word, with where it starts. All lengths of time are the same word: two control runs
    /// often agree on one by chance.
    fn words(&self) -> impl Iterator<Item = (usize, Word)> {
        let mut at = 0;
        let words = std::iter::from_fn(move || {
            let (start, text) = (at, self.start.get(at..).filter(|it| !it.is_empty())?);
            let time = time_length(text);
            at += time.unwrap_or_else(|| word_length(text));
            Some((
                start,
                time.map_or_else(|| FixedState::default().hash_one(&self.start[start..at]), |_| 0),
            ))
        });
        words.chain(self.rest.iter().map(|rest| (self.start.len(), rest.finish())))
    }

    /// A few words from around a place, within its line.
    fn around(&self, at: usize) -> String {
        let (before, after) = self.start.split_at(at.min(self.start.len()));
        let in_line = |byte: &&u8| **byte != b'\n';
        let start = before.len() - before.iter().rev().take(24).take_while(in_line).count();
        let end = before.len() + after.iter().take(48).take_while(in_line).count();
        let chunks = self.start[start..end].utf8_chunks();
        format!(
            "`{}`",
            String::from_iter(chunks.map(|it| format!(
                "{}{}",
                it.valid(),
                it.invalid().escape_ascii()
            )))
        )
    }
}

fn word_length(text: &[u8]) -> usize {
    let run = |is_in: fn(&u8) -> bool| text.iter().take_while(|byte| is_in(byte)).count();
    run(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii())
        .max(run(|&byte| byte == b' '))
        .max(1)
}

/// Of a number and its unit, as in `0.25s` or `3 ms`. Whole seconds are more often data.
fn time_length(text: &[u8]) -> Option<usize> {
    text.first().filter(|first| first.is_ascii_digit())?;
    let number = text.iter().take(24).take_while(|it| it.is_ascii_digit() || **it == b'.').count();
    let unit = number + usize::from(text.get(number) == Some(&b' '));
    let word = text.get(unit..unit + word_length(&text[unit..]))?;
    let is_in = |units: [&str; 4]| units.iter().any(|it| it.as_bytes() == word);
    (is_in(SMALL_UNITS) || is_in(SECONDS) && text[..number].contains(&b'.'))
        .then_some(unit + word.len())
}

fn counts(output: &Output) -> HashMap<Word, usize> {
    let mut counts = HashMap::default();
    output.words().for_each(|(_, word)| *counts.entry(word).or_default() += 1);
    counts
}

/// What the outputs of the control runs have in common.
pub struct Stable {
    first: Output,
    /// How often each word occurs at least, and whether every run has it just so often.
    counts: HashMap<Word, (usize, bool)>,
    /// The number of words, if every run has the same.
    length: Option<usize>,
    /// Whether the words that every run has equally often are always in the same order.
    is_ordered: bool,
}

impl Stable {
    /// The order is never compared unless `is_ordered`.
    pub fn new(first: Output, is_ordered: bool) -> Self {
        let counts =
            counts(&first).into_iter().map(|(word, count)| (word, (count, true))).collect();
        Self { counts, length: Some(first.words().count()), first, is_ordered }
    }

    pub fn add(&mut self, control: &Output) {
        let new = counts(control);
        for (word, (least, is_steady)) in &mut self.counts {
            let count = new.get(word).copied().unwrap_or(0);
            (*least, *is_steady) = (count.min(*least), *is_steady && count == *least);
        }
        self.length = self.length.filter(|&length| length == new.values().sum::<usize>());
        self.is_ordered &= self.first_out_of_order(control).is_none();
    }

    /// Whether the control runs agree on every word.
    pub fn is_whole(&self) -> bool {
        self.length.is_some() && self.counts.values().all(|&(_, is_steady)| is_steady)
    }

    /// The place in the first output of the first steady word that `output` does not have in its turn.
    fn first_out_of_order(&self, output: &Output) -> Option<usize> {
        let mut words = output.words();
        let mut steady = self.first.words().filter(|(_, word)| self.counts[word].1);
        steady.find(|(_, word)| !words.any(|(_, found)| found == *word)).map(|(at, _)| at)
    }

    /// How `output` differs, as the end of a sentence.
    pub fn difference(&self, output: &Output) -> Option<String> {
        let found = counts(output);
        let is_short = |word| found.get(&word).copied().unwrap_or(0) < self.counts[&word].0;
        let is_other = self.counts.keys().copied().any(is_short)
            || self.length.is_some_and(|length| length != found.values().sum::<usize>())
            || self.is_ordered && self.first_out_of_order(output).is_some();
        is_other.then_some(())?;
        if !self.is_ordered {
            let missing = self.first.words().filter(|&(_, word)| is_short(word));
            let missing = missing.min_by_key(|(_, word)| self.counts[word].0);
            return Some(
                missing.map_or("other output".into(), |(at, _)| {
                    format!("no {}", self.first.around(at))
                }),
            );
        }
        let ended = |it: &Output| std::iter::once((it.start.len(), 1));
        let pairs =
            (self.first.words().chain(ended(&self.first))).zip(output.words().chain(ended(output)));
        let is_steady = |word| self.counts.get(&word).is_none_or(|it| it.1);
        let mut differing =
            pairs.filter(|((_, ours), (_, theirs))| ours != theirs && is_steady(*ours));
        Some(differing.next().map_or("other output".into(), |((ours, _), (theirs, _))| {
            format!("{} in place of {}", output.around(theirs), self.first.around(ours))
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn output(text: &str) -> Output {
        let mut output = Output::default();
        text.as_bytes().chunks(1000).for_each(|piece| output.add(piece));
        output
    }

    fn difference(controls: [&str; 2], trial: &str) -> Option<String> {
        let mut stable = Stable::new(output(controls[0]), true);
        stable.add(&output(controls[1]));
        stable.difference(&output(trial))
    }

    #[test]
    fn any_change_to_steady_output_is_found() {
        for trial in ["a b\n", "a  b c\n", "a c b\n", "a b c", "a b c\nd\n", "a bc\n", ""] {
            assert!(difference(["a b c\n"; 2], trial).is_some(), "{trial:?}");
        }
        assert_eq!(difference(["a b c\n"; 2], "a b c\n"), None);
        assert_eq!(
            difference(["x\nsum 49\n"; 2], "x\nsum 0\n").unwrap(),
            "`sum 0` in place of `sum 49`"
        );
    }

    #[test]
    fn a_word_that_varies_hides_nothing_beside_it() {
        let controls = ["{pid:17,sum:49}", "{pid:18,sum:49}"];
        assert_eq!(difference(controls, "{pid:49,sum:49}"), None);
        assert!(difference(controls, "{pid:19,sum:48}").is_some());
        assert!(difference(controls, "{pid:19,sum:49,}").is_some());
    }

    #[test]
    fn a_length_of_time_is_not_compared_even_if_the_controls_agree() {
        assert_eq!(difference(["ok (0 ms) in 0.01s"; 2], "ok (12 ms) in 1.5s"), None);
        assert!(difference(["3 spills"; 2], "4 spills").is_some());
        assert!(difference(["ttl 30s"; 2], "ttl 3s").is_some());
    }

    #[test]
    fn order_counts_only_if_the_controls_keep_one() {
        assert_eq!(difference(["a\nb\nc\n", "b\na\nc\n"], "c\nb\na\n"), None);
        assert!(difference(["a\nb\nc\n", "b\na\nc\n"], "c\nb\nb\n").is_some());
    }

    #[test]
    fn a_change_past_the_kept_part_is_found() {
        let long = |end| "x".repeat(KEPT_BYTES + 5) + end;
        assert!(difference([&long("a"); 2].map(String::as_str), &long("b")).is_some());
    }
}
