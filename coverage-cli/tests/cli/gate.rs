//! `baseline`, `check`, `diff` and the formats for CI, on CSVs made by hand.

use serde_json::Value;

use crate::support::{Row, Sandbox, csv, row};

const SORT: &str = "engine::sort (src/sort.rs:4)";
const JOIN: &str = "engine::join (src/join.rs:9)";
const CHECK: &str = "check out.csv --baseline base.toml";

/// A sandbox whose baseline accepts `before`, and whose `out.csv` holds `after`.
fn changed(before: &[Row], after: &[Row]) -> Sandbox {
    let sandbox = Sandbox::with_rows(after);
    sandbox.write("old.csv", csv(before));
    sandbox.cli("baseline old.csv -o base.toml").exits(0);
    sandbox
}

#[test]
fn a_new_site_fails_with_its_place_its_test_and_both_ways_out() {
    let join = row(JOIN, 5000).with("test", "tests::joins").with("package", "engine");
    let sandbox = changed(&[row(SORT, 100)], &[row(SORT, 100), join]);
    let failed = sandbox.cli(CHECK).exits(1).prints("src/join.rs:9").omits("engine::sort");
    let failed =
        failed.prints("cargo test -p engine -- --exact tests::joins").prints("validate the length");
    let (_, accept) = failed.stdout.split_once("accept it: retry-coverage ").unwrap();
    sandbox.cli(accept.lines().next().unwrap()).exits(0);
    sandbox.cli(CHECK).exits(0);
}

#[test]
fn the_same_function_is_a_new_site_in_the_other_kind() {
    changed(&[row(SORT, 1)], &[row(SORT, 1), row(SORT, 5000).device()])
        .cli(CHECK)
        .exits(1)
        .prints("DEVICE");
}

#[test]
fn fixed_and_unreached_sites_are_listed_and_pass() {
    let sandbox = changed(&[row(SORT, 1), row(JOIN, 1)], &[row(SORT, 1).covered()]);
    let passed = sandbox.cli(CHECK).exits(0).prints("Fixed (1)\n  HOST engine::sort");
    passed.prints("scope (1)\n  HOST engine::join");
}

#[test]
fn format_1_is_judged_by_the_rules_of_today_as_far_as_it_has_the_figures() {
    let check = |rows: &[Row]| {
        let sandbox = Sandbox::with_rows(&[&[row(SORT, 100)], rows].concat());
        sandbox.write("base.toml", include_str!("../frozen/baseline-1.toml"));
        (sandbox.cli(CHECK), sandbox)
    };
    check(&[row(JOIN, 1023)]).0.exits(0).prints("under 1.0 KiB");
    check(&[row(JOIN, 1024)]).0.exits(1);
    check(&[row(JOIN, 96).with("most_bytes", 252 << 20)]).0.exits(1);
    check(&[row("engine::sort (src/sort.rs:99)", 1 << 30)]).0.exits(0);
}

#[test]
fn baseline_upgrades_format_1_with_its_reasons_and_comments() {
    let sandbox = Sandbox::with_rows(&[row(SORT, 100)]);
    let old = include_str!("../frozen/baseline-1.toml")
        .replace("[[site]]\nkind = \"DEV", "# a cache\n[[site]]\nkind = \"DEV");
    sandbox.write("base.toml", format!("# ours\n{}", old.replace("= 100", "= 100 # one page")));
    sandbox.cli("baseline out.csv -o base.toml").exits(0);
    let text = sandbox.read("base.toml");
    let parts =
        ["# ours\nformat = 3", "# a cache", "100 # one page", "Runs before any", "lines = "];
    assert!(parts.iter().all(|part| text.contains(part)), "{text}");
    sandbox.cli("baseline out.csv -o base.toml").exits(0);
    assert_eq!(sandbox.read("base.toml"), text);
}

#[test]
fn the_frozen_baseline_of_format_2_opens_and_each_of_its_fields_counts() {
    let sandbox = Sandbox::new();
    sandbox.write("base.toml", include_str!("../frozen/baseline-2.toml"));
    let call = |callee: &str, caller: &str, most: u64| {
        let stack = format!(
            "alloc::vec::{callee} (std-1.95.0/alloc/src/vec.rs:1) -> {SORT} -> engine::{caller} (src/a.rs:2)"
        );
        row(&stack, most).with("most_bytes", most)
    };
    let ran = ["engine", "engine::sorts"].map(|name| Row::event("ran").with("detail", name));
    let check = |site: Row, ran: &[Row]| {
        sandbox.write("out.csv", csv(&[&[site], ran].concat()));
        sandbox.cli(CHECK)
    };
    check(call("push", "query", 1 << 20), &ran).exits(0).prints("1 accepted site");
    check(call("push", "query", 3 << 20), &ran).exits(1).prints("grew from 1.0 MiB to 3.0 MiB");
    check(call("push", "query", (3 << 20) - 1), &ran).exits(0);
    let reworded = |on_failure| call("grow", "query", 1 << 20).with("on_failure", on_failure);
    let beside_push = [&ran[..], &[call("push", "query", 1 << 20)]].concat();
    check(reworded("returns"), &beside_push).exits(0);
    check(reworded("aborts"), &beside_push).exits(1).prints("new call of grow");
    check(call("push", "query", 1 << 20), &ran[..1]).exits(4).prints("1 test");
    check(call("push", "query", 1 << 20), &[]).exits(4).prints("lacks: engine");
}

