//! Telling new lines from those that were moved, formatted anew, or changed by a rename.
//!
//! `rows.len()` and `rows.to_vec()` differ in one name, and so do the two sides of a rename. So a
//! name may differ only if the change also renames it where it is declared.
//!
//! A line such as `.collect();` stands in many places. So it has moved only if its whole *clause*
//! has: the words up to the next `;` or brace.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::{FileChange, Hunk};
use crate::input::syntax::{Syntax, Token, is_name};

/// The words that stand before the name of what they declare.
const DECLARING: [&str; 13] = [
    "fn", "struct", "enum", "union", "type", "trait", "mod", "const", "static", "as", "let", "mut",
    "for",
];
/// How many removed lines of a hunk an added one is compared with, in search of a rename.
const NEAREST: usize = 40;
/// Git may cut one reformatted statement into this many hunks, at lines that happen to be alike.
const MOST_PIECES: usize = 4;

type Words<'a> = Vec<&'a str>;

/// Each new name with its old one.
type Renames<'a> = HashSet<(&'a str, &'a str)>;

/// Without the commas and braces that a formatter adds and removes.
fn words<'a>(tokens: &[Token<'a>]) -> Words<'a> {
    tokens.iter().map(|token| token.text).filter(|text| !matches!(*text, "," | "{" | "}")).collect()
}

fn on_lines<'t, 'a>(tokens: &'t [Token<'a>], lines: &Range<u32>) -> &'t [Token<'a>] {
    let before = |line| tokens.partition_point(|token| token.line < line);
    &tokens[before(lines.start)..before(lines.end)]
}

fn by_line<'t, 'a>(tokens: &'t [Token<'a>]) -> impl Iterator<Item = &'t [Token<'a>]> {
    tokens.chunk_by(|a, b| a.line == b.line)
}

/// The clauses that lie on any of some lines. A `}` goes with the one before it.
fn clauses<'t, 'a>(tokens: &'t [Token<'a>], lines: &HashSet<u32>) -> Vec<&'t [Token<'a>]> {
    let all = tokens.chunk_by(|a, b| b.text == "}" || !matches!(a.text, ";" | "{" | "}"));
    all.filter(|clause| clause.iter().any(|token| lines.contains(&token.line))).collect()
}

/// For each file, its new lines.
pub fn new_lines(changes: &[FileChange]) -> Vec<HashSet<u32>> {
    let lexed = Vec::from_iter(
        changes.iter().map(|it| (it, [&it.old, &it.new].map(|text| Syntax::of(text).tokens))),
    );
    let mut renames = Renames::default();
    for (change, [old, new]) in &lexed {
        for hunk in &change.hunks {
            renames.extend(renamed(on_lines(new, &hunk.added), on_lines(old, &hunk.removed)));
        }
    }
    let is_same = |new: &[&str], old: &[&str]| {
        new.len() == old.len()
            && new.iter().zip(old).all(|(&new, &old)| new == old || renames.contains(&(new, old)))
    };
    let names = HashSet::from_iter(renames.iter().flat_map(|&(new, old)| [new, old]));
    let outline = |words: &Words<'_>| {
        Vec::from_iter(words.iter().map(|&it| if names.contains(it) { "" } else { it })).join(" ")
    };
    // Each of `gone` accounts for one other.
    let take = |gone: &mut HashMap<String, Vec<Words<'_>>>, new: &Words<'_>| {
        let Some(alike) = gone.get_mut(&outline(new)) else { return false };
        alike.iter().position(|old| is_same(new, old)).map(|at| alike.swap_remove(at)).is_some()
    };

    // First, the lines that stayed where they were.
    let (mut moved, mut doubtful) = (HashMap::<_, Vec<_>>::default(), Vec::new());
    for (change, [old, new]) in &lexed {
        let (mut removed_lines, mut added_lines) = (HashSet::default(), HashSet::default());
        let mut hunks = &change.hunks[..];
        while let [hunk, later @ ..] = hunks {
            let is_end_of_rewording = |last: &Hunk| {
                let added = on_lines(new, &(hunk.added.start..last.added.end));
                is_same(
                    &words(added),
                    &words(on_lines(old, &(hunk.removed.start..last.removed.end))),
                )
            };
            let reworded = hunks.iter().take(MOST_PIECES).position(is_end_of_rewording);
            hunks = &later[reworded.unwrap_or(0)..];
            if reworded.is_some() {
                continue;
            }
            let (removed, added) = (on_lines(old, &hunk.removed), on_lines(new, &hunk.added));
            let mut here = HashMap::<_, Vec<_>>::default();
            by_line(removed)
                .map(words)
                .for_each(|it| here.entry(outline(&it)).or_default().push(it));
            added_lines.extend(
                by_line(added).filter(|it| !take(&mut here, &words(it))).map(|it| it[0].line),
            );
            removed_lines.extend(
                by_line(removed).filter(|it| take(&mut here, &words(it))).map(|it| it[0].line),
            );
        }
        for clause in clauses(old, &removed_lines).into_iter().map(words) {
            moved.entry(outline(&clause)).or_default().push(clause);
        }
        doubtful.push(added_lines);
    }

    let judge =
        |((change, [_, new]), doubtful): (&(&FileChange, [Vec<Token<'_>>; 2]), HashSet<u32>)| {
            let unmatched =
                clauses(new, &doubtful).into_iter().filter(|it| !take(&mut moved, &words(it)));
            let lines =
                unmatched.flatten().map(|token| token.line).filter(|line| doubtful.contains(line));
            // If a line without code allocates, the file was misread.
            let count = change.new.lines().count() as u32;
            let added = change
                .hunks
                .iter()
                .flat_map(|hunk| hunk.added.start..hunk.added.end.min(count + 1));
            lines.chain(added.filter(|&line| on_lines(new, &(line..line + 1)).is_empty())).collect()
        };
    lexed.iter().zip(doubtful).map(judge).collect()
}

/// The names that a hunk declares differently.
fn renamed<'a>(added: &[Token<'a>], removed: &[Token<'a>]) -> Vec<(&'a str, &'a str)> {
    let mut found = declared(&words(added), &words(removed));
    let [added, removed] =
        [added, removed].map(|tokens| Vec::from_iter(by_line(tokens).map(words)));
    for (at, new) in added.iter().enumerate().filter(|(_, new)| !removed.contains(new)) {
        let near = removed.iter().skip(at.saturating_sub(NEAREST / 2)).take(NEAREST);
        found.extend(near.filter(|old| !added.contains(old)).flat_map(|old| declared(new, old)));
    }
    found
}

/// The names that two lines declare differently, if they differ in nothing but names.
fn declared<'a>(new: &[&'a str], old: &[&'a str]) -> Vec<(&'a str, &'a str)> {
    let is_alike = |(new, old): (&&str, &&str)| new == old || is_name(new) && is_name(old);
    if new.len() != old.len() || !new.iter().zip(old).all(is_alike) {
        return Vec::new();
    }
    let is_declared = |at: usize| {
        let before = at.checked_sub(1).map_or("", |before| new[before]);
        // A parameter, a field, a closure's parameter, or the end of an import.
        DECLARING.contains(&before)
            || before == "|"
            || new.get(at + 1) == Some(&":")
            || new.contains(&"use")
    };
    (0..new.len())
        .filter(|&at| new[at] != old[at] && is_declared(at))
        .map(|at| (new[at], old[at]))
        .collect()
}
