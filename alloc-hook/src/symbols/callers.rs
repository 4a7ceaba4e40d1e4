//! Telling fallible calls into std from those that abort, one address at a time.

use std::ops::Range;
use std::path::Path;

use super::failure::{StdCall, on_failure};
use super::inlined::inlined;
use super::names::demangle;
use super::role::{self, Role, entry_section};
use super::source::Paths;
use crate::format::row::OnFailure;

#[derive(Clone, Copy)]
pub struct Caller {
    role: Role,
    call: StdCall,
}

impl Caller {
    /// Whether a stack, innermost first, is that of a request whose caller gets an error. `None`
    /// if more frames are needed.
    pub fn decide(callers: &[Self]) -> Option<bool> {
        let entry = callers.iter().position(|caller| caller.role == Role::RecorderEntry)?;
        let is_outside = |caller: &Self| matches!(caller.role, Role::Toolchain | Role::Program);
        let outside = &callers[entry + callers[entry..].iter().position(is_outside)?..];
        let in_std =
            &outside[..outside.iter().position(|caller| caller.role != Role::Toolchain)?];
        // Code that gets null from the allocator nearly always aborts at once.
        let is_raw = in_std.last().is_some_and(|caller| caller.call == StdCall::Raw);
        Some(!is_raw && on_failure(in_std.iter().map(|caller| caller.call)) == OnFailure::Returns)
    }
}

/// One binary, kept open.
pub struct Callers {
    file: addr2line::Loader,
    entries: Range<u64>,
    paths: Paths,
}

impl Callers {
    pub fn open(path: &Path) -> Option<Self> {
        let file = addr2line::Loader::new(path).ok()?;
        let entries = file.get_section_range(entry_section!().as_bytes());
        Some(Self {
            entries: entries.map_or(0..0, |it| it.begin..it.end),
            file,
            paths: Paths::default(),
        })
    }

    /// The functions at a return address, innermost first.
    pub fn at(&self, offset: u64) -> Vec<Caller> {
        let call = offset.saturating_sub(1);
        let inlined = inlined(self.file.find_frames(call).ok()).into_iter();
        let mut found: Vec<_> = inlined
            .map(|it| (it.name.unwrap_or_default(), it.location.map(|(file, _)| file)))
            .collect();
        if let Some(name) = self.file.find_symbol(call) {
            let file = found.pop().and_then(|(_, file)| file);
            found.push((name.to_owned(), file));
        }
        let caller = |(name, file): (String, Option<&str>)| {
            let (name, place) =
                (demangle(&name).unwrap_or(name), file.map(|file| self.paths.place(file)));
            let role = role::of(&name, place.as_ref(), self.entries.contains(&call));
            Caller { role, call: StdCall::of(&name) }
        };
        found.into_iter().map(caller).collect()
    }
}
