//! The preload library, on programs in C, C++ and Rust that are compiled for each test.

#[cfg(target_arch = "x86_64")]
mod allocators;
mod blind;
mod children;
mod endings;
mod forks;
mod hazards;
mod injection;
mod invisible;
mod jumps;
mod mappings;
mod names;
mod pools;
mod programs;
mod rust;

use crate::support::{Report, Sandbox};

/// Writes a source file, and compiles it with debug info. `flags` name the output.
#[track_caller]
pub fn compile(sandbox: &Sandbox, file: &str, source: &str, flags: &str) {
    sandbox.write("retry_coverage.h", sandbox.cli("header").exits(0).stdout);
    sandbox.write(file, source);
    let compiler = sandbox.command(if file.ends_with(".cpp") { "c++" } else { "cc" });
    let usual = "-g -I. -Wall -Wextra -Werror -fno-builtin -pthread";
    compiler.args(usual.split(' ')).args([file]).args(flags.split_whitespace()).exits(0);
}

/// A project whose `./app` is this C program.
#[track_caller]
pub fn c_project(source: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    compile(&sandbox, "src/app.c", source, "-o app -ldl");
    sandbox
}

/// Records a command, which must leave complete data, and reports on it.
#[track_caller]
pub fn record(sandbox: &Sandbox, command: &str) -> Report {
    sandbox.cli(&format!("run --report -- {command}")).exits(0);
    sandbox.last_report()
}

/// A program that allocates 4,321 bytes in a function of this name.
pub fn allocating_in(function: &str) -> String {
    format!(
        "#include <stdlib.h>\nvoid {function}(void) {{ free(malloc(4321)); }}\n\
         int main(void) {{ {function}(); return 0; }}\n"
    )
}