#[test]
fn baseline_upgrades_format_2_with_the_comments_on_its_lines() {
    let site = row(&format!("alloc::vec::push (std-1.95.0/alloc/src/vec.rs:1) -> {SORT}"), 1 << 20);
    let sandbox = Sandbox::with_rows(&[site]);
    let old = include_str!("../frozen/baseline-2.toml");
    sandbox.write(
        "base.toml",
        old.replace("calls =", "# by row\ncalls =").replace("\ncallers", " # retried\ncallers"),
    );
    sandbox.cli("baseline out.csv -o base.toml --partial").exits(0);
    let text = sandbox.read("base.toml");
    let kept = old.lines().filter(|line| line.starts_with("reason")).chain([
        "# by row\n",
        "# retried\n",
        "format = 3",
    ]);
    assert!(kept.into_iter().all(|part| text.contains(part)) && !text.contains("calls"), "{text}");
}

#[test]
fn the_frozen_baseline_of_format_3_opens_and_each_of_its_figures_counts() {
    let sandbox = Sandbox::new();
    sandbox.write("base.toml", include_str!("../frozen/baseline-3.toml"));
    let check = |call: &str, function: &str, bytes: u64| {
        let stack = format!("alloc::vec::{call} (std-1.95.0/alloc/src/vec.rs:1) -> {function}");
        sandbox.write("out.csv", csv(&[row(&stack, bytes)]));
        sandbox.cli(CHECK)
    };
    check("collect", SORT, 12_000).exits(0);
    check("collect", SORT, 14_000)
        .exits(1)
        .prints("before: 3 allocations, 8.0 KiB in all, largest 7.8 KiB");
    check("try_reserve", JOIN, 4096).exits(1).prints("lost its scope");
}

#[test]
fn each_rule_s_threshold_is_a_setting() {
    let site = |most: u64| row(SORT, most).with("most_bytes", most);
    let caller = row(&format!("{SORT} -> {JOIN}"), 65_535);
    let other = row("engine::scan (src/scan.rs:1)", 1023);
    let sandbox = changed(&[site(1 << 20)], &[site(2 << 20), caller, other]);
    sandbox.cli(CHECK).exits(0).prints("New, and allowed (2)");
    for (settings, finding) in [
        ("allow_total_below = 1023", "new uncovered HOST site"),
        ("allow_caller_below = 65535", "engine::join is a new caller"),
        ("most_growth = 2\nallow_growth_below = '1MiB'", "high-water mark grew"),
    ] {
        sandbox.write("retry-coverage.toml", format!("[check]\n{settings}"));
        sandbox.cli(CHECK).exits(1).prints(finding).prints("Failed: 1 new");
    }
}

#[test]
fn settings_reach_the_accept_command_and_a_check_with_no_baseline() {
    let helper = row(&format!("{SORT} -> {JOIN}"), 5000);
    let sandbox = changed(&[], &[helper]);
    sandbox.cli("check out.csv").exits(2).tells("nothing to check");
    sandbox.write("other.toml", "skip = ['engine::sort']\n[check]\nfail_under = 50");
    sandbox.cli("check out.csv --config other.toml").exits(1).prints("--fail-under");
    sandbox.cli(&format!("{CHECK} --config other.toml")).exits(1).prints("--skip=engine::sort");
}

#[test]
fn reasons_and_comments_survive_and_the_file_is_sorted() {
    let sandbox = changed(&[row(SORT, 100)], &[row(JOIN, 1), row(SORT, 900)]);
    let edited = sandbox.read("base.toml").replace("[[site]]", "# ask first\n[[site]]")
        + "reason = \"bounded\"\n";
    sandbox.write("base.toml", edited);
    sandbox.cli("baseline out.csv -o base.toml").exits(0);
    let text = sandbox.read("base.toml");
    let at = |part: &str| text.find(part).expect(part);
    assert!(
        at("engine::join") < at("# ask first")
            && at("# ask first") < at("max_bytes = 900\nreason = \"bounded\"")
    );

    sandbox.write("out.csv", csv(&[row(JOIN, 1).covered()]));
    sandbox.cli("baseline out.csv -o base.toml").exits(0).prints("1 removed, 1 kept");
    assert!(sandbox.read("base.toml").contains("bounded"));
}

#[test]
fn thresholds_turn_at_their_values_and_a_flag_beats_the_file() {
    let after = [row(SORT, 300), row(JOIN, 100), row(JOIN, 600).covered()];
    let sandbox = changed(&[row(SORT, 100)], &after);
    let check = |flags: &str| sandbox.cli(&format!("{CHECK} {flags}"));
    check("--allow-below 100 --allow-total-below 0").exits(1);
    sandbox.write("retry-coverage.toml", "[check]\nallow_below = 101\nfail_under = 60");
    check("").exits(0).prints("(small)");
    check("--fail-under 60.1").exits(1).prints("60.0% of HOST");
    check("--max-growth 3").exits(0);
    check("--max-growth 2.9").exits(1).prints("grew from 100 B to 300 B");
    check("--fail-under 101").exits(2).tells("0 to 100");
}

