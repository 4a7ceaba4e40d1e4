//! Which `impl` block a line of the workspace is written in.
//!
//! A symbol cannot always tell `impl Op for Col<i32>` from an instance of `impl<T> Op for Col<T>`,
//! and an inlined function has no symbol. The source can.

use std::cell::RefCell;
use std::fs;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use foldhash::HashMap;

use super::paths::Place;
use super::tokens::Form::{Group, Literal, Mark, Word};
use super::tokens::{self, Token};

/// Each block's lines and header, outer blocks first.
type Blocks = Vec<(RangeInclusive<u32>, String)>;

/// Reads each file once.
#[derive(Default)]
pub struct Impls(RefCell<HashMap<PathBuf, Blocks>>);

impl Impls {
    /// The block's header, as in `Col<i32>` or `<Out as From<Vec<_>>>`, with `_` for each generic
    /// or macro parameter.
    pub fn header(&self, place: &Place, line: u32) -> Option<String> {
        let file = &place.source.as_ref()?.file;
        (file.extension()? == "rs").then_some(())?;
        let mut known = self.0.borrow_mut();
        let blocks = known.entry(file.clone()).or_insert_with(|| {
            let text = file.is_file().then(|| fs::read_to_string(file).ok()).flatten();
            let mut blocks = Vec::new();
            read(&text.as_deref().and_then(tokens::of).unwrap_or_default(), &mut blocks);
            blocks
        });
        Some(blocks.iter().rfind(|(lines, _)| lines.contains(&line))?.1.clone())
    }
}

fn read(tokens: &[Token<'_>], blocks: &mut Blocks) {
    let may_precede_item = |token: &Token<'_>| {
        matches!(token.form, Group('{' | '[', _) | Mark(';' | '*') | Word("unsafe" | "default"))
    };
    let mut start = None;
    for (at, token) in tokens.iter().enumerate() {
        match &token.form {
            Word("impl") if tokens[..at].last().is_none_or(may_precede_item) => {
                start = Some(at + 1)
            }
            Group(bracket, inside) => {
                let found = start.take_if(|_| *bracket == '{');
                blocks.extend(found.map(|start| (token.lines.clone(), header(&tokens[start..at]))));
                read(inside, blocks);
            }
            _ => {}
        }
    }
}

/// Each token's place, if no angle bracket is open after it.
fn outermost<'a>(tokens: &'a [Token<'_>]) -> impl Iterator<Item = usize> + 'a {
    let mut depth = 0;
    (0..tokens.len()).filter(move |&at| {
        let is_arrow = tokens[..at].last().is_some_and(|it| it.is('-'));
        depth += i32::from(tokens[at].is('<')) - i32::from(tokens[at].is('>') && !is_arrow);
        depth == 0
    })
}

/// `tokens` are those between `impl` and its block.
fn header(tokens: &[Token<'_>]) -> String {
    let has_generics = tokens.first().is_some_and(|it| it.is('<'));
    let end = outermost(tokens).next().filter(|_| has_generics);
    let (generics, rest) =
        end.map_or((&[][..], tokens), |end| (&tokens[1..end], &tokens[end + 1..]));
    let is_declared =
        |&at: &usize| generics[..at].last().is_none_or(|it| it.is(',') || it.is_one_of(&["const"]));
    let parameters = Vec::from_iter(
        outermost(generics)
            .filter(is_declared)
            .filter_map(|at| if let Word(name) = generics[at].form { Some(name) } else { None }),
    );
    let find = |word| outermost(rest).find(|&at| rest[at].is_one_of(&[word]));
    let end = find("where").unwrap_or(rest.len());
    let text = |tokens| text(tokens, &parameters).replace(", >", ">").replace("<>", "");
    match find("for").filter(|&at| at < end) {
        Some(at) => format!("<{} as {}>", text(&rest[at + 1..end]), text(&rest[..at])),
        None => text(&rest[..end]),
    }
}

/// A type without its lifetimes.
fn text(tokens: &[Token<'_>], parameters: &[&str]) -> String {
    let mut text = String::new();
    for (at, token) in tokens.iter().enumerate() {
        let follows = |mark| tokens[..at].last().is_some_and(|it| it.is(mark));
        match &token.form {
            Mark('$' | '\'') => {}
            Mark(',') if follows('\'') => {}
            Mark(mark @ (',' | ';')) => text.extend([*mark, ' ']),
            Mark(mark) => text.push(*mark),
            Group(..) if follows('$') => text.push('_'),
            Group(bracket, inside) => {
                let inside = self::text(inside, parameters);
                text +=
                    &if *bracket == '[' { format!("[{inside}]") } else { format!("({inside})") };
            }
            Word(word) | Literal(word) => {
                text.extend(text.ends_with(char::is_alphanumeric).then_some(' '));
                let is_parameter = follows('$') || parameters.contains(word) && !follows(':');
                text += if is_parameter { "_" } else { word };
            }
        }
    }
    text
}
