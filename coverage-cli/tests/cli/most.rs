//! `most_bytes` is what a site held at once: exact where it can be, and never too high.

use std::hint::black_box;
use std::sync::{Mutex, mpsc};
use std::thread;

use nix::sys::signal::{Signal, raise};

use crate::support::{Report, Sandbox, workload};

const BLOCK: u64 = 100_000;

#[inline(never)]
fn helper(bytes: u64) -> Vec<u8> {
    black_box(Vec::with_capacity(bytes as usize))
}

/// Each `path` below 64 reaches `make` through a stack of its own.
#[inline(never)]
fn through(path: u32, levels: u32, make: &dyn Fn() -> Vec<u8>) -> Vec<u8> {
    match (levels, path & 1) {
        (0, _) => black_box(make()),
        (_, 0) => black_box(through(path >> 1, levels - 1, make)),
        _ => black_box((through(path >> 1, levels - 1, make), 1)).0,
    }
}

/// Sets the process's peak before the site under test runs, so that the peak tells nothing.
#[inline(never)]
fn fixture() {
    black_box(Vec::<u8>::with_capacity(1 << 28));
}

#[track_caller]
fn most(report: &Report, name: &str) -> u64 {
    report.site(name)["most_bytes"].as_u64().unwrap()
}

fn recorded(body: impl FnOnce()) -> Report {
    let child = workload(|| {
        fixture();
        body();
    });
    let sandbox = Sandbox::new();
    child.recorded(&sandbox).exits(0);
    sandbox.report("out.csv")
}

#[test]
fn a_helper_reached_through_64_stacks_in_turn_holds_one_block() {
    let report = recorded(|| (0..64).for_each(|path| drop(through(path, 6, &|| helper(BLOCK)))));
    assert_eq!(report.site("helper")["stacks"], 64);
    assert_eq!((most(&report, "helper"), &report.site("helper")["peak_bytes"]), (BLOCK, &0.into()));
}

#[test]
fn a_helper_reached_through_64_stacks_at_once_holds_them_all() {
    let report =
        recorded(|| drop(Vec::from_iter((0..64).map(|path| through(path, 6, &|| helper(BLOCK))))));
    assert_eq!(most(&report, "helper"), 64 * BLOCK);
}

#[test]
fn blocks_that_another_thread_frees_are_no_longer_held() {
    let report = recorded(|| {
        let ((send, receive), (done, wait)) = (mpsc::channel(), mpsc::channel());
        thread::spawn(move || {
            receive.iter().for_each(|batch: Vec<Vec<u8>>| (drop(batch), done.send(()).unwrap()).1)
        });
        for _ in 0..5000 {
            send.send(Vec::from_iter((0..7).map(|_| helper(100)))).unwrap();
            wait.recv().unwrap();
        }
    });
    assert_eq!(most(&report, "helper"), 700);
}

#[test]
fn stacks_that_were_held_in_different_processes_do_not_add_up() {
    let child = workload(|| {
        let first = std::env::var("FIRST").unwrap().parse().unwrap();
        drop(Vec::from_iter((first..first + 3).map(|path| through(path, 6, &|| helper(BLOCK)))));
    });
    let sandbox = Sandbox::new();
    for first in ["0", "3", "6"] {
        child.recorded(&sandbox).env("FIRST", first).exits(0);
    }
    sandbox.cli("merge out.csv -o merged.csv").exits(0);
    assert_eq!(most(&sandbox.report("merged.csv"), "helper"), 3 * BLOCK);
    sandbox.report("merged.csv --sort most");
    let folded = sandbox.report_file("uncovered_allocations_HOST.folded");
    let widths = folded.lines().filter(|line| line.contains("most::helper"));
    let widths = widths.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap());
    assert_eq!(widths.sum::<u64>(), 3 * BLOCK);
}

#[test]
fn a_killed_process_leaves_a_close_lower_bound() {
    let child = workload(|| {
        drop(Vec::from_iter((0..1000).map(|_| helper(1000))));
        raise(Signal::SIGKILL).unwrap();
    });
    let sandbox = Sandbox::new();
    child.recorded(&sandbox).ends();
    let report = sandbox.report("out.csv");
    assert!((930_000..=1_000_000).contains(&most(&report, "helper")), "{}", report.site("helper"));
    assert_eq!(report.site("helper")["lower_bound"], true);
}

