//! Iterators in a stack. The code that built one has returned by the time that it allocates.

use super::{Role, Symbol};
use crate::format::frame::Frame;
use crate::format::function::canonical;

/// The folder of std's iterator traits and adapters.
pub const FOLDER: &str = "/core/src/iter/";

fn is_method(function: &str, traits: &[&str], methods: &[&str]) -> bool {
    let name = canonical(function);
    // An inlined function may have a bare name.
    let (owner, method) = name.rsplit_once("::").unwrap_or(("", &name));
    methods.contains(&method) && (owner.is_empty() || traits.iter().any(|it| owner.ends_with(it)))
}

/// Whether a frame is that of an iterator which is making an item.
pub fn makes_item(Frame { function, file, .. }: Frame<'_>) -> bool {
    match file.and_then(|file| file.split_once(FOLDER)) {
        Some((_, "adapters/mod.rs")) => false,
        Some((_, module)) => module.starts_with("adapters/") || module.starts_with("sources/"),
        None => is_method(function, &["Iterator>"], &["next", "next_back"]),
    }
}

/// Whether a call takes items from an iterator that its caller has. Any other may use one inside.
pub fn drains(frame: Frame<'_>) -> bool {
    let methods = ["next", "next_back", "nth", "fold", "extend", "from_iter"];
    frame.file.is_some_and(|file| file.contains(FOLDER))
        || is_method(frame.function, &["Iterator>", "Extend>"], &methods)
}

/// The iterator of std's inside `call` that asked for the memory, as `cloned` does. `None` if it was
/// what takes the items that asked. `inside` is innermost first.
pub(super) fn drained_by<'a>(call: &Symbol, inside: &[&'a Symbol]) -> Option<&'a Symbol> {
    let is_about_items = |it: &&Symbol| {
        it.role == Role::Toolchain
            && (it.text.contains(FOLDER) || it.text.contains("next") && makes_item(it.frame()))
    };
    let innermost = inside.iter().copied().find(is_about_items)?;
    (!std::ptr::eq(innermost, call) && makes_item(innermost.frame()) && drains(call.frame()))
        .then_some(innermost)
}
