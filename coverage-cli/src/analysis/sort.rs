//! The weights that sites are ranked and drawn by.

use retry_coverage::data::row::Numbers;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Sort {
    /// Bytes held when the process's live bytes peaked
    #[default]
    #[value(alias("peak"), alias("peak_bytes"), alias("peak-bytes"))]
    Held,
    /// Bytes allocated in all
    Bytes,
    /// Number of allocations
    Count,
    /// Size of the largest allocation
    #[value(alias("max"), alias("max_bytes"), alias("max-bytes"))]
    Largest,
    /// Bytes held when live bytes were furthest above reserved bytes
    #[value(alias("gap_bytes"), alias("gap-bytes"))]
    Gap,
}

impl Sort {
    pub fn weight(self, numbers: &Numbers) -> Option<u64> {
        match self {
            Self::Held => numbers.peak_bytes,
            Self::Bytes => numbers.bytes,
            Self::Count => Some(numbers.count),
            Self::Largest => numbers.max_bytes,
            Self::Gap => numbers.gap_bytes,
        }
    }

    /// Greater is worse. Data without holdings, such as a killed process's, falls back on bytes.
    pub fn rank(self, numbers: &Numbers) -> [u64; 4] {
        let largest = if numbers.peak_bytes.is_some() { numbers.max_bytes } else { numbers.bytes };
        [self.weight(numbers), largest, numbers.bytes, Some(numbers.count)]
            .map(Option::unwrap_or_default)
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Held => "bytes held at the peak",
            Self::Bytes => "bytes",
            Self::Count => "allocations",
            Self::Largest => "bytes of the largest allocation",
            Self::Gap => "bytes held at the largest gap",
        }
    }
}
