//! The baseline: the accepted sites, as TOML that people edit and review.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use toml_edit::DocumentMut;

use super::accepted::{Accepted, KindName, Suite};
use super::edits::Edits;
use super::source::{Source, Summary};
use crate::analysis::Analysis;
use crate::analysis::site::Site;
use crate::files;
use crate::model::Class;
use crate::project::git::git;
use crate::settings::written;

pub(super) const FORMAT: i64 = 3;
const NEW: &str = "\
# The sites that `retry-coverage check` accepts. `retry-coverage baseline` writes this file again,
# and keeps comments and each `reason = \"...\"` that you add to a site.
format = 3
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
    commit: Option<String>,
    source: Option<[String; 2]>,
    #[serde(default)]
    site: Vec<Accepted>,
}

pub struct Baseline {
    pub(super) document: DocumentMut,
    pub suite: Suite,
    pub sites: Vec<Accepted>,
    commit: Option<String>,
    summary: Option<Summary>,
}

/// The product's sites, the best protected first, and all leaks.
pub fn compared<'a, 'b>(analysis: &'b Analysis<'a>) -> impl Iterator<Item = &'b Site<'a>> {
    let Analysis { in_scope, aborts, sites, unknown_in_scope, leaks, .. } = analysis;
    let in_scope = in_scope.iter().filter(|site| !analysis.is_apart(site.in_test));
    in_scope.chain(aborts).chain(sites).chain(unknown_in_scope).chain(leaks)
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
    pub fn of(analysis: &Analysis<'_>, source: Option<&Source>) -> Self {
        let sites = compared(analysis).map(|site| Accepted::of(site, analysis, source)).collect();
        Self {
            document: DocumentMut::new(),
            suite: Suite::of(analysis),
            sites,
            commit: None,
            summary: None,
        }
    }

    pub fn has_summary(&self, summary: Summary) -> bool {
        self.summary == Some(summary) && self.commit.is_some()
    }

    pub fn knows_source(&self) -> bool {
        self.summary.is_some()
    }

    /// What was edited since the baseline at `path` was made. That may have been before a commit of
    /// its source, or on a branch that was then squashed, so the commits that changed it are tried too.
    pub fn edits(&self, path: &Path, analysis: &Analysis<'_>) -> Result<Edits> {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let log = git(files::folder_of(path), &["log", "-3", "--format=%H", "--", &name])
            .unwrap_or_default();
        let commits = self.commit.iter().cloned().chain(log.lines().map(str::to_owned));
        Edits::since_summary(self.summary, &Vec::from_iter(commits), analysis)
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
        let Stored { format, kinds, programs, tests, preloaded, commit, source, site: mut sites } =
            toml::from_str(text)?;
        sites.iter_mut().for_each(Accepted::migrate);
        let sums = source.map(|sums| sums.map(|sum| u32::from_str_radix(&sum, 16).ok()));
        let summary = sums.and_then(|[product, tests]| Some([product?, tests?]));
        // Format 1 has no `kinds`, so there its sites say which ran.
        let of_sites = sites.iter().filter(|site| format == 1 && site.status == Class::Uncovered);
        let kinds =
            kinds.into_iter().map(|name| name.0).chain(of_sites.map(|site| site.kind)).collect();
        Ok(Self {
            document,
            suite: Suite { kinds, programs, tests, is_preloaded: preloaded },
            sites,
            commit,
            summary,
        })
    }
}
