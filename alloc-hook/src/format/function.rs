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

/// Whether an `impl` header, such as `Col<i32>` or `<Out as From<u8>>`, says more than
/// [`canonical`] keeps.
pub fn has_arguments(header: &str) -> bool {
    let (on, name) = sides(header);
    is_compound(on) || !arguments(on).is_empty() || name.is_some_and(|it| !arguments(it).is_empty())
}

/// A canonical name with the arguments of the `impl` header that the function is written under.
pub fn with_arguments(canonical: &str, header: &str) -> String {
    let (written_on, written_trait) = sides(header);
    let Some((first, rest)) = split_outside_brackets(canonical, "::") else {
        return if canonical.is_empty() { String::new() } else { format!("{header}::{canonical}") };
    };
    match (sides(first), written_trait) {
        ((_, Some(name)), Some(written)) if is_compound(written_on) => {
            format!("<{written_on} as {name}{}>::{rest}", arguments(written))
        }
        ((on, Some(name)), Some(written)) => {
            format!("<{on}{} as {name}{}>::{rest}", arguments(written_on), arguments(written))
        }
        _ => {
            let (path, method) = canonical.rsplit_once("::").unwrap_or_default();
            format!("{path}{}::{method}", arguments(written_on))
        }
    }
}

/// `Col<io::Error>::get` for `db::Col<io::Error>::get`, as [`with_arguments`] names an inlined function.
pub fn without_modules(function: &str) -> String {
    let Some((owner, method)) = function.rsplit_once("::") else { return function.to_owned() };
    let last = |path: &str| {
        let (path, arguments) = path.split_at(path.find(['<', '[', '(']).unwrap_or(path.len()));
        format!("{}{arguments}", path.rsplit("::").next().unwrap_or(path))
    };
    match sides(owner) {
        (on, Some(name)) => format!("<{} as {}>::{method}", last(on), last(name)),
        (on, None) => format!("{}::{method}", last(on)),
    }
}

/// The type, and the trait if there is one.
fn sides(header: &str) -> (&str, Option<&str>) {
    let inner = header.strip_prefix('<').and_then(|inner| inner.strip_suffix('>'));
    let both = inner.and_then(|inner| split_outside_brackets(inner, " as "));
    both.map_or((header, None), |(on, name)| (on, Some(name)))
}

/// A slice, an array or a tuple.
fn is_compound(written: &str) -> bool {
    let inner = written.trim_start_matches('&').trim_start_matches("mut");
    inner.starts_with(['[', '(']) && !matches!(inner, "[_]" | "[_; _]")
}

/// Empty if they are all parameters.
fn arguments(written: &str) -> &str {
    let all = written.find('<').map_or("", |at| &written[at..]);
    if all.chars().all(|c| "<_, >".contains(c)) { "" } else { all }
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
