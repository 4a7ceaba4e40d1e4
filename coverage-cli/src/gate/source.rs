//! The source of a run: its text, which of it is test code, and a summary that a baseline can keep.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use foldhash::HashMap;
use retry_coverage::format::frame::dependency;
use retry_coverage::symbols::normal;

use crate::analysis::Analysis;
use crate::model::Source as Recorded;
use crate::project::checkout::{Checkout, is_small_file, is_source};
use crate::project::git::git;
use crate::project::history::Commit;
use crate::project::{Origin, Outline, Project};
use crate::{files, judge};

pub struct Source {
    pub root: PathBuf,
    /// The checksum of each file as it was recorded, by its real path.
    pub recorded: HashMap<PathBuf, Option<u32>>,
    /// Whether the checkout is what was recorded, as far as the run says.
    pub is_current: bool,
    commit: Option<Commit>,
    project: OnceCell<Option<Project>>,
    texts: RefCell<HashMap<PathBuf, Option<Rc<Text>>>>,
}

/// A file's lines, without their white space.
pub struct Text {
    pub whole: String,
    lines: Vec<String>,
}

impl Text {
    pub fn new(bytes: &[u8]) -> Self {
        let whole = files::source_text(bytes).unwrap_or_default();
        Self { lines: whole.lines().map(|line| line.split_whitespace().collect()).collect(), whole }
    }

    /// From 1. Empty past the end.
    pub fn line(&self, number: u32) -> &str {
        self.lines.get((number as usize).wrapping_sub(1)).map_or("", String::as_str)
    }

    /// What a baseline knows a line by. Unlike its number, that stays when other lines come and go.
    pub fn mark(&self, number: u32) -> String {
        format!("{:06x}", Recorded::checksum_of(self.line(number).as_bytes()) >> 8)
    }

    pub fn has_mark(&self, mark: &str) -> bool {
        (1..=self.lines.len() as u32).any(|number| self.mark(number) == mark)
    }
}

/// Sums, over all files, of a checksum of the product's lines and of one of the test code's.
pub type Summary = [u32; 2];

impl Source {
    /// `None` if none of it is here.
    pub fn of(analysis: &Analysis<'_>) -> Option<Self> {
        let sources = &analysis.run.sources;
        let checkout = Checkout::of(&analysis.frames)
            .or_else(|| Checkout::holding(sources.iter().map(|it| &*it.path)))?;
        let root = checkout.root().to_owned();
        Some(Self {
            recorded: sources.iter().map(|it| (real(&root, &it.path), it.checksum)).collect(),
            is_current: !sources.is_empty() && checkout.changed(sources).is_empty(),
            commit: Commit::named(&root, analysis.run.commit.as_deref().unwrap_or("HEAD")).ok(),
            root,
            project: OnceCell::new(),
            texts: RefCell::default(),
        })
    }

    /// The real path of a frame's file, unless that is a dependency's.
    pub fn path(&self, file: &str) -> Option<PathBuf> {
        dependency(file).is_none().then(|| real(&self.root, file))
    }

    /// A file as it was when the run was recorded, which is empty if there was none.
    pub fn text(&self, path: &Path) -> Option<Rc<Text>> {
        let find = || match self.recorded.get(path) {
            None => self.is_current.then(|| read(path)),
            Some(&checksum) => {
                let is_it = |bytes: &Vec<u8>| Some(Recorded::checksum_of(bytes)) == checksum;
                Some(read(path))
                    .filter(is_it)
                    .or_else(|| self.commit.as_ref()?.content(path).filter(is_it))
            }
        };
        let mut known = self.texts.borrow_mut();
        known.entry(path.into()).or_insert_with(|| Some(Text::new(&find()?).into())).clone()
    }

    pub fn is_test_file(&self, path: &Path) -> bool {
        let find = || {
            let origin =
                Origin { root: self.root.clone(), build_folders: [self.root.clone()].into() };
            Project::find(&origin, &BTreeSet::new()).ok()
        };
        let by_cargo =
            is_rust(path).then(|| self.project.get_or_init(find).as_ref()?.is_test_file(path));
        let inside = path.strip_prefix(&self.root).ok().and_then(Path::to_str);
        by_cargo.flatten().unwrap_or_else(|| inside.is_some_and(judge::is_named_for_tests))
    }

    /// Says which lines of some version of a file are test code.
    pub fn test_lines(&self, path: &Path, text: &Text) -> impl Fn(u32) -> bool + use<> {
        let is_test = self.is_test_file(path);
        let outline = (!is_test && is_rust(path)).then(|| Outline::parse(&text.whole)).flatten();
        move |line| is_test || outline.as_ref().is_some_and(|it| it.is_test_line(line))
    }

    /// What some version of a file adds to the summary.
    pub fn summary_of(&self, path: &Path, text: &Text) -> Summary {
        let mut sums = [0_u32; 2];
        if path.strip_prefix(&self.root).is_ok_and(is_source)
            || self.recorded.contains_key(path) && is_rust(path)
        {
            let (is_test, mut parts) =
                (self.test_lines(path, text), [String::new(), String::new()]);
            (1..).zip(&text.lines).for_each(|(at, line)| parts[usize::from(is_test(at))] += line);
            sums = parts.map(|part| Recorded::checksum_of(part.as_bytes()));
        }
        sums
    }

    /// That of the checkout: of the files that Git lists, and the Rust that the run names.
    pub fn summary(&self) -> Option<Summary> {
        self.is_current.then_some(())?;
        let listed = git(&self.root, &["ls-files", "-z", "--cached", "--recurse-submodules"]).ok();
        let untracked = git(&self.root, &["ls-files", "-z", "--others", "--exclude-standard"]).ok();
        let all = listed.iter().chain(&untracked).flat_map(|it| it.split_terminator('\0'));
        let all = all.filter(|it| is_source(it.as_ref())).map(|it| real(&self.root, it));
        let recorded = self.recorded.keys().filter(|it| is_rust(it) || listed.is_none()).cloned();
        let each = |path: PathBuf| self.summary_of(&path, &Text::new(&read(&path)));
        Some(BTreeSet::from_iter(all.chain(recorded)).into_iter().map(each).fold([0; 2], add))
    }
}

pub fn add(first: Summary, second: Summary) -> Summary {
    [0, 1].map(|part| first[part].wrapping_add(second[part]))
}

fn is_rust(path: &Path) -> bool {
    path.extension() == Some("rs".as_ref())
}

fn real(root: &Path, file: &str) -> PathBuf {
    root.join(file).canonicalize().unwrap_or_else(|_| normal(&root.join(file)))
}

/// Empty if there is no such file, or it is too large to be source.
pub fn read(path: &Path) -> Vec<u8> {
    is_small_file(path).then(|| fs::read(path).ok()).flatten().unwrap_or_default()
}
