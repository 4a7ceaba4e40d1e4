//! The functions in which runtimes start a job.
//!
//! A thread that waits may run any job from its runtime's queue. So a job is not inside the scopes,
//! labels and `ignore` of the frames above it. Names only ever take coverage away here.

/// Stands in a stack for such a function of a runtime whose frames are not shown.
pub const JOB: &str = "[spawned job]";

/// Each is a module or a class, and the name of a function in it. Runtimes call most of these
/// through a pointer, so they are in the symbol table however much is inlined.
pub const JOB_STARTS: [(&str, &str); 17] = [
    ("rayon_core::job", "execute"),
    ("tokio::runtime::task::raw", "poll"),
    ("tokio::runtime::task::harness", "poll"),
    ("async_task::raw", "run"),
    ("futures_executor::local_pool", "poll_pool"),
    ("futures_executor::local_pool", "run"),
    ("futures_executor::local_pool", "run_until_stalled"),
    ("futures_executor::local_pool", "try_run_one"),
    ("glommio::task::raw", "run"),
    ("monoio::task::raw", "poll"),
    ("monoio::task::harness", "poll"),
    ("corosensei::coroutine", "coroutine_func"),
    ("tbb::detail::d1", "execute"),
    ("tbb::detail::d2", "execute"),
    ("asio::detail", "do_complete"),
    ("boost::asio::detail", "do_complete"),
    ("java.util.concurrent.ForkJoinTask", "doExec"),
];

/// For the name that a frame shows.
#[cfg(feature = "symbolizer")]
pub fn starts_job(function: &str) -> bool {
    use super::function::canonical;

    let is_in = |module| function.trim_start_matches('<').starts_with(module);
    let is_named = |name| canonical(function).rsplit([':', '.']).next() == Some(name);
    function == JOB || JOB_STARTS.iter().any(|&(module, name)| is_in(module) && is_named(name))
}
