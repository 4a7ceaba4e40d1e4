//! The part of a site's name that comes from the header of its `impl`.

use retry_coverage::format::frame::split_outside_brackets;

/// Whether an `impl` header, such as `Col<i32>` or `<Out as From<u8>>`, says more than
/// a canonical name keeps.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_concrete_types_are_a_part_of_a_name() {
        assert!(
            ["Col<i32>", "<Out as From<u8>>", "<(u8, _) as Op>"].into_iter().all(has_arguments)
        );
        assert!(!["Col", "Col<_, _>", "<[_] as Op>"].into_iter().any(has_arguments));
    }

    #[test]
    fn a_name_takes_the_arguments_and_keeps_its_modules() {
        assert_eq!(with_arguments("db::Col::get", "Col<i32>"), "db::Col<i32>::get");
        assert_eq!(
            with_arguments("<db::Out as core::convert::From>::from", "<Out as From<u8>>"),
            "<db::Out as core::convert::From<u8>>::from"
        );
        assert_eq!(with_arguments("get", "Col<i32>"), "Col<i32>::get");
    }
}
