//! Each way in which a program can come by its input.

use super::{RECORD, damage, parser, sites};
use crate::preload::compile;
use crate::support::Sandbox;

const READER: &str = r#"
    static void parse(const unsigned *words) { CHECK(!memcmp(words, "HEAD", 4)); TAKE(words[1]); }
    int main(int count, char **words) {
        unsigned buffer[4] = {0};
        char name[] = "tmpXXXXXX", *bytes = (char *)buffer, *way = words[1];
        struct iovec pieces[] = {{bytes, 6}, {bytes + 6, 10}};
        int file = open("in", O_RDWR);
        #define WAY(name) else if (!strcmp(way, name))
        if (count < 2) return 2;
        WAY("read") for (int i = 0; i < 16; i++) CHECK(read(file, bytes + i, 1) == 1);
        WAY("pread") CHECK(pread(file, bytes + 4, 12, 4) == 12 && pread(file, bytes, 4, 0) == 4);
        WAY("readv") CHECK(readv(file, pieces, 2) == 16);
        WAY("preadv") CHECK(preadv(file, pieces, 2, 0) == 16);
        WAY("fread") CHECK(fread(bytes, 16, 1, fopen("in", "rb")));
        WAY("getc") { FILE *in = fdopen(file, "r"); for (int i = 0; i < 16; i++) bytes[i] = getc_unlocked(in); }
        WAY("private") memcpy(bytes, mmap(0, 16, PROT_READ, MAP_PRIVATE, file, 0), 16);
        WAY("shared") memcpy(bytes, mmap(0, 1 << 20, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0), 16);
        WAY("stdin") CHECK(fread(bytes, 16, 1, stdin));
        WAY("marked") retry_coverage_mark_input(memcpy(bytes, "HEAD\x09\x03\0\0", 8), 8);
        WAY("temporary") {
            int own = mkstemp(name);
            CHECK(!unlink(name) && write(own, "HEAD\x09\x03\0\0", 8) == 8 && pread(own, bytes, 8, 0) == 8);
        }
        parse(buffer);
    }
"#;

#[test]
fn a_length_is_found_however_it_is_read() {
    let sandbox = parser(READER, RECORD);
    let ways = "read pread readv preadv fread getc private shared".split(' ').map(|it| (it, "/in"));
    for (way, input) in ways.chain([("marked", "<mark_input>"), ("temporary", "/tmp")]) {
        let results = damage(&sandbox, &format!("--runs 6 -- ./app {way}"), 1);
        assert_eq!(
            sites(&results, "function file offset width old_value outcome"),
            ["parse app.c 4 4 777 abort"],
            "{way}"
        );
        assert!(sites(&results, "input")[0].contains(input), "{way}: {results}");
        assert!(results["sites"][0]["requested_bytes"].as_u64() >= Some(256 << 20));
        assert_eq!(std::fs::read(sandbox.path("in")).unwrap(), RECORD);
    }
}

#[test]
fn standard_input_is_given_to_each_trial_from_a_file_or_a_pipe() {
    let (sandbox, us) = (parser(READER, RECORD), env!("CARGO_BIN_EXE_retry-coverage"));
    for (script, name) in [("$0 $1 <in", " of in,"), ("cat in | $0 $1", " of <stdin>,")] {
        let shell =
            sandbox.command("sh").args(["-c", script, us, "damage --runs 6 -- ./app stdin"]);
        shell.exits(1).prints("at offset 4").prints(name);
    }
}

#[test]
fn a_command_that_reads_nothing_proves_nothing() {
    let sandbox =
        parser("int main(void) { TAKE(9); return getc(fopen(\"/etc/passwd\", \"r\")) < 0; }", b"");
    sandbox.cli("damage -- ./app").exits(4).tells("read no input").tells("mark_input");
    sandbox.cli("damage --no-preload -- ./app").exits(2).tells("preloading");
}

#[test]
fn a_stream_of_cpp_is_seen_and_its_exception_is_an_error() {
    let source = r#"
        #include <fstream>
        #include <vector>
        void load(std::istream &in) { unsigned count; in.seekg(4).read((char *)&count, 4); std::vector<long> rows(count); }
        int main() { std::ifstream in("in"); try { load(in); } catch (std::bad_alloc &) { return 1; } }"#;
    let sandbox = Sandbox::new();
    compile(&sandbox, "app.cpp", source, "-o app");
    sandbox.write("in", RECORD);
    assert_eq!(
        sites(&damage(&sandbox, "--runs 6 -- ./app", 1), "function line outcome"),
        ["load 4 error"]
    );
}

#[test]
fn a_test_of_cargo_runs_alone_and_can_mark_its_input() {
    let source = r#"
        pub fn rows(bytes: &[u8]) -> Vec<u64> { Vec::with_capacity(u32::from_be_bytes(*bytes.first_chunk().unwrap()) as usize) }
        #[test]
        fn parses() {
            let mut message = [0, 0, 3, 9];
            retry_coverage::mark_input(&mut message);
            rows(&message);
        }"#;
    let (sandbox, library) =
        (Sandbox::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/../alloc-hook"));
    sandbox.write(
        "Cargo.toml",
        format!(
            "[package]\nname = 'wire'\nedition = '2024'\n[workspace]\n[lib]\ndoctest = false\n\
         [dependencies]\nretry-coverage = {{ path = {library:?}, default-features = false }}\n"
        ),
    );
    sandbox.write("src/lib.rs", source);
    let results = damage(
        &sandbox,
        &format!("--runs 3 -- {} test --offline --target-dir target", env!("CARGO")),
        1,
    );
    assert_eq!(
        sites(&results, "function file line test encoding"),
        ["wire::rows src/lib.rs 2 parses big-endian"]
    );
    assert!(sites(&results, "replay")[0].ends_with("-- --exact parses"), "{results}");
}
