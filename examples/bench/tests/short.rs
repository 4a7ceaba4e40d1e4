//! 1,000 short tests, for `compare` to time under nextest, which starts a process for each.

retry_coverage::install!();

fn rows_survive_a_round_trip(name: &str) {
    let rows: Vec<_> = (0..50).map(|id| serde_json::json!({ "id": id, "name": name })).collect();
    let text = retry_coverage::scope(|| serde_json::to_string(&rows)).unwrap();
    assert_eq!(serde_json::from_str::<Vec<serde_json::Value>>(&text).unwrap(), rows);
}

macro_rules! ten_times {
    ($item:item) => { ten_times!($item; a b c d e f g h i j); };
    ($item:item; $($name:ident)*) => { $(mod $name { $item })* };
}

ten_times! { ten_times! { ten_times! {
    #[test]
    fn rows_survive_a_round_trip() {
        crate::rows_survive_a_round_trip(module_path!());
    }
} } }
