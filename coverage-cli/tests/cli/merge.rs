//! `merge`: order and grouping make no difference.

use fastrand::Rng;

use crate::support::{Row, Sandbox, csv, row};

#[test]
fn counts_and_bytes_add_up_and_the_rest_take_the_largest() {
    let sort = |bytes, held| row("db::sort (src/sort.rs:4)", bytes).with("peak_bytes", held);
    let sandbox = Sandbox::with_rows(&[sort(100, 90)]);
    sandbox.write("other.csv", csv(&[sort(300, 20)]));
    sandbox.cli("merge out.csv other.csv -o all.csv").exits(0);
    let merged = sandbox.read("all.csv");
    assert!(merged.starts_with("kind,call_stack,status,count,bytes,max_bytes,label,test,"));
    assert!(merged.contains(",uncovered,2,400,300,,,90,"), "{merged}");
}

#[test]
fn a_file_named_twice_counts_once() {
    let sandbox = Sandbox::with_rows(&[row("db::sort (src/sort.rs:4)", 8)]);
    sandbox.cli("merge out.csv ./out.csv -o all.csv").exits(0).tells("named twice");
    assert_eq!(sandbox.report("all.csv").figures("db::sort"), [1, 8]);
}

#[test]
fn a_missing_shard_exits_4_and_leaves_the_output_as_it_was() {
    let sandbox = Sandbox::with_rows(&[]);
    sandbox.write("all.csv", "earlier");
    sandbox.cli("merge out.csv lost.csv -o all.csv").exits(4).tells("lost.csv");
    assert_eq!(sandbox.read("all.csv"), "earlier");
}

fn random_row(rng: &mut Rng, bytes: u64) -> Row {
    let mut pick = |choices: &[&'static str]| *rng.choice(choices).unwrap();
    let frames = [
        "db::sort (src/sort.rs:4)",
        "db::sort::{{closure}} (src/sort.rs:9)",
        "<[u8; 32] as db::Key<fn(A, B) -> C>>::hash (src/key.rs:2)",
    ];
    row(&format!("{} -> {}", pick(&frames), pick(&frames[..2])), bytes)
        .with("kind", pick(&["HOST", "DEVICE"]))
        .with("status", pick(&["uncovered", "uncovered", "covered"]))
        .with("label", pick(&["", "=q1, \"é\""]))
        .with("test", pick(&["", "main", "tests::a", "tests::b", "tokio-runtime-worker"]))
        .with("package", pick(&["", "db", "gpu"]))
        .with("peak_bytes", pick(&["", "0", "7", "900"]))
        .with("lower_bound", pick(&["", "", "1"]))
        .with("detail", pick(&["", "", "refused"]))
}

#[test]
fn shards_merged_in_any_order_and_grouping_give_the_same_csv_and_report() {
    for seed in 0..8 {
        let (mut rng, sandbox) = (Rng::with_seed(seed), Sandbox::new());
        let (mut shards, mut total) = (Vec::new(), 0);
        for shard in 0..5 {
            let sizes: Vec<_> = (0..rng.usize(..20)).map(|_| rng.u64(1..1000)).collect();
            total += sizes.iter().sum::<u64>();
            let rows: Vec<_> = sizes.iter().map(|&bytes| random_row(&mut rng, bytes)).collect();
            shards.push(format!("{shard}.csv"));
            sandbox.write(&shards[shard], csv(&rows));
        }
        sandbox.cli("merge -o flat.csv").args(&shards).exits(0);
        let direct = sandbox.report(&shards.join(" ")).0;

        while shards.len() > 1 {
            rng.shuffle(&mut shards);
            let group = shards.split_off(shards.len().saturating_sub(rng.usize(2..4)));
            let merged = format!("group-{}.csv", shards.len());
            sandbox.cli("merge -o").args([&merged]).args(group).exits(0);
            shards.push(merged);
        }
        assert_eq!(sandbox.read(&shards[0]), sandbox.read("flat.csv"), "seed {seed}");
        assert_eq!(sandbox.report(&shards[0]).0, direct, "seed {seed}");
        let kinds = direct["kinds"].as_object().unwrap().values();
        let parts = kinds.flat_map(|kind| [&kind["covered"], &kind["uncovered"]]);
        assert_eq!(parts.filter_map(|part| part["bytes"].as_u64()).sum::<u64>(), total);
    }
}

#[test]
fn a_file_or_a_page_of_the_users_is_not_replaced() {
    let sandbox = Sandbox::with_rows(&[row("db::load (src/a.rs:1)", 8)]);
    sandbox.cli("publish out.csv --site site").exits(0);
    for file in ["notes.txt", "docs/index.html"] {
        sandbox.write(file, "precious");
    }
    for words in ["merge out.csv -o notes.txt", "report out.csv -o docs", "report out.csv -o site"]
    {
        sandbox.cli(words).exits(2).tells("would be replaced");
    }
    assert_eq!([sandbox.read("notes.txt"), sandbox.read("docs/index.html")], ["precious"; 2]);
    for words in ["merge out.csv -o all.gz", "report out.csv -o mine"].repeat(2) {
        sandbox.cli(words).exits(0);
    }
}
