//! A site's high-water mark, from what its stacks are known to have held at one moment.

use foldhash::{HashMap, HashSet};
use retry_coverage::Kind;
use retry_coverage::format::engines::allocates_for_caller;
use retry_coverage::format::frame::{Frame, dependency};
use retry_coverage::format::row::OnFailure;

use super::site::Site;
use crate::model::{Class, FrameId, Group, Run, Stack};

/// Whether a group is of stacks inside scopes, its kind, and one of its frames.
type Place = (bool, Kind, FrameId);

/// Raises each site's `most_bytes` from its largest stack's to the best that the data proves.
///
/// A site that has all the stacks of a [`Group`] held what the group did. One that lacks some held at
/// least that, less what they ever held.
pub fn raise(sites: &mut [Site<'_>], run: &Run, frames: &[Frame<'_>]) {
    let is_grouped = |site: &Site<'_>| {
        !run.groups.is_empty() && !matches!(site.status, Class::Covered | Class::Leaked)
    };
    let mut groups = HashMap::<Place, Vec<&Group>>::default();
    for group in &run.groups {
        group.frames.iter().for_each(|&id| {
            groups.entry((group.is_in_scope, group.kind, id)).or_default().push(group)
        });
    }
    let stacks = match sites.iter().any(is_grouped) {
        true => stacks_by_place(&groups, run, frames),
        false => HashMap::default(),
    };
    for site in sites {
        let members = if is_grouped(site) { &site.members[..] } else { &[] };
        let own = HashSet::from_iter(members.iter().map(|it| std::ptr::from_ref(it.stack)));
        let proven_by = |group: &&Group| {
            let all = group
                .frames
                .iter()
                .filter_map(|&id| stacks.get(&(group.is_in_scope, group.kind, id)));
            let mut others =
                all.flatten().filter(|&&stack| !own.contains(&std::ptr::from_ref(stack)));
            others.try_fold(group.most_bytes, |left, other| {
                left.checked_sub(other.numbers().most_bytes?)
            })
        };
        // `--scope` may have moved a stack since it was grouped.
        let places = HashSet::from_iter(members.iter().map(|it| {
            (site.status != Class::Uncovered && !it.stack.is_in_named_scope, site.kind, it.frame)
        }));
        let at_one_moment =
            places.iter().filter_map(|at| groups.get(at)).flatten().filter_map(proven_by);
        // The peaks of different processes were at different times.
        let at_peaks = [site.numbers.peak_bytes, site.numbers.gap_bytes].into_iter().flatten();
        let high_water = at_one_moment
            .chain(at_peaks.filter(|&held| run.processes.started == 1 && held > 0))
            .max();
        site.numbers.most_bytes = site.numbers.most_bytes.max(high_water);
        if let [only] = &mut site.lines[..] {
            only.numbers.most_bytes = site.numbers.most_bytes;
        }
    }
}

/// The stacks that groups are about, by each frame that is the innermost of its package.
fn stacks_by_place<'a, 'f>(
    groups: &HashMap<Place, Vec<&Group>>,
    run: &'a Run,
    frames: &[Frame<'f>],
) -> HashMap<Place, Vec<&'a Stack>> {
    let package = |&it: &Frame<'f>| Some((dependency(it.file?), allocates_for_caller(it)));
    let packages = Vec::from_iter(frames.iter().map(package));
    let in_scope =
        run.in_scope.iter().filter(|it| it.is_in_named_scope || it.on_failure == OnFailure::Aborts);
    let all = run
        .uncovered
        .iter()
        .map(|it| (false, it))
        .chain(in_scope.map(|it| (!it.is_in_named_scope, it)));
    let (mut stacks, mut seen) = (HashMap::<_, Vec<_>>::default(), Vec::new());
    for (is_in_scope, stack) in all {
        seen.clear();
        for &id in &stack.frames {
            let Some(package) = packages[id.index()].filter(|package| !seen.contains(package))
            else {
                continue;
            };
            seen.push(package);
            if groups.contains_key(&(is_in_scope, stack.kind, id)) {
                stacks.entry((is_in_scope, stack.kind, id)).or_default().push(stack);
            }
        }
    }
    stacks
}
