//! The `label` and `test` columns.

use std::thread;

use retry_coverage::{Context, label, scope};

use crate::support::{allocate_once, workload};

#[test]
fn labels_split_one_stack_into_rows() {
    let run = workload(|| {
        for (name, bytes) in [("q1", 1), ("q2", 10), ("q1", 100), ("", 1000)] {
            label(name, || allocate_once(bytes));
        }
    })
    .run();
    let rows = run.rows().status("uncovered").through("allocate_once");
    assert_eq!(["q1", "q2", ""].map(|q| rows.label(q).totals()), [(2, 101), (1, 10), (1, 1000)]);
}

#[test]
fn the_innermost_label_wins_inside_a_scope_too() {
    let run = workload(|| {
        label("query", || {
            scope(|| {
                allocate_once(1);
                label("phase", || allocate_once(10));
                allocate_once(100);
            });
        });
    })
    .run();
    let rows = run.rows().status("covered");
    assert_eq!(["query", "phase"].map(|name| rows.label(name).totals()), [(2, 101), (1, 10)]);
}

#[test]
fn a_label_survives_the_csv() {
    const NAME: &str = "größe, \"a\" -> b; c";
    let rows = workload(|| label(NAME, || allocate_once(1))).run().rows();
    assert_eq!(rows.status("uncovered").through("allocate_once").only().label, NAME);
}

#[test]
fn a_row_names_its_test() {
    let rows = workload(|| allocate_once(1)).run().rows();
    let row = rows.status("uncovered").through("allocate_once").only();
    assert_eq!(row.test, "labels::a_row_names_its_test");
}

#[test]
fn a_context_carries_label_and_test_to_a_thread() {
    let run = workload(|| {
        let context = label("q1", Context::current);
        thread::spawn(move || context.run(|| allocate_once(1))).join().unwrap();
    })
    .run();
    let row = run.rows().status("uncovered").through("allocate_once").only();
    assert_eq!(row.label, "q1");
    assert_eq!(row.test, "labels::a_context_carries_label_and_test_to_a_thread");
}
