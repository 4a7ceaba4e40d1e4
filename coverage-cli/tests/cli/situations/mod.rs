//! Real ways to lay out, build and run a project, in each of which a hole could pass unseen.

mod children;
mod hosts;
mod impls;
mod native_builds;
mod own_code;
mod rerun;
mod shared_std;
mod test_binaries;
mod unjudged;
