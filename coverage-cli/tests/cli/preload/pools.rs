//! An engine's own pool is recorded by the names in `[[allocator]]`.

use super::{compile, record};
use crate::support::Sandbox;

const POOL: &str = r#"
    #include <cstdio>
    #include "retry_coverage.h"
    namespace gpu {
    struct Pool {
        char *next = (char *)0x1000;
        double spent = 0;
        __attribute__((noinline)) void *take(int, unsigned long size, double cost, long, long, long, long last) {
            spent += cost * last, next += size;
            REPORT(retry_coverage_record_alloc(RETRY_COVERAGE_DEVICE, (uintptr_t)(next - size), size));
            return next - size;
        }
        __attribute__((noinline)) void give(void *block) {
            spent += !!block;
            REPORT(retry_coverage_record_free(RETRY_COVERAGE_DEVICE, (uintptr_t)block));
        }
    };
    }
    gpu::Pool pool;
    void sort() { for (int i = 0; i < 3; i++) pool.give(pool.take(0, 4096, 0.5, 0, 0, 0, 8)); }
    void join() { RETRY_COVERAGE_SCOPE(); pool.take(0, 100, 1, 0, 0, 0, 1); }
    int main() { sort(), join(); return pool.spent != 16; }
"#;

fn settings(allocate: &str) -> String {
    format!(
        "[[allocator]]\nkind = 'DEVICE'\nallocate = '{allocate}'\nfree = 'gpu::Pool::give(_, block)'\n"
    )
}

