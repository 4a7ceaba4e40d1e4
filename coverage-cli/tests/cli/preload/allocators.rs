//! Allocators that never call `malloc` are patched, with no flag.

use super::{compile, record};
use crate::support::Sandbox;

/// A bump allocator with some of mimalloc's and jemalloc's entries, which call one another.
const ALLOCATOR: &str = r#"
    #include <atomic>
    #include <new>
    static char arena[64 << 20];
    static std::atomic<unsigned long> used;
    #define ENTRY extern "C" __attribute__((noipa))
    ENTRY void *my_mi_malloc_aligned(unsigned long size, unsigned long) {
        return size > sizeof arena ? nullptr : arena + used.fetch_add(size + 16 - size % 16);
    }
    ENTRY void *my_mi_malloc(unsigned long size) { return my_mi_malloc_aligned(size, 16); }
    ENTRY void *my_mi_calloc(unsigned long count, unsigned long size) { return my_mi_malloc(count * size); }
    ENTRY void my_mi_free(void *block) { if (block) used += 16; }
    ENTRY void *my_mi_realloc(void *old, unsigned long size) {
        void *block = my_mi_malloc(size);
        if (block) my_mi_free(old);
        return block;
    }
    ENTRY void *my_mi_new(unsigned long size) {
        if (void *block = my_mi_malloc(size)) return block;
        throw std::bad_alloc();
    }
    ENTRY void *_rjem_mallocx(unsigned long size, int) { return my_mi_malloc(size); }
    ENTRY void _rjem_sdallocx(void *block, unsigned long, int) { my_mi_free(block); }
"#;

const USER: &str = r#"
    #include <cstdio>
    #define STEP static __attribute__((noipa)) void
    STEP plain() { for (int i = 0; i < 5; i++) my_mi_free(my_mi_malloc(1000)); }
    STEP array() { my_mi_free(my_mi_calloc(10, 30)); }
    STEP grown() {
        void *block = nullptr;
        for (int size = 100; size <= 400; size += 100) block = my_mi_realloc(block, size);
        my_mi_free(block);
    }
    STEP large() {
        try { my_mi_free(my_mi_new(8 << 20)); } catch (std::bad_alloc &) { puts("it threw"); }
    }
    STEP sized() { _rjem_sdallocx(_rjem_mallocx(77, 0), 77, 0); }
    int main() { plain(), array(), grown(), large(), sized(); }
"#;

/// `command` runs a program of [`ALLOCATOR`] and [`USER`].
#[track_caller]
fn assert_exact_and_refused(sandbox: &Sandbox, command: &str) {
    sandbox.cli(&format!("run --report {command}")).exits(0);
    let report = sandbox.last_report();
    for (function, figures) in [
        ("plain", [5, 5000]),
        ("array", [1, 300]),
        ("grown", [4, 400]),
        ("large", [1, 8 << 20]),
        ("sized", [1, 77]),
    ] {
        assert_eq!(report.figures(function), figures, "{function}");
    }
    assert_eq!(report.site("plain")["most_bytes"], 1000);
    // The exception passes our frame, and what follows is still recorded.
    sandbox.cli(&format!("run --report --limit 4MiB {command}")).exits(0).prints("it threw");
    assert_eq!(sandbox.last_report().figures("sized"), [1, 77]);
}

#[test]
fn a_known_allocator_is_exact_under_any_prefix_and_a_limit_refuses_in_its_way() {
    for flags in ["-O0", "-O2", "-O2 -fcf-protection -no-pie"] {
        let sandbox = Sandbox::new();
        compile(&sandbox, "app.cpp", &format!("{ALLOCATOR}{USER}"), &format!("{flags} -o app"));
        assert_exact_and_refused(&sandbox, "-- ./app");
    }
}

#[test]
#[ignore = ".ci/arm builds the library for aarch64, and runs this"]
fn a_known_allocator_is_exact_on_aarch64() {
    let library = std::env::var("TEST_ARM_LIBRARY").unwrap();
    for flags in ["-O0", "-O2", "-O2 -mbranch-protection=standard -no-pie"] {
        let sandbox = Sandbox::new();
        sandbox.write("app.cpp", format!("{ALLOCATOR}{USER}"));
        sandbox
            .command("aarch64-linux-gnu-g++")
            .args(format!("-g app.cpp {flags} -o app").split(' '))
            .exits(0);
        let emulator = format!("env -u LD_PRELOAD qemu-aarch64 -E LD_PRELOAD={library}");
        assert_exact_and_refused(
            &sandbox,
            &format!("--leave-out qemu-aarch64 -- {emulator} ./app"),
        );
    }
}

