//! Anonymous mappings count by their resident pages, and memory that nothing explains is named.

use super::{c_project, compile, record};
use crate::support::Sandbox;

const HEADERS: &str = r#"
    #define _GNU_SOURCE
    #include <stdlib.h>
    #include <string.h>
    #include <sys/mman.h>
    #include <sys/prctl.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    #include "retry_coverage.h"
    #define MAP(bytes) (prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0), \
        mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))
    enum { MIB = 1 << 20 };
"#;

#[test]
fn a_mapping_counts_by_what_was_written_and_once() {
    let source = r#"
        static char *kept(void) { return MAP(1000 * MIB); }
        static char *trimmed(void) { return MAP(8 * MIB); }
        static char *grown(char *old) { return mremap(old, 2 * MIB, 64 * MIB, MREMAP_MAYMOVE); }
        static char *untouched(void) { return MAP(500 * MIB); }
        static char *raised(void) { return sbrk(4 * MIB); }
        static void pooled(void) {
            char *pool = memset(MAP(4 * MIB), 1, 4 * MIB);
            retry_coverage_record_alloc(RETRY_COVERAGE_HOST, (uintptr_t)pool, 1000);
        }
        int main(void) {
            memset(kept(), 1, 3 * MIB);
            char *start = memset(trimmed(), 1, 8 * MIB);
            munmap(start + 2 * MIB, 6 * MIB);
            munmap(memset(grown(start), 1, 5 * MIB), 64 * MIB);
            pooled();
            memset(raised(), 1, MIB);
            return !untouched();
        }"#;
    let report = record(&c_project(&format!("{HEADERS}{source}")), "./app");
    for (function, bytes) in [
        ("kept", 3 << 20),
        ("trimmed", 8 << 20),
        ("grown", 5 << 20),
        ("pooled", 1000),
        ("raised", 1 << 20),
    ] {
        assert_eq!(report.figures(function), [1, bytes], "{function}");
    }
    assert_eq!(report.0["sites"].as_array().unwrap().len(), 5);
}

#[test]
fn a_process_that_is_mostly_unexplained_is_incomplete() {
    let source = r#"
        char arena[300 * MIB];
        int main(int count, char **words) {
            free(malloc(1));
            if (count == 1) return !memset(arena, 1, sizeof arena);
            if (*words[1] == 'm') return !memset(MAP(300 * MIB), 1, 300 * MIB);
            if (*words[1] == 'r') return !memset((void *)syscall(SYS_mmap, 0L, 300L * MIB, 3L, (long)(MAP_PRIVATE | MAP_ANONYMOUS), -1L, 0L), 1, 300 * MIB);
            RETRY_COVERAGE_IGNORE();
            return !memset(malloc(300 * MIB), 1, 300 * MIB);
        }"#;
    let sandbox = c_project(&format!("{HEADERS}{source}"));
    sandbox.cli("run -- ./app").exits(4).tells("static data of app").tells("[[allocator]]");
    sandbox.cli("run -- ./app raw").exits(4).tells("raw system calls");
    sandbox.cli("run --report -- ./app mapped").exits(0).prints("is 100% of the");
    sandbox.cli("run --report -- ./app ignored").exits(0).prints("is 0% of the");
}

#[test]
fn a_patched_allocator_whose_memory_passed_no_entry_is_named() {
    let source = r#"
        __attribute__((noipa)) void *tc_malloc(long size) { return MAP(size); }
        __attribute__((noipa)) void tc_free(void *block) { munmap(block, 1); }
        int main(void) { tc_free(tc_malloc(1)); return !memset(MAP(300 * MIB), 1, 300 * MIB); }"#;
    let sandbox = c_project(&format!("{HEADERS}{source}"));
    sandbox.cli("run -- ./app").exits(4).tells("the allocator in app likely has it");
}

#[test]
fn a_managed_heap_is_named_and_is_no_error() {
    let source = r#"
        void JNI_CreateJavaVM(long bytes) { memset(MAP(bytes), 1, bytes); }
        int main(int count, char **words) { JNI_CreateJavaVM(!words[1] && count ? 300 * MIB : MIB); }"#;
    let sandbox = c_project(&format!("{HEADERS}{source}"));
    sandbox.cli("run -- ./app").exits(0).tells("the JVM, whose managed heap");
    sandbox.cli("run -- ./app small").exits(0).omits("JVM");
}

#[test]
fn the_sites_of_a_prebuilt_engine_are_the_callers_of_its_allocation_layer() {
    let (engine, sandbox) = (Sandbox::new(), Sandbox::new());
    let source = r#"
        void *palloc(long size) { return malloc(size); }
        void sort(void) { void *first = palloc(5 * MIB), *second = palloc(6 * MIB); free(first), free(second); }
        void join(void) { free(palloc(20 * MIB)); }
        int main(void) { sort(), join(); }"#;
    compile(&engine, "engine.c", &format!("{HEADERS}{source}"), "-g0 -o engine");
    let report = record(&sandbox, &engine.path("engine").display().to_string());
    assert_eq!(report.site("sort")["most_bytes"], 11 << 20);
    assert_eq!(report.site("join")["most_bytes"], 20 << 20);
}

#[test]
fn a_site_in_an_installed_library_holds_the_sum_of_its_stacks() {
    let (library, sandbox) = (Sandbox::new(), Sandbox::new());
    let source = r#"
        char *arena(void) { return memset(MAP(MIB), 1, MIB); }
        void work(void) {
            free(malloc(100 * MIB));
            arena();
            arena();
        }"#;
    let source = format!("{HEADERS}{source}\nchar *other(void) {{ return arena(); }}");
    compile(&library, "lib.c", &source, "-g0 -shared -fPIC -o libarena.so");
    let path = library.path("libarena.so");
    let main = "void work(void), other(void);\nint main(void) { work(); other(); }";
    compile(&sandbox, "app.c", main, &format!("{} -o app", path.display()));
    sandbox.cli("run -- ./app").exits(0);
    assert_eq!(sandbox.report("out.csv --own external").site("arena")["most_bytes"], 3 << 20);
}
