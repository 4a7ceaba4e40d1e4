//! The words, statements and blocks of a source file.
//!
//! Rust's lexer is close enough for C, C++ and the JVM's languages. Brackets need not pair up, as
//! they may not around an `#if`.

use std::ops::{Range, RangeInclusive};

use rustc_lexer::{LiteralKind, TokenKind};

use crate::site_name::Language;

/// Stands for any string. Its text changes no allocation that is worth a gate.
const STRING: &str = "\"";

#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub text: &'a str,
    pub line: u32,
}

/// What stands between a pair of braces.
pub struct Block {
    /// The places of the tokens that lead up to it, as in `fn sort(rows: usize)`.
    header: Range<usize>,
    pub lines: RangeInclusive<u32>,
    parent: Option<usize>,
}

pub struct Syntax<'a> {
    language: Language,
    /// Without spaces and comments.
    pub tokens: Vec<Token<'a>>,
    /// Outer blocks come before those inside them.
    pub blocks: Vec<Block>,
    /// The places of each statement that ends in `;`, with any blocks inside it.
    statements: Vec<Range<usize>>,
}

pub fn is_name(token: &str) -> bool {
    token.starts_with(|c: char| c.is_alphabetic() || c == '_')
}

fn tokens(text: &str, language: Language) -> Vec<Token<'_>> {
    let (mut tokens, mut start, mut line) = (Vec::<Token<'_>>::new(), 0, 1);
    while start < text.len() {
        let mut token = rustc_lexer::first_token(&text[start..]);
        // Only Rust's comments nest.
        if let Some(comment) =
            text[start..].strip_prefix("/*").filter(|_| language != Language::Rust)
        {
            token.len = comment.find("*/").map_or(text.len() - start, |end| end + 4);
        }
        use LiteralKind::{ByteStr, RawByteStr, RawStr, Str};
        let source = &text[start..start + token.len];
        match (token.kind, tokens.last_mut()) {
            (
                TokenKind::Whitespace | TokenKind::LineComment | TokenKind::BlockComment { .. },
                _,
            ) => {}
            (
                TokenKind::Literal {
                    kind: Str { .. } | RawStr { .. } | ByteStr { .. } | RawByteStr { .. },
                    ..
                },
                _,
            ) => {
                tokens.push(Token { text: STRING, line });
            }
            (TokenKind::Colon, Some(last)) if last.text == ":" && text[..start].ends_with(':') => {
                last.text = "::"
            }
            _ => tokens.push(Token { text: source, line }),
        }
        start += token.len;
        line += source.matches('\n').count() as u32;
    }
    tokens
}

impl<'a> Syntax<'a> {
    pub fn of(file: &str, text: &'a str) -> Self {
        let language = Language::of(Some(file));
        let (tokens, mut blocks, mut statements) =
            (tokens(text, language), Vec::<Block>::new(), Vec::new());
        // For each open bracket: its block if it is a brace, and where the statement around it began.
        let (mut open, mut start) = (Vec::<(Option<usize>, usize)>::new(), 0);
        for (at, &Token { text, line }) in tokens.iter().enumerate() {
            match text {
                "{" => {
                    let parent = open.last().and_then(|(block, _)| *block);
                    open.push((Some(blocks.len()), start));
                    blocks.push(Block { header: start..at, lines: line..=u32::MAX, parent });
                    start = at + 1;
                }
                "(" | "[" => open.push((None, start)),
                "}" | ")" | "]" => {
                    let Some((block, outer)) = open.pop() else { continue };
                    let Some(block) = block.map(|block| &mut blocks[block]) else {
                        start = outer;
                        continue;
                    };
                    block.lines = *block.lines.start()..=line;
                    let goes_on = tokens
                        .get(at + 1)
                        .is_some_and(|next| [";", ".", "?", "else"].contains(&next.text));
                    start = if goes_on { outer } else { at + 1 };
                }
                ";" if open.last().is_none_or(|(block, _)| block.is_some()) => {
                    statements.push(start..at + 1);
                    start = at + 1;
                }
                _ => {}
            }
        }
        Self { language, tokens, blocks, statements }
    }

