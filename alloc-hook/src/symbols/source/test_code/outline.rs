//! One source file's test items and `mod` items, read from its tokens.

use std::fs;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use crate::symbols::source::tokens::Form::{Group, Literal, Word};
use crate::symbols::source::tokens::{self, Token};

/// A `mod name;` item, or a file that `include!` names.
pub struct Module {
    pub name: String,
    /// The inline modules around it, as folders.
    pub inside: PathBuf,
    /// From `#[path = "…"]`.
    pub path: Option<String>,
    pub line: u32,
}

#[derive(Default)]
pub struct Outline {
    test_lines: Vec<RangeInclusive<u32>>,
    pub modules: Vec<Module>,
}

impl Outline {
    /// Empty for a file that is missing or is not Rust.
    pub fn of_file(file: &Path) -> Self {
        let mut outline = Self::default();
        let text = file.is_file().then(|| fs::read_to_string(file).ok()).flatten();
        let text = text.filter(|text| {
            text.contains("test")
                || text.contains("mod")
                || text.contains("bench")
                || text.contains("include!")
        });
        if let Some(tokens) = text.as_deref().and_then(tokens::of) {
            outline.read(&tokens, Path::new(""), 0..=u32::MAX);
        }
        outline
    }

    pub fn is_test_line(&self, line: u32) -> bool {
        self.test_lines.iter().any(|lines| lines.contains(&line))
    }

    /// `lines` are those of the block or file that holds the tokens.
    fn read(&mut self, tokens: &[Token<'_>], inside: &Path, lines: RangeInclusive<u32>) {
        let (mut path, mut other_paths) = (None, Vec::new());
        for at in 0..tokens.len() {
            match &tokens[at..] {
                [hash, bang, Token { form: Group(_, attribute), .. }, ..]
                    if hash.is('#') && bang.is('!') =>
                {
                    self.test_lines.extend(is_for_tests(attribute).then(|| lines.clone()));
                }
                [hash, Token { form: Group(_, attribute), .. }, item @ ..] if hash.is('#') => {
                    path = path_in(attribute).or(path);
                    other_paths.extend(conditional_paths(attribute));
                    if is_for_tests(attribute) {
                        let end = last_token(item).unwrap_or(hash);
                        self.test_lines.push(*hash.lines.start()..=*end.lines.end());
                    }
                }
                [Token { form: Word("mod"), .. }, Token { form: Word(name), lines }, end, ..]
                    if end.is(';') =>
                {
                    let paths = other_paths.drain(..).map(Some).chain([path.take()]);
                    self.modules.extend(paths.map(|path| Module {
                        name: (*name).to_owned(),
                        inside: inside.into(),
                        path: path.map(str::to_owned),
                        line: *lines.start(),
                    }));
                }
                [
                    Token { form: Word("include"), lines },
                    bang,
                    Token { form: Group(_, file), .. },
                    ..,
                ] if bang.is('!') => {
                    self.modules.extend(text_of(file).map(|path| Module {
                        name: String::new(),
                        inside: PathBuf::new(),
                        path: Some(path.to_owned()),
                        line: *lines.start(),
                    }));
                }
                [Token { form: Group('(' | '{', group), lines }, ..] => {
                    let inside = match &tokens[..at] {
                        [.., Token { form: Word("mod"), .. }, Token { form: Word(name), .. }] => {
                            &inside.join(path.take().unwrap_or(name))
                        }
                        _ => inside,
                    };
                    self.read(group, inside, lines.clone());
                }
                _ => {}
            }
        }
    }
}

fn text_of<'a>(literal: &[Token<'a>]) -> Option<&'a str> {
    let [Token { form: Literal(text), .. }, ..] = literal else { return None };
    text.split('"').nth(1)
}

fn path_in<'a>(attribute: &[Token<'a>]) -> Option<&'a str> {
    let [Token { form: Word("path"), .. }, _, path @ ..] = attribute else { return None };
    text_of(path)
}

/// Those in a `cfg_attr` that may hold outside tests.
fn conditional_paths<'a>(attribute: &[Token<'a>]) -> Vec<&'a str> {
    let [Token { form: Word("cfg_attr"), .. }, Token { form: Group(_, list), .. }] = attribute
    else {
        return Vec::new();
    };
    let mut parts = list.split(|token| token.is(','));
    let is_product = parts.next().is_some_and(|condition| !holds_only_in_tests(condition));
    parts.filter(|_| is_product).filter_map(path_in).collect()
}

/// True for `test`, `tokio::test(…)`, `bench`, and a `cfg` that holds only in tests.
fn is_for_tests(attribute: &[Token<'_>]) -> bool {
    match attribute {
        [Token { form: Word("cfg"), .. }, Token { form: Group(_, condition), .. }] => {
            holds_only_in_tests(condition)
        }
        [.., name, Token { form: Group(..), .. }] | [.., name] => {
            name.is_one_of(&["test", "bench"])
        }
        [] => false,
    }
}

fn holds_only_in_tests(condition: &[Token<'_>]) -> bool {
    match condition {
        [name] => name.is_one_of(&["test", "doctest"]),
        [Token { form: Word(name), .. }, Token { form: Group(_, list), .. }] => {
            let mut parts = list.split(|token| token.is(',')).filter(|part| !part.is_empty());
            *name == "all" && parts.any(holds_only_in_tests)
                || *name == "any" && parts.all(holds_only_in_tests)
        }
        _ => false,
    }
}

/// The end of the item, statement, field or match arm that these tokens start with.
fn last_token<'a, 'b>(tokens: &'a [Token<'b>]) -> Option<&'a Token<'b>> {
    let is_block = |token: &Token<'_>| matches!(token.form, Group('{', _));
    let mut head = tokens.iter().take_while(|it| !is_block(it) && !it.is(',') && !it.is(';'));
    let keyword =
        head.find(|it| it.is_one_of(&["fn", "impl", "trait", "let"]) || it.is('=') || it.is(':'));
    let end = match keyword {
        // Their generic parameters and bounds have commas.
        Some(word) if word.is_one_of(&["fn", "impl", "trait"]) => {
            tokens.iter().find(|it| is_block(it) || it.is(';'))
        }
        Some(word) if word.is_one_of(&["let"]) => tokens.iter().find(|it| it.is(';')),
        _ => tokens.iter().find(|it| is_block(it) || it.is(';') || it.is(',')),
    };
    end.or(tokens.last())
}
