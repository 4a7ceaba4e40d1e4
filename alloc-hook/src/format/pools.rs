//! An engine's own pools, as `[[allocator]]` in the settings names them.

use std::fmt;
use std::str::FromStr;

use crate::Kind;

/// Integers and pointers beyond these are not passed in registers.
const MOST_ARGUMENTS: usize = 6;

/// Such as `gpu::Pool::take(_, _, size)`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    pub function: String,
    /// The place of the one argument that has a name.
    pub argument: u8,
}

impl Signature {
    /// `role` is the name that the argument must have.
    pub fn parse(text: &str, role: &str) -> Result<Self, String> {
        let parse = || {
            let (function, arguments) = text.trim().strip_suffix(')')?.split_once('(')?;
            let is_word = |word: &str| {
                !word.is_empty() && word.chars().all(|it| it.is_ascii_alphanumeric() || it == '_')
            };
            function.trim().split("::").all(is_word).then_some(())?;
            let mut named = (0..).zip(arguments.split(',')).filter(|(_, it)| it.trim() != "_");
            let (argument, name) = named.next().filter(|_| named.next().is_none())?;
            (name.trim() == role && argument < MOST_ARGUMENTS)
                .then(|| Self { function: function.trim().to_owned(), argument: argument as u8 })
        };
        parse().ok_or_else(|| {
            format!(
                "{text:?} is not a call such as \"Pool::method(_, {role})\"; write `{role}` once among \
                 the first {MOST_ARGUMENTS} arguments, and `_` for each other one, `this` included"
            )
        })
    }

    /// Whether a symbol is this function in C, or any of its overloads in C++.
    pub fn matcher(&self) -> impl Fn(&[u8]) -> bool {
        let counted: String =
            self.function.split("::").map(|word| format!("{}{word}", word.len())).collect();
        let starts = match self.function.contains("::") {
            true => [format!("_ZN{counted}E"), format!("_ZNK{counted}E")],
            false => [format!("_Z{counted}"), format!("_ZL{counted}")],
        };
        move |symbol| {
            // A part or a clone, such as `.cold` or `.isra.0`, has other arguments.
            symbol == self.function.as_bytes()
                || starts.iter().any(|it| symbol.starts_with(it.as_bytes()))
                    && !symbol.contains(&b'.')
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pool {
    pub kind: Kind,
    pub allocate: Signature,
    pub free: Signature,
}

/// One line of the variable that tells a process of them.
impl fmt::Display for Pool {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { kind, allocate, free } = self;
        let [allocate, free] =
            [allocate, free].map(|it| format!("{} {}", it.function, it.argument));
        write!(out, "{kind} {allocate} {free}")
    }
}

impl FromStr for Pool {
    type Err = ();

    fn from_str(line: &str) -> Result<Self, ()> {
        let [kind, allocate, size, free, block] = Vec::from_iter(line.split(' '))[..] else {
            return Err(());
        };
        let signature = |function: &str, argument: &str| {
            Ok(Signature {
                function: function.to_owned(),
                argument: argument.parse().map_err(drop)?,
            })
        };
        let kind = super::KINDS.into_iter().find(|it| it.to_string() == kind).ok_or(())?;
        Ok(Self { kind, allocate: signature(allocate, size)?, free: signature(free, block)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signature_names_one_argument_and_matches_only_its_own_function() {
        let take = Signature::parse(" gpu::Pool::take(_, _, size) ", "size").unwrap();
        assert_eq!(take.argument, 2);
        for (symbol, is_it) in [
            ("_ZN3gpu4Pool4takeEim", true),
            ("_ZNK3gpu4Pool4takeEim", true),
            ("_ZN3gpu4Pool4takeEim.cold", false),
            ("_ZN3gpu4Pool8take_allEv", false),
            ("_ZN3gpu4Pool4take5InnerEv", false),
        ] {
            assert_eq!(take.matcher()(symbol.as_bytes()), is_it, "{symbol}");
        }
        for bad in [
            "take",
            "take()",
            "take(_)",
            "take(size, size)",
            "a<b>::c(size)",
            "f(_,_,_,_,_,_,size)",
        ] {
            assert!(Signature::parse(bad, "size").is_err(), "{bad}");
        }
    }
}
