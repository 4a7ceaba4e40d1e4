//! The functions of a symbol table.

use std::ops::Range;

use object::{Object, ObjectSymbol, SymbolKind};

use crate::symbols::names;

#[derive(Clone, Debug)]
pub struct Function<'a> {
    /// Still mangled. A part that the compiler split off has the name of the whole.
    pub name: &'a str,
    pub code: Range<u64>,
}

fn defined<'a, 'b>(
    elf: &'b object::File<'a>,
    only_exports: bool,
) -> impl Iterator<Item = object::Symbol<'a, 'b>> {
    let all = elf.dynamic_symbols().chain(elf.symbols().take_while(move |_| !only_exports));
    all.filter(|symbol| symbol.kind() == SymbolKind::Text && symbol.size() > 0)
}

fn function<'a>(symbol: &object::Symbol<'a, '_>) -> Option<Function<'a>> {
    let code = symbol.address()..symbol.address().saturating_add(symbol.size());
    Some(Function { name: names::without_suffix(symbol.name().ok()?), code })
}

/// Those whose symbol `is_wanted` picks.
pub fn functions<'a>(
    elf: &object::File<'a>,
    only_exports: bool,
    is_wanted: impl Fn(&[u8]) -> bool,
) -> impl Iterator<Item = Function<'a>> {
    let wanted = defined(elf, only_exports).filter(move |it| it.name_bytes().is_ok_and(&is_wanted));
    wanted.filter_map(|symbol| function(&symbol))
}

/// The function that holds each of the sorted addresses. The nearest one would be a wrong name.
pub fn functions_at<'a>(
    elf: &object::File<'a>,
    only_exports: bool,
    addresses: &[u64],
) -> Vec<Option<Function<'a>>> {
    let mut found = vec![None; addresses.len()];
    // A function may have several names, as `strdup` is also `__strdup`.
    let obscurity = |Function { name, .. }: &Function<'_>| {
        (name.starts_with("__"), name.starts_with("_IO_"), name.ends_with("64"))
    };
    for symbol in defined(elf, only_exports) {
        let first = addresses.partition_point(|&address| address < symbol.address());
        let inside = addresses[first..]
            .iter()
            .take_while(|&&address| address - symbol.address() < symbol.size());
        for known in &mut found[first..first + inside.count()] {
            *known = function(&symbol).into_iter().chain(known.take()).min_by_key(obscurity);
        }
    }
    found
}
