//! A line of source as the words and marks that matter to what it does.

/// Stands for any string. Its text changes no allocation that is worth a gate.
const STRING: &str = "\"";

/// Without spaces and comments, and without the commas and braces that a formatter adds and removes.
pub fn of(mut line: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = line.chars().next().filter(|_| !line.starts_with("//")) {
        let length = match first {
            '"' => string_length(line),
            '\'' if line.starts_with("'\"'") => 3,
            _ if is_in_word(first) => line.find(|c| !is_in_word(c)).unwrap_or(line.len()),
            _ if line.starts_with("::") => 2,
            _ => first.len_utf8(),
        };
        match first {
            '"' => tokens.push(STRING),
            ',' | '{' | '}' => {}
            _ if first.is_whitespace() => {}
            _ => tokens.push(&line[..length]),
        }
        line = &line[length..];
    }
    tokens
}

pub fn is_name(token: &str) -> bool {
    token.starts_with(|c: char| c.is_alphabetic() || c == '_')
}

fn is_in_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// A string that goes on in the next line takes the rest of this one.
fn string_length(line: &str) -> usize {
    let mut is_escaped = true;
    let is_end = |c| {
        !std::mem::replace(&mut is_escaped, false) && {
            is_escaped = c == '\\';
            c == '"'
        }
    };
    line.find(is_end).map_or(line.len(), |end| end + 1)
}
