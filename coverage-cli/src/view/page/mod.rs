//! `index.html`: one file that needs no server and no network.

mod cards;
mod payload;
mod rows;
mod source;
mod stacks;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::BufWriter;
use std::path::Path;

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use minijinja::{Environment, context};
use retry_coverage::format::KINDS;
use retry_coverage::format::text::visible;
use serde::Serialize;

use super::diff::Changes;
use super::proof::Levels;
use super::{advice, figures, flamegraphs, limit};
use crate::analysis::Analysis;
use crate::analysis::health::DOUBT;
use crate::files;
use crate::project::checkout::Checkout;
use crate::words::few;
use payload::Payload;
use rows::Detail;

/// One module, in the order that its parts need each other.
const SCRIPT: &str = concat!(
    include_str!("js/folder.js"),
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

/// Every release's page has this, and no page of a published site's own.
pub const MARK: &str = r#"<p id="run"></p>"#;

/// For any page of a published site. It must run before a link is followed.
pub const FOLDER_SCRIPT: &str = include_str!("js/folder.js");
/// The list of changes, which the site's own page also shows.
pub const CHANGES: (&str, &str) = ("changes.html", include_str!("changes.html"));

/// What a report knows if it is a part of a published site.
#[derive(Serialize)]
pub struct Publication {
    pub id: u32,
    pub time: String,
    pub commit: Option<String>,
    pub data_file: &'static str,
    /// The id of the run before, and what has changed since.
    pub since: Option<(u32, Changes)>,
}

/// The packages that recorded, or else the project's folder.
pub fn project(analysis: &Analysis<'_>, checkout: Option<&Checkout>) -> String {
    let folder = || Some(visible(&checkout?.root().file_name()?.to_string_lossy()).into_owned());
    match &analysis.health.packages[..] {
        [] => folder().unwrap_or_default(),
        packages => few(packages),
    }
}

pub fn write(
    analysis: &Analysis<'_>,
    publication: Option<&Publication>,
    path: &Path,
) -> Result<()> {
    let checkout = Checkout::of(&analysis.frames);
    let checkout = checkout.as_ref();
    let data = pack_what_fits(analysis, checkout)?;
    let changed = checkout.map(|it| it.changed(&analysis.run.sources)).unwrap_or_default();
    let commit = checkout.filter(|_| changed.is_empty()).and_then(Checkout::commit).map(|commit| {
        format!("{:.10}{}", commit.id, if commit.is_modified { ", with changes" } else { "" })
    });
    let drawn = KINDS.into_iter().filter(|&kind| !analysis.totals(kind).is_empty());
    let files = drawn.map(|kind| {
        (kind.as_str(), ["svg", "speedscope.json"].map(|it| flamegraphs::file_name(kind, it)))
    });
    // Taken from the data, so that the same rows give the same page and no row can hold it.
    let mut nonce = DefaultHasher::new();
    data.hash(&mut nonce);
    let headline = |kind| format!("{kind}: {}", figures::headline(analysis.totals(kind)));
    let values = context! {
        nonce => format!("{:016x}", nonce.finish()),
        style => include_str!("page.css"),
        script => SCRIPT,
        data => data,
        levels => minijinja::value::Serde(Levels::of(analysis)),
        leads => minijinja::value::Serde(advice::leads(analysis)),
        headlines => Vec::from_iter(analysis.kinds().into_iter().map(headline)),
        problems => analysis.health.problems.clone(),
        doubt => DOUBT,
        refusals => limit::plain_refusals(analysis),
        project => project(analysis, checkout),
        commit => commit,
        changed => few(changed),
        files => minijinja::value::Serde(Vec::from_iter(files)),
        published => minijinja::value::Serde(publication),
    };
    let mut templates = Environment::new();
    templates.add_template(CHANGES.0, CHANGES.1)?;
    let page = templates.render_named_str("page.html", include_str!("page.html"), values)?;
    files::write_text(path, &page)
}

/// Keeps as many stacks, and as many of each site's callers, as fit in the page.
fn pack_what_fits(analysis: &Analysis<'_>, checkout: Option<&Checkout>) -> Result<String> {
    /// More rows than this would seldom fit, and make the page slow to open.
    const MOST_ROWS: usize = 200_000;
    const LEAST: Detail = Detail { callers: 2, stacks: 50_000 };
    let rows = analysis.run.stacks().count();
    let deepest = analysis.run.stacks().map(|stack| stack.frames.len()).max().unwrap_or(0);
    let is_worth_a_try =
        |&callers: &usize| rows <= MOST_ROWS && (callers == usize::MAX || callers < deepest);
    for callers in [usize::MAX, 32, 12, LEAST.callers].into_iter().filter(is_worth_a_try) {
        let data = pack(&Payload::new(analysis, checkout, Detail { callers, stacks: usize::MAX }))?;
        if data.len() <= BUDGET {
            return Ok(data);
        }
    }
    pack(&Payload::new(analysis, checkout, LEAST))
}

/// Base64 of gzip of JSON, so no user's text can be taken for markup.
fn pack(payload: &Payload<'_>) -> Result<String> {
    let mut gzip =
        BufWriter::with_capacity(1 << 16, GzEncoder::new(Vec::new(), Compression::new(4)));
    serde_json::to_writer(&mut gzip, payload)?;
    Ok(BASE64_STANDARD.encode(gzip.into_inner().map_err(|it| it.into_error())?.finish()?))
}
