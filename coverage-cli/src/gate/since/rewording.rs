//! Telling new lines from those that were moved, formatted anew, or changed by a rename.
//!
//! A line such as `.collect();` stands in many places. So it has moved only if its whole *clause*
//! has: the words up to the next `;` or brace.

use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::renames::renamed;
use super::{FileChange, Hunk};
use crate::project::tokens::{Syntax, Token, by_line, words};
use crate::site_name::Language;

/// Git may cut one reformatted statement into this many hunks, at lines that happen to be alike.
const MOST_PIECES: usize = 4;

type Words<'a> = Vec<&'a str>;

/// Each new name with its old one.
type Renames<'a> = HashSet<(&'a str, &'a str)>;

fn on_lines<'t, 'a>(tokens: &'t [Token<'a>], lines: &Range<u32>) -> &'t [Token<'a>] {
    let before = |line| tokens.partition_point(|token| token.line < line);
    &tokens[before(lines.start)..before(lines.end)]
}

/// The clauses that lie on any of some lines. A `}` goes with the one before it.
fn clauses<'t, 'a>(tokens: &'t [Token<'a>], lines: &HashSet<u32>) -> Vec<&'t [Token<'a>]> {
    let all = tokens.chunk_by(|a, b| b.text == "}" || !matches!(a.text, ";" | "{" | "}"));
    all.filter(|clause| clause.iter().any(|token| lines.contains(&token.line))).collect()
}

/// For each file, its new lines.
pub fn new_lines(changes: &[FileChange]) -> Vec<HashSet<u32>> {
    let lexed = Vec::from_iter(
        changes
            .iter()
            .map(|it| (it, [&it.old, &it.new].map(|text| Syntax::of(&it.file, text).tokens))),
    );
    let mut renames = Renames::default();
    for (change, [old, new]) in &lexed {
        for hunk in &change.hunks {
            let language = Language::of(Some(&change.file));
            renames.extend(renamed(
                on_lines(new, &hunk.added),
                on_lines(old, &hunk.removed),
                language,
            ));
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
