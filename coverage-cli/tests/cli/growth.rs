//! `growth` tells constant from linear from faster, and projects each.

use std::collections::{HashMap, VecDeque};
use std::hint::black_box;

use serde_json::Value;

use crate::support::{Report, Sandbox, csv, row, workload};

#[inline(never)]
fn exact(rows: usize) {
    black_box(Vec::<u64>::with_capacity(rows));
}

#[inline(never)]
fn with_a_constant_part(rows: usize) {
    black_box(Vec::<u8>::with_capacity((8 << 20) + rows * 24));
}

#[inline(never)]
fn doubling(rows: usize) {
    let mut all = Vec::new();
    for row in 0..rows {
        all.push(black_box(row));
    }
    black_box(all);
}

#[inline(never)]
fn hashed(rows: usize) {
    let mut all = HashMap::new();
    for row in 0..rows {
        all.insert(row, row);
    }
    black_box(all);
}

#[inline(never)]
fn quadratic(rows: usize) {
    black_box(Vec::<u8>::with_capacity(rows * rows));
}

#[inline(never)]
fn streaming(rows: usize) {
    (0..rows / 100).for_each(|_| drop(black_box(Vec::<u8>::with_capacity(4096))));
}

#[inline(never)]
fn bounded_cache(rows: usize) {
    let mut cache = VecDeque::with_capacity(1000);
    for _ in 0..rows {
        cache.truncate(899);
        cache.push_front(black_box(Box::new([0_u8; 64])));
    }
}

fn growth(sandbox: &Sandbox, sizes: &[usize], flags: &str, code: i32) -> Report {
    let files = Vec::from_iter(sizes.iter().map(|size| format!("{size}.csv"))).join(" ");
    let sizes = Vec::from_iter(sizes.iter().map(usize::to_string)).join(",");
    let outcome = sandbox
        .cli(&format!("growth {files} --sizes {sizes} --at 1M --format json {flags}"))
        .exits(code);
    Report(serde_json::from_str(&outcome.stdout).unwrap())
}

#[test]
fn each_way_of_growing_is_named_and_projected() {
    let child = workload(|| {
        let rows = std::env::var("ROWS").unwrap().parse().unwrap();
        let all =
            [exact, with_a_constant_part, doubling, hashed, quadratic, streaming, bounded_cache];
        all.iter().for_each(|work| work(rows));
    });
    let sandbox = Sandbox::new();
    for rows in [500, 1000, 2000, 2100, 4000, 4200, 9000] {
        child
            .under(sandbox.cli(&format!("run -o {rows}.csv --")))
            .env("ROWS", rows.to_string())
            .exits(0);
    }
    let choices: [&[usize]; 6] = [
        &[1000, 2000],
        &[1000, 2100],
        &[4200, 1000],
        &[1000, 2000, 4000],
        &[500, 2100, 9000],
        &[1000, 2100, 4000, 4200],
    ];
    for sizes in choices {
        let report = growth(&sandbox, sizes, "--include-tests", 0);
        let is = |name: &str, shape: &str, least: f64, most: f64| {
            let site = report.site(&format!("::{name}"));
            let projected = site["projected_bytes"].as_f64().unwrap();
            assert!(
                site["growth"] == shape && (least..=most).contains(&projected),
                "{sizes:?}: {site}"
            );
        };
        is("exact", "linear", 7.99e6, 8.01e6);
        is("doubling", "linear", 8e6, 16e6);
        is("hashed", "linear", 25e6, 60e6);
        is("quadratic", "faster_than_linear", 0.99e12, 1.01e12);
        is("streaming", "constant", 4096.0, 4096.0);
        is("bounded_cache", "constant", 65_600.0, 65_600.0);
        assert_eq!(report.functions()[0], "cli::growth::quadratic");
        if sizes.len() > 2 {
            is("with_a_constant_part", "linear", 32.3e6, 32.5e6);
            assert_eq!(report.site("with_a_constant_part")["constant_bytes"], 8 << 20);
            assert!(report.site("exact")["fit_error"].as_f64().unwrap() < 1e-6);
        }
    }
}

