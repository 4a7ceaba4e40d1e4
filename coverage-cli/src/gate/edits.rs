//! What was edited between two runs, as far as Git can say.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use retry_coverage::format::frame::Frame;

use super::source::{self, Source, Summary, Text};
use crate::analysis::Analysis;
use crate::analysis::site::{Member, Site};
use crate::model::FrameId;
use crate::project::checkout::is_source;
use crate::project::history::{self, Commit, Hunk};
use crate::site_name;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Edit {
    Same,
    #[default]
    Unknown,
    Changed,
}

/// What was done to test code, from the least to the most.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Tests {
    #[default]
    Same,
    /// Only lines were added, so the tests that lack them do what they did.
    Added,
    Altered,
}

#[derive(Default)]
struct File {
    /// The old text, the new one, and the hunks between them. `None` if a text is missing.
    versions: Option<(Rc<Text>, Rc<Text>, Vec<Hunk>)>,
    tests: Tests,
}

#[derive(Default)]
pub struct Edits {
    /// That of the later run.
    pub source: Option<Source>,
    /// By real path.
    files: HashMap<PathBuf, File>,
    /// For the lines of every other file.
    rest: Edit,
    /// Whether test code has changed in a way that may bear on any stack.
    alters_all_tests: bool,
    has_test_edits: bool,
    /// The real path of each file of the run's frames.
    paths: HashMap<String, PathBuf>,
    /// By `FrameId`.
    frames: Vec<FrameEdit>,
}

#[derive(Clone, Copy)]
enum FrameEdit {
    Product(Edit),
    Test { has_changed: bool },
}

/// Lines of source are alike far too often for a shorter stretch to count as moved. Git has the same rule.
const LEAST_MOVED: usize = 20;

impl Edits {
    pub fn unknown(analysis: &Analysis<'_>) -> Self {
        let source = Source::of(analysis);
        let files = HashSet::from_iter(analysis.frames.iter().filter_map(|frame| frame.file));
        let path = |file: &str| Some((file.to_owned(), source.as_ref()?.path(file)?));
        let paths = files.into_iter().filter_map(path).collect();
        Self { source, paths, ..Self::default() }.placed(analysis)
    }

    /// From a commit to the work tree.
    pub fn since(commit: &Commit, analysis: &Analysis<'_>) -> Result<Self> {
        let mut edits = Self { rest: Edit::Same, ..Self::unknown(analysis) };
        let in_stacks = HashSet::from_iter(edits.paths.values().cloned());
        for change in commit.changes()? {
            let (Some(source), path) = (&edits.source, &change.path) else { break };
            let is_code =
                in_stacks.contains(path) || path.strip_prefix(&commit.top).is_ok_and(is_source);
            if path.is_symlink() || !is_code && (change.is_new() || !source.is_test_file(path)) {
                continue;
            }
            let (old, new) = (change.old_content()?, source::read(path));
            match is_code {
                true => edits.add(path, Some([old, new].map(|it| Text::new(&it).into())))?,
                // A test's data.
                false => edits.alters_all_tests |= old != new,
            }
        }
        Ok(edits.placed(analysis))
    }

    pub fn between(old: &Analysis<'_>, new: &Analysis<'_>) -> Result<(Option<Source>, Self)> {
        let (before, mut edits) = (Source::of(old), Self::unknown(new));
        let Some((earlier, later)) = before.as_ref().zip(edits.source.as_ref()) else {
            return Ok((before, edits));
        };
        let differs = |path: &&PathBuf| earlier.recorded.get(*path) != later.recorded.get(*path);
        let all = HashSet::from_iter(
            earlier.recorded.keys().chain(later.recorded.keys()).filter(differs),
        );
        let texts = |path: &PathBuf| Some([earlier.text(path)?, later.text(path)?]);
        let all = Vec::from_iter(all.into_iter().map(|path| (path.clone(), texts(path))));
        if !earlier.recorded.is_empty() && !later.recorded.is_empty() {
            edits.rest = Edit::Same;
            all.into_iter().try_for_each(|(path, texts)| edits.add(&path, texts))?;
        }
        Ok((before, edits.placed(new)))
    }

