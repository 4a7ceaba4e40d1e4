//! Any bytes are refused, or give a table that is the same once written and read again.

#![no_main]
#![allow(dead_code, unused_imports, reason = "the CLI's modules hold more than the reader")]

#[path = "../../src/exit.rs"]
mod exit;
#[path = "../../src/files/text.rs"]
mod files;
#[path = "../../src/model/mod.rs"]
mod model;
#[path = "../../src/table"]
mod table {
    pub mod collector;
    pub mod csv;
    pub mod merged;
    pub mod spark_rapids;
}
#[path = "../../src/threads.rs"]
mod threads;

fn merged(bytes: &[u8]) -> anyhow::Result<String> {
    let (mut collector, mut text) = (table::collector::Collector::default(), Vec::new());
    table::csv::read(bytes, "out.csv".as_ref(), &[], &mut collector)?;
    collector.finish(|_, _| Vec::new())?.write_csv(&mut text).unwrap();
    Ok(String::from_utf8(text).unwrap())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(text) = merged(bytes) {
        assert_eq!(merged(text.as_bytes()).unwrap(), text);
    }
});
