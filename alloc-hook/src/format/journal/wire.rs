//! How values are laid out in a journal: LEB128 numbers, and bytes after their length.

use gimli::{EndianSlice, LittleEndian, leb128};

use crate::Kind;
use crate::format::KINDS;

pub trait Wire: Sized {
    fn put(&self, out: &mut Vec<u8>);
    fn take(input: &mut &[u8]) -> Option<Self>;
}

/// Declares a struct whose fields are stored in order, so that writer and reader cannot drift.
macro_rules! wire_struct {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty),* $(,)? }) => {
        $(#[$meta])*
        pub struct $name { $($(#[$doc])* pub $field: $type),* }

        impl Wire for $name {
            fn put(&self, out: &mut Vec<u8>) {
                $(self.$field.put(out);)*
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                Some(Self { $($field: Wire::take(input)?),* })
            }
        }
    };
}
pub(crate) use wire_struct;

/// Stores a type as another.
macro_rules! wire_as {
    ($type:ty, $stored:ty, $to:expr, $from:expr) => {
        impl Wire for $type {
            fn put(&self, out: &mut Vec<u8>) {
                let to: fn(&Self) -> $stored = $to;
                to(self).put(out);
            }

            fn take(input: &mut &[u8]) -> Option<Self> {
                let from: fn($stored) -> Option<Self> = $from;
                from(Wire::take(input)?)
            }
        }
    };
}
pub(crate) use wire_as;

impl Wire for u64 {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(leb128::write::Leb128::unsigned(*self).bytes());
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let mut reader = EndianSlice::new(input, LittleEndian);
        let value = leb128::read::unsigned(&mut reader).ok()?;
        *input = reader.slice();
        Some(value)
    }
}

impl Wire for u8 {
    fn put(&self, out: &mut Vec<u8>) {
        out.push(*self);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        input.split_off_first().copied()
    }
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u64).put(out);
        self.iter().for_each(|item| item.put(out));
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        (0..u64::take(input)?).map(|_| T::take(input)).collect()
    }
}

/// As its bytes would be.
impl Wire for String {
    fn put(&self, out: &mut Vec<u8>) {
        (self.len() as u64).put(out);
        out.extend_from_slice(self.as_bytes());
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let length = u64::take(input)?.try_into().ok()?;
        str::from_utf8(input.split_off(..length)?).ok().map(str::to_owned)
    }
}

wire_as!(u32, u64, |&number| number.into(), |number| number.try_into().ok());
wire_as!(bool, u8, |&flag| flag.into(), |byte| Some(byte != 0));
wire_as!(Kind, u8, |&kind| kind as u8, |byte| KINDS.get(usize::from(byte)).copied());
wire_as!(i64, u64, |&number| number.cast_unsigned(), |number| Some(number.cast_signed()));

/// The usual CRC-32. Without optimisation, a library's vector code takes more stack than a small thread has.
pub fn crc32(bytes: &[u8]) -> u32 {
    static TABLE: [u32; 256] = {
        let (mut table, mut step) = ([0; 256], 0);
        while step < 8 * 256 {
            let sum = if step % 8 == 0 { step as u32 / 8 } else { table[step / 8] };
            table[step / 8] = sum >> 1 ^ (0xedb8_8320 * (sum & 1));
            step += 1;
        }
        table
    };
    !bytes.iter().fold(!0, |sum, &byte| sum >> 8 ^ TABLE[usize::from(sum as u8 ^ byte)])
}

#[test]
fn the_checksum_has_the_standard_check_value() {
    assert_eq!(crc32(b"123456789"), 0xcbf4_3926);
}
