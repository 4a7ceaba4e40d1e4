//! `index.html`.

pub fn write(_: &crate::analysis::Analysis<'_>, _: &std::path::Path) -> anyhow::Result<()> {
    Ok(())
}
