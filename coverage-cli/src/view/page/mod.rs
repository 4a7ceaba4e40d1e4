//! `index.html`: one file that needs no server and no network.

mod payload;
mod source;
mod stacks;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use minijinja::{Environment, context};
use retry_coverage::data::KINDS;

use super::proof::Levels;
use super::words;
use crate::analysis::Analysis;
use crate::files;
use payload::Payload;

/// One module, in the order that its parts need each other.
const SCRIPT: &str = concat!(
    include_str!("js/words.js"),
    include_str!("js/data.js"),
    include_str!("js/state.js"),
    include_str!("js/elements.js"),
    include_str!("js/summary.js"),
    include_str!("js/detail.js"),
    include_str!("js/sites.js"),
    include_str!("js/flamegraph.js"),
    include_str!("js/memory.js"),
    include_str!("js/main.js"),
);

/// The most packed data that leaves the whole page under 5 MB.
const BUDGET: usize = 4_800_000;

pub fn write(analysis: &Analysis<'_>, path: &Path) -> Result<()> {
    let mut data = pack(&Payload::new(analysis, usize::MAX))?;
    for callers in [32, 12, 2] {
        if data.len() > BUDGET {
            data = pack(&Payload::new(analysis, callers))?;
        }
    }
    // Taken from the data, so that the same rows give the same page and no row can hold it.
    let mut nonce = DefaultHasher::new();
    data.hash(&mut nonce);
    let headlines =
        KINDS.map(|kind| format!("{}: {}", kind.as_str(), words::headline(&analysis.totals(kind))));
    let values = context! {
        nonce => format!("{:016x}", nonce.finish()),
        style => include_str!("page.css"),
        script => SCRIPT,
        data => data,
        levels => minijinja::value::Serde(Levels::of(analysis)),
        headlines => headlines.to_vec(),
        problems => analysis.health.problems.clone(),
    };
    let page =
        Environment::new().render_named_str("page.html", include_str!("page.html"), values)?;
    files::write_text(path, &page)
}

/// Base64 of gzip of JSON, so no user's text can be taken for markup.
fn pack(payload: &Payload<'_>) -> Result<String> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::new(4));
    gzip.write_all(&serde_json::to_vec(payload)?)?;
    Ok(BASE64_STANDARD.encode(gzip.finish()?))
}
