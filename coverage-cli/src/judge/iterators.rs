//! Allocations that a test only set off, by draining an iterator.
//!
//! The product may return `rows.iter().cloned()`. When a test drains that, none of the product's code
//! is on the stack. So the test is blamed only if its source shows that it built such an iterator.

use retry_coverage::format::frame::{Frame, dependency};
use retry_coverage::format::function::canonical;
use retry_coverage::symbols::iterators::{FOLDER, drains, makes_item};

use super::frames::Judged;
use crate::model::FrameId;

/// `stack` is innermost first.
pub fn is_blame_unknown(frames: &[Judged], stack: &[FrameId]) -> bool {
    let all = || stack.iter().map(|id| &frames[id.index()]);
    let Some(site) = all().position(|it| it.source.is_some() || it.is_test) else { return false };
    let at = |depth: usize| &frames[stack[depth].index()];
    if !at(site).is_test || site == 0 || !drains(at(site - 1).frame()) {
        return false;
    }
    let Some(iterator) = all().take(site).map(Judged::frame).find(|&it| makes_item(it)) else {
        return false;
    };
    let mut tests = all().skip(site).filter(|it| it.is_test);
    let has_built = |test: &Judged| match test.outline.as_ref().zip(test.frame().line) {
        Some((outline, line)) => match iterator.file.and_then(dependency) {
            Some("std") | None => builders(iterator).iter().any(|name| outline.calls(line, name)),
            Some(package) => outline.names_crate(&package.replace('-', "_")),
        },
        None => false,
    };
    !tests.any(has_built)
}

/// The calls that build one of std's iterators. Each is named after its call, and so is an adapter's file.
fn builders(Frame { function, file, .. }: Frame<'_>) -> Vec<String> {
    match file.filter(|file| file.contains(FOLDER)).and_then(|it| it.rsplit('/').next()) {
        // These three share their code.
        Some("map.rs") => ["map", "flat_map", "cloned"].map(String::from).into(),
        Some(name) => vec![name.trim_end_matches(".rs").to_owned()],
        None => {
            let name = canonical(function);
            let on = name
                .split(" as ")
                .next()
                .and_then(|path| path.rsplit("::").next())
                .unwrap_or_default();
            let words = on
                .chars()
                .flat_map(|c| c.is_uppercase().then_some('_').into_iter().chain(c.to_lowercase()));
            vec![String::from_iter(words).trim_start_matches('_').to_owned()]
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::project::Outline;

    const CLONED: &str = "Cloned<I>::next (std-1.95.0/core/src/iter/adapters/cloned.rs:41)";
    const LINES: &str =
        "<std::io::Lines<B> as core::iter::Iterator>::next (std-1.95.0/std/src/io/mod.rs:9)";
    const RECORDS: &str =
        "<csv::Records as core::iter::Iterator>::next (csv-1.4.0/src/reader.rs:9)";
    const PUSH: &str = "Vec<T>::push (std-1.95.0/alloc/src/vec/mod.rs:9)";

    fn is_unknown(inner: &str, body: &str, is_test: bool) -> bool {
        let outline = Outline::parse(&format!("fn it() {{ {body} }}")).map(Arc::new);
        let (text, source) = ("it (src/lib.rs:1)".into(), Some("src/lib.rs".into()));
        let site = Judged { text, source, outline, is_test, is_cargos: true };
        is_blame_unknown(
            &[Judged { text: inner.into(), ..Judged::default() }, site],
            &[0, 1].map(FrameId),
        )
    }

    #[test]
    fn a_test_is_not_blamed_for_an_iterator_that_it_did_not_build() {
        assert!([CLONED, LINES, RECORDS].iter().all(|it| is_unknown(
            it,
            "table.rows().count()",
            true
        )));
    }

    #[test]
    fn a_test_is_blamed_for_its_own_iterator_and_for_its_own_call() {
        assert!(!is_unknown(CLONED, "rows.iter().cloned().count()", true));
        assert!(!is_unknown(LINES, "file.lines().count()", true));
        assert!(!is_unknown(RECORDS, "csv::Reader::new().records().count()", true));
        assert!(!is_unknown(PUSH, "rows.push(1)", true));
    }

    #[test]
    fn the_product_is_blamed_for_whatever_it_drains() {
        assert!(!is_unknown(CLONED, "table.rows().count()", false));
    }
}
