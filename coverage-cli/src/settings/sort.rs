//! The weights that sites are ranked and drawn by.

use std::str::FromStr;

use retry_coverage::format::row::Numbers;
use serde::Serialize;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Sort {
    /// The most bytes held at once, whenever that was
    #[default]
    Most,
    /// Bytes held when the process's live bytes peaked
    Held,
    /// Bytes allocated in all
    Bytes,
    /// Number of allocations
    Count,
    /// Size of the largest allocation
    Largest,
    /// Bytes held when live bytes were furthest above reserved bytes
    Gap,
}

impl FromStr for Sort {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let known = clap::ValueEnum::from_str(text, true);
        known.or(Err("expected one of most, held, bytes, count, largest or gap"))
    }
}

impl Sort {
    #[inline]
    pub fn weight(self, numbers: &Numbers) -> Option<u64> {
        match self {
            // The request that killed a process was never held.
            Self::Most => numbers.most_bytes.max(numbers.max_bytes.filter(|_| numbers.lower_bound)),
            Self::Held => numbers.peak_bytes,
            Self::Bytes => numbers.bytes,
            Self::Count => Some(numbers.count),
            Self::Largest => numbers.max_bytes,
            Self::Gap => numbers.gap_bytes,
        }
    }

    /// Greater is worse. What a killed process held at its peak is unknown, so its most stands in.
    #[inline]
    pub fn rank(self, numbers: &Numbers) -> [u64; 4] {
        let largest = if numbers.peak_bytes.is_some() { numbers.max_bytes } else { numbers.bytes };
        let is_unknown = numbers.lower_bound && matches!(self, Self::Held | Self::Gap);
        let stand_in = Self::Most.weight(numbers).filter(|_| is_unknown);
        [self.weight(numbers).max(stand_in), largest, numbers.bytes, Some(numbers.count)]
            .map(Option::unwrap_or_default)
    }

    /// Divides a weight among stacks in proportion to their own. The largest allocation goes whole
    /// to the stack that made it.
    pub fn divide(self, whole: u64, stacks: impl Iterator<Item = Numbers>) -> Vec<u64> {
        let mut parts = Vec::from_iter(stacks.map(|stack| self.weight(&stack).unwrap_or(0)));
        if self == Self::Largest {
            let maker = parts.iter().position(|&part| part == whole);
            parts = (0..parts.len()).map(|at| u64::from(Some(at) == maker)).collect();
        }
        let all = parts.iter().copied().map(u128::from).sum::<u128>().max(1);
        let upto = |sum: u128| (sum.saturating_mul(whole.into()) / all) as u64;
        let sums = parts.into_iter().scan(0, |sum, part| {
            let before = std::mem::replace(sum, *sum + u128::from(part));
            Some(upto(*sum) - upto(before))
        });
        sums.collect()
    }

    /// What the sum of several sites' weights is.
    pub fn title_of_sum(self) -> &'static str {
        match self {
            Self::Most => "bytes, summed over high-water marks",
            Self::Largest => "bytes, counting each site's largest",
            _ => self.title(),
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Most => "most bytes held at once",
            Self::Held => "bytes held at the peak",
            Self::Bytes => "bytes",
            Self::Count => "allocations",
            Self::Largest => "bytes of the largest allocation",
            Self::Gap => "bytes held at the largest gap",
        }
    }
}
