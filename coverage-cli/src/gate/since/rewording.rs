//! Telling new lines from those that were moved, formatted anew, or changed by a rename.
//!
//! `rows.len()` and `rows.to_vec()` differ in one name, and so do the two sides of a rename. So a
//! name may differ only if the change also renames it where it is declared.

use foldhash::{HashMap, HashSet};

use super::{Hunk, tokens};

/// The words that stand before the name of what they declare.
const DECLARING: [&str; 13] = [
    "fn", "struct", "enum", "union", "type", "trait", "mod", "const", "static", "as", "let", "mut",
    "for",
];
/// How many removed lines of a hunk an added one is compared with, in search of a rename.
const NEAREST: usize = 40;

type Line<'a> = Vec<&'a str>;

/// Each new name with its old one.
type Renames<'a> = HashSet<(&'a str, &'a str)>;

pub fn new_lines(hunks: &[Hunk]) -> Vec<(&str, u32)> {
    fn lex(lines: &[String]) -> Vec<Line<'_>> {
        lines.iter().map(|line| tokens::of(line)).collect()
    }
    let lexed =
        Vec::from_iter(hunks.iter().map(|hunk| (hunk, lex(&hunk.removed), lex(&hunk.added))));
    let mut renames = Renames::default();
    for (_, removed, added) in &lexed {
        renames.extend(declared(&added.concat(), &removed.concat()));
        for (at, new) in added.iter().enumerate().filter(|(_, new)| !removed.contains(new)) {
            let near = removed.iter().skip(at.saturating_sub(NEAREST / 2)).take(NEAREST);
            renames
                .extend(near.filter(|old| !added.contains(old)).flat_map(|old| declared(new, old)));
        }
    }
    let is_same = |new: &[&str], old: &[&str]| {
        new.len() == old.len()
            && new.iter().zip(old).all(|(&new, &old)| new == old || renames.contains(&(new, old)))
    };

    // Each removed line accounts for one added line, wherever that is.
    let renamed = HashSet::from_iter(renames.iter().flat_map(|&(new, old)| [new, old]));
    let outline = |line: &Line<'_>| {
        Vec::from_iter(line.iter().map(|&it| if renamed.contains(it) { "" } else { it })).join(" ")
    };
    let edited = Vec::from_iter(
        lexed.iter().filter(|(_, removed, added)| !is_same(&added.concat(), &removed.concat())),
    );
    let mut gone = HashMap::<_, Vec<&Line<'_>>>::default();
    for line in edited.iter().flat_map(|(_, removed, _)| removed) {
        gone.entry(outline(line)).or_default().push(line);
    }
    let mut new = Vec::new();
    for (hunk, _, added) in edited {
        for (number, line) in (hunk.start..).zip(added) {
            let alike = gone.entry(outline(line)).or_default();
            match alike.iter().position(|old| is_same(line, old)) {
                Some(old) => _ = alike.swap_remove(old),
                None => new.push((hunk.file.as_str(), number)),
            }
        }
    }
    new
}

/// The names that two lines declare differently, if they differ in nothing but names.
fn declared<'a>(new: &[&'a str], old: &[&'a str]) -> Vec<(&'a str, &'a str)> {
    let is_alike =
        |(new, old): (&&str, &&str)| new == old || tokens::is_name(new) && tokens::is_name(old);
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
