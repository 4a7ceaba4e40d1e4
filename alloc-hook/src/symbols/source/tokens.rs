//! Rust source as a tree of tokens that know their lines.

use std::ops::RangeInclusive;

use rustc_lexer::TokenKind;

pub enum Form<'a> {
    /// A name or a keyword, without `r#`.
    Word(&'a str),
    Literal(&'a str),
    Mark(char),
    /// With its opening bracket.
    Group(char, Vec<Token<'a>>),
}

pub struct Token<'a> {
    pub form: Form<'a>,
    pub lines: RangeInclusive<u32>,
}

impl Token<'_> {
    pub fn is(&self, mark: char) -> bool {
        matches!(self.form, Form::Mark(found) if found == mark)
    }

    pub fn is_one_of(&self, words: &[&str]) -> bool {
        matches!(self.form, Form::Word(word) if words.contains(&word))
    }
}

/// Groups nested deeper than this are not source that anyone wrote, and readers recurse.
const DEEPEST: usize = 256;

/// `None` if the brackets do not pair up.
pub fn of(mut text: &str) -> Option<Vec<Token<'_>>> {
    let (mut tokens, mut open, mut line) = (Vec::new(), Vec::new(), 1);
    for token in rustc_lexer::tokenize(text) {
        let (source, mark, mut first_line) = (&text[..token.len], text.chars().next()?, line);
        text = &text[token.len..];
        line += source.matches('\n').count() as u32;
        let form = match token.kind {
            TokenKind::Whitespace | TokenKind::LineComment | TokenKind::BlockComment { .. } => {
                continue;
            }
            TokenKind::Ident | TokenKind::RawIdent => Form::Word(source.trim_start_matches("r#")),
            TokenKind::Literal { .. } => Form::Literal(source),
            TokenKind::OpenParen | TokenKind::OpenBrace | TokenKind::OpenBracket => {
                (open.len() < DEEPEST)
                    .then(|| open.push((mark, line, std::mem::take(&mut tokens))))?;
                continue;
            }
            TokenKind::CloseParen | TokenKind::CloseBrace | TokenKind::CloseBracket => {
                let (bracket, start, outer) = open.pop()?;
                first_line = start;
                Form::Group(bracket, std::mem::replace(&mut tokens, outer))
            }
            _ => Form::Mark(mark),
        };
        tokens.push(Token { form, lines: first_line..=line });
    }
    open.is_empty().then_some(tokens)
}
