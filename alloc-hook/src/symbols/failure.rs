//! What the standard library does when a request fails, read from the calls that made it.
//!
//! This says only what becomes of the code that called std, libc or C++'s library. Whether that
//! code is the site, and so whether the answer is the site's, the command decides.

use super::call::Call;
use super::elf::Exceptions;
use super::{Role, Symbol};
use crate::format::row::OnFailure;

/// `calls` are the frames of Rust's std between the allocator and its caller, innermost first.
fn in_std(calls: &[Call]) -> OnFailure {
    let above_fallible =
        calls.iter().rposition(|&call| call == Call::Fallible).map(|at| &calls[at + 1..]);
    match (calls.last(), above_fallible) {
        (None | Some(Call::Raw), _) => OnFailure::Unknown,
        (Some(Call::TryNew), _) => OnFailure::Returns,
        (_, None) => OnFailure::Aborts,
        (_, Some(above)) if above.contains(&Call::Reserve) => OnFailure::Aborts,
        (Some(Call::Fallible | Call::Read), _) => OnFailure::Returns,
        _ => OnFailure::Unknown,
    }
}

/// The same for libc and C++'s library. `callers` say of each frame outside them whether it can catch.
fn in_c(calls: &[Call], mut callers: impl Iterator<Item = Exceptions>) -> OnFailure {
    if calls.contains(&Call::Fallible) {
        return OnFailure::Returns;
    }
    match callers.next().filter(|_| calls.contains(&Call::Throwing)) {
        Some(Exceptions::On) => OnFailure::Throws,
        Some(Exceptions::Off) if callers.all(|it| it == Exceptions::Off) => OnFailure::Aborts,
        _ => OnFailure::Unknown,
    }
}

/// For a stack without the recorder's own frames, innermost first.
pub(super) fn on_failure(stack: &[&Symbol]) -> OnFailure {
    fn leading<'a, 'b>(stack: &'a [&'b Symbol], role: Role) -> (Vec<Call>, &'a [&'b Symbol]) {
        let (inside, rest) = stack.split_at(stack.iter().take_while(|it| it.role == role).count());
        (inside.iter().map(|symbol| symbol.call).collect(), rest)
    }
    let (_, outside) = leading(stack, Role::Malloc);
    let (c_calls, outside) = leading(outside, Role::CRuntime);
    let (std_calls, callers) = leading(outside, Role::Toolchain);
    match (callers.first(), in_std(&std_calls)) {
        _ if !c_calls.is_empty() => {
            let programs = outside.iter().filter(|it| it.role == Role::Program);
            in_c(&c_calls, programs.map(|it| it.exceptions))
        }
        // A page that is not from the heap. The pool hands its allocator's error on.
        _ if std_calls.is_empty() && is_page(callers) => OnFailure::Returns,
        // A runtime's frames are not shown, so nothing could tell that the error stops there.
        (Some(caller), OnFailure::Returns) if caller.role == Role::Runtime => OnFailure::Unknown,
        (Some(_), OnFailure::Returns) if is_public(outside[std_calls.len() - 1]) => {
            OnFailure::Returns
        }
        (Some(caller), _) if caller.may_hide_std => OnFailure::Unknown,
        (Some(_), known) => known,
        (None, _) => OnFailure::Unknown,
    }
}

/// Whether the program called this itself. std's aborting calls go to the helpers behind these, so one
/// that was inlined without a trace cannot stand between.
fn is_public(call: &Symbol) -> bool {
    let modules = ["alloc::vec::", "alloc::string::", "alloc::collections::", "std::"];
    modules.iter().any(|it| call.text.trim_start_matches('<').starts_with(it))
}

fn is_page(stack: &[&Symbol]) -> bool {
    let mut ours = stack.iter().take_while(|it| matches!(it.role, Role::Ours | Role::Toolchain));
    ours.any(|it| it.role == Role::Ours && it.text.contains("src/pool/page.rs:"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn calls(innermost_first: &str) -> Vec<Call> {
        innermost_first.split(',').map(Call::of).collect()
    }

    #[test]
    fn only_a_call_that_hands_the_error_on_returns() {
        for (stack, expected) in [
            ("alloc,finish_grow,RawVec::try_reserve,Vec::try_reserve", OnFailure::Returns),
            ("alloc,Vec::try_reserve,default_read_to_end,File::read_to_end", OnFailure::Returns),
            ("alloc,Vec::reserve,small_probe_read,File::read_to_end", OnFailure::Aborts),
            (
                "alloc,RawVec::try_reserve_exact,RawVec::reserve_exact,Vec::reserve_exact",
                OnFailure::Aborts,
            ),
            ("alloc,try_reserve_exact,reserve_exact,read_to_end", OnFailure::Aborts),
            ("alloc,reserve_rehash,RawTable::reserve,HashMap::insert", OnFailure::Aborts),
            ("alloc,grow_one,Vec<engine::try_reserve>::push", OnFailure::Aborts),
            ("alloc,Box::try_new_uninit_in,Box::new_uninit_in,BTreeMap::insert", OnFailure::Aborts),
            ("alloc,Box::try_new", OnFailure::Returns),
            ("alloc::alloc::alloc", OnFailure::Unknown),
            ("alloc,Vec::try_reserve,std::new::wrapper", OnFailure::Unknown),
        ] {
            assert_eq!(in_std(&calls(stack)), expected, "{stack}");
        }
        assert_eq!(in_std(&[]), OnFailure::Unknown);
    }

    #[test]
    fn new_throws_only_in_code_that_was_built_with_exceptions() {
        use Exceptions::{Off, On, Unknown};
        let new = calls("operator new,std::vector::reserve");
        for (callers, expected) in [
            (&[On, Off][..], OnFailure::Throws),
            (&[Off, Off], OnFailure::Aborts),
            (&[Off, On], OnFailure::Unknown),
            (&[Unknown], OnFailure::Unknown),
        ] {
            assert_eq!(in_c(&new, callers.iter().copied()), expected, "{callers:?}");
        }
        assert_eq!(
            in_c(&calls("operator new,operator new nothrow"), [Off].into_iter()),
            OnFailure::Returns
        );
        assert_eq!(in_c(&calls("strdup"), [On].into_iter()), OnFailure::Unknown);
    }
}