#[test]
fn missing_data_is_no_verdict() {
    let sandbox = changed(&[row(SORT, 1)], &[]);
    let whole = csv(&[row(SORT, 1)]);
    let unfinished = whole.replace("finished", "killed");
    let lost = csv(&[Row::event("incomplete").with("detail", "disk full")]);
    let header = whole.lines().next().unwrap();
    let cut_between_rows = whole.trim_end().rsplit_once('\n').unwrap().0;
    for text in ["", header, &unfinished, &lost, &whole[..whole.len() - 4], cut_between_rows] {
        sandbox.write("out.csv", text);
        sandbox.cli(CHECK).exits(4).omits("Passed");
        sandbox.cli("baseline out.csv -o base.toml").exits(4);
    }
    sandbox.write("out.csv", format!("kind,call_stack\nHOST,{SORT}\n"));
    sandbox.cli(CHECK).exits(0);
    sandbox.cli(&format!("{CHECK} --fail-under 1")).exits(4).prints("needs sizes");
    sandbox.cli(&format!("{CHECK} --own nobody")).exits(4).tells("matches");
}

#[test]
fn a_bad_baseline_is_named_with_its_line_and_left_alone() {
    let sandbox = Sandbox::with_rows(&[row(SORT, 1)]);
    sandbox.cli(CHECK).exits(4).tells("does not exist");
    for (text, cause) in [
        ("format = 1\n[[site]]\nkind = HOST", "line 3"),
        ("format = 1\n[[site]]\nfunction = 'f'\nkind = 'GPU'", "line 4"),
        ("format = 1\n[[site]]\nkind = 'HOST'\nfunction = 'f'\nreson = 'x'", "line 5"),
        ("format = 4\n[[other]]", "upgrade"),
    ] {
        sandbox.write("base.toml", text);
        sandbox.cli(CHECK).exits(4).tells(cause);
        sandbox.cli("baseline out.csv -o base.toml").exits(4);
        assert_eq!(sandbox.read("base.toml"), text);
    }
}

#[test]
fn the_frozen_baseline_opens() {
    let leak = row("engine::cache (src/cache.rs:1)", 8).device().with("status", "leaked");
    let sandbox = Sandbox::with_rows(&[row(SORT, 100), leak]);
    sandbox.write("base.toml", include_str!("../frozen/baseline-1.toml"));
    sandbox
        .cli(&format!("{CHECK} --fail-on-leaks --max-growth 1"))
        .exits(0)
        .prints("2 accepted sites");
}

#[test]
fn github_gets_annotations_a_summary_and_sarif() {
    let sandbox = changed(
        &[row(SORT, 1)],
        &[row(SORT, 1), row("engine::a|b (src/a, 50%.rs:7) -> engine::main (src/main.rs:2)", 5000)],
    );
    let check = sandbox
        .cli(&format!("{CHECK} --github --sarif new.sarif"))
        .env("GITHUB_STEP_SUMMARY", "step.md");
    check
        .exits(1)
        .prints("::error file=src/a%2C 50%25.rs,line=7,title=new uncovered HOST site::engine::a|b");
    assert!(sandbox.read("step.md").contains("| `engine::a\\|b` |"));
    let sarif: Value = serde_json::from_str(&sandbox.read("new.sarif")).unwrap();
    let [result] = sarif["runs"][0]["results"].as_array().unwrap().as_slice() else {
        panic!("{sarif}")
    };
    assert_eq!(
        result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
        "src/a%2C%2050%25.rs"
    );
    assert_eq!(
        result["codeFlows"][0]["threadFlows"][0]["locations"][0]["location"]["message"]["text"],
        "engine::main"
    );

    sandbox.report("out.csv");
    assert!(
        sandbox
            .report_file("checklist.md")
            .contains("## `src/sort.rs`\n\n- [ ] `engine::sort` (HOST, line 4")
    );
}

#[test]
fn diff_lists_new_grown_and_fixed_and_still_draws_the_fixed() {
    let (scan, same) = ("engine::scan (src/scan.rs:1)", row("engine::same (src/same.rs:1)", 100));
    let sandbox = changed(
        &[row(SORT, 100), row(scan, 100), same.clone()],
        &[row(SORT, 200), row(JOIN, 50), same],
    );
    let listed = sandbox.cli("diff old.csv out.csv").exits(0).omits("engine::same");
    let listed = listed.prints("New (1)\n  HOST   engine::join").prints("100 B → 200 B");
    listed.prints("reached (1)\n  HOST   engine::scan");
    sandbox.cli("diff out.csv old.csv").exits(0).prints("Shrunk (1)\n  HOST   engine::sort");
    assert!(sandbox.read("retry-coverage-diff/diff_HOST.svg").contains("engine::scan"));
}
