//! Source lines for the page. The CSV that names them is untrusted and the page gets published,
//! so only source files inside the project are read.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use retry_coverage::data::text::visible;

use crate::analysis::site::Site;
use crate::files;

const EXTENSIONS: [&str; 11] =
    ["rs", "c", "cc", "cpp", "h", "hpp", "cu", "cuh", "java", "scala", "kt"];
const LARGEST_FILE: u64 = 8 << 20;
const LONGEST_LINE: usize = 200;
const LINES_PER_SITE: usize = 8;
/// Lines shown on each side of one that allocates.
pub const AROUND: u32 = 3;

/// Text by file and line number.
pub type Excerpts<'a> = BTreeMap<&'a str, BTreeMap<u32, String>>;

pub fn excerpts<'a>(sites: &[&Site<'a>]) -> Excerpts<'a> {
    let mut wanted = BTreeMap::<_, BTreeSet<u32>>::new();
    let lines = sites.iter().flat_map(|site| site.lines.iter().take(LINES_PER_SITE));
    for (file, line) in lines.filter_map(|line| line.file.zip(line.line)) {
        let around = line.saturating_sub(AROUND)..=line.saturating_add(AROUND);
        wanted.entry(file).or_default().extend(around);
    }
    let roots = roots();
    let excerpt = |(file, numbers): (&'a str, BTreeSet<u32>)| {
        let text = roots.iter().find_map(|root| read(root, Path::new(file)))?;
        let lines = (1..).zip(text.lines()).filter(|(number, _)| numbers.contains(number));
        Some((file, lines.map(|(number, line)| (number, shown(line))).collect()))
    };
    wanted.into_iter().filter_map(excerpt).collect()
}

fn shown(line: &str) -> String {
    let mut text: String = line.chars().take(LONGEST_LINE).collect();
    if text.len() < line.len() {
        text.push('…');
    }
    visible(&text.replace('\t', "    ")).into()
}

/// The Cargo workspace around the current directory, which paths are relative to, then the
/// directory itself.
fn roots() -> Vec<PathBuf> {
    let Ok(here) = Path::new(".").canonicalize() else { return Vec::new() };
    let is_workspace = |folder: &&Path| {
        let manifest = files::read_text(&folder.join("Cargo.toml")).unwrap_or_default();
        manifest.parse::<toml::Table>().is_ok_and(|table| table.contains_key("workspace"))
    };
    let workspace = here.ancestors().find(is_workspace).map(Path::to_owned);
    workspace.into_iter().chain([here]).collect()
}

fn read(root: &Path, file: &Path) -> Option<String> {
    let real = is_source(file).then(|| root.join(file))?.canonicalize().ok()?;
    let is_allowed = real.strip_prefix(root).is_ok_and(is_source)
        && real.metadata().is_ok_and(|found| found.is_file() && found.len() <= LARGEST_FILE);
    is_allowed.then(|| files::read_text(&real).ok())?
}

/// Relative, with no `..` and nothing hidden, and named like source code.
fn is_source(path: &Path) -> bool {
    let is_plain = |part| matches!(part, Component::Normal(name) if !name.as_encoded_bytes().starts_with(b"."));
    path.components().all(is_plain)
        && path.extension().is_some_and(|end| EXTENSIONS.iter().any(|known| end == *known))
}
