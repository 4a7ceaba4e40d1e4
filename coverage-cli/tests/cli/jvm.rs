//! Two-column files of JVM stacks.

use serde_json::Value;

use crate::support::Sandbox;

fn sandbox() -> Sandbox {
    let device = "org.gpu.Table.concat(Native Method) -> org.gpu.Table.concat(Table.java:20) \
        -> com.shop.Join$.$anonfun$gather$2(Join.scala:31) -> scala.Option.map(Option.scala:230) \
        -> com.shop.Task.run(Task.scala:8)";
    let host = "com.shop.HostAlloc$.alloc(HostAlloc.scala:4) \
        -> com.shop.Reader.lambda$read$0(Reader.java:12) -> java.lang.Thread.run(Thread.java:750)";
    let again = device.replace("gather$2", "gather$5");
    let sandbox = Sandbox::new();
    let rows = format!("DEVICE,\"{device}\"\nHOST,\"{host}\"\nDEVICE,\"{again}\"\n");
    sandbox.write("jvm.csv", format!("kind,call_stack\n{rows}"));
    sandbox
}

#[test]
fn own_and_skip_make_the_callers_the_sites() {
    let report = sandbox().report("jvm.csv --own com.shop --skip *.HostAlloc");
    assert_eq!(report.functions(), ["com.shop.Join.gather", "com.shop.Reader.read"]);
    let (gather, read) = (report.site("gather"), report.site("read"));
    assert!(gather["kind"] == "DEVICE" && gather["count"] == 2, "{gather}");
    assert!(
        read["kind"] == "HOST" && read["file"] == "Reader.java" && read["line"] == 12,
        "{read}"
    );
    assert!(report.is_complete());
}

#[test]
fn a_native_method_is_never_a_site() {
    assert_eq!(sandbox().report("jvm.csv").site("concat")["file"], "Table.java");
}

#[test]
fn sizes_stay_unknown_and_stacks_are_drawn_by_count_root_first() {
    let sandbox = sandbox();
    sandbox.cli("merge jvm.csv -o merged.csv").exits(0);
    for words in ["report jvm.csv", "report merged.csv"] {
        sandbox.cli(words).exits(0).prints("sizes unknown").omits("%");
        assert_eq!(sandbox.last_report().site("concat").get("bytes"), Some(&Value::Null));
        let folded = sandbox.report_file("uncovered_allocations_HOST.folded");
        assert!(folded.starts_with("java.lang.Thread.run") && folded.ends_with(" 1\n"), "{folded}");
    }
}
