//! Folded stacks, the text that inferno and `flamegraph.pl` read.

use std::io::{self, Write};

use crate::frame_table::{FrameTable, weighted};
use crate::text::function_name;
use crate::{Frame, Profile, Weight};

pub(crate) fn write(profile: &Profile, weight: &Weight, out: &mut impl Write) -> io::Result<()> {
    let names = FrameTable::new(profile, [weight], folded_name);
    let mut lines: Vec<_> =
        weighted(profile, weight).map(|(stack, value)| (names.indexes(stack), value)).collect();
    lines.sort_unstable();
    for same in lines.chunk_by(|a, b| a.0 == b.0) {
        let mut separator = "";
        for &name in &same[0].0 {
            out.write_all(separator.as_bytes())?;
            out.write_all(names.keys[name as usize].as_bytes())?;
            separator = ";";
        }
        writeln!(out, " {}", same.iter().map(|line| line.1).fold(0, u64::saturating_add))?;
    }
    Ok(())
}

/// The format has no escapes, so whatever looks like its syntax is swapped for a lookalike.
fn folded_name(frame: &Frame) -> String {
    let mut name = function_name(frame.function).replace(';', "；");
    if let Some((start, end)) = name.rsplit_once(' ')
        && end.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
    {
        name = format!("{start}\u{a0}{end}");
    }
    if name == "#" || name.starts_with("# ") {
        name = format!("#\u{a0}{}", name.get(2..).unwrap_or_default());
    }
    name
}
