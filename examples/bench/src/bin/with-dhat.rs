//! The workloads under dhat, with its default of ten frames a stack.

#[global_allocator]
static ALLOC: dhat::Alloc = dhat::Alloc;

fn main() -> anyhow::Result<()> {
    let _profiler = dhat::Profiler::new_heap();
    retry_coverage_bench::run()
}
