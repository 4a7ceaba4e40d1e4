//! The most that a group of keys is known to have held at once.

use foldhash::HashMap;

use crate::format::journal::{Holdings, Journal};

/// Each group lists places in the journal's keys. Its result is never too high, and is `None` for
/// a journal that has no high-water marks.
pub fn marks_of_groups(journal: &Journal, groups: &[&[usize]]) -> Vec<Option<u64>> {
    let replayed = replay(journal, groups);
    let high_water = |(group, replayed): (&&[usize], u64)| {
        let keys = || group.iter().map(|&key| &journal.keys[key]);
        let at = |moment: fn(Holdings) -> u64| {
            keys().filter_map(|counted| counted.holdings).map(moment).fold(0, u64::saturating_add)
        };
        let alone = keys().filter_map(|counted| counted.high_water).max()?;
        [alone, replayed, at(|held| held.at_peak), at(|held| held.at_gap)].into_iter().max()
    };
    groups.iter().zip(replayed).map(high_water).collect()
}

/// The most that each group held at the end of any moment.
fn replay(journal: &Journal, groups: &[&[usize]]) -> Vec<u64> {
    let mut groups_of = vec![Vec::new(); journal.keys.len()];
    for (group, keys) in groups.iter().enumerate() {
        keys.iter().for_each(|&key| groups_of[key].push(group));
    }
    let mut levels = if journal.finished { journal.levels.clone() } else { Vec::new() };
    levels.sort_by_key(|level| level.moment);
    let (mut held, mut high_water) = (vec![0_i64; groups.len()], vec![0; groups.len()]);
    let mut shares = HashMap::default();
    for moment in levels.chunk_by(|a, b| a.moment == b.moment) {
        for level in moment {
            let before = shares.insert((level.table, level.key), level.live).unwrap_or(0);
            for &group in &groups_of[level.key as usize - 1] {
                held[group] = held[group].wrapping_add(level.live.wrapping_sub(before));
            }
        }
        for &group in moment.iter().flat_map(|level| &groups_of[level.key as usize - 1]) {
            high_water[group] = held[group].max(high_water[group]);
        }
    }
    high_water.into_iter().map(i64::cast_unsigned).collect()
}
