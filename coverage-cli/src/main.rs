//! The `retry-coverage` command.

fn main() -> std::process::ExitCode {
    retry_coverage_cli::main()
}
