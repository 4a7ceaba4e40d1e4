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

#[test]
fn a_lambdas_class_is_one_site_in_every_run_and_old_baselines_match_it() {
    let sandbox = Sandbox::new();
    let classes = ["$12/0x0000000800c0a000", "$99/1831932724", "/0x00007f1c0c003000"];
    let rows = classes.map(|it| format!("HOST,com.shop.Scan$$Lambda{it}.apply(Unknown Source)\n"));
    sandbox.write("jvm.csv", format!("kind,call_stack\n{}", rows.concat()));
    assert_eq!(sandbox.report("jvm.csv").site("com.shop.Scan$$Lambda.apply")["count"], 3);
    let old = "com.shop.Scan$$Lambda$7/0x0000000800d11000.apply";
    sandbox.write("old.toml", format!("format = 1\n[[site]]\nfunction = '{old}'\n"));
    sandbox.cli("check jvm.csv --baseline old.toml").exits(0);
}

#[test]
fn a_file_of_spark_rapids_needs_no_flags() {
    let frame = |name: &str| format!("com.nvidia.spark.rapids.{name}(File.scala:1)");
    let stack = |names: &[&str]| Vec::from_iter(names.iter().map(|it| frame(it))).join(" -> ");
    let native =
        "ai.rapids.cudf.Table.sort(Native Method) -> ai.rapids.cudf.Table.sort(Table.java:9)";
    let device = |names| {
        format!("{} -> {native} -> {}", frame("DeviceMemoryEventHandler.onAllocated"), stack(names))
    };
    let retry = "RmmRapidsRetryIterator$.withRetry";
    let rows = [
        format!("DEVICE,{}", device(&["GpuSorter.sort", "Arm$.withResource"])),
        format!("HOST,{}", stack(&["HostAlloc$.alloc", "GpuReader.read"])),
        format!(
            "NESTED,{}",
            device(&["GpuJoin.gather", retry, "GpuJoin.next", retry, "GpuTask.run"])
        ),
    ];
    let sandbox = Sandbox::new();
    sandbox.write("spark.csv", format!("kind,call_stack\n{}\n", rows.join("\n")));
    let report = sandbox.report("spark.csv");
    assert!(report.is_complete());
    assert_eq!(report.sites().len(), 2);
    assert!(
        report.site("GpuSorter.sort")["kind"] == "DEVICE"
            && report.site("GpuReader.read")["kind"] == "HOST"
    );
    assert!(report.0["nested"].to_string().contains("GpuJoin.next"), "{}", report.0);
}
