//! Whether a return address is in a function that [starts a job](crate::format::runtimes).
//!
//! This runs inside allocations, and a binary may have a million symbols. So it demangles nothing,
//! and looks for the names as the symbol table spells them.

use std::num::NonZeroU64;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use object::NativeEndian;
use object::read::elf::Sym;

use super::side_stack;
use crate::format::runtimes::JOB_STARTS;
use crate::recorder::collections::AppendMap;
use crate::recorder::runtime::mode::Restart;
use crate::recorder::runtime::{Lock, Renewable, guard};
use crate::recorder::sys::symbol_table::SymbolTable;
use crate::recorder::sys::{file, loader};

/// How far into a symbol its own module may start. What comes later is a generic argument.
const MOST_PREFIX: usize = 48;
const PIECE_BYTES: usize = 128 << 10;

type Functions = Arc<[Range<u64>]>;

#[derive(PartialEq)]
struct Module {
    file: PathBuf,
    span: Range<usize>,
    bias: usize,
}

struct Jobs {
    /// (address, modules unloaded so far) → the answer.
    by_address: AppendMap,
    by_module: Lock<Vec<(Module, Functions)>>,
}

/// Lasts as long as the process. An address that was seen before takes no lock.
static JOBS: Renewable<Jobs> = Renewable::new(fresh());

const fn fresh() -> Jobs {
    Jobs { by_address: AppendMap::new(), by_module: Lock::new(Vec::new()) }
}

pub fn renew(restart: &Restart) {
    JOBS.renew(restart, fresh());
}

const YES: NonZeroU64 = NonZeroU64::MAX;
const NO: NonZeroU64 = NonZeroU64::MIN;

/// The place of the first such address. They are those of the calling thread's stack.
pub fn first_among(addresses: &[usize]) -> Option<usize> {
    let unloads = guard::run(loader::unloads);
    addresses.iter().position(|&address| {
        let known = unloads.and_then(|unloads| JOBS.by_address.get(address as u64, unloads));
        known.unwrap_or_else(|| learn(address, unloads)) == YES
    })
}

#[cold]
fn learn(address: usize, unloads: Option<u64>) -> NonZeroU64 {
    let answer = if side_stack::run(|| is_start(address)) == Some(true) { YES } else { NO };
    guard::run_locking(|| JOBS.by_address.insert(address as u64, unloads?, answer).ok());
    answer
}

fn is_start(address: usize) -> Option<bool> {
    let look = |it: loader::Loaded<'_>| Module {
        file: it.readable_path(),
        span: it.span(),
        bias: it.bias,
    };
    let module = guard::run(|| loader::holding(address, look))?;
    let call = (address - module.bias - 1) as u64;
    Some(functions(module)?.iter().any(|function| function.contains(&call)))
}

fn functions(module: Module) -> Option<Functions> {
    let is_it = |(known, _): &&(Module, Functions)| *known == module;
    if let known @ Some(_) = JOBS.by_module.with(|all| Some(all.iter().find(is_it)?.1.clone())) {
        return known;
    }
    let read = || file::map_binary(&module.file).ok().and_then(|bytes| search(&bytes));
    let found = guard::run(|| Some(Functions::from(read().unwrap_or_default())))?;
    JOBS.by_module.with(|all| {
        all.push((module, found.clone()));
        Some(found)
    })
}

fn search(bytes: &[u8]) -> Option<Vec<Range<u64>>> {
    let (SymbolTable { symbols, names, .. }, endian) =
        (SymbolTable::of(bytes)?, NativeEndian::default());
    let mut wanted = Vec::new();
    let counted = |name: &str| format!("{}{name}", name.len());
    // The second is how Rust's legacy mangling spells the type of a trait's method.
    let spellings = Vec::from_iter(JOB_STARTS.iter().flat_map(|&(module, function)| {
        [module.split("::").map(counted).collect(), module.replace("::", "..")]
            .map(|it: String| (it, counted(function)))
    }));
    let libraries =
        JOB_STARTS.chunk_by(|a, b| library(a.0) == library(b.0)).map(|it| library(it[0].0));
    let (mut from, mut rest) = (0, names);
    // The time goes in one pass for each library. So all go over a piece while it is in the cache.
    while !rest.is_empty() {
        let least = PIECE_BYTES.min(rest.len());
        let piece =
            rest.split_off(..file::find(&rest[least..], &[0]).map_or(rest.len(), |it| least + it))?;
        for library in libraries.clone() {
            let own = Vec::from_iter(spellings.iter().filter(|it| it.0.contains(library)));
            for (at, name) in names_with(piece, library.as_bytes()) {
                let is_start = |(module, function): &&(String, String)| {
                    let start =
                        file::find(name, module.as_bytes()).filter(|&start| start < MOST_PREFIX);
                    start.is_some_and(|start| {
                        file::find(&name[start..], function.as_bytes()).is_some()
                    })
                };
                wanted.extend(own.iter().any(is_start).then_some(from + at));
            }
        }
        from += piece.len();
    }
    wanted.sort_unstable();
    let symbols = if wanted.is_empty() { &[] } else { symbols };
    let is_wanted = |name: u32| wanted.binary_search(&(name as usize)).is_ok();
    let extents =
        symbols.iter().filter(|it| is_wanted(it.st_name(endian))).map(SymbolTable::extent);
    Some(extents.collect())
}

fn library(module: &str) -> &str {
    module.split("::").next().unwrap_or(module)
}

/// Each name that has `part` near its start, with its place.
fn names_with<'a>(names: &'a [u8], part: &[u8]) -> Vec<(usize, &'a [u8])> {
    let (mut from, mut found) = (0, Vec::new());
    while let Some(at) = file::find(&names[from..], part).map(|at| from + at) {
        from = file::find(&names[at..], &[0]).map_or(names.len(), |length| at + length);
        // A count of its letters may stand in front.
        let prefix = names[..at].iter().rev().take(MOST_PREFIX + 2).position(|&byte| byte == 0);
        found.extend(prefix.map(|prefix| (at - prefix, &names[at - prefix..from])));
    }
    found
}
