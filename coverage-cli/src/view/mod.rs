//! One module per way of showing an analysis.

mod advice;
mod checklist;
pub mod damage;
pub mod diff;
pub mod figures;
pub mod flamegraphs;
pub mod gate;
pub mod github;
pub mod growth;
pub mod json;
pub mod limit;
pub mod listing;
pub mod markdown;
pub mod page;
pub mod proof;
mod repository;
pub mod sarif;
mod scope_audit;
pub mod terminal;

use std::path::Path;

use anyhow::Result;

use crate::analysis::Analysis;
use crate::analysis::parts::Part;
use crate::files;
use listing::Listing;

/// Writes every file of a report into `folder`.
pub fn write_all(
    analysis: &Analysis<'_>,
    listing: &Listing,
    publication: Option<&page::Publication>,
    folder: &Path,
) -> Result<()> {
    files::check_page_is_ours(&folder.join("index.html"), page::MARK)?;
    files::make_folder(folder)?;
    std::thread::scope(|threads| {
        let drawing = threads.spawn(|| flamegraphs::write(analysis, folder));
        let written = write_pages(analysis, listing, publication, folder);
        drawing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(written)
    })
}

fn write_pages(
    analysis: &Analysis<'_>,
    listing: &Listing,
    publication: Option<&page::Publication>,
    folder: &Path,
) -> Result<()> {
    page::write(analysis, publication, &folder.join("index.html"))?;
    files::write_text(&folder.join("checklist.md"), &checklist::text(analysis, listing))?;
    let sites = analysis.listed().filter(|site| !analysis.is_apart(site.in_test));
    sarif::write(
        analysis,
        sites.map(|site| (site, Part::whole(site))),
        "warning",
        &[],
        &folder.join("report.sarif"),
    )?;
    files::write_text(&folder.join("summary.md"), &markdown::summary(analysis, listing))?;
    files::write(&folder.join("report.json"), |out| {
        Ok(serde_json::to_writer_pretty(out, &json::Report::new(analysis))?)
    })
}
