//! `doctor` says whether a command can be recorded.

use crate::support::{Sandbox, device_alloc, workload};

#[test]
fn a_program_with_the_allocator_and_line_tables_is_ok_and_nothing_is_left() {
    let child = workload(|| device_alloc(1));
    let sandbox = Sandbox::new();
    child
        .under(sandbox.cli("doctor --no-preload --"))
        .exits(0)
        .prints("ok: the allocator is linked");
    assert!(sandbox.files("").is_empty());
    child
        .under(sandbox.cli("doctor --no-preload -- sh -c").args([r#""$@"; false"#, "sh"]))
        .exits(3)
        .prints("ok");
}

#[test]
fn a_missing_allocator_or_variable_exits_4_with_the_likely_causes() {
    let child = workload(|| device_alloc(1));
    let sandbox = Sandbox::new();
    sandbox.cli("doctor --no-preload -- true").exits(4).prints("retry_coverage::install!()");
    for command in ["doctor", "run"] {
        let cleared = child
            .under(sandbox.cli(&format!("{command} --no-preload -- env -u RETRY_COVERAGE_OUT")));
        assert!(cleared.exits(4).to_string().contains("was not set"));
    }
}

#[test]
fn a_test_binary_without_the_allocator_is_named_even_if_a_daemon_holds_the_pipe() {
    let child = workload(|| device_alloc(1));
    let cargo = r#"echo '     Running tests/io.rs (deps/io-12ab)' >&2; "$@"; sleep 3 &"#;
    let sandbox = Sandbox::new();
    let outcome = child.under(sandbox.cli("doctor --no-preload -- sh -c").args([cargo, "sh"]));
    outcome.exits(4).prints("ok:").prints("io-12ab\n  problem: the allocator is not linked");
}
