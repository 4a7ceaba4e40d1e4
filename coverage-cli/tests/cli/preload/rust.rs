//! Rust under the preload library: unedited, with scopes alone, and beside `install!()`.

use std::ffi::c_void;
use std::hint::black_box;

use retry_coverage::{Context, label, scope};

use super::programs::ran;
use super::record;
use crate::support::{Sandbox, workload};

const CRATE: &str = r#"
unsafe extern "C" { fn decode(bytes: usize); }
pub fn grow(rows: usize) -> Vec<u64> { let mut all = Vec::new(); (0..rows).for_each(|_| all.push(1)); all }
pub fn careful(bytes: usize) -> bool { Vec::<u8>::new().try_reserve_exact(bytes).is_ok() }
pub fn through_c() { unsafe { decode(7777) } }
pub fn covered() -> bool { retry_coverage::scope(|| { through_c(); careful(50_000) }) }
#[cfg(test)]
mod tests {
    #[test]
    fn a_name_that_is_longer_than_the_kernel_keeps() { assert_eq!(super::grow(1000).len(), 1000); }
    #[test]
    fn calls_c() { super::through_c(); assert!(super::careful(3000) && super::covered()); }
}
"#;

const BUILD_SCRIPT: &str = r#"fn main() {
    let object = std::env::var("OUT_DIR").unwrap() + "/decode.o";
    let mut cc = std::process::Command::new("cc");
    assert!(cc.args(["-g", "-fPIC", "-fno-builtin", "-c", "c/decode.c", "-o", &object]).status().unwrap().success());
    println!("cargo::rustc-link-arg={object}");
}"#;

#[test]
fn cargo_test_is_recorded_with_no_allocator_installed() {
    let sandbox = Sandbox::new();
    let library = concat!(env!("CARGO_MANIFEST_DIR"), "/../alloc-hook");
    sandbox.write(
        "Cargo.toml",
        format!(
            "[package]\nname = 'engine'\nedition = '2024'\n[workspace]\n[lib]\ndoctest = false\n\
         [dependencies]\nretry-coverage = {{ path = {library:?}, default-features = false }}\n"
        ),
    );
    sandbox.write("src/lib.rs", CRATE);
    sandbox.write("build.rs", BUILD_SCRIPT);
    sandbox
        .write("c/decode.c", "#include <stdlib.h>\nvoid decode(size_t n) { free(malloc(n)); }\n");
    let cargo = env!("CARGO");
    let report = record(&sandbox, &format!("{cargo} test --offline --target-dir target"));

    let long = "tests::a_name_that_is_longer_than_the_kernel_keeps";
    assert_eq!(
        ran(&sandbox),
        ["engine".into(), format!("engine::{long}"), "engine::tests::calls_c".into()]
    );
    assert_eq!(report.functions(), ["engine::grow", "decode", "engine::careful"]);
    let facts =
        |name, fields: [&str; 2]| fields.map(|field| report.site(name)[field].as_str().unwrap());
    assert_eq!(facts("grow", ["on_failure", "test"]), ["aborts", long]);
    assert_eq!(facts("careful", ["on_failure", "test"]), ["returns", "tests::calls_c"]);
    assert_eq!(facts("decode", ["test", "file"]), ["tests::calls_c", "c/decode.c"]);
    assert_eq!(
        ["grow", "decode", "careful"].map(|it| report.figures(it)),
        [[9, 8192], [1, 7777], [1, 3000]]
    );
    assert!(sandbox.read("out.csv").contains("engine::covered (src/lib.rs:6),covered,2,57777,"));
}

unsafe extern "C" {
    safe fn malloc(size: usize) -> *mut c_void;
    fn free(block: *mut c_void);
}

#[inline(never)]
fn from_c(bytes: usize) {
    // SAFETY: the block is `malloc`'s.
    unsafe { free(black_box(malloc(bytes))) }
}

#[inline(never)]
fn from_rust(bytes: usize) {
    let mut block = black_box(Vec::<u8>::with_capacity(bytes / 2));
    block.reserve_exact(bytes);
}

#[test]
fn beside_the_allocator_c_joins_the_same_process_scopes_and_labels_and_nothing_counts_twice() {
    let workload = workload(|| {
        label("q1", || (from_c(1000), from_rust(2000)));
        let work = || (from_c(10_000), from_rust(20_000));
        let on_a_thread = |context: Context| std::thread::spawn(move || context.run(work)).join();
        let outside = Context::current();
        scope(|| {
            let context = Context::current();
            outside.run(|| on_a_thread(context)).unwrap()
        });
    });
    let sandbox = Sandbox::new();
    workload.under(sandbox.cli("run --report --")).exits(0).prints("1 program run");
    let report = sandbox.last_report();
    assert_eq!(["from_c", "from_rust"].map(|it| report.figures(it)), [[1, 1000], [2, 2000]]);
    assert_eq!(report.site("from_c")["labels"], serde_json::json!(["q1"]));
    assert!(sandbox.read("out.csv").contains(",covered,3,30000,"), "{}", sandbox.read("out.csv"));
}
