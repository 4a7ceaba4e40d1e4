//! A function's name without what changes between builds: hash, generic arguments, closure
//! numbers and the choice of mangling.

use super::frame::split_outside_brackets;

/// Empty for a closure whose name says nothing of the function around it.
pub fn canonical(function: &str) -> String {
    if !function.contains("::")
        && !function.starts_with(['<', '{'])
        && function.contains(['.', '$'])
    {
        return jvm(function);
    }
    path(function, 0)
}

/// Types nested deeper than this are left as they are, which bounds the recursion.
const DEEPEST: u32 = 8;

fn path(name: &str, depth: u32) -> String {
    let mut parts: Vec<String> = Vec::new();
    let mut rest = Some(name);
    while let Some(text) = rest {
        let (segment, after) = split_outside_brackets(text, "::")
            .map_or((text, None), |(first, after)| (first, Some(after)));
        rest = after;
        let is_hash = segment.len() == 17
            && segment.starts_with('h')
            && segment[1..].bytes().all(|byte| byte.is_ascii_hexdigit());
        match segment.strip_prefix('<').and_then(|inner| inner.strip_suffix('>')) {
            // Legacy mangling names an impl after its module when the type is from another one.
            Some(inner) if inner.starts_with("impl ") => {
                parts = vec![match split_outside_brackets(&inner[5..], " for ") {
                    Some((name, on)) => qualified(on, name, depth),
                    None => type_name(&inner[5..], depth),
                }];
            }
            Some(inner) if parts.is_empty() => {
                parts.push(match split_outside_brackets(inner, " as ") {
                    Some((on, name)) => qualified(on, name, depth),
                    None => type_name(inner, depth),
                })
            }
            Some(_generic_arguments) => {}
            None if is_hash || segment.starts_with('{') => {}
            None if is_cpp_operator(segment) => parts.push(segment.to_owned()),
            None => {
                let end = segment.find(['<', '[']).filter(|&end| end > 0).unwrap_or(segment.len());
                parts.push(segment[..end].to_owned());
            }
        }
    }
    parts.join("::")
}

fn is_cpp_operator(segment: &str) -> bool {
    let sign = segment.strip_prefix("operator");
    sign.is_some_and(|sign| sign.starts_with(' ') || !sign.contains(char::is_alphanumeric))
}

fn qualified(on: &str, name: &str, depth: u32) -> String {
    format!("<{} as {}>", type_name(on, depth), type_name(name, depth))
}

fn type_name(name: &str, depth: u32) -> String {
    if depth > DEEPEST {
        return name.to_owned();
    }
    if let Some(prefix) =
        ["&mut ", "&", "*const ", "*mut ", "dyn "].iter().find(|prefix| name.starts_with(**prefix))
    {
        return format!("{prefix}{}", type_name(&name[prefix.len()..], depth + 1));
    }
    // What such a type is made of are generic arguments in all but spelling.
    match name.as_bytes() {
        [b'[', ..] if split_outside_brackets(&name[1..], ";").is_some() => "[_; _]".into(),
        [b'[', ..] => "[_]".into(),
        [b'(', ..] => "(..)".into(),
        [b'f', b'n', b'(', ..] => "fn(..)".into(),
        _ => path(
            split_outside_brackets(name, "+").map_or(name, |(first, _)| first.trim_end()),
            depth + 1,
        ),
    }
}

/// Scala's `Class$.$anonfun$method$2` and Java's `Class.lambda$method$0` are `Class.method`.
///
/// The JVM makes a class for each lambda, as in `Class$$Lambda$12/0x0000000800c0a000.apply`. Its
/// number and its address change with each run.
fn jvm(function: &str) -> String {
    if let Some((class, rest)) = function.split_once("$$Lambda") {
        return format!("{}$$Lambda.{}", jvm(class), rest.rsplit('.').next().unwrap_or_default());
    }
    let is_name = |part: &&str| {
        !matches!(*part, "anonfun" | "lambda" | "adapted")
            && !part.bytes().all(|byte| byte.is_ascii_digit())
    };
    let plain = |part: &str| match part.contains('$') {
        true => part.split('$').filter(is_name).collect::<Vec<_>>().join("$"),
        false => part.to_owned(),
    };
    function.split('.').map(plain).collect::<Vec<_>>().join(".")
}
