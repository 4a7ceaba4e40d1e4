//! The symbols at the return addresses of one open file, and those of the functions that left no frame.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use foldhash::HashMap;

use super::binary::Binary;
use super::elf::{self, Code, Destination, Function};
use super::names;
use super::parallel::Shares;
use super::resolved::{Callee, Resolved};
use super::role::Role;
use super::symbol::Symbol;
use crate::format::allocators::{self, Entries};
use crate::format::frame::{ALLOCATOR, EXTERNAL, Frame};

pub(super) fn patched_entries<'a>(binary: &Binary<'a>) -> Entries<'a> {
    let functions = elf::functions(binary.with_symbols(), false, allocators::is_possible);
    allocators::among(functions.map(|it| (it.name.as_bytes(), it.code)))
}

/// The entry of a patched allocator leaves no frame. It stands in a stack as `malloc` does.
pub(super) fn as_entry(function: &Function<'_>) -> Vec<Symbol> {
    let (name, file) = (names::demangle(function.name), format!("{EXTERNAL}/{ALLOCATOR}"));
    let function = name.as_deref().unwrap_or(function.name);
    vec![Symbol::new(Frame { function, file: Some(&file), line: None }, Role::Malloc)]
}

pub(super) fn exports<'a>(elf: &object::File<'a>, name: &str) -> Option<Function<'a>> {
    elf::functions(elf, true, |symbol| symbol == name.as_bytes()).next()
}

/// For a library of the C runtime, or for `None` the preload library. Only what they export is
/// ever shown, as the call that allocated.
pub(super) fn look_up_exports(
    elf: &object::File<'_>,
    library: Option<&str>,
    resolved: &mut Resolved,
) {
    let calls = BTreeSet::from_iter(resolved.symbols.keys().map(|it| it.saturating_sub(1)));
    let (calls, file) =
        (Vec::from_iter(calls), format!("{EXTERNAL}/{}", library.unwrap_or("libc")));
    for (call, function) in calls.iter().zip(elf::functions_at(elf, true, &calls)) {
        resolved.functions.extend(function.as_ref().map(|it| (call + 1, it.name.to_owned())));
        let name = function.and_then(|it| names::demangle(it.name));
        let role = match (library, &name) {
            (Some(_), Some(_)) => Role::CRuntime,
            (Some(_), None) => continue,
            (None, Some(name)) if !name.starts_with("retry_coverage_") => Role::Malloc,
            (None, _) => Role::Preload,
        };
        let frame =
            Frame { function: name.as_deref().unwrap_or(""), file: Some(&file), line: None };
        resolved.symbols.insert(call + 1, vec![Symbol::new(frame, role)]);
    }
}

/// Answers `resolved.calls`, and the return addresses that fall to a worker.
pub(super) fn look_up<'a>(
    binary: &Binary<'a>,
    entries: &LazyCell<Entries<'a>, impl FnOnce() -> Entries<'a>>,
    (shares, worker): (&Shares<'_, u64>, usize),
    resolved: &mut Resolved,
    progress: &mut dyn FnMut(),
) {
    let code = Code::of(&binary.elf);
    let called = HashMap::from_iter(
        resolved.calls.iter().filter_map(|&(it, _)| Some((it, code.called_before(it)?))),
    );
    let callees = resolved.calls.iter().filter_map(|it| match it.1 {
        Callee::Local(inner) => Some(inner),
        Callee::Elsewhere => None,
    });
    let starts = called.values().filter_map(|it| match it {
        Destination::Local(start) => Some(*start),
        Destination::Imported(_) => None,
    });
    // The call may be the last instruction of a function, so its return address may lie in the next.
    let call_before = |offset: u64| offset.saturating_sub(1);
    let addresses = BTreeSet::from_iter(
        shares.all.iter().copied().chain(callees).map(call_before).chain(starts),
    );
    let addresses = Vec::from_iter(addresses);
    let functions = elf::functions_at(binary.with_symbols(), false, &addresses);
    let function_at = |address| functions[addresses.binary_search(&address).ok()?].as_ref();
    for &(offset, callee) in &resolved.calls {
        let (start, inner) = match (called.get(&offset), callee) {
            (None, _) => continue,
            (Some(Destination::Imported(name)), _) => {
                resolved.imports.insert(offset, (*name).to_owned());
                continue;
            }
            (Some(&Destination::Local(start)), Callee::Elsewhere) => (start, None),
            (Some(&Destination::Local(start)), Callee::Local(inner)) => {
                let Some(inner) = function_at(call_before(inner)) else { continue };
                (start, Some(inner))
            }
        };
        let is_missing = |it: &&Function<'_>| {
            it.code.start == start
                && inner.is_none_or(|inner| inner.name != it.name && inner.code != it.code)
        };
        if let Some(function) = function_at(start).filter(is_missing) {
            let symbols = match inner {
                None if entries.contains_key(&start) => as_entry(function),
                _ => at_jump(binary, &code, function, inner),
            };
            resolved.jumped_from.insert((offset, callee), symbols);
        }
    }
    for offset in shares.of(worker) {
        let function = function_at(call_before(offset));
        resolved.symbols.insert(offset, binary.symbols_at(call_before(offset), function));
        resolved.functions.extend(function.map(|it| (offset, it.name.to_owned())));
        progress();
    }
}

/// The symbols at a function's jump to `inner`, or for `None` into another module. If there is not
/// just one such jump, they are those of the function's first line.
pub(super) fn at_jump(
    binary: &Binary<'_>,
    code: &Code<'_, '_>,
    function: &Function<'_>,
    inner: Option<&Function<'_>>,
) -> Vec<Symbol> {
    let mut jumps = code.jumps_out_of(function.code.clone()).filter(|(_, to)| match (to, inner) {
        (Destination::Local(start), Some(inner)) => *start == inner.code.start,
        (Destination::Imported(_), None) => true,
        _ => false,
    });
    if let (Some((jump, _)), None) = (jumps.next(), jumps.next()) {
        return binary.symbols_at(jump, Some(function));
    }
    let whole = binary.symbols_at(function.code.start, Some(function)).pop();
    Vec::from_iter(whole.map(|it| Symbol { may_hide_std: true, ..it }))
}
