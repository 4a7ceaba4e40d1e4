//! A scope covers only while it is running, however control leaves it.

#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

use super::{compile, record};
use crate::support::Sandbox;

#[test]
fn a_longjmp_ends_the_entries_that_it_leaves_and_no_other() {
    let source = r#"
        #include <setjmp.h>
        #include "retry_coverage.h"
        static sigjmp_buf back;
        __attribute__((noinline)) static void hole(size_t size) {
            volatile char room[4096];
            room[0] = 0, free(malloc(size + room[0]));
        }
        __attribute__((noinline)) static void scoped(void) {
            RETRY_COVERAGE_SCOPE();
            RETRY_COVERAGE_LABEL("left");
            siglongjmp(back, 1);
        }
        __attribute__((noinline)) static void ignored(void) { RETRY_COVERAGE_IGNORE(); siglongjmp(back, 1); }
        int main(void) {
            if (!sigsetjmp(back, 1)) scoped();
            hole(1);
            if (!sigsetjmp(back, 0)) ignored();
            hole(10);
            if (!sigsetjmp(back, 0)) { RETRY_COVERAGE_SCOPE(); siglongjmp(back, 1); }
            hole(100);
            {
                RETRY_COVERAGE_SCOPE();
                if (!sigsetjmp(back, 0)) ignored();
                hole(5000);
            }
            hole(1000);
            return 0;
        }"#;
    for flags in ["-O0", "-O2 -D_FORTIFY_SOURCE=2"] {
        let sandbox = Sandbox::new();
        compile(&sandbox, "app.c", source, &format!("-o app -ldl {flags}"));
        let report = record(&sandbox, "./app");
        assert_eq!(report.figures("hole"), [4, 1111], "{flags}");
        assert_eq!(report.0["kinds"]["HOST"]["covered"]["bytes"], 5000, "{flags}");
    }
}

#[test]
fn a_suspended_coroutine_on_a_local_array_covers_only_itself() {
    let source = r#"
        #include <ucontext.h>
        #include "retry_coverage.h"
        static ucontext_t scheduler, task;
        static void steps(void) {
            RETRY_COVERAGE_SCOPE();
            free(malloc(20)), swapcontext(&task, &scheduler), free(malloc(300));
        }
        static void hole(void) { free(malloc(4000)); }
        int main(void) {
            char stack[1 << 16];
            getcontext(&task);
            task.uc_stack.ss_sp = stack, task.uc_stack.ss_size = sizeof stack, task.uc_link = &scheduler;
            makecontext(&task, steps, 0);
            swapcontext(&scheduler, &task), hole(), swapcontext(&scheduler, &task);
            return 0;
        }"#;
    let report = record(&super::c_project(source), "./app");
    assert_eq!(report.figures("hole"), [1, 4000]);
    assert_eq!(report.0["kinds"]["HOST"]["covered"]["bytes"], 320);
}
