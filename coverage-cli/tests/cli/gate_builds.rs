//! The gate on a real tokio suite, as its source and its build change.

use crate::support::{Sandbox, build_tests};

const SUITE: &str = r#"
use std::hint::black_box;

pub trait Encode { fn encode(&self) -> Vec<u8>; fn twice(&self) -> Vec<u8> { vec![0; 70] } }
impl<T: Copy> Encode for T { fn encode(&self) -> Vec<u8> { vec![0; size_of::<T>()] } }
pub struct Column<T>(Vec<T>);
impl<T: Clone> Column<T> { pub fn filled(value: T) -> Self { Self(vec![value; 100]) } }

/*above*/
pub fn scan() -> usize {
    /*closure*/
    (1..4).map(|size| black_box(vec![0_u8; size]).len()).sum()
}

async fn stage(id: u64, out: tokio::sync::mpsc::Sender<u64>) {
    for _ in 0..50 {
        tokio::task::yield_now().await;
        out.send(id + scan() as u64).await.unwrap();
    }
}

#[test]
fn query() {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(4).build().unwrap();
    let (out, mut rows) = tokio::sync::mpsc::channel(64);
    (0..8).for_each(|id| drop(runtime.spawn(stage(id, out.clone()))));
    drop(out);
    runtime.block_on(async { while rows.recv().await.is_some() {} });
}

#[test]
fn columns() {
    black_box((Column::filled(1_u8).0, 1_u8.encode(), 1_u8.twice()));
    /*calls*/
}
"#;

fn record(source: &str, flags: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.cli("run --").args([build_tests(&sandbox, source, flags)]).exits(0);
    sandbox
}

#[test]
fn only_a_new_uncovered_function_fails_the_gate() {
    let first = record(SUITE, &[]);
    first.cli("baseline out.csv -o base.toml").exits(0);
    assert!(first.read("base.toml").contains("engine::scan"));
    let check =
        |sandbox: &Sandbox| sandbox.cli("check out.csv --baseline").args([first.path("base.toml")]);
    for _ in 0..20 {
        first.cli("run -- ./tests").exits(0);
        check(&first).exits(0);
    }

    let edited = SUITE
        .replace("/*above*/", &("\n".repeat(50) + "fn new_caller() { scan(); }"))
        .replace("/*closure*/", "black_box(|| 1)();")
        .replace("/*calls*/", "new_caller(); black_box((Column::filled(1_u64).0, 1_u64.encode(), 1_u64.twice())); /*calls*/");
    let v0 = ["-Csymbol-mangling-version=v0"];
    check(&record(&edited, &[])).exits(0).omits("Not reached");
    check(&record(&edited, &v0)).exits(0);

    let grown = format!("{edited}\nfn spill() {{ black_box(vec![0_u8; 9000]); }}");
    let failed = check(&record(&grown.replace("/*calls*/", "spill();"), &[])).exits(1);
    let line = grown.lines().count() + 1;
    failed
        .prints("engine::spill")
        .prints(&format!("src/lib.rs:{line}"))
        .prints("--exact columns")
        .prints("1 new");
    check(&record(&grown.replace("/*calls*/", "retry_coverage::scope(spill);"), &[])).exits(0);
}