type Allocate = fn(u64) -> Vec<u8>;

/// Three sites, each reached through four stacks.
const SITES: [(&str, Allocate); 3] = [("first", first), ("second", second), ("third", third)];

macro_rules! sites {
    ($($name:ident $extra:literal),*) => {$(
        #[inline(never)]
        fn $name(bytes: u64) -> Vec<u8> {
            // The literal keeps the three from being merged into one function.
            black_box((Vec::with_capacity(bytes as usize), $extra)).0
        }
    )*};
}
sites!(first 1, second 2, third 3);

/// What the program really held. Each change is made under its lock.
#[derive(Default)]
struct Model {
    blocks: Vec<(usize, usize, Vec<u8>)>,
    live: [[u64; 4]; 3],
    of_stacks: [u64; 3],
    of_sites: [u64; 3],
}

fn step(model: &Mutex<Model>, random: &mut fastrand::Rng, grows: bool) {
    let mut model = model.lock().unwrap();
    if random.u8(..10) < if grows { 7 } else { 3 } {
        let (site, path) = (random.usize(..3), random.usize(..4));
        let bytes = random.u64(1..if site == 0 { 100_000 } else { 300 });
        let block = through(path as u32, 2, &|| SITES[site].1(bytes));
        model.blocks.push((site, path, block));
        model.live[site][path] += bytes;
        model.of_stacks[site] = model.of_stacks[site].max(model.live[site][path]);
        model.of_sites[site] = model.of_sites[site].max(model.live[site].iter().sum());
    } else if let Some(index) = random.choice(0..model.blocks.len()) {
        let (site, path, block) = model.blocks.swap_remove(index);
        model.live[site][path] -= block.capacity() as u64;
    }
}

#[test]
fn random_programs_agree_with_a_model() {
    let child = workload(|| {
        fixture();
        let [seed, threads] =
            ["SEED", "THREADS"].map(|name| std::env::var(name).unwrap().parse().unwrap());
        let model = Mutex::new(Model::default());
        thread::scope(|scope| {
            for thread in 0..threads {
                let (model, mut random) = (&model, fastrand::Rng::with_seed(seed * 8 + thread));
                // Long enough for a thread to start batching.
                scope.spawn(move || {
                    (0..14_000).for_each(|at| step(model, &mut random, at / 1000 % 3 != 1))
                });
            }
        });
        let Model { of_stacks, of_sites, .. } = model.into_inner().unwrap();
        std::fs::write("model.json", serde_json::to_string(&[of_stacks, of_sites]).unwrap())
            .unwrap();
    });
    for (seed, threads) in [(1, 1), (2, 1), (3, 2), (4, 4), (5, 4)] {
        let sandbox = Sandbox::new();
        let run = child.under(sandbox.cli("run --")).env("SEED", seed.to_string());
        run.env("THREADS", threads.to_string()).exits(0);
        let [of_stacks, of_sites]: [[u64; 3]; 2] =
            serde_json::from_str(&sandbox.read("model.json")).unwrap();
        let (report, rows) = (sandbox.report("out.csv"), sandbox.read("out.csv"));
        let header = rows.lines().next().unwrap();
        let after_most = header.rsplit(',').position(|name| name == "most_bytes").unwrap();
        for (site, (name, _)) in SITES.into_iter().enumerate() {
            let case = format!("seed {seed}, {threads} threads, {name}");
            let of_stack = rows
                .lines()
                .filter(|row| row.contains(&format!("::{name} (")) && row.contains(",uncovered,"));
            let of_stack = of_stack.filter(|row| !row.contains(",together,"));
            let of_stack = of_stack
                .map(|row| row.rsplit(',').nth(after_most).unwrap().parse::<u64>().unwrap())
                .max()
                .unwrap();
            let unpublished = (threads - 1) * (32 << 10);
            assert!(
                (of_stack..=of_stack + unpublished).contains(&of_stacks[site]),
                "{case}: {of_stack} for {of_stacks:?}"
            );
            let found = most(&report, &format!("::{name}"));
            assert!(
                (of_sites[site] * 9 / 10..=of_sites[site]).contains(&found),
                "{case}: {found} for {of_sites:?}"
            );
        }
    }
}
