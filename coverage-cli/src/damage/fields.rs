//! The integers in an input that would explain the size of a later request.

use foldhash::HashMap;
use retry_coverage::format::damage::Edit;

/// How many places are kept for one value in one encoding.
const MOST_PLACES: usize = 4;
const LARGEST_HEADER: u64 = 64;
const LARGEST_ELEMENT: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Encoding {
    /// With its width. A wider field with a small value is found by its low bytes.
    Little(usize),
    Big(usize),
    /// LEB128, as in Protocol Buffers.
    Varint,
    /// The same with the sign in its lowest bit, as in Thrift and Avro.
    Zigzag,
}
use Encoding::{Big, Little, Varint, Zigzag};

const ENCODINGS: [Encoding; 8] =
    [Little(2), Big(2), Little(4), Big(4), Little(8), Big(8), Varint, Zigzag];

impl Encoding {
    pub fn name(self) -> &'static str {
        match self {
            Little(_) => "little-endian",
            Big(_) => "big-endian",
            Varint => "varint",
            Zigzag => "zigzag varint",
        }
    }

    /// The value at the start of `bytes`, and its width.
    fn decode(self, bytes: &[u8]) -> Option<(u64, usize)> {
        let shifted = |bits| move |sum: u64, byte: u8| sum << bits | u64::from(byte);
        match self {
            Little(width) => {
                Some((bytes.get(..width)?.iter().copied().rev().fold(0, shifted(8)), width))
            }
            Big(width) => Some((bytes.get(..width)?.iter().copied().fold(0, shifted(8)), width)),
            Varint => {
                let width = bytes.iter().take(5).position(|&byte| byte < 0x80)? + 1;
                Some((bytes[..width].iter().rev().map(|it| it & 0x7F).fold(0, shifted(7)), width))
            }
            Zigzag => Varint.decode(bytes).filter(|it| it.0 % 2 == 0).map(|it| (it.0 / 2, it.1)),
        }
    }

    /// `None` if it does not fit. A varint grows over the bytes that follow it.
    fn encode(self, value: u64) -> Option<Vec<u8>> {
        match self {
            Little(width) => {
                (value.ilog2() < 8 * width as u32).then(|| value.to_le_bytes()[..width].into())
            }
            Big(width) => Some(Little(width).encode(value)?.into_iter().rev().collect()),
            Varint => {
                let parts =
                    std::iter::successors(Some(value), |it| Some(it >> 7).filter(|&it| it > 0));
                Some(parts.map(|it| it as u8 & 0x7F | u8::from(it > 0x7F) << 7).collect())
            }
            Zigzag => Varint.encode(value.checked_mul(2)?),
        }
    }

    /// Of the fixed widths, only the smallest that holds a value is tried.
    fn suits(self, value: u64) -> bool {
        match self {
            Little(width) | Big(width) => {
                width == (value.ilog2() as usize / 8 + 1).next_power_of_two().max(2)
            }
            Varint | Zigzag => true,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Field {
    /// Where it starts in the bytes that were indexed.
    pub at: usize,
    pub encoding: Encoding,
    pub old: u64,
    old_bytes: Vec<u8>,
    /// A value that would take the request just past the threshold.
    pub new: u64,
    /// About how many bits of chance it would take to match by accident. The least is the most likely.
    pub doubt: i32,
}

impl Field {
    pub fn edit(&self, value: u64) -> Option<Edit> {
        Some(Edit::Put { old: self.old_bytes.clone(), new: self.encoding.encode(value)? })
    }
}

/// The first places of each value in some bytes, and how many it has.
pub struct Index<'a> {
    bytes: &'a [u8],
    places: HashMap<u64, HashMap<Encoding, (Vec<usize>, usize)>>,
}

impl<'a> Index<'a> {
    /// No size above `largest` will be asked about.
    pub fn of(bytes: &'a [u8], largest: u64) -> Self {
        let mut places = HashMap::<_, HashMap<_, (Vec<_>, usize)>>::default();
        for (at, encoding) in (0..bytes.len()).flat_map(|at| ENCODINGS.map(|it| (at, it))) {
            if let Some((value, _)) =
                encoding.decode(&bytes[at..]).filter(|it| (1..=largest).contains(&it.0))
            {
                let (first, count) = places.entry(value).or_default().entry(encoding).or_default();
                first.extend((*count < MOST_PLACES).then_some(at));
                *count += 1;
            }
        }
        Self { bytes, places }
    }

    /// The fields for which `size` is the value times an element's size, plus a header.
    pub fn explain(&self, size: u64, threshold: u64) -> Vec<Field> {
        let mut fields = Vec::new();
        for (value, element, oddness) in readings(size).chain(products(size)) {
            let new =
                (threshold.saturating_add(threshold / 8) / element).max(value.saturating_mul(2));
            let known = self.places.get(&value).into_iter().flatten();
            for (&encoding, (places, count)) in known.filter(|(it, _)| it.suits(new)) {
                for (&at, order) in places.iter().zip(0..) {
                    let width = encoding.decode(&self.bytes[at..]).map_or(0, |it| it.1);
                    // Any small byte is a varint, while a run of zeros is seldom an accident.
                    let zeros = self.bytes[at..at + width].iter().filter(|&&it| it == 0).count();
                    let evidence = value.ilog2().min(12) + 3 * zeros.min(2) as u32;
                    let doubt = (oddness + count.ilog2() + u32::from(encoding == Zigzag)) as i32
                        + order
                        - evidence as i32;
                    let old_bytes = self.bytes[at..at + width].into();
                    fields.push(Field { at, encoding, old: value, old_bytes, new, doubt });
                }
            }
        }
        fields
    }
}

/// Each value and element size that could give `size`, with how unusual the sum is, in bits.
fn readings(size: u64) -> impl Iterator<Item = (u64, u64, u32)> {
    (0..=LARGEST_HEADER.min(size.saturating_sub(1))).flat_map(move |header| {
        let (rest, is_round) = (size - header, header % 4 == 0);
        let (small, pages) =
            (1..=if is_round { LARGEST_ELEMENT } else { 1 }, (9..=20).map(|it| 1 << it));
        let elements =
            small.chain(pages.filter(move |_| header == 0)).filter(move |it| rest % it == 0);
        elements.map(move |element: u64| {
            let of_header = match header {
                0 => 0,
                1 => 1,
                _ if is_round => 4,
                _ => 6,
            };
            let of_element = match element {
                1 => 0,
                _ if element.is_power_of_two() || element.is_multiple_of(8) => 2,
                _ => 4,
            };
            (rest / element, element, of_header + of_element)
        })
    })
}

/// The same for a size that has another variable factor, as that of an image does.
fn products(size: u64) -> impl Iterator<Item = (u64, u64, u32)> {
    let factors = (2..=size.isqrt().min(1 << 14)).filter(move |&it| size.is_multiple_of(it));
    let pairs = factors.flat_map(move |it| [(it, size / it, 5), (size / it, it, 5)]);
    pairs.filter(|it| it.1 > LARGEST_ELEMENT)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_encoding_reads_what_it_writes() {
        for encoding in ENCODINGS {
            for value in [1, 127, 128, 300, 65_535] {
                let bytes = encoding.encode(value).unwrap();
                assert_eq!(encoding.decode(&bytes), Some((value, bytes.len())), "{encoding:?}");
            }
        }
        assert_eq!(Varint.encode(300).unwrap(), [0xAC, 0x02]);
        assert_eq!(Big(2).encode(65_536), None);
    }

    #[test]
    fn the_field_that_explains_a_size_is_among_the_first_three_in_noise() {
        let mut random = fastrand::Rng::with_seed(1);
        for (encoding, element, header) in [
            (Little(4), 1, 0),
            (Big(4), 24, 16),
            (Varint, 8, 0),
            (Little(2), 8192, 0),
            (Big(4), 480 * 4, 0),
        ] {
            let mut bytes = Vec::from_iter((0..200).map(|_| random.u8(1..)));
            bytes.splice(100..100, encoding.encode(5003).unwrap());
            let size = 5003 * element + header;
            let mut fields = Index::of(&bytes, size).explain(size, 256 << 20);
            fields.sort_by_key(|it| it.doubt);
            let best =
                fields.iter().take(3).find(|it| (it.at, it.encoding) == (100, encoding)).unwrap();
            assert!((256 << 20..300 << 20).contains(&(best.new * element)));
        }
    }
}