    /// The name that follows `keyword` in a block's header, as for `fn` or `macro_rules`.
    pub fn named_by(&self, keyword: &str, block: &Block) -> Option<&'a str> {
        let words = self.tokens[block.header.clone()].iter().map(|token| token.text);
        words
            .skip_while(|&word| word != keyword)
            .skip(1)
            .find(|&word| word != "!")
            .filter(|word| is_name(word))
    }

    /// The name of the innermost `fn` or `macro_rules` around a line.
    pub fn around(&self, keyword: &str, line: u32) -> Option<&'a str> {
        let mut blocks = self.blocks.iter().rev().filter(|block| block.lines.contains(&line));
        blocks.find_map(|block| self.named_by(keyword, block))
    }

    fn header_has(&self, block: &Block, word: &str) -> bool {
        self.tokens[block.header.clone()].iter().any(|it| it.text == word)
    }

    /// For each `fn` of a name that is no test, the `impl` or `trait` that it is in.
    fn owners_of(&self, name: &str) -> impl Iterator<Item = Option<&Block>> {
        let is_it = move |it: &&Block| {
            self.named_by("fn", it) == Some(name) && !self.header_has(it, "test")
        };
        let is_owner = |it: &&Block| self.header_has(it, "impl") || self.header_has(it, "trait");
        self.blocks
            .iter()
            .filter(is_it)
            .map(move |it| Some(&self.blocks[it.parent?]).filter(is_owner))
    }

    pub fn has_method(&self, owner: &str, name: &str) -> bool {
        self.owners_of(name).flatten().any(|outer| self.header_has(outer, owner))
    }

    /// Outside Rust, a call is as good a sign of it as its definition.
    pub fn has_function(&self, name: &str) -> bool {
        match self.language {
            Language::Rust => self.owners_of(name).any(|owner| owner.is_none()),
            _ => self.tokens.windows(2).any(|it| [it[0].text, it[1].text] == [name, "("]),
        }
    }

    /// Each use of a macro: its name and line.
    pub fn macro_calls(&self) -> impl Iterator<Item = Token<'a>> {
        let is_call = |it: &&[Token<'_>]| {
            is_name(it[0].text) && it[1].text == "!" && ["(", "[", "{"].contains(&it[2].text)
        };
        self.tokens.windows(3).filter(is_call).map(|it| it[0])
    }

    /// The innermost statement at a line.
    pub fn statement_at(&self, line: u32) -> Option<&[Token<'a>]> {
        let holds = |it: &&Range<usize>| {
            (self.tokens[it.start].line..=self.tokens[it.end - 1].line).contains(&line)
        };
        Some(&self.tokens[self.statements.iter().find(holds)?.clone()])
    }
}

/// The words that lie outside all brackets.
pub fn outermost<'a>(tokens: &[Token<'a>]) -> Vec<&'a str> {
    let mut depth = 0;
    let is_outside = |word: &&str| {
        let step = i32::from(matches!(*word, "(" | "[" | "{"))
            - i32::from(matches!(*word, ")" | "]" | "}"));
        depth += step;
        depth == 0 && step == 0
    };
    tokens.iter().map(|token| token.text).filter(is_outside).collect()
}

/// Without the commas and braces that a formatter adds and removes.
pub fn words<'a>(tokens: &[Token<'a>]) -> Vec<&'a str> {
    tokens.iter().map(|token| token.text).filter(|text| !matches!(*text, "," | "{" | "}")).collect()
}

pub fn by_line<'t, 'a>(tokens: &'t [Token<'a>]) -> impl Iterator<Item = &'t [Token<'a>]> {
    tokens.chunk_by(|a, b| a.line == b.line)
}
