//! Capture that cannot start: one warning, a note in the CSV, and HOST recording as before.

use std::fs;
use std::process::Command;

use cudarc::cupti::sys::CUptiResult;

use crate::stand_ins::{alloc, captured};
use crate::support::{Workload, allocate_once};

#[track_caller]
fn assert_fails(child: &mut Workload, cause: &str) {
    let run = child.run();
    let (warnings, rows) = (run.warnings(), run.rows());
    assert!(warnings.len() == 1 && warnings[0].contains(cause), "{warnings:?}");
    let note = rows.status("incomplete").only();
    assert!(note.detail.contains("did not happen") && note.detail.contains(cause), "{note:?}");
    assert_eq!(note.kind, "DEVICE");
    assert_eq!(rows.status("uncovered").through("allocate_once").totals(), (1, 100));
    assert!(rows.kind("DEVICE").status("uncovered").is_empty(), "{rows:#?}");
}

fn on_both() {
    allocate_once(100);
    alloc(0x1000, 200);
}

#[test]
fn no_driver_is_named() {
    let mut child = captured(|| allocate_once(100));
    // The loader stops at a file that is no library, so a real driver is not found either.
    fs::write(child.path("libcuda.so.1"), "").unwrap();
    assert_fails(&mut child, "there is no CUDA driver");
}

#[test]
fn no_cupti_is_named_with_its_path() {
    assert_fails(captured(on_both).env("RETRY_COVERAGE_CUPTI", "./absent.so"), "./absent.so");
}

#[test]
fn another_library_in_place_of_cupti_is_named() {
    let mut child = captured(on_both);
    assert_fails(child.env("RETRY_COVERAGE_CUPTI", "./libcuda.so.1"), "no callback API");
}

#[test]
fn another_subscriber_is_named() {
    let taken = CUptiResult::CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED as u32;
    let mut child = captured(on_both);
    assert_fails(child.env("SUBSCRIBE_RESULT", taken.to_string()), "another subscriber");
}

#[test]
fn an_error_of_a_later_cupti_is_given_by_number() {
    assert_fails(captured(on_both).env("SUBSCRIBE_RESULT", "777"), "CUPTI error 777");
}

#[test]
fn a_callback_that_cannot_be_enabled_ends_the_subscription() {
    assert_fails(captured(on_both).env("ENABLE_RESULT", "1"), "when enabling");
}

#[test]
fn a_cupti_that_does_not_fit_the_driver_gives_way_to_the_next() {
    let mut child = captured(on_both);
    let unfit = "int cuptiSubscribe() { return 15; } void cuptiEnableCallback() {} void cuptiUnsubscribe() {}";
    fs::create_dir(child.path("newer")).unwrap();
    fs::write(child.path("newer/unfit.c"), unfit).unwrap();
    let mut cc = Command::new("cc");
    cc.args(["-shared", "-fPIC", "unfit.c", "-o", "libcupti.so"]).current_dir(child.path("newer"));
    assert!(cc.status().unwrap().success());
    std::os::unix::fs::symlink("libcupti.so", child.path("libcupti.so.12")).unwrap();
    let folders = std::env::join_paths([child.path("newer"), child.path("")]).unwrap();
    child.env("LD_LIBRARY_PATH", folders).command.env_remove("RETRY_COVERAGE_CUPTI");
    let run = child.run();
    assert!(run.warnings().is_empty(), "{}", run.stderr);
    assert_eq!(run.rows().kind("DEVICE").status("uncovered").totals(), (1, 200));
}

#[test]
fn the_feature_brings_in_no_cudarc() {
    let words = "tree --offline -p retry-coverage --features cuda -e normal,build --prefix none";
    let tree = Command::new(env!("CARGO")).args(words.split(' ')).output().unwrap();
    let tree = String::from_utf8(tree.stdout).unwrap();
    assert!(tree.contains("libloading") && !tree.contains("cudarc"), "{tree}");
}

#[test]
fn a_mistyped_setting_is_not_taken_for_off() {
    assert_fails(captured(on_both).env("RETRY_COVERAGE_CUDA", "ture"), "neither 1 nor 0");
}

#[test]
fn nothing_is_captured_or_said_unless_asked() {
    let run = captured(on_both).env("RETRY_COVERAGE_CUDA", "0").run();
    assert!(run.warnings().is_empty() && run.rows().status("incomplete").is_empty());
    assert!(run.rows().kind("DEVICE").status("uncovered").is_empty());
}
