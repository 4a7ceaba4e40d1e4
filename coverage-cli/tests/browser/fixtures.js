//! The CSV files that the page is tried on.

const COLUMNS = "kind,call_stack,status,count,bytes,max_bytes,label,test,peak_bytes,gap_bytes,reserved_bytes,lower_bound,package,detail,most_bytes,on_failure,scope,test_frames,format".split(",");
export const KiB = 1024;

/** One whole process. `stack` is innermost first. */
export function csv(rows, end = { status: "finished" }) {
  const line = ({ stack = [], ...given }) => {
    const row = { kind: "HOST", status: "uncovered", count: 1, format: 1, call_stack: stack.join(" -> "), ...given };
    return COLUMNS.map((column) => `"${String(row[column] ?? "").replaceAll('"', '""')}"`).join();
  };
  return [COLUMNS.join(), ...[{ status: "started" }, ...rows, end].map(line), ""].join("\n");
}

export const sized = (bytes, held, more) =>
  ({ bytes: bytes * KiB, max_bytes: KiB, peak_bytes: held * KiB, most_bytes: held * KiB, gap_bytes: 0, ...more });
const run = "engine::run (src/lib.rs:9)";
const merge = ["alloc::vec::Vec<T>::push (std-1.95.0/alloc/src/vec/mod.rs:1)", "engine::sort::merge (src/sort.rs:2)", run];
const scan = "engine::scan::read (src/scan.rs:5)";

export const ENGINE = [
  { stack: merge, ...sized(60, 40, { label: "q1", test: "tests::sorts", package: "engine" }) },
  { stack: merge, ...sized(20, 10, { label: "q2" }) },
  { stack: ["engine::join::build (src/join.rs:7)", run], ...sized(200, 20, { label: "q2", gap_bytes: 9 * KiB }) },
  { stack: ["codec::decode (codec/src/lib.rs:3)", run], ...sized(20, 5, { count: 900, max_bytes: 4 * KiB }) },
  { kind: "DEVICE", stack: ["engine::gpu::upload (src/gpu.rs:4)", run], ...sized(8, 8) },
  { status: "covered", stack: [scan], ...sized(100, 25, { label: "q1" }) },
  { status: "nested", stack: [scan, run], count: 3 },
  { status: "leaked", stack: ["engine::cache::fill (src/cache.rs:1)", run], bytes: KiB, label: "q1" },
  { status: "usage", peak_bytes: 100 * KiB, reserved_bytes: 70 * KiB, gap_bytes: 30 * KiB },
  { status: "usage", label: "q1", peak_bytes: 65 * KiB, reserved_bytes: 50 * KiB, gap_bytes: 15 * KiB },
  { status: "timeline", peak_bytes: 100 * KiB, detail: "0/0/0 1000/102400/71680 3000/2048/1024" },
  { status: "resident", peak_bytes: 100 * KiB, most_bytes: 800 * KiB, detail: "0/409600 900/819200" },
];

const push = merge[0];
const [outer, inner] = ["engine::run (src/lib.rs:8)", "engine::scan::read (src/scan.rs:5)"];
const helper = "engine::page::zeroed (src/page.rs:2)";
const once = (most, more) => ({ ...sized(most, 0), most_bytes: most * KiB, ...more });

/** Test code, a helper with two stacks, and allocations that abort or return inside scopes. */
export const MIXED = [
  { stack: [push, "suite::fixture (tests/suite.rs:3)"], ...once(900, { on_failure: "aborts", test_frames: "[1..1]" }) },
  { stack: [push, helper, "engine::a (src/a.rs:1)"], ...once(30, { on_failure: "aborts" }) },
  { stack: [push, helper, "engine::b (src/b.rs:1)"], ...once(30, { on_failure: "aborts" }) },
  { status: "together", stack: [helper], detail: "uncovered", most_bytes: 40 * KiB },
  { stack: ["engine::join::build (src/join.rs:7)", run], ...once(40, { on_failure: "returns", max_bytes: 2 * KiB }) },
  { status: "covered", stack: [inner], ...once(100, { count: 2 }) },
  { status: "nested", stack: [inner, outer] },
  { status: "in_scope", stack: [push, "engine::scan::decode (src/scan.rs:20)", inner], ...once(75, { on_failure: "aborts", scope: `${inner} -> ${outer}` }) },
  { status: "in_scope", stack: ["engine::scan::buffer (src/scan.rs:30)", inner], ...once(25, { on_failure: "returns", scope: inner }) },
];

/**
 * 30,000 stacks of 30 to 100 frames at 1,000 sites, out of 20,000 long names. Each frame calls one
 * of `callees` others: a few is like a program, and all of them leaves nothing to compress.
 */
export function large(callees) {
  let seed = 1;
  const random = (below) => (seed = (seed * 48271) % 2147483647) % below;
  const word = () => random(2 ** 30).toString(36);
  const names = Array.from({ length: 20_000 }, (_, id) =>
    `<engine_${id % 20}::physical_plan::m${word()}::Stream${word()}<alloc::sync::Arc<dyn arrow_array::Array>> as ` +
    `futures_core::stream::Stream>::poll_${word()} (crates/engine_${id % 20}/src/plan/f${id % 700}.rs:${1 + random(900)})`);
  const calls = names.map(() => random(names.length));
  return csv(Array.from({ length: 30_000 }, (_, row) => {
    let id = 0;
    const outer = Array.from({ length: 29 + random(71) }, () => names[(id = (calls[id] + random(callees)) % names.length)]);
    const site = `engine_${row % 20}::operator::step_${row % 1000} (crates/engine_${row % 20}/src/step.rs:${1 + (row % 1000)})`;
    const more = { count: 1 + random(9999), label: `q${random(22)}`, test: `tests::case_${random(2000)}` };
    return { stack: [site, ...outer.reverse()], ...sized(1 + random(99_999), random(999), more) };
  }));
}
