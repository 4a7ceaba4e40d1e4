//! Naming a request to the recorder by as little of its stack as will do.
//!
//! The frames further out are the ones that change with the thread and with which tests run.

use foldhash::HashMap;
use retry_coverage::format::injection::{CallPath, CodeAddress};

/// One stack, from the call into the recorder to the outermost frame of the program.
pub struct Addresses {
    pub all: Vec<CodeAddress>,
    /// How many of them reach the site, and the function that `--scope` names if there is one.
    pub least: usize,
    /// Whether it is inside a scope of ours, which the recorder can tell by itself.
    pub is_in_scope: bool,
    pub is_covered: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Paths {
    /// The stack is the first on this path.
    pub first: CallPath,
    /// It shares this one only with stacks that are covered if it is.
    pub line: CallPath,
    pub whole: CallPath,
}

/// `stacks` are in the order of their first requests.
pub fn of<'a>(stacks: impl Iterator<Item = &'a Addresses> + Clone) -> Vec<Paths> {
    let prefixes = |stack: &'a Addresses| {
        let paths = stack.all.iter().scan(CallPath::default(), |path, &address| {
            *path = path.then(address);
            Some(*path)
        });
        paths.skip(stack.least.saturating_sub(1))
    };
    // For each path, the first stack on it, and whether it has uncovered and covered ones.
    let mut seen = HashMap::<_, (usize, [bool; 2])>::default();
    for (place, stack) in stacks.clone().enumerate() {
        let mut path = CallPath::default();
        for &address in &stack.all {
            path = path.then(address);
            let (_, kinds) = seen.entry((stack.is_in_scope, path)).or_insert((place, [false; 2]));
            kinds[usize::from(stack.is_covered)] = true;
        }
    }
    let paths = |(place, stack): (usize, &'a Addresses)| {
        let (whole, on) = (CallPath::of(&stack.all), |path| seen[&(stack.is_in_scope, path)]);
        let unmixed = || prefixes(stack).filter(|&path| on(path).1 != [true; 2]);
        let first = unmixed().find(|&path| on(path).0 == place).unwrap_or(whole);
        Paths { first, line: unmixed().next().unwrap_or(whole), whole }
    };
    stacks.enumerate().map(paths).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn addresses(text: &str) -> Vec<CodeAddress> {
        text.bytes().map(|byte| CodeAddress::new(&[], byte.into())).collect()
    }

    /// A stack with an `S` passes through a function that `--scope` names.
    fn check(stacks: [&str; 3], expected: [&str; 3]) {
        let stacks = stacks.map(|text| Addresses {
            all: addresses(text),
            least: text.find('S').map_or(1, |at| at + 1),
            is_in_scope: false,
            is_covered: text.contains('S'),
        });
        let found = Vec::from_iter(of(stacks.iter()).iter().map(|it| it.first));
        assert_eq!(found, expected.map(|text| CallPath::of(&addresses(text))));
    }

    #[test]
    fn a_path_goes_just_far_enough_to_pass_by_the_earlier_stacks() {
        check(["wabm", "wcbm", "wadm"], ["w", "wc", "wad"]);
    }

    #[test]
    fn a_path_never_holds_both_covered_and_uncovered_stacks() {
        check(["wabm", "waSm", "wcm"], ["wab", "waS", "wc"]);
    }
}
