//! Merges the frames that a format cannot tell apart, and drops those that it does not use.

use crate::text::{function_name, visible};
use crate::{Frame, Profile, Weight};

/// The distinct keys of the frames in use, sorted, so that indexes compare as their keys do.
pub(crate) struct FrameTable<K> {
    pub keys: Vec<K>,
    index_of_frame: Vec<u32>,
}

impl<K: Ord> FrameTable<K> {
    /// Covers the stacks that have a value in any of `weights`.
    pub fn new<'w>(
        profile: &Profile,
        weights: impl IntoIterator<Item = &'w Weight>,
        key: impl Fn(&Frame) -> K,
    ) -> Self {
        let mut used = vec![false; profile.frames.len()];
        for (stack, _) in weights.into_iter().flat_map(|weight| weighted(profile, weight)) {
            stack.iter().for_each(|&frame| used[frame as usize] = true);
        }
        let used = (0..used.len()).filter(|&frame| used[frame]);
        let mut keyed: Vec<_> = used.map(|frame| (key(&profile.frames[frame]), frame)).collect();
        keyed.sort_unstable();

        let mut table = Self { keys: Vec::new(), index_of_frame: vec![0; profile.frames.len()] };
        for (key, frame) in keyed {
            if table.keys.last() != Some(&key) {
                table.keys.push(key);
            }
            table.index_of_frame[frame] = table.keys.len() as u32 - 1;
        }
        table
    }

    /// A covered stack as indexes into `keys`.
    pub fn indexes(&self, stack: &[u32]) -> Vec<u32> {
        stack.iter().map(|&frame| self.index_of_frame[frame as usize]).collect()
    }
}

/// The stacks that have a value, with that value.
pub(crate) fn weighted<'p>(
    profile: &'p Profile,
    weight: &'p Weight,
) -> impl Iterator<Item = (&'p [u32], u64)> {
    let stacks = profile.stacks.iter().map(Vec::as_slice);
    stacks.zip(weight.values.iter().copied()).filter(|&(_, value)| value > 0)
}

/// The key of the formats that keep files and lines. It serializes as a speedscope frame.
#[derive(PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub(crate) struct SourceLine {
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<u32>,
}

impl SourceLine {
    pub fn of(frame: &Frame) -> Self {
        Self {
            name: function_name(frame.function),
            file: frame.file.map(visible),
            line: frame.line,
        }
    }
}
