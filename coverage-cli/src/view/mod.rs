//! One module per way of showing an analysis.

mod checklist;
pub mod flamegraphs;
pub mod gate;
pub mod github;
pub mod json;
pub mod markdown;
pub mod page;
pub mod proof;
pub mod rerun;
pub mod sarif;
pub mod terminal;
pub mod words;

use std::path::Path;

use anyhow::Result;

use crate::analysis::Analysis;
use crate::files;

/// Writes every file of a report into `folder`.
pub fn write_all(analysis: &Analysis<'_>, folder: &Path) -> Result<()> {
    files::make_folder(folder)?;
    std::thread::scope(|threads| {
        let drawing = threads.spawn(|| flamegraphs::write(analysis, folder));
        let written = write_pages(analysis, folder);
        drawing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(written)
    })
}

fn write_pages(analysis: &Analysis<'_>, folder: &Path) -> Result<()> {
    page::write(analysis, &folder.join("index.html"))?;
    files::write_text(&folder.join("checklist.md"), &checklist::text(analysis))?;
    let sites = analysis.sites.iter().chain(&analysis.leaks);
    sarif::write(analysis, sites, "warning", &folder.join("report.sarif"))?;
    files::write_text(&folder.join("summary.md"), &markdown::summary(analysis))?;
    files::write(&folder.join("report.json"), |out| {
        Ok(serde_json::to_writer_pretty(out, &json::Report::new(analysis))?)
    })
}
