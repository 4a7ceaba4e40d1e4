//! Seeded inputs for the syn and json workloads.

use fastrand::Rng;
use serde_json::{Map, Value};

const RUST_BYTES: usize = 142_000;
const JSON_BYTES: usize = 533_000;

const WORDS: &[&str] = &[
    "batch", "rows", "key", "plan", "scan", "merge", "spill", "pool", "index", "value", "sort",
    "join", "page", "task", "limit", "schema", "field", "buffer", "state", "len",
];

// A grammar for Rust. `$e`, `$s`, `$t` and `$p` stand for a pick from the lists below, `$w` for
// a word and `$n` for a number. The first `LEAVES` of each list lead to no deeper nesting.
const LEAVES: usize = 3;
const ITEMS: &[&str] = &[
    "/// The $w of a $w.\npub fn $w($w: $t, $w: $t) -> $t {\n$s$s$s$e\n}\n",
    "impl<T: Clone> Table<T> {\nfn $w(&self) -> $t {\n$s$e\n}\npub fn $w(&mut self, $w: $t) {\n$s$s}\n}\n",
    "impl Iterator for Rows<'_> {\ntype Item = $t;\nfn next(&mut self) -> $t {\n$s$s$e\n}\n}\n",
    "#[derive(Clone, Debug)]\npub struct Batch<'a> {\n/// The $w.\npub $w: $t,\n$w: $t,\n}\n",
    "enum Step {\nDone,\nMore($t),\nFailed { $w: $t },\n}\n",
    "use crate::$w::{$w, $w::$w};\n",
];
const STATEMENTS: &[&str] = &[
    "let $w = $w.$w();\n",
    "self.$w += $n;\n",
    "assert!($w < $n, \"no $w\");\n",
    "let $p = $e;\n",
    "let mut $w: $t = $e;\n",
    "$w.$w($e);\n",
    "if $w.$w($e) {\n$s$s}\n",
    "if let $p = $w($e) {\n$s} else {\nreturn $e;\n}\n",
    "for $p in $w.$w($e) {\n$s$s}\n",
    "match $w {\n$p => $e,\n$p => {\n$s}\n}\n",
];
const EXPRESSIONS: &[&str] = &[
    "$w",
    "$n",
    "self.$w",
    "$w($e, $e)",
    "$w.$w($e)?",
    "&$w[$e]",
    "$w + $e",
    "Some($e)",
    "$w.iter().map(|$p| $e).collect::<$t>()",
    "Batch { $w: $e, $w }",
    "($e, $e)",
    "Table::$w($e)",
];
const TYPES: &[&str] =
    &["usize", "String", "Self", "&$t", "Vec<$t>", "Option<$t>", "Result<$t, Error>", "[$t; $n]"];
const PATTERNS: &[&str] = &["$w", "_", "mut $w", "Some($p)", "($p, $p)", "Step::Failed { $w, .. }"];

pub fn pick<'a>(rng: &mut Rng, list: &[&'a str]) -> &'a str {
    list[rng.usize(..list.len())]
}

pub fn word(rng: &mut Rng) -> &'static str {
    pick(rng, WORDS)
}

pub fn rust() -> String {
    let (mut rng, mut text) = (Rng::with_seed(1), String::new());
    while text.len() < RUST_BYTES {
        let item = pick(&mut rng, ITEMS);
        let depth = if rng.u32(..8) == 0 { 3 } else { 2 };
        expand(&mut rng, item, depth, &mut text);
    }
    text
}

fn expand(rng: &mut Rng, template: &str, depth: u32, text: &mut String) {
    let mut parts = template.split('$');
    text.extend(parts.next());
    for part in parts {
        let (hole, rest) = part.split_at(1);
        if hole == "s" {
            // About half of a real file is comments and indentation, which cost no allocation.
            text.push_str("        // The reason for this step takes up a line, as it would in real code.\n        ");
        }
        let mut nest = |list: &[&str]| {
            let choice = pick(rng, if depth == 0 { &list[..LEAVES] } else { list });
            expand(rng, choice, depth.saturating_sub(1), text);
        };
        match hole {
            "e" => nest(EXPRESSIONS),
            "s" => nest(STATEMENTS),
            "t" => nest(TYPES),
            "p" => nest(PATTERNS),
            "w" => text.push_str(word(rng)),
            _ => text.push_str(&rng.u32(..100).to_string()),
        }
        text.push_str(rest);
    }
}

pub fn json() -> String {
    let mut rng = Rng::with_seed(1);
    let (mut records, mut bytes) = (Vec::new(), 0);
    while bytes < JSON_BYTES {
        let record = object(&mut rng, 4).to_string();
        bytes += record.len() + 1;
        records.push(record);
    }
    format!("[{}]", records.join(","))
}

fn object(rng: &mut Rng, depth: u32) -> Value {
    let fields = (0..rng.u32(1..7)).map(|_| (word(rng).to_owned(), value(rng, depth)));
    fields.collect::<Map<_, _>>().into()
}

fn value(rng: &mut Rng, depth: u32) -> Value {
    match rng.u32(..if depth == 0 { 7 } else { 10 }) {
        0 => rng.bool().into(),
        1 | 2 => rng.u32(..100_000).into(),
        3..7 => (0..rng.u32(1..4)).map(|_| word(rng)).collect::<Vec<_>>().join(" ").into(),
        7 => (0..rng.u32(..7)).map(|_| value(rng, depth - 1)).collect(),
        _ => object(rng, depth - 1),
    }
}
