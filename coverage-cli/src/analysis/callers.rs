//! Whom a site allocates for, if it is only a wrapper such as an arena or `xmalloc`.

use std::cmp::Reverse;
use std::ffi::OsStr;
use std::path::Path;

use indexmap::IndexMap;
use retry_coverage::format::frame::Frame;
use retry_coverage::format::row::Numbers;

use super::Analysis;
use super::ownership::Owner;
use super::site::{Member, Site};
use crate::model::FrameId;

/// A wrapper allocates on no more lines than this.
const MOST_LINES: usize = 2;
/// How far a wrapper's own file may go on calling itself.
const DEEPEST: usize = 4;
const MOST_CALLERS: usize = 3;

pub struct Caller<'a> {
    /// Its line is the one that asked for the most.
    pub frame: Frame<'a>,
    pub numbers: Numbers,
    /// Whether it may have held more than `most_bytes`.
    pub is_bound: bool,
}

/// A header is one with its source file.
fn module(file: Option<&str>) -> Option<&OsStr> {
    Path::new(file?)
        .file_stem()
        .filter(|&stem| stem != "mod" && stem != "lib")
        .or(file.map(OsStr::new))
}

/// Largest first. Empty unless several of the product's functions call it.
pub fn main<'a>(analysis: &Analysis<'a>, site: &Site<'a>) -> Vec<Caller<'a>> {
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
    let parting = site.members.iter().filter_map(shared).min().unwrap_or(0);
    let is_bound = site.high_water_is_bound();
    let mut callers = IndexMap::<_, Caller<'a>>::new();
    for member in &site.members {
        let is_elsewhere =
            |id: &FrameId| module(analysis.frames[id.index()].file) != module(site.file());
        let elsewhere = outward(member).take(DEEPEST).find(is_elsewhere);
        let Some(id) = elsewhere.or_else(|| outward(member).nth(parting)) else { continue };
        let numbers = member.stack.figures();
        let frame = analysis.frames[id.index()];
        (callers.entry(name(id)))
            .and_modify(|known| {
                known.numbers.add(numbers);
                known.is_bound = true;
            })
            .or_insert(Caller { frame, numbers, is_bound });
    }
    let mut callers = Vec::from_iter(callers.into_values());
    for Caller { numbers, .. } in &mut callers {
        numbers.most_bytes = numbers
            .most_bytes
            .max(numbers.peak_bytes.filter(|&it| it > 0 && analysis.run.processes.started == 1));
    }
    let rank = |numbers| analysis.sort.unwrap_or_default().rank(&numbers);
    callers.sort_by_key(|it| Reverse(rank(it.numbers)));
    callers.truncate(if callers.len() > 1 { MOST_CALLERS } else { 0 });
    let least = callers.first().map_or(0, |it| rank(it.numbers)[0] / 20);
    callers.retain(|it| rank(it.numbers)[0] >= least);
    callers
}
