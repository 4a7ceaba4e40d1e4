//! Any bytes give rows that say whether the process finished, each on one line.

#![no_main]

use retry_coverage::data::journal::Journal;
use retry_coverage::data::journal_rows;
use retry_coverage::data::row::Status;
use retry_coverage::data::symbols::Symbols;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(mut journal) = Journal::parse(bytes) else { return };
    // No file lies under /dev/null, so the input cannot make us open one.
    journal.modules.iter_mut().for_each(|module| module.path.insert_str(0, "/dev/null/"));
    let symbols = Symbols::of(std::slice::from_ref(&journal), &[], |_, _| ());
    let rows = journal_rows::rows(&journal, &symbols);
    assert_eq!(rows.last().unwrap().status == Ok(Status::Finished), journal.finished);
    let mut text = Vec::new();
    rows.iter().for_each(|row| row.write(&mut text).unwrap());
    assert_eq!(text.iter().filter(|byte| byte.is_ascii_control()).count(), rows.len());
});
