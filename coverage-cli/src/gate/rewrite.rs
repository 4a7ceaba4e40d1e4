//! Writing a baseline again, with what people added to it and as few changed lines as can be.

use anyhow::{Result, bail};
use retry_coverage::Kind;
use toml_edit::{Array, ArrayOfTables, InlineTable, Item, Table, Value, value};

use super::accepted::{Accepted, Line, Suite};
use super::baseline::{Baseline, FORMAT};
use super::edits::Edits;
use super::matching::Matching;
use crate::analysis::Analysis;
use crate::model::Class;
use crate::settings::Limits;

pub struct Rewritten {
    pub text: String,
    pub sites: usize,
    pub added: usize,
    pub removed: usize,
    /// Though this run does not have them.
    pub kept: usize,
}

/// With `keeps_all`, nothing that the baseline accepts is removed or lowered.
pub fn rewrite(
    baseline: &Baseline,
    analysis: &Analysis<'_>,
    edits: &Edits,
    keeps_all: bool,
) -> Result<Rewritten> {
    let mut document = baseline.document.clone();
    let old = match document.remove("site").map(Item::into_array_of_tables) {
        Some(Ok(tables)) => tables,
        Some(Err(_)) if !baseline.sites.is_empty() => {
            bail!("write each site of the baseline as a [[site]] table")
        }
        _ => ArrayOfTables::new(),
    };
    let existing = |index: usize| old.get(index).cloned().unwrap_or_default();
    let (matching, source) =
        (Matching::of(analysis, &baseline.sites, edits), edits.source.as_ref());
    let (mut tables, mut added, mut is_seen) = (Vec::new(), 0, vec![false; baseline.sites.len()]);
    for (site, place, lines) in matching.by_site() {
        // Sites in scopes are there only to show that a later run has lost a scope or a fallible call.
        if site.status == Class::InScope
            && site.numbers.bytes < Some(Limits::default().least_total() / 2)
        {
            continue;
        }
        let (mut now, before) =
            (Accepted::of(site, analysis, source), place.map(|at| &baseline.sites[at]));
        for (line, new) in now.lines.iter_mut().zip(lines) {
            let old = new.old.map(|at| matching.old[at].line).filter(|_| new.is_paired);
            if let Some(old) = old.filter(|old| {
                is_settled(line.bytes, old.bytes, keeps_all)
                    && is_settled(line.largest, old.largest, keeps_all)
            }) {
                (line.count, line.bytes, line.largest) = (old.count, old.bytes, old.largest);
            }
        }
        if let Some(before) = before.filter(|_| keeps_all) {
            // A line that has gone from the source is not merely unreached.
            let text = edits.text(before.file.as_deref());
            let is_there = |line: &Line| {
                text.as_ref().zip(line.text.as_ref()).is_none_or(|(text, mark)| text.has_mark(mark))
            };
            let unreached =
                matching.lines_of(place).filter(|it| !it.is_paired && is_there(it.line));
            now.lines.extend(unreached.map(|it| it.line.clone()));
        }
        let is_first = place.is_some_and(|at| !std::mem::replace(&mut is_seen[at], true));
        let mut table = place.filter(|_| is_first).map(existing).unwrap_or_default();
        // An entry may have become several sites. Its comments go with the first, and its reason with all.
        if let Some(reason) = before.and_then(|it| it.reason.as_ref()).filter(|_| !is_first) {
            set(&mut table, "reason", reason);
        }
        describe(&mut table, now, before, keeps_all);
        tables.push(table);
        added += usize::from(place.is_none() && site.status != Class::InScope);
    }
    // Someone wrote the reasons, the comments and `inject`'s entries by hand.
    let is_written = |index: usize| {
        let (entry, table) = (&baseline.sites[index], existing(index));
        entry.reason.is_some() || entry.status == Class::Covered || has_comment(&table)
    };
    let (kept, removed): (Vec<_>, Vec<_>) = (0..is_seen.len())
        .filter(|&index| !is_seen[index])
        .partition(|&index| keeps_all || is_written(index));
    tables.extend(kept.iter().map(|&index| existing(index)));
    tables.sort_by_cached_key(|table| {
        ["status", "kind", "function", "file"]
            .map(|key| table.get(key).and_then(Item::as_str).map(str::to_owned))
    });
    tables.iter_mut().for_each(|table| table.set_position(None));

    let suite = Suite::of(analysis);
    let Suite { kinds, programs, tests, is_preloaded } =
        if keeps_all { suite.union(&baseline.suite) } else { suite };
    set(&mut document, "format", FORMAT);
    set(&mut document, "kinds", Array::from_iter(kinds.iter().map(|kind| kind.as_str())));
    set(&mut document, "programs", Array::from_iter(programs));
    set(&mut document, "tests", number(tests as u64));
    if is_preloaded || document.contains_key("preloaded") {
        set(&mut document, "preloaded", is_preloaded);
    }
    if let Some(sums) = source.and_then(|source| source.summary()) {
        let is_same = baseline.has_summary(sums);
        analysis
            .run
            .commit
            .iter()
            .filter(|_| !is_same)
            .for_each(|id| set(&mut document, "commit", &**id));
        set(&mut document, "source", Array::from_iter(sums.map(|sum| format!("{sum:08x}"))));
    }
    let is_listed =
        |table: &&Table| table.get("status").and_then(Item::as_str) != Some(Class::InScope.name());
    let sites = tables.iter().filter(is_listed).count();
    document.insert("site", Item::ArrayOfTables(tables.into_iter().collect()));
    Ok(Rewritten {
        text: document.to_string(),
        sites,
        added,
        removed: removed.len(),
        kept: kept.len(),
    })
}

