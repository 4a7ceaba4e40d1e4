//! The functions of an engine's own pools, as `[[allocator]]` in the settings names them.

use std::fmt;
use std::str::FromStr;

use super::allocators::{Gives, Shape};
use super::cpp_name;
use crate::Kind;

/// Integers and pointers beyond these are not passed in registers.
const MOST_ARGUMENTS: usize = 6;

/// Such as `gpu::Pool::take(_, _, size)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    kind: Kind,
    arguments: String,
    pub function: String,
    pub shape: Shape,
}

impl Signature {
    pub fn parse(kind: Kind, text: &str) -> Option<Self> {
        let (function, arguments) = text.trim().strip_suffix(')')?.split_once('(')?;
        let is_word = |word: &str| {
            let word = word.strip_prefix('~').unwrap_or(word);
            !word.is_empty() && word.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
        };
        function.trim().split("::").all(is_word).then_some(())?;
        let mut places = [None; 4];
        for (place, name) in arguments.split(',').map(str::trim).enumerate() {
            if name != "_" {
                let role = ["size", "block", "*block", "pool"].iter().position(|it| *it == name)?;
                let is_first = places[role].replace(place as u8).is_none();
                (is_first && place < MOST_ARGUMENTS).then_some(())?;
            }
        }
        let gives = match places {
            [Some(_), _, Some(out), _] => Gives::Code(out),
            [Some(_), _, None, _] => Gives::Block,
            [None, Some(_), None, None] | [None, None, None, Some(_)] => Gives::Nothing,
            _ => return None,
        };
        let [size, old, _, group] = places;
        let shape = Shape { old, size, count: None, gives, pool: Some(kind), group };
        Some(Self { kind, arguments: arguments.into(), function: function.trim().into(), shape })
    }

    /// A part of each of its symbols.
    pub fn last_word(&self) -> &str {
        self.function.rsplit([':', '~']).next().unwrap_or_default()
    }

    /// Whether overloads agree on their parameters, as far as this describes them.
    pub fn fits_all(&self, symbols: &[&[u8]]) -> bool {
        let lists = symbols.iter().filter_map(|it| cpp_name::parameters(str::from_utf8(it).ok()?));
        let (lists, described) = (Vec::from_iter(lists), self.arguments.split(',').count());
        let agree = |a: &str, b: &str| {
            a.split(", ").zip(b.split(", ")).take(described).all(|(a, b)| a == b)
        };
        lists.iter().all(|a| lists.iter().all(|b| agree(a, b)))
    }

    /// Whether a symbol is this function in C, or any of its overloads and instances in C++.
    pub fn is_named(&self, symbol: &[u8]) -> bool {
        // Demangling is slow, and few symbols get that far.
        let demangled = || cpp_name::demangle(str::from_utf8(symbol).ok()?);
        symbol == self.function.as_bytes()
            || symbol.starts_with(b"_Z")
                && memchr::memmem::find(symbol, self.last_word().as_bytes()).is_some()
                && demangled().is_some_and(|it| it == self.function)
    }
}

/// One part of the variable that tells a process of them.
impl fmt::Display for Signature {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} {}({})", self.kind, self.function, self.arguments)
    }
}

impl FromStr for Signature {
    type Err = ();

    fn from_str(part: &str) -> Result<Self, ()> {
        let (kind, text) = part.split_once(' ').ok_or(())?;
        let kind = super::KINDS.into_iter().find(|it| it.to_string() == kind).ok_or(())?;
        Self::parse(kind, text).ok_or(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Option<Signature> {
        Signature::parse(Kind::Device, text)
    }

    #[test]
    fn a_signature_matches_only_its_own_function() {
        let take = parse(" gpu::Pool::take(_, _, size) ").unwrap();
        for (symbol, is_it) in [
            ("_ZN3gpu4Pool4takeEim", true),
            ("_ZNK3gpu4Pool4takeEim", true),
            ("_ZN3gpu4PoolINS_4ListEE4takeEim", true),
            ("_ZN3gpu4Pool4takeIiEEPvim", true),
            ("_ZThn8_N3gpu4Pool4takeEim", false),
            ("_ZN3gpu4Pool8take_allEv", false),
            ("_ZN3gpu4Pool4take5InnerEv", false),
        ] {
            assert_eq!(take.is_named(symbol.as_bytes()), is_it, "{symbol}");
        }
    }

    #[test]
    fn overloads_may_add_arguments_and_not_move_them() {
        let take = parse("P::take(_, size)").unwrap();
        assert!(take.fits_all(&[b"_ZN1P4takeEm", b"_ZNK1P4takeEmi", b"_ZN1PIiE4takeEm"]));
        assert!(!take.fits_all(&[b"_ZN1P4takeEm", b"_ZN1P4takeEPKcm"]));
    }

    #[test]
    fn a_destructor_can_be_named() {
        let end = parse("Arena::~Arena(pool)").unwrap();
        assert!(end.is_named(b"_ZN5ArenaD2Ev") && !end.is_named(b"_ZN5ArenaC2Ev"));
    }

    #[test]
    fn each_role_has_its_place_also_in_the_recorded_process() {
        let grow = parse("grow(pool, block, _, size, *block)").unwrap();
        let Shape { group, old, size, gives, .. } = grow.shape;
        assert_eq!((group, old, size, gives), (Some(0), Some(1), Some(3), Gives::Code(4)));
        assert_eq!(grow.to_string().parse(), Ok(grow));
    }

    #[test]
    fn a_call_that_says_too_little_or_too_much_is_refused() {
        let calls =
            "f;f();f(_);f(size, size);f(block, pool);f(*block);a<b>::c(size);f(_,_,_,_,_,_,size)";
        calls.split(';').for_each(|bad| assert_eq!(parse(bad), None, "{bad}"));
    }
}
