//! The workloads on the bare system allocator. heaptrack runs this binary too.

fn main() -> anyhow::Result<()> {
    retry_coverage_bench::run()
}
