//! The workloads under retry-coverage, which records when `RETRY_COVERAGE_OUT` is set.

#[global_allocator]
static ALLOC: retry_coverage::CoverageAlloc = retry_coverage::CoverageAlloc::system();

fn main() -> anyhow::Result<()> {
    retry_coverage_bench::run()
}
