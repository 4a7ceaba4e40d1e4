//! A CSV that the recorder wrote by itself is judged by whichever command reads it.

use std::fs::File;
use std::time::{Duration, SystemTime};

use crate::support::{Sandbox, build_tests};

const SOURCE: &str = "pub fn product() { std::hint::black_box(vec![1_u8; 5000]); }
    #[test] fn fixture() { std::hint::black_box(vec![1_u8; 9000]); product() }";

#[test]
fn it_is_judged_in_a_checkout_and_says_so_where_there_is_none() {
    let project = Sandbox::new();
    project
        .command(build_tests(&project, SOURCE, &[]))
        .env("RETRY_COVERAGE_OUT", "out.csv")
        .exits(0);
    let rows = project.read("out.csv");
    assert!(
        rows.contains("engine::product (src/lib.rs:2)") && !rows.contains(",source,"),
        "{rows}"
    );
    project.cli("report out.csv").exits(0).omits("warning");
    assert_eq!(project.last_report().site("fixture")["blame"], "test");
    project.cli("baseline out.csv -o base.toml").exits(0);
    project.cli("merge out.csv -o judged.csv").exits(0);

    let edited = File::options().write(true).open(project.path("src/lib.rs")).unwrap();
    edited.set_modified(SystemTime::now() + Duration::from_secs(1)).unwrap();
    project.cli("check out.csv --baseline base.toml").exits(4).prints("other source");
    assert_eq!(project.report("out.csv").site("fixture")["in_test"], false);

    let (far, files) = (Sandbox::new(), ["out.csv", "judged.csv", "base.toml"]);
    files.iter().for_each(|name| far.write(name, project.read(name)));
    let checkout = ["Cargo.toml", "src/lib.rs"].map(|name| (name, project.read(name)));
    drop(project);
    far.cli("report out.csv").exits(0).prints("NOT JUDGED").tells("could not be read");
    assert_eq!(far.last_report().site("fixture")["blame"], "unknown");
    assert_eq!(far.last_report().0["judged"], false);
    far.cli("check out.csv --baseline base.toml").exits(4).prints("run this in a checkout");
    far.cli("merge out.csv -o merged.csv").exits(0);
    assert_eq!(far.report("judged.csv").site("fixture")["blame"], "test");

    checkout.iter().for_each(|(name, text)| far.write(name, text.replace("'engine'", "'another'")));
    far.cli("report merged.csv").exits(0).prints("NOT JUDGED").tells("is another");
    checkout.iter().for_each(|(name, text)| far.write(name, text));
    far.cli("check merged.csv --baseline base.toml").exits(0).tells("in another checkout");
}

#[test]
fn a_linked_program_is_counted_once_and_a_baseline_that_saw_less_says_how_to_renew_it() {
    let sandbox = Sandbox::new();
    let calls_c = "unsafe extern \"C\" { fn malloc(size: usize) -> usize; }
        fn in_c() { std::hint::black_box(unsafe { malloc(7000) }); }
        #[test] fn foreign() { in_c() }";
    build_tests(&sandbox, &format!("{SOURCE}\n{calls_c}"), &[]);
    sandbox.cli("run --no-preload -- ./tests").exits(0);
    assert_eq!(sandbox.report("out.csv").functions(), ["engine::product", "engine::fixture"]);
    sandbox.cli("baseline out.csv -o base.toml").exits(0);
    sandbox.cli("check out.csv --baseline base.toml").exits(0).omits("renew");

    sandbox.cli("run -- ./tests").exits(0);
    assert_eq!(sandbox.report("out.csv").figures("product"), [1, 5000]);
    let failed = sandbox.cli("check out.csv --baseline base.toml").exits(1).prints("engine::in_c");
    let (_, renew) = failed.stdout.split_once("renew it with: retry-coverage ").unwrap();
    sandbox.cli(renew.lines().next().unwrap()).exits(0);
    sandbox.cli("check out.csv --baseline base.toml").exits(0).omits("renew");

    for (variable, value) in
        [("RETRY_COVERAGE_PRELOAD", "0"), ("RETRY_COVERAGE_CONFIG", "off.toml")]
    {
        sandbox.write("off.toml", "preload = false");
        sandbox.cli("run -- ./tests").env(variable, value).exits(0);
        sandbox.cli("check out.csv --baseline base.toml").exits(4).prints("this run without it");
    }
}
