//! Which fields are findings, and what is said of the others.

use super::{RECORD, damage, parser, sites};

const LOAD: &str = r#"
    static unsigned char bytes[300000];
    static size_t length;
    static size_t word(size_t at) { unsigned it; memcpy(&it, bytes + at, 4); return it; }
    static void parse(void);
    int main(void) { length = read(open("in", O_RDONLY), bytes, sizeof bytes); parse(); }
"#;

#[test]
fn each_encoding_is_found_times_an_element_plus_a_header() {
    let source = r#"
        static size_t varint(unsigned char *at) { return *at < 128 ? *at : *at % 128 + 128 * varint(at + 1); }
        static void little(void) { TAKE(word(0) * 24 + 16); }
        static void big(void) { TAKE(be32toh(word(4)) + 1ul); }
        static void wide(void) { TAKE((word(8) | word(12) << 32) * 8); }
        static void pages(void) { TAKE((bytes[16] * 256ul + bytes[17]) << 16); }
        static void plain(void) { TAKE(varint(bytes + 18)); }
        static void zigzag(void) { TAKE(varint(bytes + 26) / 2 * 4); }
        static void parse(void) { little(), big(), wide(), pages(), plain(), zigzag(); }"#;
    let input = b"\x09\x03\0\0\0\0\x04\xD3\x35\x09\0\0\0\0\0\0\0\x65\xB1\x17pad...\xC6\x3Epad...";
    let results = damage(&parser(&format!("{LOAD}{source}"), input), "--runs 120 -- ./app", 1);
    let found = sites(&results, "function offset");
    let fields = [
        ("big", 4..8),
        ("little", 0..4),
        ("pages", 16..18),
        ("plain", 18..20),
        ("wide", 8..16),
        ("zigzag", 26..28),
    ];
    assert_eq!(found.len(), fields.len(), "{found:?}");
    for (found, (function, mut bytes)) in found.iter().zip(fields) {
        assert!(bytes.any(|at| *found == format!("{function} {at}")), "{found}");
    }
}

#[test]
fn a_length_that_is_capped_or_checked_is_no_finding() {
    let source = r#"
        static void parse(void) {
            unsigned sum = 0;
            for (int at = 12; at < 16; at++) sum = sum * 31 + bytes[at];
            CHECK(word(4) <= length && sum == word(16));
            TAKE(word(0) < 4096 ? word(0) : 4096);
            TAKE(word(4));
            TAKE(word(8) > 100 ? 1 << 30 : word(8));
            TAKE(word(12));
        }"#;
    let input = [777, 19, 50, 333, (0x4D * 31 + 1) * 31 * 31].map(u32::to_le_bytes).concat();
    let results = damage(&parser(&format!("{LOAD}{source}"), &input), "-- ./app", 0);
    assert_eq!(results["fields"]["tried"], results["fields"]["all"]);
    assert_eq!(results["blocks"]["tried"], results["blocks"]["all"]);
    assert_eq!(results["others"][0]["harm"], "did-not-follow");
}

#[test]
fn a_field_deep_in_a_file_is_found_by_its_value_and_one_that_explains_nothing_by_the_search() {
    let source = r#"
        static void matched(void) { TAKE(word(200000)); }
        static void empty(void) { if (word(250000)) TAKE(word(250000) * 3); }
        static void parse(void) { matched(), empty(); }"#;
    let mut input = b"some text\0".repeat(28_000);
    input[200_000..][..4].copy_from_slice(&77_777_u32.to_le_bytes());
    input[250_000..][..4].fill(0);
    let results = damage(&parser(&format!("{LOAD}{source}"), &input), "--runs 100 -- ./app", 1);
    assert_eq!(
        sites(&results, "function offset old_value"),
        ["empty 250003 0", "matched 200000 77777"]
    );
}

