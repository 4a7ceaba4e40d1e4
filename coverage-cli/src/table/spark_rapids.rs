//! What is particular to the files of NVIDIA's spark-rapids.

use retry_coverage::Kind;
use retry_coverage::format::frame::{self, SEPARATOR};
use retry_coverage::format::row::{Row, Status};

/// The kind of an allocation inside two retry blocks, whichever memory it is in.
pub const NESTED: &str = "NESTED";

const PLUGIN: &str = "com.nvidia.spark.rapids.";
const RETRY: &str = "RmmRapidsRetryIterator";
const HOST_ALLOCATOR: &str = "HostAlloc";
const DEVICE_HOOK: &str = "DeviceMemoryEventHandler";

/// A function's class or package within the plugin.
fn class(function: &str) -> Option<&str> {
    function.trim_start().strip_prefix(PLUGIN)?.split(['.', '$']).next()
}

/// Whether a function only reports an allocation that has been made.
pub fn is_hook(function: &str) -> bool {
    matches!(class(function), Some(DEVICE_HOOK | "AllocationRetryCoverageTracker"))
}

/// Whether a function allocates for the operator that calls it, or only wraps that operator's code.
pub fn is_helper(function: &str) -> bool {
    function.starts_with("ai.rapids.cudf.")
        || matches!(class(function), Some(HOST_ALLOCATOR | RETRY | "jni" | "Arm"))
}

pub fn kind_of_nested(stack: &str) -> Kind {
    // A HOST allocation may spill, and so allocate on the device, and the other way round.
    let kind = |frame| match class(frame)? {
        HOST_ALLOCATOR => Some(Kind::Host),
        DEVICE_HOOK => Some(Kind::Device),
        _ => None,
    };
    frame::split(stack).find_map(kind).unwrap_or(Kind::Device)
}

/// A [`NESTED`] row as ours would be: the covered request, and the two scopes around it.
pub fn nested_rows(row: Row<'_>) -> [Row<'_>; 2] {
    let frames = Vec::from_iter(frame::split(&row.call_stack));
    let opens_scope =
        |pair: &&[&str]| class(pair[0]) == Some(RETRY) && class(pair[1]) != Some(RETRY);
    let scopes = Vec::from_iter(frames.windows(2).filter(opens_scope).map(|pair| pair[1]).take(2));
    let scopes =
        if scopes.is_empty() { row.call_stack.to_string() } else { scopes.join(SEPARATOR) };
    let pair =
        Row { kind: row.kind, call_stack: scopes.clone().into(), ..Row::event(Status::Nested, "") };
    [Row { status: Ok(Status::InScope), scope: scopes.into(), ..row }, pair]
}
