//! The baseline: the accepted sites, as TOML that people edit and review.

use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use retry_coverage::Kind;
use retry_coverage::data::kind_named;
use retry_coverage::data::row::Status;
use serde::{Deserialize, Deserializer, de};
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, value};

use crate::analysis::site::Site;
use crate::files;

const FORMAT: i64 = 1;
const NEW: &str = "\
# The sites that `retry-coverage check` accepts. `retry-coverage baseline` writes this file again,
# and keeps comments and each `reason = \"...\"` that you add to a site.
format = 1
";

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Accepted {
    #[serde(deserialize_with = "kind")]
    pub kind: Kind,
    pub function: String,
    #[serde(default = "uncovered", deserialize_with = "status")]
    pub status: Status,
    pub file: Option<String>,
    pub max_bytes: Option<u64>,
    pub reason: Option<String>,
}

impl From<&Site<'_>> for Accepted {
    fn from(site: &Site<'_>) -> Self {
        let (function, file) = (site.function.clone(), site.file().map(str::to_owned));
        Self {
            kind: site.kind,
            function,
            status: site.status,
            file,
            max_bytes: site.numbers.max_bytes,
            reason: None,
        }
    }
}

fn kind<'de, D: Deserializer<'de>>(input: D) -> Result<Kind, D::Error> {
    let known = kind_named(&String::deserialize(input)?);
    known.ok_or_else(|| de::Error::custom("expected HOST or DEVICE"))
}

fn uncovered() -> Status {
    Status::Uncovered
}

fn status<'de, D: Deserializer<'de>>(input: D) -> Result<Status, D::Error> {
    let known = Status::named(&String::deserialize(input)?);
    let gated = known
        .filter(|status| matches!(status, Status::Uncovered | Status::Leaked | Status::Covered));
    gated.ok_or_else(|| de::Error::custom("expected uncovered, leaked or covered"))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    #[serde(rename = "format")]
    _format: i64,
    #[serde(default)]
    site: Vec<Accepted>,
}

pub struct Baseline {
    document: DocumentMut,
    pub sites: Vec<Accepted>,
}

impl Baseline {
    /// The sites that the baseline at `path` accepts. It must exist.
    pub fn accepted(path: &Path) -> Result<Vec<Accepted>> {
        let baseline = Self::read_if_there(path)?.ok_or_else(|| {
            anyhow!("the baseline {0} does not exist; make it with `retry-coverage baseline out.csv -o {0}`", path.display())
        })?;
        Ok(baseline.sites)
    }

    pub fn read_or_new(path: &Path) -> Result<Self> {
        let is_empty = path.metadata().is_ok_and(|file| file.len() == 0);
        if is_empty { None } else { Self::read_if_there(path)? }
            .map_or_else(|| Self::parse(NEW), Ok)
    }

    fn read_if_there(path: &Path) -> Result<Option<Self>> {
        match files::read_text(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            text => (text.map_err(Into::into).and_then(|text| Self::parse(&text)).map(Some))
                .with_context(|| format!("cannot use the baseline {}; mend it, as UTF-8 TOML, or delete it and run `retry-coverage baseline`", path.display())),
        }
    }

    fn parse(text: &str) -> Result<Self> {
        let document: DocumentMut = text.parse()?;
        if let Some(format) = document.get("format").and_then(Item::as_integer) {
            ensure!(
                format <= FORMAT,
                "format {format} is from a later release; upgrade retry-coverage-cli"
            );
        }
        let Stored { site: sites, .. } = toml::from_str(text)?;
        Ok(Self { document, sites })
    }

    /// The text that accepts `today`'s sites, each with its entry if it has one, and the `kept` entries.
    pub fn rewritten(
        &self,
        today: &[(&Site<'_>, Option<usize>)],
        kept: &[usize],
    ) -> Result<String> {
        let mut document = self.document.clone();
        let old = match document.remove("site").map(Item::into_array_of_tables) {
            Some(Ok(tables)) => tables,
            Some(Err(_)) if !self.sites.is_empty() => {
                bail!("write each site of the baseline as a [[site]] table")
            }
            _ => ArrayOfTables::new(),
        };
        let existing = |index: usize| old.get(index).cloned().unwrap_or_default();
        let mut tables: Vec<Table> = kept.iter().map(|&index| existing(index)).collect();
        for &(site, entry) in today {
            let mut table = entry.map(existing).unwrap_or_default();
            describe(&mut table, site, entry.and_then(|index| self.sites[index].max_bytes));
            tables.push(table);
        }
        tables.sort_by_cached_key(|table| {
            ["status", "kind", "function", "file"]
                .map(|key| table.get(key).and_then(Item::as_str).map(str::to_owned))
        });
        tables.iter_mut().for_each(|table| table.set_position(None));
        document.insert("site", Item::ArrayOfTables(tables.into_iter().collect()));
        Ok(document.to_string())
    }
}

fn describe(table: &mut Table, site: &Site<'_>, accepted_size: Option<u64>) {
    // A value that stays keeps the comment after it.
    let mut set = |key: &str, text: &str| {
        if table.get(key).and_then(Item::as_str) != Some(text) {
            table[key] = value(text);
        }
    };
    set("kind", site.kind.as_str());
    set("function", &site.function);
    if site.status != Status::Uncovered {
        set("status", site.status.name());
    }
    if let Some(file) = site.file() {
        set("file", file);
    }
    // Sizes wobble between runs. A slightly smaller one is not worth a line in a review.
    let is_news =
        |&size: &u64| accepted_size.is_none_or(|accepted| size > accepted || size < accepted / 2);
    if let Some(size) = site.numbers.max_bytes.filter(is_news) {
        table["max_bytes"] = value(i64::try_from(size).unwrap_or(i64::MAX));
    }
}