    /// From the source that a baseline was made from, which is one of `commits` if Git still has it.
    /// Otherwise only its summary says whether the product or the tests have changed at all.
    pub fn since_summary(
        then: Option<Summary>,
        commits: &[String],
        analysis: &Analysis<'_>,
    ) -> Result<Self> {
        let mut edits = Self::unknown(analysis);
        let Some((then, source)) = then.zip(edits.source.as_ref()) else { return Ok(edits) };
        let Some(now) = source.summary() else { return Ok(edits) };
        let commits = commits.iter().filter_map(|name| Commit::named(&source.root, name).ok());
        for found in commits.filter_map(|commit| Self::since(&commit, analysis).ok()) {
            let versions =
                found.files.iter().filter_map(|(path, file)| Some((path, file.versions.as_ref()?)));
            let sums = versions.fold([then, now], |[then, now], (path, (old, new, _))| {
                [
                    source::add(then, source.summary_of(path, new)),
                    source::add(now, source.summary_of(path, old)),
                ]
            });
            if sums[0] == sums[1] {
                return Ok(found);
            }
        }
        edits.rest = if then[0] == now[0] { Edit::Same } else { Edit::Unknown };
        edits.alters_all_tests = then[1] != now[1];
        Ok(edits.placed(analysis))
    }

    fn add(&mut self, path: &Path, texts: Option<[Rc<Text>; 2]>) -> Result<()> {
        let (Some(source), mut file) = (&self.source, File::default()) else { return Ok(()) };
        match texts {
            Some([old, new]) if old.whole == new.whole => return Ok(()),
            Some([old, new]) => {
                let hunks = history::hunks(&old.whole, &new.whole)?;
                let has_tests = |text: &Text, side: fn(&Hunk) -> Range<u32>| {
                    let is_test = source.test_lines(path, text);
                    hunks
                        .iter()
                        .flat_map(side)
                        .any(|line| is_test(line) && !text.line(line).is_empty())
                };
                file.tests = match () {
                    () if !new.whole.is_empty() && has_tests(&old, |it| it.removed.clone()) => {
                        Tests::Altered
                    }
                    () if has_tests(&new, |it| it.added.clone()) => Tests::Added,
                    () => Tests::Same,
                };
                file.versions = Some((old, new, hunks));
            }
            None if source.is_test_file(path) => file.tests = Tests::Altered,
            None => {}
        }
        self.files.insert(path.into(), file);
        Ok(())
    }

    fn placed(mut self, analysis: &Analysis<'_>) -> Self {
        let all = || analysis.frames.iter().zip(&analysis.run.is_test);
        let edit = |frame: &Frame<'_>| self.line(frame.file, frame.line);
        let of_tests =
            || all().filter(|(_, is_test)| analysis.is_apart(**is_test)).map(|(frame, _)| frame);
        let edited = HashSet::from_iter(
            of_tests().filter(|it| edit(it) == Edit::Changed).map(|it| it.function),
        );
        let with_stacks = HashSet::from_iter(of_tests().filter_map(|it| self.paths.get(it.file?)));
        let frames = all().map(|(frame, &is_test)| match analysis.is_apart(is_test) {
            true => FrameEdit::Test {
                has_changed: edited.contains(frame.function)
                    || self.file(frame.file).is_some_and(|it| it.tests == Tests::Altered),
            },
            false => FrameEdit::Product(edit(frame)),
        });
        let frames = frames.collect();
        // A file of constants or helpers that is in no stack may serve any test.
        let is_shared = |(path, file): (&PathBuf, &File)| {
            file.tests == Tests::Altered
                && !with_stacks.contains(path)
                && self.source.as_ref().is_some_and(|it| it.is_test_file(path))
        };
        self.alters_all_tests =
            !analysis.include_tests && (self.alters_all_tests || self.files.iter().any(is_shared));
        let has_test_edits =
            !analysis.include_tests && self.files.values().any(|it| it.tests != Tests::Same);
        Self { frames, has_test_edits, ..self }
    }

    fn file(&self, file: Option<&str>) -> Option<&File> {
        self.files.get(self.paths.get(file?)?)
    }

    /// Whether the lines of a file that is not known to have changed are known to be the same.
    pub fn is_known(&self) -> bool {
        self.rest == Edit::Same
    }

    pub fn may_have_changed(&self, file: Option<&str>) -> bool {
        self.file(file).is_some() || !self.is_known() && self.source.is_some()
    }

