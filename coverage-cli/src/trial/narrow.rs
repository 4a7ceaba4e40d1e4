//! Narrowing a test command to one test.

use std::ffi::OsString;
use std::path::Path;

/// libtest's and nextest's options that take their value as the next word.
const WITH_VALUE: [&str; 6] =
    ["--skip", "--test-threads", "--color", "--format", "--logfile", "-Z"];

/// `None` unless the command is `cargo test` or `cargo nextest run`.
pub fn only(command: &[OsString], test: &str) -> Option<Vec<OsString>> {
    let (cargo, harness) =
        command.split_at(command.iter().position(|word| word == "--").unwrap_or(command.len()));
    let is_option = |word: &OsString| word.as_encoded_bytes().starts_with(b"-");
    let mut verbs = cargo[1..]
        .iter()
        .filter(|word| !is_option(word) && !word.as_encoded_bytes().starts_with(b"+"));
    let is_runner = matches!(verbs.next()?.to_str()?, "test" | "t" | "nextest");
    (is_runner && Path::new(&cargo[0]).file_stem()? == "cargo").then_some(())?;

    // Filters add up, so the user's own go, and the options stay.
    let mut words = [cargo, &["--".into(), "--exact".into(), test.into()]].concat();
    let options = harness.windows(2).filter(|pair| {
        is_option(&pair[1]) && pair[1] != "--exact"
            || WITH_VALUE.iter().any(|option| pair[0] == *option)
    });
    words.extend(options.map(|pair| pair[1].clone()));
    Some(words)
}
