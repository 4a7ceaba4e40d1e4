//! What a failed request does at its site.
//!
//! A stack says what std or libc does to its own caller. That is the site's answer only on evidence.

use retry_coverage::format::frame::Frame;
use retry_coverage::format::row::OnFailure;
use retry_coverage::symbols::Call;

use super::ownership::Owner;

/// `inside` are the frames between the allocator and the site, innermost first.
pub fn at_site<'a>(
    recorded: OnFailure,
    inside: impl DoubleEndedIterator<Item = (Frame<'a>, Owner)>,
) -> OnFailure {
    if recorded != OnFailure::Returns {
        return recorded;
    }
    // A dependency that gets the error may abort on it, or go on to a call that does. And release 2
    // said "returns" of `malloc`, and of any call that had a fallible one inside it.
    let mut inside = inside.filter(|(_, owner)| *owner != Owner::Skipped);
    let is_evidence = inside.next_back().is_none_or(|(call, owner)| {
        owner == Owner::System
            && matches!(Call::of(call.function), Call::Fallible | Call::TryNew | Call::Read)
    });
    let has_dependency = inside.any(|(_, owner)| owner != Owner::System);
    if is_evidence && !has_dependency { OnFailure::Returns } else { OnFailure::Unknown }
}

#[cfg(test)]
mod tests {
    use super::*;
    use OnFailure::{Aborts, Returns, Throws, Unknown};
    use Owner::{Other, Skipped, System};

    fn through(recorded: OnFailure, inside: &[(&str, Owner)]) -> OnFailure {
        at_site(recorded, inside.iter().map(|&(function, owner)| (Frame::parse(function), owner)))
    }

    #[test]
    fn an_error_counts_only_if_own_code_gets_it() {
        let call = ("Vec::try_reserve_exact", System);
        assert_eq!(through(Returns, &[call]), Returns);
        assert_eq!(through(Returns, &[call, ("engine::grow", Skipped)]), Returns);
        assert_eq!(through(Returns, &[call, ("IndexMap::insert", Other)]), Unknown);
        assert_eq!(through(Returns, &[call, ("IndexMap::try_reserve", Other)]), Unknown);
    }

    #[test]
    fn what_release_2_guessed_is_not_believed() {
        for call in ["Vec::reserve_exact", "HashMap::insert", "alloc::alloc::alloc", "malloc"] {
            assert_eq!(through(Returns, &[(call, System)]), Unknown, "{call}");
        }
    }

    #[test]
    fn an_abort_or_an_exception_passes_through_a_dependency() {
        let inside = [("push", System), ("dependency::add", Other)];
        assert_eq!([Aborts, Throws].map(|it| through(it, &inside)), [Aborts, Throws]);
    }
}
