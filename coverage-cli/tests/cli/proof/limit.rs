//! `run --limit`, and its environment variable.

use crate::support::{Cmd, Sandbox, build_tests};

const ENGINE: &str = r#"
use retry_coverage::{Kind, OutOfMemory, check_alloc, record_alloc, scope};
use std::hint::black_box;
const MIB: usize = 1 << 20;
pub fn cache() -> Vec<u8> { black_box(vec![1; 5 * MIB]) }
pub fn copy_all() -> Vec<u8> { black_box(Vec::with_capacity(4 * MIB)) }
pub fn as_much_as_fits() -> Vec<u8> {
    let mut rows = Vec::new();
    [16, 8, 4, 2].into_iter().find(|size| rows.try_reserve_exact(size * MIB).is_ok());
    rows
}
pub fn one_mib() -> Option<Vec<u8>> { let mut rows = Vec::new(); rows.try_reserve_exact(MIB).ok().map(|()| rows) }
pub fn kernel(address: usize) -> Result<(), OutOfMemory> {
    check_alloc(Kind::Device, 3 * MIB).map(|()| record_alloc(Kind::Device, address, 3 * MIB))
}
pub fn unasked_kernel() { record_alloc(Kind::Device, 8, 9 * MIB) }
pub fn in_scope() { scope(copy_all); }
#[cfg(test)] mod tests {
    use super::*;
    #[test] fn dies() { let _cache = cache(); copy_all(); }
    #[test] fn dies_in_a_scope() { let _cache = cache(); in_scope(); }
    #[test] fn survives() { let _cache = cache(); assert_eq!(as_much_as_fits().capacity(), 2 * MIB); }
    #[test] fn frees_in_between() { for _ in 0..20 { cache(); copy_all(); } }
    #[test] fn grows_in_place() { let mut rows = cache(); rows.reserve_exact(2 * MIB); }
    #[test] fn large_fixture() { let _fixture = black_box(vec![1_u8; 20 * MIB]); cache(); }
    #[test] fn large_fixture_and_a_hole() { let _both = (black_box(vec![1_u8; 20 * MIB]), cache()); copy_all(); }
    #[test] fn device() { assert_eq!([8, 16, 24].map(|at| kernel(at).is_ok()), [true, true, false]); cache(); copy_all(); }
    #[test] fn device_unasked() { unasked_kernel() }
    #[test] fn threads() {
        let start = std::sync::Barrier::new(16);
        for _ in 0..50 {
            let take = || { start.wait(); let held = one_mib(); start.wait(); held.is_some() };
            let served = std::thread::scope(|all| [(); 16].map(|()| all.spawn(take)).map(|it| it.join().unwrap()));
            assert_eq!(served.iter().filter(|is_served| **is_served).count(), 7);
        }
    }
}"#;

fn engine() -> Sandbox {
    let sandbox = Sandbox::new();
    build_tests(&sandbox, ENGINE, &[]);
    sandbox
}

fn run(sandbox: &Sandbox, flags: &str, test: &str) -> Cmd {
    sandbox.cli(&format!("run {flags} -- ./tests --exact tests::{test}"))
}

#[test]
fn a_death_names_the_refused_line_the_holders_and_the_fix() {
    let sandbox = engine();
    let told = run(&sandbox, "--limit 8MiB", "dies").exits(3).tells("Refused 4.0 MiB of HOST");
    let told = told.tells("a limit of 8.0 MiB").tells("at engine::copy_all  src/lib.rs:7");
    told.tells("5.0 MiB  engine::cache").tells("try_reserve").tells("outside every scope");
    sandbox.cli("report out.csv").ends().prints("Refused 4.0 MiB").prints("engine::cache");
    run(&sandbox, "--limit 8MiB", "dies_in_a_scope")
        .exits(3)
        .tells("inside a scope, but it aborts");

    let alone = || sandbox.command("./tests").args(["--exact", "tests::dies"]);
    let limited = |limit| alone().env("RETRY_COVERAGE_LIMIT", limit);
    assert!(!limited("8MiB").env("RETRY_COVERAGE_OUT", "own.csv").ends().status.success());
    sandbox.cli("report own.csv").ends().prints("at engine::copy_all");
    limited("lots").env("RETRY_COVERAGE_OUT", "bad.csv").exits(0);
    sandbox.cli("check bad.csv --max-gap 1GiB").exits(4).tells("RETRY_COVERAGE_LIMIT");
    run(&sandbox, "--limit lots", "dies").exits(2).tells("such as 64MiB");
}

#[test]
fn only_live_bytes_count_and_code_that_recovers_carries_on() {
    let sandbox = engine();
    let told = run(&sandbox, "--limit 8MiB", "survives").exits(0).tells("Survived 3 refusals");
    told.tells("16.0 MiB  engine::as_much_as_fits").omits("Out of memory");
    for test in ["frees_in_between", "grows_in_place"] {
        run(&sandbox, "--limit 8MiB", test).exits(0).tells("the limit refused nothing");
    }
    // The harness holds a little, so seven of the sixteen threads get a MiB in each round.
    run(&sandbox, "--limit 8MiB", "threads").exits(0).tells("Survived 450 refusals");
}

#[test]
fn fixtures_can_be_exempt_and_the_product_never_is() {
    let sandbox = engine();
    run(&sandbox, "--limit 8MiB", "large_fixture").exits(3).tells("Refused 20.0 MiB");
    run(&sandbox, "--limit 8MiB --exempt-tests", "large_fixture").exits(0);
    let hole = run(&sandbox, "--limit 8MiB --exempt-tests", "large_fixture_and_a_hole").exits(3);
    hole.tells("at engine::copy_all").tells("with 5.0 MiB live").omits("20.0 MiB");
}

#[test]
fn device_memory_has_its_own_limit_and_a_block_that_passes_it_unasked_is_told() {
    let sandbox = engine();
    for limit in ["--limit device=8MiB", "--limit 8MiB", "--limit HOST=1GiB,device=8MiB"] {
        run(&sandbox, limit, "device").exits(0).tells("Survived 1 refusal").tells("engine::kernel");
    }
    run(&sandbox, "--limit host=8MiB", "device_unasked").exits(0);
    run(&sandbox, "--limit device=8MiB", "device_unasked").exits(4).tells("call `check_alloc`");
}
