//! Finding today's sites among those of a baseline or an earlier run.

use foldhash::{HashMap, HashSet};
use retry_coverage::Kind;
use retry_coverage::data::frame::{Frame, dependency, split_outside_brackets};
use retry_coverage::data::row::Status;

use super::baseline::Accepted;
use crate::analysis::site::{self, Member, Site};
use crate::analysis::{Analysis, identity};

/// For each site, the index of the entry that accepts it.
pub fn entries_for(sites: &[&Site<'_>], accepted: &[Accepted]) -> Vec<Option<usize>> {
    let (mut by_id, mut by_method) = (HashMap::default(), HashMap::<_, Vec<_>>::default());
    for (index, entry) in accepted.iter().enumerate() {
        by_id.insert(
            (entry.kind, entry.status, site::id(&entry.function, entry.file.as_deref())),
            index,
        );
        by_method
            .entry((entry.kind, entry.status, entry.file.as_deref(), method(&entry.function)))
            .or_default()
            .push(index);
    }
    let find = |site: &&Site<'_>| {
        let alike = by_method.get(&(site.kind, site.status, site.file(), method(&site.function)));
        let alike = alike
            .into_iter()
            .flatten()
            .copied()
            .find(|&index| is_respelled(&accepted[index].function, &site.function));
        by_id.get(&(site.kind, site.status, site.id.clone())).copied().or(alike)
    };
    let found: Vec<_> = sites.iter().map(find).collect();
    // v0 mangling names a blanket impl after each type that uses it. They share a source line.
    fn source<'a>(site: &'a Site<'_>) -> Option<(Kind, Status, &'a str, u32, &'a str)> {
        Some((
            site.kind,
            site.status,
            site.file()?,
            site.line()?,
            implementation(&site.function)?.1,
        ))
    }
    let by_source: HashMap<_, _> = sites
        .iter()
        .zip(&found)
        .filter_map(|(site, entry)| Some((source(site)?, (*entry)?)))
        .collect();
    sites
        .iter()
        .zip(found)
        .map(|(site, entry)| entry.or_else(|| by_source.get(&source(site)?).copied()))
        .collect()
}

fn method(function: &str) -> &str {
    function.rsplit("::").next().unwrap_or(function)
}

/// For `<Type as Trait>::method`: the type, and the rest.
fn implementation(function: &str) -> Option<(&str, &str)> {
    split_outside_brackets(function.strip_prefix('<')?, " as ")
}

/// Whether two names for one method of one file can be the same function: an inlined one has a
/// bare name, and legacy mangling gives a blanket impl's type as a parameter such as `T`.
fn is_respelled(first: &str, second: &str) -> bool {
    let is_parameter = |on: &str| !on.contains("::") && on.contains(char::is_uppercase);
    match (implementation(first), implementation(second)) {
        (Some((first, rest)), Some((second, other))) => {
            rest == other && is_parameter(first) != is_parameter(second)
        }
        _ => first.contains("::") != second.contains("::"),
    }
}

/// The functions that are known to have run: those in a stack, and those that opened a scope.
pub fn functions_that_ran(analysis: &Analysis<'_>) -> HashSet<String> {
    analysis.frames.iter().map(|frame| identity::canonical(frame.function)).collect()
}

/// The most that a lock, a channel or a scheduler takes for its own books.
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
    site.members.iter().all(|Member { entry, depth }| {
        entry.numbers.max_bytes.is_some_and(|size| size <= BOOKKEEPING)
            && entry.stack[..*depth].iter().any(|id| waits(frames[id.index()]))
    })
}
