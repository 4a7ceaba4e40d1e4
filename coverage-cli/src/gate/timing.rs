//! The sites that a baseline of format 1 excuses. Format 2 has a rule of size in its place.

use retry_coverage::format::frame::{Frame, dependency};

use crate::analysis::parts::method;
use crate::analysis::site::{Member, Site};

/// The most that a lock, a channel or a scheduler takes for its own bookkeeping.
const BOOKKEEPING: u64 = 16 << 10;

/// Whether a site allocates only when a thread happens to wait, wake or come first. Such a site
/// comes and goes between identical runs.
pub fn depends_on_timing(site: &Site<'_>, frames: &[Frame<'_>]) -> bool {
    let waits = |Frame { function, file, .. }: Frame<'_>| {
        let within = |folders: &[&str]| {
            file.is_some_and(|file| folders.iter().any(|folder| file.contains(folder)))
        };
        match file.and_then(dependency) {
            Some("std") => {
                within(&["/sync/mpsc", "/sync/mpmc", "/io/stdio", "/thread/current"])
                    && !function.ends_with("channel")
                    || function.starts_with("std::thread::park")
            }
            Some("tokio") => {
                within(&[
                    "/sync/",
                    "/time/",
                    "/runtime/",
                    "/task/yield_now",
                    "/task/coop",
                    "/future/",
                ]) && !["spawn", "channel", "new", "build"]
                    .iter()
                    .any(|word| method(function).contains(word))
            }
            Some(package) => {
                package.starts_with("parking_lot")
                    || matches!(
                        package,
                        "lock_api" | "crossbeam-channel" | "crossbeam-epoch" | "rayon-core"
                    )
            }
            None => false,
        }
    };
    site.numbers.most_bytes.max(site.numbers.max_bytes).is_some_and(|most| most <= BOOKKEEPING)
        && site.members.iter().all(|Member { entry, depth, .. }| {
            entry.stack[..*depth].iter().any(|id| waits(frames[id.index()]))
        })
}
