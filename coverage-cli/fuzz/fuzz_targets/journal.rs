//! Any bytes give rows that say whether the process finished, each on one line.

#![no_main]

use retry_coverage::format::journal::Journal;
use retry_coverage::format::row::{self, Status};
use retry_coverage::symbols::{self, Means, Symbols};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(mut journal) = Journal::parse(bytes) else { return };
    // No file lies under /dev/null, so the input cannot make us open one.
    journal.modules.iter_mut().for_each(|module| module.path.insert_str(0, "/dev/null/"));
    let symbols = Symbols::of(std::slice::from_ref(&journal), &[], &Means::default(), |_, _| ());
    let rows = symbols::rows(&journal, &symbols, None);
    assert_eq!(rows.last().unwrap().status == Ok(Status::Finished), journal.finished);
    let mut text = Vec::new();
    let mut out = row::Writer::new(&mut text, row::Column::ALL);
    rows.iter().for_each(|row| out.write(row).unwrap());
    drop(out);
    assert_eq!(text.iter().filter(|byte| byte.is_ascii_control()).count(), rows.len());
});
