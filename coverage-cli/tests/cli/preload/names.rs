//! How C and C++ read in a report, and what the C header does.

use super::{allocating_in, c_project, compile, record};
use crate::support::Sandbox;

const ENGINE: &str = r#"
#include <cstdlib>
#include <cstring>
#include <map>
#include <string>
#include <vector>
#define KEEP(value) asm volatile("" : : "r"(value) : "memory")
namespace engine {
template <class Step> void with_retry(Step step) { try { step(); } catch (const std::bad_alloc &) { step(); } }
}
namespace store {
namespace { void copy(const char *text) { char *block = strdup(text); KEEP(block); free(block); } }
template <class T> struct Column {
    std::vector<T> values;
    template <class N> void fill(N rows) { values.resize(rows); KEEP(values.data()); }
    void operator<<(int rows) { values.reserve(rows); KEEP(values.data()); }
    void operator[](int rows) { values.reserve(rows); KEEP(values.data()); }
};
std::string tagged(int rows) { return std::string(rows, 'x'); }
void careful() { char *block = new (std::nothrow) char[700]; KEEP(block); delete[] block; }
void index() { [] { std::map<int, int> rows; rows[1] = 1; KEEP(&rows); }(); }
void scan() { engine::with_retry([] { Column<char>().fill(9000); }); }
}
int main() {
    store::Column<int>().fill(1000);
    store::Column<long>().fill(1000L);
    store::Column<char>() << 500;
    store::Column<char>()[600];
    store::copy("four");
    KEEP(store::tagged(99).data());
    store::careful(), store::index(), store::scan();
}
"#;

#[test]
fn cpp_sites_have_qualified_names_whatever_the_optimiser_does() {
    let sandbox = Sandbox::new();
    for flags in ["-O0", "-O2", "-O2 -static-libstdc++"] {
        compile(&sandbox, "src/engine.cpp", ENGINE, &format!("{flags} -o app"));
        sandbox.cli("run -- ./app").exits(0);
        let report = sandbox.report("out.csv --scope engine::with_retry");
        let sites = report.sites().iter().map(|site| {
            assert_eq!(site["file"], "src/engine.cpp");
            let text = |field: &str| site[field].as_str().unwrap_or("?");
            (text("function"), site["bytes"].as_u64().unwrap(), text("on_failure"))
        });
        let expected = [
            ("store::Column::fill", 12_000, "throws"),
            ("store::careful", 700, "returns"),
            ("store::Column::operator[]", 600, "throws"),
            ("store::Column::operator<<", 500, "throws"),
            ("store::tagged", 100, "throws"),
            ("store::index", 40, "throws"),
            ("store::copy", 5, "?"),
        ];
        assert_eq!(Vec::from_iter(sites), expected, "{flags}");
        // Of the standard library, only the call that allocated is left.
        let csv = sandbox.read("out.csv");
        assert!(csv.contains("HOST,std::vector::resize (external/") && !csv.contains("-> std::"));
    }
}

#[test]
fn an_installed_library_gets_its_exported_names_or_an_offset_and_is_not_own() {
    let (system, sandbox) = (Sandbox::new(), Sandbox::new());
    let library = "#include <stdlib.h>\nvoid before(void) {}\n\
        static void hidden(void) { free(malloc(555)); }\nvoid exported(void) { hidden(); }\n";
    compile(&system, "codec.c", library, "-shared -fPIC -s -o libcodec.so.1");
    let program = "void exported(void);\nint main(void) { exported(); return 0; }\n";
    let link = format!("-o app {}", system.path("libcodec.so.1").display());
    compile(&sandbox, "app.c", program, &link);
    assert_eq!(record(&sandbox, "./app").functions(), ["main"]);
    let csv = sandbox.read("out.csv");
    assert!(csv.contains("-> libcodec.so.1+0x") && !csv.contains("before"), "{csv}");
    assert_eq!(sandbox.report("out.csv --own libcodec").functions(), ["exported"]);

    // From elsewhere, nothing that ran is the project's.
    let elsewhere = Sandbox::new();
    let run = elsewhere.cli("run --report --").args([sandbox.path("app")]);
    run.exits(0).tells("every library counts as yours");
    assert_eq!(elsewhere.last_report().functions(), ["exported"]);
}

