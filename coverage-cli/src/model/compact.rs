//! Small forms of a row's fields. A run may have millions of rows.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use retry_coverage::format::row::Numbers;

/// Text that many rows share, in one word.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text(Arc<String>);

impl From<String> for Text {
    fn from(mut text: String) -> Self {
        // For the reason that `format::text::EMPTY` gives.
        text.reserve_exact(usize::from(text.is_empty()));
        Self(Arc::new(text))
    }
}

impl Deref for Text {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Text {
    fn borrow(&self) -> &str {
        self
    }
}

impl fmt::Display for Text {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, out)
    }
}

impl fmt::Debug for Text {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.0, out)
    }
}

/// [`Numbers`] in half the room.
#[derive(Clone, Copy, Debug, Default)]
#[repr(Rust, packed)]
pub struct PackedNumbers {
    count: u64,
    sizes: [u64; 6],
    /// A bit for each of `sizes`.
    known: u8,
    lower_bound: bool,
}

impl PackedNumbers {
    pub fn change(&mut self, change: impl FnOnce(&mut Numbers)) {
        let mut numbers = Numbers::from(*self);
        change(&mut numbers);
        *self = numbers.into();
    }
}

impl From<Numbers> for PackedNumbers {
    fn from(all: Numbers) -> Self {
        let Numbers {
            count,
            bytes,
            max_bytes,
            most_bytes,
            peak_bytes,
            gap_bytes,
            reserved_bytes,
            lower_bound,
        } = all;
        let sizes = [bytes, max_bytes, most_bytes, peak_bytes, gap_bytes, reserved_bytes];
        let known = sizes.iter().rev().fold(0, |known, size| known << 1 | u8::from(size.is_some()));
        Self { count, sizes: sizes.map(Option::unwrap_or_default), known, lower_bound }
    }
}

impl From<PackedNumbers> for Numbers {
    #[inline]
    fn from(PackedNumbers { count, sizes, known, lower_bound }: PackedNumbers) -> Self {
        let [bytes, max_bytes, most_bytes, peak_bytes, gap_bytes, reserved_bytes] =
            std::array::from_fn(|at| (known >> at & 1 == 1).then_some(sizes[at]));
        Self {
            count,
            bytes,
            max_bytes,
            most_bytes,
            peak_bytes,
            gap_bytes,
            reserved_bytes,
            lower_bound,
        }
    }
}