fn has_comment(table: &Table) -> bool {
    let of_keys = table.iter().filter_map(|(name, _)| table.key(name)?.leaf_decor().prefix());
    let of_values = table.iter().filter_map(|(_, item)| item.as_value()?.decor().suffix());
    let mut all = [table.decor().prefix(), table.decor().suffix()]
        .into_iter()
        .flatten()
        .chain(of_keys)
        .chain(of_values);
    all.any(|text| text.as_str().is_some_and(|text| text.contains('#')))
}

/// The comment after a value stays.
fn set(table: &mut Table, key: &str, new: impl Into<Value>) {
    let mut new = new.into();
    if let Some(old) = table.get(key).and_then(Item::as_value) {
        *new.decor_mut() = old.decor().clone();
    }
    table[key] = value(new);
}

fn number(size: u64) -> i64 {
    size.try_into().unwrap_or(i64::MAX)
}

/// Sizes wobble between runs. A slightly different one is not worth a line in a review.
fn is_settled(now: Option<u64>, before: Option<u64>, keeps_all: bool) -> bool {
    now.zip(before).is_some_and(|(now, before)| {
        now <= before.saturating_add(before / 8) && (keeps_all || now >= before / 2)
    })
}

fn inline(Line { call, text, count, bytes, largest, fallible }: &Line) -> InlineTable {
    let mut table = InlineTable::from_iter([("call", call)]);
    table.extend(text.iter().map(|text| ("text", text)));
    let figures = [("count", count), ("bytes", bytes), ("largest", largest)];
    table.extend(figures.into_iter().filter_map(|(name, figure)| Some((name, number((*figure)?)))));
    table.extend(fallible.then_some(("fallible", true)));
    table
}

fn describe(table: &mut Table, mut now: Accepted, before: Option<&Accepted>, keeps_all: bool) {
    if now.kind != Kind::Host {
        set(table, "kind", now.kind.as_str());
    } else if !has_comment(table) {
        table.remove("kind");
    }
    set(table, "function", &now.function);
    if now.status != Class::Uncovered {
        set(table, "status", now.status.name());
    }
    now.file.iter().for_each(|file| set(table, "file", file));

    let mut lines = Array::from_iter(now.lines.iter().map(inline));
    if lines.len() > 1 {
        lines.iter_mut().for_each(|line| line.decor_mut().set_prefix("\n    "));
        lines.set_trailing_comma(true);
        lines.set_trailing("\n");
    }
    // The comments on format 2's keys go above the lines that replace them.
    let of_old = ["calls", "fallible"]
        .into_iter()
        .filter_map(|name| table.remove_entry(name))
        .flat_map(|(key, item)| {
            [
                key.leaf_decor().prefix().cloned(),
                item.as_value().and_then(|it| it.decor().suffix().cloned()),
            ]
        });
    let comments = of_old.flatten().filter_map(|it| Some(it.as_str()?.trim().to_owned() + "\n"));
    let comments = String::from_iter(comments.filter(|it| it.contains('#')));
    set(table, "lines", lines);
    if let Some(mut key) = table.key_mut("lines").filter(|_| !comments.is_empty()) {
        key.leaf_decor_mut().set_prefix(comments);
    }
    let settled = |now: u64, before: Option<u64>| {
        number(before.filter(|_| is_settled(Some(now), before, keeps_all)).unwrap_or(now))
    };
    let old_callers = before.map(|it| it.callers.clone()).unwrap_or_default();
    for (name, &bytes) in old_callers.iter().filter(|_| keeps_all) {
        now.callers.entry(name.clone()).or_insert(bytes);
    }
    if !now.callers.is_empty() || table.contains_key("callers") {
        let callers = now
            .callers
            .iter()
            .map(|(name, &bytes)| (name, settled(bytes, old_callers.get(name).copied())));
        set(table, "callers", InlineTable::from_iter(callers));
    }
    now.most_bytes.inspect(|&most| {
        set(table, "most_bytes", settled(most, before.and_then(|it| it.most_bytes)))
    });
    // `max_growth` may allow no rise at all.
    let largest =
        before.and_then(|it| it.max_bytes).filter(|&before| Some(before) >= now.max_bytes);
    now.max_bytes.inspect(|&now| set(table, "max_bytes", settled(now, largest)));
    let order = [
        "kind",
        "function",
        "status",
        "file",
        "lines",
        "callers",
        "most_bytes",
        "max_bytes",
        "reason",
    ];
    let place = |key: &toml_edit::Key| order.iter().position(|known| *known == key.get());
    table.sort_values_by(|first, _, second, _| place(first).cmp(&place(second)));
}
