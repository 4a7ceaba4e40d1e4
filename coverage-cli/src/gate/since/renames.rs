//! The names that a change has replaced.
//!
//! `rows.len()` and `rows.to_vec()` differ in one name, and so do the two sides of a rename. So a
//! name counts as renamed only if the change replaces it where it is declared.

use crate::project::tokens::{Token, by_line, is_name, words};
use crate::site_name::Language;

/// How many removed lines of a hunk an added one is compared with.
const NEAREST: usize = 40;

/// Each name that a hunk declares differently, with its old one.
pub fn renamed<'a>(
    added: &[Token<'a>],
    removed: &[Token<'a>],
    language: Language,
) -> Vec<(&'a str, &'a str)> {
    let declared = |new: &[&'a str], old: &[&'a str]| {
        let is_alike = |(new, old): (&&str, &&str)| new == old || is_name(new) && is_name(old);
        let has_same_shape = new.len() == old.len() && new.iter().zip(old).all(is_alike);
        let declares = if language == Language::Rust { declares_in_rust } else { declares_in_c };
        let places = (0..new.len()).filter(|&at| has_same_shape && new[at] != old[at]);
        let places =
            places.filter(|&at| [new, old].iter().all(|it| declares(&it[..at], &it[at + 1..])));
        Vec::from_iter(places.map(|at| (new[at], old[at])))
    };
    let mut found = declared(&words(added), &words(removed));
    let [added, removed] =
        [added, removed].map(|tokens| Vec::from_iter(by_line(tokens).map(words)));
    for (at, new) in added.iter().enumerate().filter(|(_, new)| !removed.contains(new)) {
        let near = removed.iter().skip(at.saturating_sub(NEAREST / 2)).take(NEAREST);
        found.extend(near.filter(|old| !added.contains(old)).flat_map(|old| declared(new, old)));
    }
    found
}

/// Whether the name between these words is being declared.
fn declares_in_rust(before: &[&str], after: &[&str]) -> bool {
    let statement = before.rsplit(|&word| word == ";").next().unwrap_or_default();
    let pattern_mark = statement.iter().rfind(|word| ["let", "for", "=", ":", "in"].contains(word));
    let is_in_bars =
        statement.iter().filter(|&&word| word == "|").count() % 2 == 1 && after.contains(&"|");
    match before {
        [.., "&" | "*", "mut" | "const"] => false,
        [
            ..,
            "fn" | "struct" | "enum" | "union" | "type" | "trait" | "mod" | "const" | "static",
        ] => true,
        // A parameter or a field, a variable, a closure's parameter, or an import.
        _ => {
            after.first() == Some(&":")
                || pattern_mark == Some(&"let")
                || pattern_mark == Some(&"for") && after.contains(&"in")
                || is_in_bars
                || statement.contains(&"use")
        }
    }
}

/// The same for C, C++ and Java, where a type stands before the name. `a * b` may be a product.
fn declares_in_c(before: &[&str], after: &[&str]) -> bool {
    match before {
        [.., "struct" | "enum" | "union" | "class"] => after.is_empty(),
        [.., "return" | "new" | "sizeof" | "case" | "else" | "const" | "static" | "unsigned"] => {
            false
        }
        [.., "char" | "void", "*"] => true,
        [.., kind] => is_name(kind),
        [] => false,
    }
}
