//! Whom a site allocates for, if it is only a wrapper such as an arena or `xmalloc`.

use std::cell::LazyCell;
use std::cmp::Reverse;
use std::ffi::OsStr;
use std::path::Path;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::Analysis;
use super::ownership::Owner;
use super::site::{Caller, Member, Site};
use crate::model::FrameId;

/// A wrapper allocates on no more lines than this.
const MOST_LINES: usize = 2;
/// How far a wrapper's own file may go on calling itself.
const DEEPEST: usize = 4;
const MOST_CALLERS: usize = 3;

/// A header is one with its source file.
fn module(file: Option<&str>) -> Option<&OsStr> {
    Path::new(file?)
        .file_stem()
        .filter(|&stem| stem != "mod" && stem != "lib")
        .or(file.map(OsStr::new))
}

/// Largest first. Empty unless several of the product's functions call it.
pub fn main<'a>(analysis: &Analysis<'a>, site: &Site<'a>) -> Vec<Caller> {
    site.callers.get_or_init(|| find(analysis, site)).clone()
}

fn find<'a>(analysis: &Analysis<'a>, site: &Site<'a>) -> Vec<Caller> {
    if site.lines.len() > MOST_LINES || site.members.len() < 2 {
        return Vec::new();
    }
    let is_product = |id: &FrameId| {
        matches!(analysis.owners[id.index()], Owner::Own | Owner::Perhaps)
            && !analysis.is_apart(analysis.run.is_test[id.index()])
    };
    let outward = |member: &Member<'a>| {
        member.stack.frames[member.depth + 1..].iter().copied().filter(is_product)
    };
    let name = |id: FrameId| analysis.names[id.index()].as_str();
    // In a library of one file, the wrapper ends where the stacks part.
    let first = Vec::from_iter(outward(&site.members[0]).map(name));
    let shared =
        |it: &Member<'a>| outward(it).map(name).zip(&first).position(|(own, first)| own != *first);
    let parting = LazyCell::new(|| site.members.iter().filter_map(shared).min().unwrap_or(0));
    let (own, mut known) = (module(site.file()), HashMap::default());
    let mut is_elsewhere = |&id: &FrameId| {
        *known.entry(id).or_insert_with(|| module(analysis.frames[id.index()].file) != own)
    };
    let is_bound = site.high_water_is_bound();
    let mut callers = IndexMap::<_, (Caller, _), RandomState>::default();
    let rank = |numbers| analysis.sort.unwrap_or_default().rank(&numbers);
    for member in &site.members {
        let elsewhere = outward(member).take(DEEPEST).find(&mut is_elsewhere);
        let Some(id) = elsewhere.or_else(|| outward(member).take(DEEPEST).nth(*parting)) else {
            continue;
        };
        let numbers = member.stack.figures();
        (callers.entry(name(id)))
            .and_modify(|(known, worst)| {
                known.numbers.add(numbers);
                known.is_bound = true;
                if rank(numbers) > *worst {
                    (known.frame, *worst) = (id, rank(numbers));
                }
            })
            .or_insert((Caller { frame: id, numbers, is_bound }, rank(numbers)));
    }
    let mut callers = Vec::from_iter(callers.into_values().map(|it| it.0));
    for Caller { numbers, .. } in &mut callers {
        numbers.most_bytes = numbers
            .most_bytes
            .max(numbers.peak_bytes.filter(|&it| it > 0 && analysis.run.processes.started == 1));
    }
    callers.sort_by_key(|it| Reverse(rank(it.numbers)));
    callers.truncate(if callers.len() > 1 { MOST_CALLERS } else { 0 });
    let least = callers.first().map_or(0, |it| rank(it.numbers)[0] / 20);
    callers.retain(|it| rank(it.numbers)[0] >= least);
    callers
}
