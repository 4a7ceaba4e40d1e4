//! Return addresses in the form that is the same in every run of one build.

use crate::format::injection::CodeAddress;
use crate::recorder::sys::loader::{self, Loaded};

/// The module of each address, and its offset there. Needs the reentrancy guard.
pub(super) fn in_modules(stack: &[usize]) -> impl Iterator<Item = (CodeAddress, u64)> {
    let mut last = (0..0, 0, CodeAddress::new(&[], 0));
    stack.iter().map(move |&address| {
        let describe =
            |it: Loaded<'_>| (it.span(), it.bias, CodeAddress::new(&it.describe().build_id, 0));
        if !last.0.contains(&address) {
            last = loader::holding(address, describe).unwrap_or((
                0..0,
                address,
                CodeAddress::new(&[], 0),
            ));
        }
        (last.2, (address - last.1) as u64)
    })
}
