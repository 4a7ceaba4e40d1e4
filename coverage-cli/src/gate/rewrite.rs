//! Writing a baseline again, with what people added to it and as few changed lines as can be.

use std::collections::BTreeMap;

use crate::model::Class;
use anyhow::{Result, bail};
use retry_coverage::Kind;
use toml_edit::{Array, ArrayOfTables, InlineTable, Item, Table, Value, value};

use super::accepted::{Accepted, Suite};
use super::baseline::{Baseline, FORMAT};
use super::matching;
use crate::analysis::Analysis;

pub struct Rewritten {
    pub text: String,
    pub sites: usize,
    pub added: usize,
    pub removed: usize,
    /// Though this run does not have them.
    pub kept: usize,
}

/// With `keeps_all`, nothing that the baseline accepts is removed or lowered.
pub fn rewrite(baseline: &Baseline, analysis: &Analysis<'_>, keeps_all: bool) -> Result<Rewritten> {
    let mut document = baseline.document.clone();
    let old = match document.remove("site").map(Item::into_array_of_tables) {
        Some(Ok(tables)) => tables,
        Some(Err(_)) if !baseline.sites.is_empty() => {
            bail!("write each site of the baseline as a [[site]] table")
        }
        _ => ArrayOfTables::new(),
    };
    let existing = |index: usize| old.get(index).cloned().unwrap_or_default();
    let sites = Vec::from_iter(analysis.gated());
    let today = Vec::from_iter(sites.iter().map(|site| Accepted::of(site, analysis)));
    let mut entries = matching::entries_for(&sites, &baseline.sites);
    matching::follow_renames(&today, &baseline.sites, analysis, &mut entries);

    let (mut tables, mut added) = (Vec::new(), 0);
    let (mut is_seen, mut is_test) =
        (vec![false; baseline.sites.len()], vec![false; baseline.sites.len()]);
    for ((site, now), entry) in sites.iter().zip(today).zip(entries) {
        if analysis.is_apart(site.in_test) && site.status != Class::Leaked {
            entry.inspect(|&index| is_test[index] = true);
            continue;
        }
        let mut table = entry.map(existing).unwrap_or_default();
        describe(&mut table, now, entry.map(|index| &baseline.sites[index]), keeps_all);
        tables.push(table);
        match entry {
            Some(index) => is_seen[index] = true,
            None => added += 1,
        }
    }
    // Someone wrote the reasons, the comments and `inject`'s entries by hand.
    let is_written = |index: usize| {
        let (entry, table) = (&baseline.sites[index], existing(index));
        entry.reason.is_some() || entry.status == Class::Covered || has_comment(&table)
    };
    let (kept, removed): (Vec<_>, Vec<_>) = (0..is_seen.len())
        .filter(|&index| !is_seen[index])
        .partition(|&index| keeps_all && !is_test[index] || is_written(index));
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
    let sites = tables.len();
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

    // Sizes wobble between runs. A slightly different one is not worth a line in a review.
    let settled = |now: u64, before: Option<u64>, slack: u64| match before {
        Some(before) if now <= before.saturating_add(slack) && (keeps_all || now >= before / 2) => {
            before
        }
        _ => now,
    };
    let rough = |now: u64, before: Option<&u64>| match before {
        Some(&before) if now / 2 <= before && (keeps_all || now >= before / 4) => before,
        _ => now.checked_next_power_of_two().filter(|_| now > 0).unwrap_or(now),
    };
    if let Some(mut calls) = now.calls {
        let old_calls = before.and_then(|before| before.calls.clone()).unwrap_or_default();
        let old_callers = before.map(|before| before.callers.clone()).unwrap_or_default();
        for (name, lines) in &mut calls {
            match old_calls.get(name) {
                Some(old) if keeps_all && old.len() > lines.len() => lines.clone_from(old),
                old => {
                    let old = old.filter(|old| old.len() == lines.len());
                    (0..).zip(lines).for_each(|(at, high_water)| {
                        *high_water = rough(*high_water, old.map(|old| &old[at]))
                    });
                }
            }
        }
        now.callers
            .iter_mut()
            .for_each(|(name, bytes)| *bytes = rough(*bytes, old_callers.get(name)));
        if keeps_all {
            let absent =
                before.iter().flat_map(|it| &it.fallible).filter(|&it| !calls.contains_key(it));
            now.fallible.extend(absent.cloned());
            calls = BTreeMap::from_iter(old_calls.into_iter().chain(calls));
            now.callers = BTreeMap::from_iter(old_callers.into_iter().chain(now.callers));
        }
        let sizes = |lines: Vec<u64>| Array::from_iter(lines.into_iter().map(number));
        set(
            table,
            "calls",
            InlineTable::from_iter(calls.into_iter().map(|(name, lines)| (name, sizes(lines)))),
        );
        if !now.fallible.is_empty() || table.contains_key("fallible") {
            set(table, "fallible", Array::from_iter(now.fallible));
        }
        if !now.callers.is_empty() || table.contains_key("callers") {
            set(
                table,
                "callers",
                InlineTable::from_iter(
                    now.callers.into_iter().map(|(name, bytes)| (name, number(bytes))),
                ),
            );
        }
    }
    if let Some(high_water) = now.most_bytes {
        set(
            table,
            "most_bytes",
            number(settled(high_water, before.and_then(|it| it.most_bytes), high_water / 5)),
        );
    }
    if let Some(largest) = now.max_bytes {
        set(table, "max_bytes", number(settled(largest, before.and_then(|it| it.max_bytes), 0)));
    }
    let order = [
        "kind",
        "function",
        "status",
        "file",
        "calls",
        "fallible",
        "callers",
        "most_bytes",
        "max_bytes",
        "reason",
    ];
    let place = |key: &toml_edit::Key| order.iter().position(|known| *known == key.get());
    table.sort_values_by(|first, _, second, _| place(first).cmp(&place(second)));
}