    /// The hunk that has added a line, with the old text.
    fn hunk(&self, file: Option<&str>, line: Option<u32>) -> Option<(&Text, &Text, &Hunk)> {
        let (old, new, hunks) = self.file(file)?.versions.as_ref()?;
        let hunk = hunks.get(hunks.partition_point(|it| Some(it.added.end) <= line))?;
        hunk.added.contains(&line?).then_some((old, new, hunk))
    }

    pub fn line(&self, file: Option<&str>, line: Option<u32>) -> Edit {
        match self.file(file) {
            None => self.rest,
            Some(File { versions: None, .. }) => Edit::Unknown,
            Some(_) if self.hunk(file, line).is_some() => Edit::Changed,
            Some(_) => Edit::Same,
        }
    }

    pub fn text(&self, file: Option<&str>) -> Option<Rc<Text>> {
        let (source, file) = (self.source.as_ref()?, file?);
        source.text(&self.paths.get(file).cloned().or_else(|| source.path(file))?)
    }

    /// The marks of the lines that one has replaced. Equally many replace each other in order.
    pub fn replaced(&self, file: Option<&str>, line: Option<u32>) -> Vec<String> {
        let Some((old, _, Hunk { removed, added })) = self.hunk(file, line) else {
            return Vec::new();
        };
        let is_its = |&at: &u32| {
            removed.len() != added.len() || Some(at - removed.start + added.start) == line
        };
        removed.clone().filter(is_its).take(200).map(|at| old.mark(at)).collect()
    }

    /// Whether an added line was only wrapped anew, or moved with those around it from the product's code.
    pub fn is_old_text(&self, file: Option<&str>, line: Option<u32>) -> bool {
        let joined = |text: &Text, lines: Range<u32>| {
            String::from_iter(lines.map(|at| text.line(at))).replace(',', "")
        };
        let Some(((old, new, hunk), line)) = self.hunk(file, line).zip(line) else { return false };
        let is_long =
            |text: &String| text.chars().filter(|it| it.is_alphanumeric()).count() >= LEAST_MOVED;
        let backward =
            (hunk.added.start..=line).rev().map(|from| joined(new, from..line + 1)).find(is_long);
        let forward = (line + 1..=hunk.added.end).map(|to| joined(new, line..to)).find(is_long);
        let of_product = self
            .files
            .iter()
            .filter(|(path, _)| self.source.as_ref().is_some_and(|it| !it.is_test_file(path)));
        let mut removed = of_product
            .filter_map(|(_, it)| it.versions.as_ref())
            .flat_map(|(old, _, hunks)| hunks.iter().map(|it| joined(old, it.removed.clone())));
        joined(old, hunk.removed.clone()).contains(&joined(new, hunk.added.clone()))
            || removed
                .any(|gone| [&backward, &forward].into_iter().flatten().any(|it| gone.contains(it)))
    }

    /// Whether the stack's test is as it was. A thread with no test in its stack may work for any.
    pub fn is_steady(&self, member: &Member<'_>) -> bool {
        let tests = member.stack.frames.iter().filter_map(|id| match self.frames[id.index()] {
            FrameEdit::Test { has_changed } => Some(has_changed),
            FrameEdit::Product(_) => None,
        });
        !self.alters_all_tests && !tests.max().unwrap_or(self.has_test_edits)
    }

    /// The place of the edited line, outside a site, through which that allocates the most.
    pub fn way_to(&self, analysis: &Analysis<'_>, site: &Site<'_>) -> Option<String> {
        let is_edited =
            |id: &FrameId| matches!(self.frames[id.index()], FrameEdit::Product(Edit::Changed));
        let ways = site.members.iter().filter_map(|it| {
            let way = analysis.own_frames(it).skip(1).map(|it| it.0).find(is_edited)?;
            Some((it.stack.figures().bytes, way.index()))
        });
        let Frame { file, line, .. } = analysis.frames[ways.max()?.1];
        Some(site_name::place(file, line))
    }

    /// For each of the user's frames outside test code, from the site outward: its function and its edit.
    pub fn path<'s>(
        &'s self,
        analysis: &'s Analysis<'_>,
        member: &Member<'s>,
    ) -> impl Iterator<Item = (&'s str, Edit)> {
        analysis.own_frames(member).filter_map(|(id, function)| match self.frames[id.index()] {
            FrameEdit::Product(edit) => Some((function, edit)),
            FrameEdit::Test { .. } => None,
        })
    }
}
