//! Test code that no manifest declares, as in C and C++.
//!
//! A folder of tests is taken at its word. A file's name is not, since `hit_test.c` may be the product:
//! it must also be where a stack starts. And whatever calls GoogleTest is a test.

use std::path::Path;

use foldhash::HashSet;

use super::frames::Judged;
use crate::model::FrameId;

const FOLDERS: [&str; 6] = ["test", "tests", "bench", "benches", "benchmark", "benchmarks"];
const WORDS: [&str; 5] = ["test", "tests", "unittest", "bench", "benchmark"];

fn is_in_test_folder(file: &str) -> bool {
    Path::new(file)
        .parent()
        .into_iter()
        .flatten()
        .any(|folder| FOLDERS.iter().any(|it| folder == *it))
}

/// `list_test.c`, `test-list.c` or `tests.c`.
fn has_test_name(file: &str) -> bool {
    let name = file.rsplit('/').next().and_then(|name| name.split('.').next()).unwrap_or_default();
    let mut words = name.split(['_', '-']);
    [words.next(), words.next_back()].into_iter().flatten().any(|word| WORDS.contains(&word))
}

/// For a file that is in no stack, of which only the path is known.
pub fn is_named_for_tests(file: &str) -> bool {
    is_in_test_folder(file) || has_test_name(file)
}

/// `stacks` are innermost first.
pub fn mark_tests<'a>(frames: &mut [Judged], stacks: impl Iterator<Item = &'a [FrameId]>) {
    let parsed = Vec::from_iter(frames.iter().map(Judged::frame));
    let own_file = |at: usize| {
        parsed[at].file.filter(|_| frames[at].source.is_some() && !frames[at].is_cargos)
    };
    let has_googletest = parsed.iter().any(|it| it.function.starts_with("testing::internal::"));
    let is_googletest = Vec::from_iter(
        parsed.iter().map(|it| has_googletest && it.function.starts_with("testing::")),
    );
    let (mut files, mut is_test) = (HashSet::default(), is_googletest.clone());
    for stack in stacks {
        let outermost = stack.iter().rev().find_map(|id| own_file(id.index()));
        files.extend(outermost.filter(|file| has_test_name(file)));
        for pair in stack.windows(2).filter(|pair| is_googletest[pair[0].index()]) {
            is_test[pair[1].index()] = true;
            files.extend(own_file(pair[1].index()));
        }
    }
    for (at, is_test) in is_test.iter_mut().enumerate() {
        let is_body = parsed[at].function.contains("_Test::TestBody");
        *is_test |=
            is_body || own_file(at).is_some_and(|it| is_in_test_folder(it) || files.contains(it));
    }
    frames.iter_mut().zip(is_test).for_each(|(frame, is_test)| frame.is_test |= is_test);
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The functions that are test code, given stacks of own frames.
    fn tests_among(stacks: &[&str]) -> Vec<String> {
        let mut frames = Vec::new();
        let mut add = |text: &str| {
            frames.push(Judged {
                text: text.into(),
                source: text.contains('(').then(Default::default),
                ..Judged::default()
            });
            FrameId(frames.len() as u32 - 1)
        };
        let stacks =
            Vec::from_iter(stacks.iter().map(|it| Vec::from_iter(it.split(" -> ").map(&mut add))));
        mark_tests(&mut frames, stacks.iter().map(Vec::as_slice));
        frames.iter().filter(|it| it.is_test).map(|it| it.frame().function.to_owned()).collect()
    }

    #[test]
    fn a_folder_of_tests_or_benchmarks_is_test_code() {
        let stack = "put (db/db.cc:1) -> fill (benchmarks/db.cc:2) -> run (lib/test/all.c:3) -> main (latest/x.c:4)";
        assert_eq!(tests_among(&[stack]), ["fill", "run"]);
    }

    #[test]
    fn a_file_with_a_tests_name_is_one_only_if_a_stack_starts_in_it() {
        let stacks = [
            "add (list.c:1) -> fixture (list_test.c:2) -> main (list_test.c:3)",
            "hit (hit_test.c:1) -> click (ui.c:2) -> main (app.c:3)",
            "run (contest.c:1)",
        ];
        assert_eq!(tests_among(&stacks), ["fixture", "main"]);
    }

    #[test]
    fn googletest_and_the_files_that_call_it_are_test_code() {
        let stacks = [
            "testing::internal::Format -> check (db/cases.cc:1) -> testing::Test::Run -> main",
            "put (db/db.cc:1) -> aid (db/cases.cc:9)",
        ];
        assert_eq!(
            tests_among(&stacks),
            ["testing::internal::Format", "check", "testing::Test::Run", "main", "aid"]
        );
        assert!(
            tests_among(&["testing::Probe::add (src/probe.cc:1) -> main (src/main.cc:1)"])
                .is_empty()
        );
    }
}
