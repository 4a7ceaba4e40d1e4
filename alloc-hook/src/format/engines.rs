//! The allocation layers of well-known engines, so that a prebuilt engine's sites are its operators.

use super::frame::{EXTERNAL, Frame, dependency};

/// The starts of the names of their functions.
const LAYERS: [&str; 27] = [
    "duckdb::Allocator::",
    "duckdb::ArenaAllocator::",
    "duckdb::BlockAllocator::",
    "duckdb::ColumnDataAllocator::",
    "duckdb::ColumnDataCollection",
    "duckdb::FileBuffer::",
    "duckdb::PartitionedTupleData::",
    "duckdb::StandardBufferManager::",
    "duckdb::TupleDataAllocator::",
    "duckdb::TupleDataCollection::",
    "arrow::Allocate",
    "arrow::BaseMemoryPoolImpl::",
    "arrow::BufferBuilder::",
    "arrow::PoolBuffer::",
    "arrow::TypedBufferBuilder::",
    "arrow::compute::KernelContext::Allocate",
    // PostgreSQL's.
    "AllocSet",
    "BumpAlloc",
    "GenerationAlloc",
    "GenerationRealloc",
    "MemoryContextAlloc",
    "MemoryContextStrdup",
    "SlabAlloc",
    "palloc",
    "pnstrdup",
    "pstrdup",
    "repalloc",
];

/// False in an engine's own checkout, whose settings say what to skip.
pub fn allocates_for_caller(Frame { function, file, .. }: Frame<'_>) -> bool {
    file.and_then(dependency) == Some(EXTERNAL) && LAYERS.iter().any(|it| function.starts_with(it))
}