#[test]
fn a_library_is_patched_before_its_constructor_each_time_that_it_is_loaded() {
    let sandbox = Sandbox::new();
    let plugin =
        "__attribute__((constructor)) static void loaded() { my_mi_free(my_mi_malloc(50)); }";
    let flags = "-shared -fPIC -fno-gnu-unique -o plugin.so";
    compile(&sandbox, "plugin.cpp", &format!("{ALLOCATOR}{plugin}"), flags);
    let host = r#"
        #include <dlfcn.h>
        int main(void) { for (int i = 0; i < 20; i++) dlclose(dlopen("./plugin.so", RTLD_NOW)); }"#;
    compile(&sandbox, "app.c", host, "-o app -ldl");
    assert_eq!(record(&sandbox, "./app").figures("loaded"), [20, 1000]);
}

#[test]
fn an_entry_that_cannot_be_patched_is_left_alone_and_named() {
    let source = r#"
        asm(".globl tc_free; .type tc_free, @function; tc_free: nop; 1: dec %edi; jg 1b; ret; .size tc_free, .-tc_free");
        void tc_free(long);
        long tc_malloc(long size) { return size; }
        int main(void) { tc_free(tc_malloc(3)); return 0; }"#;
    let sandbox = Sandbox::new();
    compile(&sandbox, "app.c", source, "-o app");
    sandbox.cli("run -- ./app").exits(4).tells("tc_free jumps back into its first instructions");
}

const GLOBAL_ALLOCATOR: &str = r#"
    use std::alloc::*;
    use std::sync::atomic::{AtomicUsize, Ordering};
    static mut ARENA: [u128; 1 << 16] = [0; 1 << 16];
    struct Own(AtomicUsize);
    unsafe impl GlobalAlloc for Own {
        unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
            let at = self.0.fetch_add(layout.size().div_ceil(16), Ordering::Relaxed);
            if cfg!(wrapper) { System.alloc(layout) } else { (&raw mut ARENA).cast::<u128>().add(at).cast() }
        }
        unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
            if cfg!(wrapper) { System.dealloc(block, layout) }
        }
    }
    #[global_allocator]
    static OWN: Own = Own(AtomicUsize::new(0));
    #[inline(never)]
    fn rows() { for _ in 0..3 { std::hint::black_box(Vec::<u8>::with_capacity(5000)); } }
    fn main() { rows() }
"#;

#[test]
fn any_global_allocator_of_rust_is_exact_or_says_that_it_was_inlined() {
    let sandbox = Sandbox::new();
    sandbox.write("app.rs", GLOBAL_ALLOCATOR);
    let build = |flags: &str| {
        sandbox
            .command("rustc")
            .args(["app.rs", "--edition=2021", "-g"])
            .args(flags.split_whitespace())
            .exits(0);
    };
    for flags in ["", "--cfg wrapper", "--cfg wrapper -O"] {
        build(flags);
        let report = record(&sandbox, "./app");
        assert_eq!(report.figures("rows"), [3, 15_000], "{flags}");
        assert_eq!(report.site("rows")["most_bytes"], 5000, "{flags}");
        assert_eq!(report.site("rows")["on_failure"], "aborts", "{flags}");
    }
    build("-O");
    sandbox.cli("run -- ./app").exits(4).tells("global allocator of app was inlined");
}

#[test]
fn a_stack_goes_on_through_code_whose_tables_were_registered() {
    let source = r#"
        #include <cstdlib>
        #include <cstring>
        #include <stdexcept>
        #include <sys/mman.h>
        #include "retry_coverage.h"
        extern "C" void __register_frame(void *);
        static void inner() { free(malloc(300)); }
        static void throws() { throw std::runtime_error("x"); }
        static void outer(void (*compiled)(void (*)())) {
            try { compiled(throws); } catch (std::exception &) { compiled(inner); }
        }
        int main() {
            // push rax; call rdi; pop rax; ret
            void *code = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            memcpy(code, "\x50\xff\xd7\x58\xc3", 5);
            static struct { unsigned char common[24]; unsigned length, back; void *start; long bytes; unsigned char rules[8], end[4]; } table = {
                {20, 0, 0, 0, 0, 0, 0, 0, 1, 0, 1, 0x78, 16, 0x0c, 7, 8, 0x90, 1}, 28, 28, code, 5, {0x41, 0x0e, 16, 0x43, 0x0e, 8}, {}};
            __register_frame(&table);
            outer((void (*)(void (*)()))code);
        }"#;
    let sandbox = Sandbox::new();
    compile(&sandbox, "app.cpp", source, "-o app");
    record(&sandbox, "./app");
    let csv = sandbox.read("out.csv");
    assert!(csv.lines().any(|row| row.contains("inner") && row.contains("outer")), "{csv}");
}
