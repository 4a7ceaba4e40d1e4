//! The exact figures that end a journal.

use super::counter::Share;
use super::state::ACCOUNTS;
use super::table::TableList;
use crate::Kind;
use crate::ambient::NameId;
use crate::format::KINDS;
use crate::format::journal::{
    HighWaterMark, Holder, Holdings, Key, Level, Record, Requests, Timeline, Total,
};
use crate::recorder::registry::{KeyId, Writer};

/// Call it once recording has stopped.
pub fn write_totals(writer: &mut Writer) -> Option<()> {
    ACCOUNTS.tables.list.with_timeout(|tables| {
        KINDS.into_iter().try_for_each(|kind| write_usage(writer, tables, kind))?;
        let resident = ACCOUNTS.gauges.resident.until_now();
        resident.into_iter().try_for_each(|it| writer.write(&Record::Residency(it)))?;
        let explained = ACCOUNTS.gauges.usage(Kind::Host, NameId::NONE).map_or(0, |it| it.peak);
        ACCOUNTS.gauges.resident.books.records(explained).try_for_each(|it| writer.write(&it))?;
        (1..=writer.keys().len() as u32).try_for_each(|key| {
            let Key { kind, label, .. } = writer.keys()[key as usize - 1];
            let (total, bytes) = total(tables, kind, NameId(label), KeyId(key));
            if label != 0 && bytes > 0 {
                writer.write(&Record::AtLabelGap(Holder { key, bytes }))?;
            }
            let high_water = ACCOUNTS.high_water.of(KeyId(key));
            writer.write(&Record::HighWaterMark(HighWaterMark { key, bytes: high_water }))?;
            writer.write(&Record::Total(total))
        })?;
        ACCOUNTS.budget.write_totals(writer)?;
        write_levels(writer, tables)
    })
}

fn write_levels(writer: &mut Writer, tables: &TableList) -> Option<()> {
    let keys = 1..=writer.keys().len() as u32;
    let last = tables.all.iter().flat_map(|table| {
        keys.clone().filter_map(|key| {
            let (moment, live) = table.counter_if_used(KeyId(key))?.unlogged_level()?;
            Some(Level { moment, table: table.index, key, live })
        })
    });
    (ACCOUNTS.moments.logged().chain(last))
        .filter(|level| ACCOUNTS.moments.is_whole(level.moment))
        .try_for_each(|level| writer.write(&Record::Level(level)))
}

fn write_usage(writer: &mut Writer, tables: &TableList, kind: Kind) -> Option<()> {
    let gauges = &ACCOUNTS.gauges;
    tables.all.iter().for_each(|table| table.pending(kind).publish(gauges, kind));
    (0..=writer.name_count())
        .filter_map(|label| gauges.usage(kind, NameId(label)))
        .try_for_each(|usage| writer.write(&Record::Usage(usage)))?;
    let samples = gauges.timeline(kind);
    if samples.len() > 1 {
        writer.write(&Record::Timeline(Timeline { kind, samples }))?;
    }
    ACCOUNTS.misuse.notes(kind).try_for_each(|note| writer.write(&Record::Note(note)))
}

/// Also what the key held at its label's largest gap.
fn total(tables: &TableList, kind: Kind, label: NameId, key: KeyId) -> (Total, u64) {
    let epoch = ACCOUNTS.gauges.epoch(kind, label);
    let (mut requests, mut sum) = (Requests::default(), Share::default());
    for counter in tables.all.iter().filter_map(|table| table.counter_if_used(key)) {
        requests.add(counter.requests());
        let share = counter.share(epoch);
        sum.live = sum.live.wrapping_add(share.live);
        sum.blocks = sum.blocks.wrapping_add(share.blocks);
        sum.at_peak = sum.at_peak.wrapping_add(share.at_peak);
        sum.at_gap = sum.at_gap.wrapping_add(share.at_gap);
        sum.at_label_gap = sum.at_label_gap.wrapping_add(share.at_label_gap);
    }
    if let Some(&(count, bytes)) = tables.retracted.get(&key.0) {
        requests.count = requests.count.saturating_sub(count);
        requests.bytes = requests.bytes.saturating_sub(bytes);
        requests.max_bytes = requests.max_bytes.min(requests.bytes);
    }
    // A sum can be negative when threads raced at the very moment of the peak.
    let clamp = |sum: i64| sum.max(0) as u64;
    let holdings = Holdings {
        at_peak: clamp(sum.at_peak),
        at_gap: clamp(sum.at_gap),
        at_exit: clamp(sum.live),
        blocks_at_exit: clamp(sum.blocks.into()),
    };
    (Total { key: key.0, requests, holdings }, clamp(sum.at_label_gap))
}
