//! Finding in a module the functions that `[[allocator]]` names.

use std::collections::BTreeMap;
use std::path::Path;

use crate::Kind;
use crate::format::allocators::{Entries, Entry};
use crate::format::journal::Note;
use crate::format::pools::Signature;
use crate::format::run_record::{Cause, RunRecord};
use crate::format::variables::{DEFER, POOLS};
use crate::recorder::runtime::variables;
use crate::recorder::sys::symbol_table::SymbolTable;
use crate::recorder::sys::{file, inlining, loader};

/// What GCC adds to a copy of a function that takes other arguments.
const CLONES: [&[u8]; 2] = [b"isra", b"constprop"];

#[derive(Default)]
struct Found<'a> {
    /// The symbols that are patched.
    overloads: Vec<&'a [u8]>,
    /// Whether some calls pass none of them.
    is_bypassed: bool,
}

/// Tells the command which of them it has found, and says what may go unrecorded.
pub fn add<'a>(
    module: &Path,
    bytes: &[u8],
    table: &SymbolTable<'a>,
    entries: &mut Entries<'a>,
) -> Option<Vec<Note>> {
    let named =
        Vec::<Signature>::from_iter(variables::text(POOLS)?.split('/').flat_map(str::parse));
    named.first()?;
    let number = |symbol: &[u8]| named.iter().position(|it| it.is_named(symbol));
    let mut found = BTreeMap::<_, Found<'_>>::new();
    for (name, code) in table.functions(|_| true) {
        let mut parts = name.split(|&it| it == b'.');
        let Some((code, at)) = code.zip(parts.next().and_then(number)) else { continue };
        if !name.contains(&b'.') {
            entries.insert(code.start, Entry { name, code, shape: named[at].shape });
            found.entry(at).or_default().overloads.push(name);
        } else if parts.any(|it| CLONES.contains(&it)) {
            found.entry(at).or_default().is_bypassed = true;
        }
    }
    // A module that has no symbol of a function may still have its code, from a header.
    let is_mentioned = |it: &Signature| file::find(bytes, it.last_word().as_bytes()).is_some();
    let inlined =
        named.iter().any(is_mentioned).then(|| inlining::inlined(bytes, number)).flatten();
    inlined.iter().flatten().for_each(|&at| found.entry(at).or_default().is_bypassed = true);
    found.first_key_value()?;

    let record = variables::text(DEFER).and_then(|it| RunRecord::open(it.as_ref(), false).ok());
    let (module, mut notes) = (loader::file_name(module), Vec::new());
    for (at, Found { overloads, is_bypassed }) in found {
        let function = &named[at].function;
        record.iter().for_each(|it| it.take_back(Cause::NoSuchFunction, function.as_bytes()));
        if is_bypassed {
            let message = format!(
                "{function} was inlined or cloned in {module}, where its calls cannot be recorded; \
                 mark it `noipa`, or with Clang `noinline`"
            );
            notes.push(Note::loss(Kind::Host, message));
        }
        if !named[at].fits_all(&overloads) {
            let message = format!(
                "the overloads of {function} in {module} take their arguments in different places; \
                 name a function that they all call"
            );
            notes.push(Note::loss(Kind::Host, message));
        }
    }
    if inlined.is_none() {
        let message = format!(
            "{module} does not say whether calls of its pool were inlined, and such calls are not \
             recorded; to know, build it with -g, and neither split nor compress the debug info"
        );
        notes.push(Note::warning(Kind::Host, message));
    }
    Some(notes)
}
