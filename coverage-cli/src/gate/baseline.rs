//! The baseline: the accepted sites, as TOML that people edit and review.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;

use crate::model::Class;
use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use toml_edit::DocumentMut;

use super::accepted::{Accepted, KindName, Suite};
use crate::analysis::Analysis;
use crate::files;
use crate::settings::written;

pub(super) const FORMAT: i64 = 2;
const NEW: &str = "\
# The sites that `retry-coverage check` accepts. `retry-coverage baseline` writes this file again,
# and keeps comments and each `reason = \"...\"` that you add to a site.
format = 2
";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    #[serde(deserialize_with = "written::value")]
    format: i64,
    #[serde(default)]
    kinds: Vec<KindName>,
    #[serde(default)]
    programs: BTreeSet<String>,
    #[serde(default, deserialize_with = "written::value")]
    tests: usize,
    #[serde(default, deserialize_with = "written::value")]
    preloaded: bool,
    #[serde(default)]
    site: Vec<Accepted>,
}

pub struct Baseline {
    pub(super) document: DocumentMut,
    pub suite: Suite,
    pub sites: Vec<Accepted>,
}

impl Baseline {
    /// It must exist.
    pub fn read(path: &Path) -> Result<Self> {
        Self::read_if_there(path)?.ok_or_else(|| {
            anyhow!("the baseline {0} does not exist; make it with `retry-coverage baseline out.csv -o {0}`", path.display())
        })
    }

    pub fn read_or_new(path: &Path) -> Result<Self> {
        let is_empty = path.metadata().is_ok_and(|file| file.len() == 0);
        if is_empty { None } else { Self::read_if_there(path)? }
            .map_or_else(|| Self::parse(NEW), Ok)
    }

    /// The baseline that a run would give, without its file.
    pub fn of(analysis: &Analysis<'_>) -> Self {
        let sites =
            analysis.sites.iter().chain(&analysis.aborts).map(|site| Accepted::of(site, analysis));
        Self { document: DocumentMut::new(), suite: Suite::of(analysis), sites: sites.collect() }
    }

    fn read_if_there(path: &Path) -> Result<Option<Self>> {
        match files::read_text(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            text => (text.map_err(Into::into).and_then(|text| Self::parse(&text)).map(Some))
                .with_context(|| format!("cannot use the baseline {}; fix it, as UTF-8 TOML, or delete it and run `retry-coverage baseline`", path.display())),
        }
    }

    fn parse(text: &str) -> Result<Self> {
        let document: DocumentMut = text.parse()?;
        // Read alone, since a later format may have keys that this one refuses.
        #[derive(Deserialize)]
        struct Version {
            #[serde(deserialize_with = "written::value")]
            format: i64,
        }
        let Version { format } = toml::from_str(text)?;
        ensure!(
            format <= FORMAT,
            "format {format} is from a later release; upgrade retry-coverage-cli"
        );
        let Stored { format, kinds, programs, tests, preloaded, site: sites } =
            toml::from_str(text)?;
        // Format 1 has no `kinds`, so there its sites say which ran.
        let of_sites = sites.iter().filter(|site| format == 1 && site.status == Class::Uncovered);
        let kinds =
            kinds.into_iter().map(|name| name.0).chain(of_sites.map(|site| site.kind)).collect();
        Ok(Self {
            document,
            suite: Suite { kinds, programs, tests, is_preloaded: preloaded },
            sites,
        })
    }
}