#[test]
fn the_gate_judges_c_and_notices_a_changed_source() {
    let sandbox = c_project(&allocating_in("known"));
    record(&sandbox, "./app");
    sandbox.cli("baseline out.csv -o base.toml").exits(0);
    let more = allocating_in("known").replace("return 0", "free(calloc(9, 9999)); return 0");
    compile(&sandbox, "src/app.c", &more, "-o app");
    sandbox.cli("check out.csv --baseline base.toml").exits(4).prints("other source");
    record(&sandbox, "./app");
    let check = sandbox.cli("check out.csv --baseline base.toml").exits(1);
    check.prints("src/app.c:3").prints("validate the length").omits("in_retry_scope");
    sandbox.cli("report out.csv").exits(0).prints("nothing shows that it survives");

    compile(&sandbox, "engine/tests/fixture.c", &allocating_in("fixture"), "-o fixture");
    assert_eq!(record(&sandbox, "./fixture").site("fixture")["in_test"], true);
}

const MARKED: &str = r#"
#include <stdio.h>
#include <stdlib.h>
#include "retry_coverage.h"
static int covered(void) { RETRY_COVERAGE_SCOPE(); free(malloc(3000)); return retry_coverage_in_scope(); }
static void fixture(void) { RETRY_COVERAGE_IGNORE(); free(malloc(9999)); }
static void upload(void) {
    if (retry_coverage_check_alloc(RETRY_COVERAGE_DEVICE, 500)) retry_coverage_record_alloc(RETRY_COVERAGE_DEVICE, 16, 500);
    retry_coverage_record_free(RETRY_COVERAGE_DEVICE, 16);
}
static void query(void) {
    RETRY_COVERAGE_LABEL("q1");
    retry_coverage_record_reserve(RETRY_COVERAGE_HOST, "sort", 300);
    retry_coverage_set_reserved(RETRY_COVERAGE_HOST, "sort", 400);
    free(malloc(1000));
    retry_coverage_record_release(RETRY_COVERAGE_HOST, "sort", 400);
}
int main(void) {
    int inside = covered();
    fixture(), upload(), query();
    fprintf(stderr, "in scope: %d, then %d\n", inside, retry_coverage_in_scope());
    return 0;
}
"#;

#[test]
fn the_header_marks_code_in_c_and_cpp_and_does_nothing_alone() {
    let sandbox = Sandbox::new();
    let builds =
        [("app.c", "-std=c99 -pedantic"), ("app.c", "-no-pie -fno-pic"), ("app.cpp", "-O0")];
    for (file, flags) in builds {
        compile(&sandbox, file, MARKED, &format!("{flags} -o app"));
        sandbox.command(sandbox.path("app")).exits(0).tells("in scope: 0, then 0");
        let run = sandbox.cli("run --report -- ./app").exits(0);
        run.tells("in scope: 1, then 0").prints("75.0% of").prints("400 B         600 B  HOST q1");
        let report = sandbox.last_report();
        assert_eq!(report.functions(), ["query", "upload"], "{flags}");
        assert_eq!(report.site("upload")["kind"], "DEVICE");
    }
}

#[test]
fn what_cmake_fetched_is_not_own_and_a_googletest_body_is_test_code() {
    let sandbox = Sandbox::new();
    sandbox.write("build/CMakeCache.txt", "");
    sandbox.write("build/_deps/kit/kit.h", "inline void in_kit() { delete new int; }\n");
    let source = "#include \"build/_deps/kit/kit.h\"\nvoid product() { in_kit(); }\n\
        struct Db_Loads_Test { void TestBody() { delete new long; product(); } };\n\
        int main() { Db_Loads_Test().TestBody(); }\n";
    compile(&sandbox, "src/db.cpp", source, "-o app");
    let report = record(&sandbox, "./app");
    assert_eq!(report.functions(), ["product", "Db_Loads_Test::TestBody"]);
    assert_eq!(report.site("TestBody")["in_test"], true);
}

#[test]
fn a_folder_that_is_only_named_like_cargos_registry_is_the_projects() {
    let sandbox = Sandbox::new();
    compile(&sandbox, "services/registry/src/store.c", &super::allocating_in("load"), "-o app");
    assert_eq!(record(&sandbox, "./app").site("load")["file"], "services/registry/src/store.c");
}