#[test]
fn a_helper_is_not_the_line_and_hides_no_caller() {
    let source = r#"
        static void take(size_t size) { TAKE(size); }
        __attribute__((constructor)) static void start(void) { take(10); }
        static void name(void) { take(word(0)); }
        static void value(void) { take(word(4)); }
        static void parse(void) { name(), value(); }"#;
    let sandbox = parser(&format!("{LOAD}{source}"), &[777, 999].map(u32::to_le_bytes).concat());
    assert_eq!(sites(&damage(&sandbox, "-- ./app", 1), "function"), ["name", "value"]);
}

#[test]
fn a_trial_that_hangs_or_eats_memory_is_stopped_and_named() {
    let source = r#"
        static void parse(void) {
            while (bytes[0]) pause();
            for (size_t count = word(1); count; count--) CHECK(malloc(100000));
        }"#;
    let sandbox = parser(&format!("{LOAD}{source}"), b"\0\x01\0\0\0");
    sandbox.write("retry-coverage.toml", "[damage]\nthreshold = '8MiB'");
    let outcome = sandbox
        .cli("damage --runs 5 --timeout 1 -- ./app")
        .exits(0)
        .prints("0 findings past 8.0 MiB");
    outcome.prints("hung, and was stopped").prints("ate memory in small pieces");
}

#[test]
fn a_compressed_input_is_named_and_a_large_request_of_the_clean_run_is_granted() {
    let mut random = fastrand::Rng::with_seed(1);
    let input = Vec::from_iter((0..2000).map(|_| random.u8(..)));
    let sandbox = parser(&format!("{LOAD}static void parse(void) {{ TAKE(300 << 20); }}"), &input);
    let outcome =
        sandbox.cli("damage --runs 5 -- ./app").exits(0).tells("the threshold is 600.0 MiB");
    outcome.prints("look compressed or encrypted in: in.").omits("asked for");
}

#[test]
fn a_finding_replays_and_leads_the_report_in_every_format() {
    let sandbox = parser(&format!("{LOAD}static void parse(void) {{ TAKE(word(4)); }}"), RECORD);
    sandbox.cli("run -- ./app").exits(0);
    let sarif = sandbox.cli("damage --runs 4 --format sarif -- ./app").exits(1).stdout;
    let sarif: serde_json::Value = serde_json::from_str(&sarif).unwrap();
    let place = &sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"];
    assert_eq!(place["artifactLocation"]["uri"], "app.c");

    let lead =
        "A damaged input made it ask for 288.0 MiB. That was refused, and the process aborted.";
    sandbox.cli("report out.csv").exits(0).prints(lead).omits("It held");
    assert!(["index.html", "summary.md"].iter().all(|it| sandbox.report_file(it).contains(lead)));
    let replay = sandbox.last_report().0["damage"][0]["replay"].as_str().unwrap().to_owned();
    sandbox
        .cli(replay.strip_prefix("retry-coverage").unwrap())
        .exits(1)
        .tells("288.0 MiB was refused");

    sandbox.write("frozen.json", include_str!("../../frozen/damage-1.json"));
    sandbox.cli("report out.csv --damage frozen.json").exits(0).prints(lead);
}

#[test]
fn a_length_is_found_behind_a_loose_cap_and_in_another_process() {
    let source = r#"
        #include <sys/wait.h>
        static void image(void) { CHECK(word(0) < 1000000 && word(4) < 1000000); TAKE(word(0) * word(4) * 4); }
        static void empty(void) { CHECK(word(8) < 1000000000); TAKE(word(8) + 1); }
        static void power(void) { CHECK(bytes[12] < 40); TAKE(1ul << bytes[12]); }
        static void piped(int from) { unsigned size; CHECK(read(from, &size, 4) == 4); TAKE(size); }
        static void parse(void) {
            int ends[2], status;
            CHECK(!pipe(ends));
            if (!fork()) piped(ends[0]), exit(0);
            CHECK(write(ends[1], bytes + 16, 4) == 4 && wait(&status) > 0 && !status);
            image(), empty(), power();
        }"#;
    let input = [640, 480, 0, 0x0101_010A, 55].map(u32::to_le_bytes).concat();
    let results = damage(&parser(&format!("{LOAD}{source}"), &input), "-- ./app", 1);
    assert_eq!(sites(&results, "function"), ["empty", "image", "piped", "power"]);
}
