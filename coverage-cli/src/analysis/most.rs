//! A site's high-water mark, from what its stacks are known to have held together.

use foldhash::{HashMap, HashSet};
use retry_coverage::Kind;
use retry_coverage::format::frame::{Frame, dependency};
use retry_coverage::format::row::{OnFailure, Status};

use super::site::Site;
use crate::input::dataset::{Dataset, Entry, FrameId};

/// Raises each site's `most_bytes` from its largest stack's to the best that the data proves.
///
/// A `together` row lists a function's frames. It gives the most that was held at once by the
/// stacks whose innermost frame in that function's package is one of them. A site that has all of
/// those stacks held that much. One that lacks some held at least that, less what they ever held.
pub fn raise<'a>(sites: &mut [Site<'a>], data: &Dataset, frames: &[Frame<'_>]) {
    // `--scope` may have moved a stack since it was grouped.
    let has_groups = data.with_status(Status::Together).next().is_some();
    let members = |site: &Site<'a>| if has_groups { site.members.clone() } else { Vec::new() };
    let recorded: HashSet<_> =
        sites.iter().flat_map(members).filter_map(|it| grouped_as(it.entry)).collect();
    let stacks = stacks_by_frame(&recorded, data, frames);
    let mut groups = HashMap::<_, Vec<_>>::default();
    for group in data.with_status(Status::Together) {
        let Some(status) = Status::named(&group.detail).filter(|it| recorded.contains(it)) else {
            continue;
        };
        group
            .stack
            .iter()
            .for_each(|&id| groups.entry((group.kind, id)).or_default().push((status, group)));
    }
    let processes = data.with_status(Status::Started).map(|entry| entry.numbers().count);
    let is_one_process = processes.fold(0, u64::saturating_add) == 1;
    for site in sites {
        let own: HashSet<*const Entry> =
            members(site).iter().map(|it| &raw const *it.entry).collect();
        let proven_by = |&(status, group): &(Status, &Entry)| {
            let all = group
                .stack
                .iter()
                .filter_map(|&id| stacks.get(&(status, group.kind, id)))
                .flatten();
            let mut others = all.filter(|&&entry| !own.contains(&&raw const *entry));
            others.try_fold(group.numbers().most_bytes?, |left, other| {
                left.checked_sub(other.numbers().most_bytes?)
            })
        };
        let at: HashSet<_> =
            members(site).iter().map(|member| (site.kind, member.frame())).collect();
        let together = at.iter().filter_map(|at| groups.get(at)).flatten().filter_map(proven_by);
        // The peaks of different processes were at different times.
        let at_peaks = [site.numbers.peak_bytes, site.numbers.gap_bytes].into_iter().flatten();
        let most = together.chain(at_peaks.filter(|&held| is_one_process && held > 0)).max();
        site.numbers.most_bytes = site.numbers.most_bytes.max(most);
        if let [only] = &mut site.lines[..] {
            only.numbers.most_bytes = site.numbers.most_bytes;
        }
    }
}

/// The status in the `detail` of the `together` rows that an entry is a part of.
fn grouped_as(entry: &Entry) -> Option<Status> {
    match entry.status {
        Ok(Status::Uncovered) => Some(Status::Uncovered),
        Ok(Status::InScope) if entry.is_in_named_scope => Some(Status::Uncovered),
        Ok(Status::InScope) if entry.on_failure == OnFailure::Aborts => Some(Status::InScope),
        _ => None,
    }
}

/// The rows that `together` rows are about, by each frame that is the innermost of its package.
fn stacks_by_frame<'a>(
    statuses: &HashSet<Status>,
    data: &'a Dataset,
    frames: &[Frame<'_>],
) -> HashMap<(Status, Kind, FrameId), Vec<&'a Entry>> {
    let packages = Vec::from_iter(frames.iter().map(|frame| frame.file.map(dependency)));
    let (mut stacks, mut seen) = (HashMap::<_, Vec<_>>::default(), Vec::new());
    for entry in data.entries.iter().filter(|_| !statuses.is_empty()) {
        let Some(status) = grouped_as(entry).filter(|it| statuses.contains(it)) else { continue };
        seen.clear();
        for &id in &entry.stack {
            if let Some(package) = packages[id.index()].filter(|package| !seen.contains(package)) {
                seen.push(package);
                stacks.entry((status, entry.kind, id)).or_default().push(entry);
            }
        }
    }
    stacks
}
