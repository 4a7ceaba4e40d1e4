//! Telling fallible calls into std from those that abort, one address at a time.

use std::path::Path;

use super::binary::{demangle, inlined_at};
use super::paths::Paths;
use super::role::{self, Role};

/// Whether a function of std reports a failed allocation to its caller.
pub fn is_fallible_call(function: &str) -> bool {
    ["try_reserve", "try_with_capacity", "try_new", "read_to_end", "read_to_string"]
        .iter()
        .any(|name| function.contains(name))
}

#[derive(Clone, Copy)]
pub struct Caller {
    role: Role,
    is_fallible: bool,
}

impl Caller {
    /// Judges a stack, innermost first, by the outermost call of its first run of std frames.
    /// `None` if more frames are needed.
    pub fn decide(callers: &[Self]) -> Option<bool> {
        let entry = callers.iter().position(|caller| caller.role == Role::RecorderEntry)?;
        let mut run = callers[entry..]
            .iter()
            .skip_while(|caller| !matches!(caller.role, Role::Toolchain | Role::Program));
        let mut outermost = None;
        run.find(|caller| {
            let is_in_std = caller.role == Role::Toolchain;
            outermost = if is_in_std { Some(caller.is_fallible) } else { outermost };
            !is_in_std
        })?;
        Some(outermost == Some(true))
    }
}

/// One binary, kept open.
pub struct Callers(addr2line::Loader);

impl Callers {
    pub fn open(path: &Path) -> Option<Self> {
        addr2line::Loader::new(path).ok().map(Self)
    }

    /// The functions at a return address, innermost first.
    pub fn at(&self, offset: u64) -> Vec<Caller> {
        let call = offset.saturating_sub(1);
        let inlined = inlined_at(&self.0, call).into_iter();
        let mut found: Vec<_> = inlined
            .map(|(name, at)| (name.unwrap_or_default(), at.map(|(file, _)| file)))
            .collect();
        if let Some(name) = self.0.find_symbol(call) {
            let file = found.pop().and_then(|(_, file)| file);
            found.push((name.to_owned(), file));
        }
        let caller = |(name, file): (String, Option<&str>)| {
            let (name, place) = (demangle(&name), file.map(|file| Paths::default().place(file)));
            Caller { role: role::of(&name, place.as_ref()), is_fallible: is_fallible_call(&name) }
        };
        found.into_iter().map(caller).collect()
    }
}
