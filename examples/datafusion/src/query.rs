//! Reads queries from lines of `name|MiB|SQL`.

use anyhow::{Context, Result, ensure};

/// A query, and the size of the pool that it runs in.
pub struct Query<'a> {
    pub name: &'a str,
    pub limit_bytes: usize,
    pub sql: &'a str,
}

/// Reads every line that is not blank or a `#` comment.
pub fn parse(text: &str) -> Result<Vec<Query<'_>>> {
    let queries: Vec<_> = (1..)
        .zip(text.lines().map(str::trim))
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        .map(|(number, line)| parse_line(line).with_context(|| format!("line {number}")))
        .collect::<Result<_>>()?;
    ensure!(!queries.is_empty(), "no queries: write one on each line, as name|MiB|SQL");
    Ok(queries)
}

fn parse_line(line: &str) -> Result<Query<'_>> {
    let fields: Vec<_> = line.splitn(3, '|').map(str::trim).collect();
    let [name, limit, sql] = fields[..] else { anyhow::bail!("expected name|MiB|SQL") };
    ensure!(!name.is_empty(), "the query needs a name, which becomes its label");
    let limit_bytes = (limit.parse::<usize>().ok())
        .and_then(|mebibytes| mebibytes.checked_mul(1 << 20))
        .with_context(|| {
            format!("the limit {limit:?} must be a whole number of MiB, such as 16")
        })?;
    Ok(Query { name, limit_bytes, sql })
}
