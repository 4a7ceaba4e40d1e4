//! Which frames are the user's own code, and so can be a site.

use anyhow::Result;
use globset::{GlobBuilder, GlobSet};
use retry_coverage::format::engines;
use retry_coverage::format::frame::{self, EXTERNAL, Frame, dependency, is_toolchain_name};

use super::identity::unqualified;
use crate::console;
use crate::exit::Exit;
use crate::table::spark_rapids;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Own,
    /// Own for all that we know: the frame has no path to judge by.
    Perhaps,
    /// Own code that `--skip` steps over.
    Skipped,
    /// A dependency.
    Other,
    /// Toolchain, JVM, or a mark.
    System,
}

struct Pattern<'a> {
    flag: &'static str,
    text: &'a str,
    globs: GlobSet,
    used: bool,
}

impl<'a> Pattern<'a> {
    /// A pattern also matches whatever is inside what it names. `-` and `_` are the same.
    fn new(flag: &'static str, text: &'a str) -> Result<Self> {
        let plain = text.trim().replace('-', "_");
        let glob = |inside| {
            GlobBuilder::new(&format!("{}{inside}", plain.trim_end_matches(['/', '.', ':'])))
                .build()
        };
        let globs = ["", "::*", ".*", "$*", "/*"]
            .into_iter()
            .map(glob)
            .collect::<Result<Vec<_>, _>>()
            .and_then(GlobSet::new);
        let bad = |error: globset::Error| {
            Exit::Usage.because(format!("{flag} {text:?} is not a glob: {}", error.kind()))
        };
        Ok(Self { flag, text, globs: globs.map_err(bad)?, used: false })
    }

    fn matches(&mut self, frame: Frame<'_>, canonical: &str) -> bool {
        let package = frame.file.and_then(dependency);
        // A dependency's functions are often named after another crate's type, so its path decides.
        let by_name = package.is_none_or(|package| package == EXTERNAL && frame.line.is_none())
            || self.text.contains("::")
            || self.text.starts_with('*');
        let unqualified = unqualified(canonical);
        let library =
            frame.file.filter(|file| is_external(file)).and_then(|it| it.rsplit('/').next());
        let names = [frame.function, canonical, &unqualified].into_iter().filter(|_| by_name);
        let found = names
            .chain(package)
            .chain(library)
            .chain(frame.file)
            .any(|text| self.globs.is_match(text.replace('-', "_")));
        self.used |= found;
        found
    }
}

/// `has_source` says whether any program was built from the project.
pub fn judge(
    frames: &[Frame<'_>],
    canonical: &[String],
    own: &[String],
    skip: &[String],
    has_source: bool,
) -> Result<(Vec<Owner>, bool)> {
    let may_be_own =
        |frame: &Frame<'_>| !is_system(*frame) && frame.file.and_then(dependency).is_none();
    let is_library = |frame: &Frame<'_>| !is_system(*frame) && frame.file.is_some_and(is_external);
    let owns_libraries = own.is_empty()
        && !has_source
        && !frames.iter().any(may_be_own)
        && frames.iter().any(is_library);
    if owns_libraries {
        console::warn(
            "none of the code that ran is in this project, so every library counts as yours; choose with --own, or run this in the project's root and build it with -g",
        );
    }
    let mut own = own.iter().map(|text| Pattern::new("--own", text)).collect::<Result<Vec<_>>>()?;
    let mut skip =
        skip.iter().map(|text| Pattern::new("--skip", text)).collect::<Result<Vec<_>>>()?;
    let judge_one = |(&frame, canonical): (&Frame<'_>, &String)| {
        let any = |patterns: &mut [Pattern<'_>]| {
            patterns
                .iter_mut()
                .fold(false, |found, pattern| pattern.matches(frame, canonical) | found)
        };
        let (is_chosen, is_skipped) = (any(&mut own), any(&mut skip));
        let is_skipped = is_skipped
            || spark_rapids::is_hook(frame.function)
            || own.is_empty() && spark_rapids::is_helper(frame.function)
            || owns_libraries && engines::allocates_for_caller(frame);
        let owner = match frame.file {
            _ if is_system(frame) => Owner::System,
            _ if is_chosen => Owner::Own,
            _ if !own.is_empty() => Owner::Other,
            Some(file) if owns_libraries && is_external(file) => Owner::Own,
            Some(file) if dependency(file).is_some() => Owner::Other,
            Some(_) => Owner::Own,
            None => Owner::Perhaps,
        };
        match owner {
            Owner::Own | Owner::Perhaps if is_skipped => Owner::Skipped,
            owner => owner,
        }
    };
    let owners = frames.iter().zip(canonical).map(judge_one).collect();
    for unused in own.iter().chain(&skip).filter(|pattern| !pattern.used && !frames.is_empty()) {
        console::warn(format_args!(
            "{} {:?} matches no frame; it takes a crate, a path or a function",
            unused.flag, unused.text
        ));
    }
    Ok((owners, !own.is_empty() && own.iter().all(|pattern| !pattern.used)))
}

/// Whether a file is in neither the project nor a package, or stands for an installed library.
pub fn is_external(file: &str) -> bool {
    dependency(file) == Some(EXTERNAL)
}

fn is_system(Frame { function, file, .. }: Frame<'_>) -> bool {
    ["java.", "javax.", "jdk.", "sun.", "scala.", "doctest_runner_"]
        .iter()
        .any(|package| function.starts_with(package))
        || function.contains(".access$")
        || match file {
            Some(file) => {
                file == "Native Method"
                    || dependency(file) == Some("std")
                    || file.starts_with("/rustc/")
                    || is_external(file)
                        && (frame::is_cpp_library_name(function)
                            || file.rsplit('/').next().is_some_and(frame::is_c_runtime_library))
            }
            None => {
                function.starts_with('[')
                    || function.contains("+0x")
                    || is_toolchain_name(function)
                    || frame::is_cpp_library_name(function)
            }
        }
}

/// The place of the site in a stack, innermost first. If every own frame is skipped, the
/// outermost stands in, so that `--skip` cannot hide a stack from the gate.
pub fn site_in(stack: impl Iterator<Item = (Owner, bool)> + Clone) -> Option<usize> {
    let has_paths = stack.clone().any(|(owner, has_path)| has_path && owner != Owner::System);
    let own = stack
        .clone()
        .position(|(owner, _)| owner == Owner::Own || owner == Owner::Perhaps && !has_paths);
    own.or_else(|| {
        Some(stack.enumerate().filter(|(_, (owner, _))| *owner == Owner::Skipped).last()?.0)
    })
}
