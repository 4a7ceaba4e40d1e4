//! Reaching this library's thread-locals without the loader.
//!
//! The loader's `__tls_get_addr` may call `malloc` after a `dlopen`, which would call it again, for
//! ever. A preloaded library's thread-locals lie at a fixed distance from the thread pointer, but
//! stable Rust cannot tell the compiler so. The library is linked with `--wrap=__tls_get_addr`,
//! which sends its own calls here.

std::arch::global_asm!(
    ".pushsection .tbss.retry_coverage_anchor, \"awT\", @nobits",
    "retry_coverage_anchor: .zero 1",
    ".popsection",
    ".pushsection .text.retry_coverage_tls, \"ax\", @progbits",
    ".globl __wrap___tls_get_addr",
    ".hidden __wrap___tls_get_addr",
    "__wrap___tls_get_addr:",
    ".cfi_startproc",
    // The anchor's address, less its offset among our thread-locals, plus the offset asked for.
    "movq retry_coverage_anchor@GOTTPOFF(%rip), %rax",
    "addq %fs:0, %rax",
    "subq $retry_coverage_anchor@DTPOFF, %rax",
    "addq 8(%rdi), %rax",
    "ret",
    ".cfi_endproc",
    ".popsection",
    options(att_syntax),
);
