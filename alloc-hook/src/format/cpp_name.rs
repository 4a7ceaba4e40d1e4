//! A C++ function's qualified name, without its parameters and template arguments.

use cpp_demangle::{DemangleOptions, Symbol};

/// Stands for a lambda, whose number changes as others are added. A site's identity leaves it out.
pub const LAMBDA: &str = "{lambda}";

/// Longer ones stand before those that they start with.
const OPERATORS: &str = "<=> <<= >>= ->* () [] << >> <= >= -> < >";

pub fn demangle(symbol: &str) -> Option<String> {
    let options = DemangleOptions::new().no_params().no_return_type();
    let name = plain(&Symbol::new(symbol).ok()?.demangle_with_options(&options).ok()?);
    let is_nothrow = name.starts_with("operator new") && symbol.contains("nothrow_t");
    (!name.is_empty()).then(|| if is_nothrow { name + " nothrow" } else { name })
}

/// The types between a function's parentheses.
pub fn parameters(symbol: &str) -> Option<String> {
    let (symbol, options) = (Symbol::new(symbol).ok()?, DemangleOptions::new().no_return_type());
    let [whole, name] =
        [options, options.no_params()].map(|it| symbol.demangle_with_options(&it).ok());
    Some(whole?.strip_prefix(&name?)?.strip_prefix('(')?.rsplit_once(')')?.0.to_owned())
}

/// Takes out all that is in brackets. An anonymous namespace goes with it.
pub fn plain(mut name: &str) -> String {
    let (mut parts, mut part, mut depth) = (Vec::new(), String::new(), 0_u32);
    while let Some(next) = name.chars().next() {
        let mut length = next.len_utf8();
        let operator = name.strip_prefix("operator").and_then(|rest| {
            let mut signs =
                [" new[]", " delete[]", " new []"].into_iter().chain(OPERATORS.split(' '));
            signs.find(|sign| rest.starts_with(sign))
        });
        match (operator, next) {
            (Some(sign), _) if part.is_empty() || depth > 0 => {
                length = "operator".len() + sign.len();
                part += if depth == 0 { &name[..length] } else { "" };
            }
            _ if depth == 0 && name.starts_with("::") => {
                length = 2;
                parts.push(std::mem::take(&mut part));
            }
            (_, '<' | '(' | '[' | '{') => {
                let is_lambda = name[1..].starts_with("lambda") && depth == 0 && part.is_empty();
                part += if is_lambda { LAMBDA } else { "" };
                depth += 1;
            }
            (_, '>' | ')' | ']' | '}') if depth > 0 => depth -= 1,
            _ if depth == 0 => part.push(next),
            _ => {}
        }
        name = &name[length..];
    }
    parts.push(part);
    let mut kept: Vec<&str> = Vec::new();
    for part in &parts {
        match part.trim_end_matches([' ', '&']).trim_end_matches(" const") {
            _ if part.starts_with("operator&") => kept.push(part.trim_end_matches(" const").trim()),
            // The last two are the inline namespaces of libstdc++ and libc++.
            "" | "__cxx11" | "__1" => {}
            "operator()" | "_FUN" | "__invoke" if kept.last() == Some(&LAMBDA) => {}
            // Clang numbers the lambdas of a function that is local to its file.
            part if part.starts_with("$_") => kept.push(LAMBDA),
            part => kept.push(part),
        }
    }
    kept.join("::")
}