fn sandbox_with(runs: &[(usize, u64)]) -> Sandbox {
    let sandbox = Sandbox::new();
    for &(size, most) in runs {
        let site = row("db::load (src/<b>load.rs:1)", most).with("most_bytes", most);
        sandbox.write(&format!("{size}.csv"), csv(&[site]));
    }
    sandbox
}

#[test]
fn the_gate_fails_on_a_projection_and_the_page_draws_it() {
    let sandbox = sandbox_with(&[(10, 100), (30, 300)]);
    growth(&sandbox, &[10, 30], "--max-projected 10MB", 0);
    growth(&sandbox, &[10, 30], "--max-projected 9MB", 1);
    sandbox
        .cli("growth 10.csv 30.csv --sizes 10,30 --at 1e6")
        .exits(0)
        .prints("9.5 MiB")
        .prints("linear");
    let page = sandbox.read("retry-coverage-growth/index.html");
    assert_eq!(page.matches("<circle").count(), 2);
    assert!(page.contains("&lt;b&gt;load") && !page.contains("<b>load"), "{page}");
}

#[test]
fn a_site_that_only_the_largest_run_reaches_is_not_called_constant() {
    let sandbox = sandbox_with(&[(30, 300)]);
    sandbox.write("10.csv", csv(&[row("db::other (src/a.rs:9)", 5).with("most_bytes", 5)]));
    let report = growth(&sandbox, &[10, 30], "", 0);
    assert_eq!(report.sites()[0]["projected_bytes"], 10_000_000);
    assert_eq!(report.sites()[0]["most_bytes"][0], Value::Null);
}

#[test]
fn data_that_could_hide_growth_passes_no_gate() {
    let sandbox = sandbox_with(&[(10, 100)]);
    for rows in [
        csv(&[row("db::old (src/a.rs:1)", 5)]),
        csv(&[]),
        sandbox.read("10.csv").replace("finished", "killed"),
    ] {
        sandbox.write("30.csv", rows);
        assert!(!growth(&sandbox, &[10, 30], "--max-projected 1TB", 4).is_complete());
    }
}

#[test]
fn wrong_sizes_are_explained() {
    let sandbox = sandbox_with(&[(10, 100), (30, 300)]);
    for (words, cause) in [
        ("10.csv 30.csv --sizes 10,000,30,000 --at 9", "above 0"),
        ("10.csv 30.csv --sizes 10 --at 9", "one for each file"),
        ("10.csv 30.csv --sizes 10,10 --at 9", "twice"),
        ("10.csv ./10.csv --sizes 10,30 --at 9", "named twice"),
    ] {
        sandbox.cli(&format!("growth {words}")).exits(2).tells(cause);
    }
}

#[test]
fn a_block_in_proportion_to_sizes_that_double_hides_no_faster_growth() {
    let sandbox = Sandbox::new();
    for size in [25_000, 50_000, 100_000] {
        let most = 16 * size + size * size / 10_000;
        sandbox.write(
            &format!("{size}.csv"),
            csv(&[row("db::join (src/a.rs:1)", 16 * size).with("most_bytes", most)]),
        );
    }
    let report = growth(&sandbox, &[25_000, 50_000, 100_000], "", 0);
    assert_eq!(report.sites()[0]["growth"], "faster_than_linear");
}

#[test]
fn a_fixed_block_on_one_line_does_not_hide_growth_on_another() {
    let sandbox = Sandbox::new();
    for size in [100, 200] {
        let line =
            |line, most| row(&format!("db::load (src/a.rs:{line})"), most).with("most_bytes", most);
        sandbox.write(&format!("{size}.csv"), csv(&[line(1, 1 << 20), line(2, 8 * size)]));
    }
    let report = growth(&sandbox, &[100, 200], "--max-projected 7MB", 1);
    assert_eq!(
        (&report.sites()[0]["line"], &report.sites()[0]["projected_bytes"]),
        (&2.into(), &8_000_000.into())
    );
}

#[test]
fn sizes_in_another_order_than_the_files_pass_no_gate() {
    let growth = sandbox_with(&[(10, 100), (30, 300)]);
    let growth = growth.cli("growth 30.csv 10.csv --sizes 10,30 --at 1M --max-projected 1MB");
    growth.exits(4).tells("in the order of the files");
}