#[test]
fn a_named_pool_gives_the_figures_of_one_that_calls_the_header() {
    let device = |report: &str, settings: &str| {
        let sandbox = Sandbox::new();
        sandbox.write("retry-coverage.toml", settings);
        compile(&sandbox, "app.cpp", POOL, &format!("-DREPORT(call)={report} -o app"));
        let json = record(&sandbox, "./app").0;
        let fields = ["kind", "function", "count", "bytes", "most_bytes"];
        let sites = json["sites"].as_array().unwrap().iter().filter(|it| it["kind"] == "DEVICE");
        Vec::from_iter(sites.map(|site| fields.map(|it| site[it].to_string()).join(" ")))
    };
    let named = device("", &settings("gpu::Pool::take(_, _, size)"));
    assert_eq!(named, [r#""DEVICE" "gpu::Pool::take" 3 12288 4096"#]);
    assert_eq!(named, device("call", ""));
}

#[test]
fn a_name_that_matches_nothing_or_is_no_call_is_an_error() {
    let sandbox = Sandbox::new();
    compile(&sandbox, "app.cpp", POOL, "-DREPORT(call)= -o app");
    sandbox.write("retry-coverage.toml", settings("gpu::Pool::grab(_, _, size)"));
    sandbox
        .cli("run -- ./app")
        .exits(4)
        .tells("has the function gpu::Pool::grab")
        .omits("Pool::give");
    sandbox.write("retry-coverage.toml", settings("gpu::Pool::take(_, _, bytes)"));
    sandbox.cli("run -- ./app").exits(2).tells("write `size` once");
}

#[test]
fn a_pool_that_was_inlined_into_a_caller_is_named() {
    let source = "char *next; void *take(long size) { return next += size; }\n\
        __attribute__((noipa)) void give(void *block) { next = block; }\n\
        int main(void) { give(take(8)); }";
    let sandbox = Sandbox::new();
    sandbox.write(
        "retry-coverage.toml",
        "[[allocator]]\nkind = 'HOST'\nallocate = 'take(size)'\nfree = 'give(block)'",
    );
    compile(&sandbox, "app.c", source, "-O2 -o app");
    sandbox
        .cli("run -- ./app")
        .exits(4)
        .tells("take was inlined or cloned in app")
        .omits("give was");
}

#[test]
fn a_clone_of_a_pool_is_named_without_debug_info_and_a_cold_part_is_left_alone() {
    let project = |suffix: &str| {
        let source = format!(
            r#"__attribute__((noipa)) void *take(long size) {{ return (void *)size; }}
            asm(".type take.{suffix}, @function; take.{suffix}: ret; .size take.{suffix}, 1");
            int main(void) {{ give(take(8)); }}"#
        );
        pool_project("HOST", "app.c", &source, "-g0 -o app")
    };
    project("constprop.0").cli("run -- ./app").exits(4).tells("take was inlined or cloned in app");
    // It is too short to patch, so trying would make the data incomplete.
    project("cold").cli("run -- ./app").exits(0);
}

/// `function`, `count`, `most_bytes`, of each site of a kind.
fn sites(sandbox: &Sandbox, kind: &str) -> Vec<String> {
    let json = record(sandbox, "./app").0;
    let sites = json["sites"].as_array().unwrap().iter().filter(|it| it["kind"] == kind);
    let line = |it: &serde_json::Value| {
        format!("{} {} {}", it["function"].as_str().unwrap(), it["count"], it["most_bytes"])
    };
    sites.map(line).collect()
}

#[test]
fn the_entry_for_postgresql_follows_blocks_through_resizing_errors_and_resets() {
    let source = r#"
        #include <setjmp.h>
        static char *next = (char *)4096;
        static jmp_buf error;
        #define ENTRY __attribute__((noipa))
        #define STEP static ENTRY void
        static inline void *bump(long size) {
            if (size == 666) longjmp(error, 1);
            return size > 1 << 20 ? 0 : (next += size) - size;
        }
        #define FAMILY(name) \
            ENTRY void *name##Alloc(long context, long size) { return bump(size); } \
            ENTRY void *name##Realloc(void *old, long size) { return name##Alloc(0, size); } \
            ENTRY void name##Free(void *block) { next += !!block; } \
            ENTRY void name##Reset(long context) { next += context; } \
            ENTRY void name##Delete(long context) { name##Reset(context); next++; }
        FAMILY(AllocSet) FAMILY(Bump) FAMILY(Generation) FAMILY(Slab)
        STEP kept(void) { AllocSetAlloc(2, 1); }
        STEP rows(void) { for (int i = 0; i < 10; i++) BumpAlloc(1, 1000); }
        STEP freed(void) { AllocSetFree(AllocSetAlloc(1, 700)); }
        static ENTRY void *first(void) { return AllocSetAlloc(1, 10); }
        static ENTRY void *grown(void *old) { return AllocSetRealloc(old, 500); }
        STEP fails(void) { if (!setjmp(error)) AllocSetAlloc(1, 666); }
        int main(void) {
            for (int round = 0; round < 3; round++) {
                fails(), kept(), rows(), freed(), grown(first());
                AllocSetDelete(1);
            }
        }"#;
    let sandbox = Sandbox::new();
    let entry = include_str!("../../../../docs/allocators/postgresql.toml");
    sandbox.write("retry-coverage.toml", format!("skip = ['*Alloc', '*Realloc']\n{entry}"));
    compile(&sandbox, "app.c", source, "-Wno-unused-parameter -o app");
    let expected = ["rows 30 10000", "freed 3 700", "grown 3 500", "first 3 10", "kept 3 3"];
    assert_eq!(sites(&sandbox, "HOST"), expected);
}

#[test]
fn the_entry_for_rmm_counts_a_block_once_through_templates_that_call_each_other() {
    let source = r#"
        #include <new>
        namespace rmm::mr::detail {
        template <int LEVEL> struct stream_ordered_memory_resource {
            char *next = (char *)4096;
            __attribute__((noipa)) void *do_allocate(unsigned long size) {
                if (size > 1 << 20) throw std::bad_alloc();
                if constexpr (LEVEL > 0) return stream_ordered_memory_resource<0>().do_allocate(size + 9);
                return next;
            }
            __attribute__((noipa)) void do_deallocate(void *block) { next = (char *)block; }
        };
        }
        rmm::mr::detail::stream_ordered_memory_resource<1> pool;
        void join() { for (int i = 0; i < 3; i++) pool.do_deallocate(pool.do_allocate(300)); }
        int main() { try { pool.do_allocate(2 << 20); } catch (std::bad_alloc &) { join(); } }"#;
    let sandbox = Sandbox::new();
    let entry = include_str!("../../../../docs/allocators/rmm.toml");
    sandbox.write("retry-coverage.toml", format!("skip = ['rmm']\n{entry}"));
    compile(&sandbox, "app.cpp", source, "-std=c++17 -o app");
    assert_eq!(sites(&sandbox, "DEVICE"), ["join 3 300"]);
}

#[test]
fn a_block_may_come_through_a_pointer_and_stays_if_it_cannot_be_resized() {
    let source = r#"
        static char *next = (char *)4096;
        int take(long size, void **out) { return size > 1000 ? 2 : !(*out = next += 1000); }
        int grow(void *old, long size, void **out) { return take(size, out); }
        void give(void *block) { next += !!block; }
        void *block;
        void first(void) { take(100, &block); }
        void second(void) { void *other; take(50, &other); give(other); }
        int main(void) { first(); int code = grow(block, 5000, &block); second(); give(block); return code != 2; }"#;
    let sandbox = Sandbox::new();
    let settings = "[[allocator]]\nkind = 'DEVICE'\nfree = 'give(block)'\n\
        allocate = ['take(size, *block)', 'grow(block, size, *block)']";
    sandbox.write("retry-coverage.toml", settings);
    compile(&sandbox, "app.c", source, "-Wno-unused-parameter -o app");
    let report = sandbox.cli("run --report -- ./app").exits(0);
    report.prints("150 B  DEVICE (whole process)").omits("warning");
}

#[test]
fn a_function_may_be_inlined_into_another_that_is_named() {
    let source = "char *next; void *take(long size) { return next += size; }\n\
        __attribute__((noipa)) void *zeroed(long size) { return take(size); }\n\
        __attribute__((noipa)) void give(void *block) { next = block; }\n\
        int main(void) { give(zeroed(8)); }";
    let sandbox = Sandbox::new();
    let settings = "[[allocator]]\nkind = 'DEVICE'\nfree = 'give(block)'\n\
        allocate = ['take(size)', 'zeroed(size)']";
    sandbox.write("retry-coverage.toml", settings);
    compile(&sandbox, "app.c", source, "-O2 -o app");
    assert_eq!(sites(&sandbox, "DEVICE"), ["zeroed 1 8"]);
}

/// `take` and `give` are a pool of that kind.
fn pool_project(kind: &str, file: &str, source: &str, flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let settings =
        format!("[[allocator]]\nkind = '{kind}'\nallocate = 'take(size)'\nfree = 'give(block)'");
    sandbox.write("retry-coverage.toml", settings);
    let give =
        "void *volatile last;\n__attribute__((noipa)) void give(void *block) { last = block; }";
    compile(&sandbox, file, &format!("#include <stdlib.h>\n{give}\n{source}"), flags);
    sandbox
}

/// GCC sees which registers a pool leaves alone, and keeps vectors there across its calls. So does
/// `kept`, which is true if one is still all ones.
const VECTORS: &str = r#"
    __attribute__((noipa)) void *take(long size) { static char *next; return next += size; }
    #define FUNCTION(body) asm(".text; .type kept, %function; kept: .cfi_startproc;" body \
        "; ret; .cfi_endproc; .size kept, .-kept");
    #ifdef __x86_64__
    #define IS_WIDE __builtin_cpu_supports("avx2")
    FUNCTION("push %rax; .cfi_def_cfa_offset 16; vpcmpeqd %ymm0, %ymm0, %ymm0; call take;"
        "vpmovmskb %ymm0, %eax; vzeroupper; cmp $-1, %eax; sete %al; pop %rcx; .cfi_def_cfa_offset 8")
    #else
    #include <sys/auxv.h>
    #define IS_WIDE (getauxval(AT_HWCAP) & HWCAP_SVE)
    FUNCTION(".arch_extension sve; str x30, [sp, -16]!; .cfi_def_cfa_offset 16; .cfi_offset x30, -16;"
        "dup z20.b, -1; ptrue p5.b; bl take; cmpeq p0.b, p5/z, z20.b, -1; cntp x0, p5, p0.b;"
        "cntb x1; cmp x0, x1; cset w0, eq; ldr x30, [sp], 16; .cfi_def_cfa_offset 0")
    #endif
    _Bool kept(long size);
    int main(void) {
        for (int call = 0; call < 1600; call++) if (!(IS_WIDE ? kept(16) : take(16) != 0)) return 1;
    }"#;

#[test]
fn a_pools_callers_keep_their_wide_registers() {
    let sandbox = pool_project("DEVICE", "app.c", VECTORS, "-o app");
    sandbox.cli("run --report -- ./app").exits(0).prints("25.0 KiB  DEVICE");
}

#[test]
fn inlining_is_found_where_there_is_no_symbol_and_is_not_ruled_out_without_debug_info() {
    let source = "static inline void *take(long size) { return (char *)last + size; }\n\
        int main(void) { give(take(8)); }";
    let run = pool_project("HOST", "app.c", source, "-O2 -o app").cli("run -- ./app").exits(4);
    run.tells("take was inlined or cloned").omits("no program that ran");
    for flags in ["-gz -o app", "-gsplit-dwarf -o app"] {
        let sandbox = pool_project("HOST", "app.c", VECTORS, flags);
        sandbox.cli("run -- ./app").exits(0).tells("app does not say whether");
    }
}

#[test]
fn a_pool_that_hides_a_spill_is_incomplete_and_one_that_takes_chunks_is_not() {
    let source = r#"
        int spills;
        void *take(long size) { char *chunk = malloc(size << 20); free(malloc(spills << 20)); return chunk + 8; }
        int main(int count, char **words) { spills = count > 1 && words; give(take(4)); }"#;
    let sandbox = pool_project("HOST", "app.c", source, "-o app");
    sandbox.cli("run -- ./app").exits(0).omits("warning");
    sandbox.cli("run -- ./app spills").exits(4).tells("as a spill does");
}

#[test]
fn a_call_that_does_not_fit_the_function_is_named() {
    let take = "void *take(void *pool, long size) { return (char *)pool + size; }";
    let source = format!(
        "{take}\nint main(int count, char **words) {{ take(words, count); give(&count); }}"
    );
    let sandbox = pool_project("HOST", "app.c", &source, "-o app");
    sandbox.cli("run -- ./app").exits(4).tells("marks the wrong argument").tells("was not live");
    let source = format!(
        "{take}\nvoid *take(long size) {{ return (void *)size; }}\nint main() {{ give(take(8)); }}"
    );
    let sandbox = pool_project("HOST", "app.cpp", &source, "-o app");
    sandbox.cli("run -- ./app").exits(4).tells("the overloads of take");
    let twice = "[[allocator]]\nkind = 'HOST'\nallocate = 'take(size)'\nfree = ['give(block)', 'give(_, block)']";
    sandbox.write("retry-coverage.toml", twice);
    sandbox.cli("run -- ./app").exits(2).tells("names give twice");
}

#[test]
#[ignore = ".ci/arm builds the library for aarch64, and runs this"]
fn a_pools_callers_keep_their_wide_registers_on_aarch64() {
    let sandbox = pool_project("DEVICE", "app.c", VECTORS, "-o app");
    let flags = "-g app.c -o app".split(' ');
    sandbox.command("aarch64-linux-gnu-gcc").args(flags).exits(0);
    let library = std::env::var("TEST_ARM_LIBRARY").unwrap();
    let emulator = format!("env -u LD_PRELOAD qemu-aarch64 -E LD_PRELOAD={library}");
    let run = sandbox.cli(&format!("run --report --leave-out qemu-aarch64 -- {emulator} ./app"));
    run.exits(0).prints("25.0 KiB  DEVICE");
}
