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
        let holds = |name: &str, truth: f64| {
            let site = report.site(&format!("::{name}"));
            let high = site["projected_high"].as_f64().unwrap_or(f64::INFINITY);
            let low = site["projected_low"].as_f64().unwrap();
            assert!((low..=high).contains(&truth), "{sizes:?}: {site}");
            (site["growth"].as_str().unwrap(), high / low)
        };
        assert_eq!(holds("exact", 8e6), ("linear", 1.0));
        assert!(matches!(holds("doubling", 8.0 * 1_048_576.0), ("linear", ..2.2)), "{sizes:?}");
        assert!(
            matches!(holds("hashed", 17.0 * 1.5 * 2_097_152.0), ("linear", ..2.2)),
            "{sizes:?}"
        );
        assert_eq!(holds("quadratic", 1e12), ("faster_than_linear", 1.0));
        assert_eq!(holds("streaming", 4096.0), ("constant", 1.0));
        assert_eq!(holds("bounded_cache", 65_600.0), ("constant", 1.0));
        let (_, width) = holds("with_a_constant_part", 24e6 + f64::from(8 << 20));
        assert_eq!(width == 1.0, sizes.len() > 2, "two runs fit any line");
        assert_eq!(report.functions()[0], "cli::growth::quadratic");
        if sizes.len() > 2 {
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
fn what_the_runs_cannot_tell_is_said_and_passes_no_gate() {
    let sandbox = sandbox_with(&[(30, 300)]);
    sandbox.write("10.csv", csv(&[row("db::other (src/a.rs:9)", 350).with("most_bytes", 350)]));
    let report = growth(&sandbox, &[10, 30], "", 0);
    let range = |it: &Value| {
        ["projected_low", "projected_bytes", "projected_high", "reached"]
            .map(|key| it[key].to_string())
            .join(" ")
    };
    assert_eq!(
        Vec::from_iter(report.sites().iter().map(range)),
        ["300 null null true", "0 null 350 false"]
    );
    let gate = |limit| {
        sandbox.cli(&format!("growth 10.csv 30.csv --sizes 10,30 --at 1M --max-projected {limit}"))
    };
    gate("200").exits(1);
    let unsure = gate("1TB").exits(4).tells("cannot tell whether 1 site").tells("add a run at 120");
    unsure
        .prints("300 B or more")
        .prints("Not reached by the largest run, and so not projected: db::other");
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
    assert_eq!(report.sites()[0]["projected_bytes"], 116_000_000);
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
