//! Finding, for each allocating line of a run, what it was before.
//!
//! A line whose text is the same is *paired* with its old self, whatever its figures. Any other must
//! *draw* its bytes from related lines that have gone, since an allocation that was only reworded, moved,
//! extracted or inlined is still as large as it was.

mod draw;
mod pair;

use foldhash::HashMap;
use retry_coverage::format::row::OnFailure;

use super::accepted::{Accepted, Line};
use super::baseline::compared;
use super::edits::{Edit, Edits};
use crate::analysis::Analysis;
use crate::analysis::parts::{Part, method, short};
use crate::analysis::site::Site;
use crate::model::Class;
use crate::site_name;

/// Whether `now` is no more than a reworded line may differ from `before`.
fn is_within(now: u64, before: u64) -> bool {
    now <= before.saturating_add(before / 2).saturating_add(512)
}

/// How many of a scope and a fallible call protect a line. A scope counts for more.
pub fn protection(status: Class, is_fallible: bool) -> u8 {
    2 * u8::from(status != Class::Uncovered) + u8::from(is_fallible)
}

/// A line of the earlier run.
pub struct Old<'a> {
    pub entry: &'a Accepted,
    pub line: &'a Line,
    place: usize,
    /// The bytes that no line of the later run accounts for.
    pub left: u64,
    pub is_paired: bool,
}

/// A line of the later run.
pub struct New<'a> {
    pub site: &'a Site<'a>,
    pub part: Part<'a>,
    /// The same for the stacks whose tests are as they were.
    pub steady: Option<Part<'a>>,
    pub line: Line,
    pub edit: Edit,
    /// Its old self, or the first line that it drew on.
    pub old: Option<usize>,
    pub is_paired: bool,
    /// The bytes that it has yet to draw, and those that it has drawn from lines which were no safer.
    need: u64,
    drawn: u64,
    place: usize,
}

impl New<'_> {
    /// Whether the old lines account for it.
    pub fn is_old(&self) -> bool {
        self.is_paired
            || self.drawn > 0 && is_within(self.drawn.saturating_add(self.need), self.drawn)
    }

    pub fn protection(&self) -> u8 {
        protection(self.site.status, self.part.on_failure != OnFailure::Aborts)
    }
}

/// The names that one function may keep from build to build, from the surest to the least sure.
#[derive(Clone)]
struct Names([String; 3]);

impl Names {
    fn of(function: &str, file: Option<&str>) -> Self {
        let (short, method) = (short(function), method(function));
        let kin = if short.starts_with(char::is_uppercase) { short } else { method.into() };
        Self([site_name::id(function, file), kin, format!("{method} {file:?}")])
    }
}

pub struct Matching<'a> {
    pub sites: Vec<&'a Site<'a>>,
    /// For each site, the place of its entry.
    pub entries: Vec<Option<usize>>,
    pub old: Vec<Old<'a>>,
    /// Site by site.
    pub new: Vec<New<'a>>,
    /// By entry: whether its function's name has gone from the source.
    pub is_gone: Vec<bool>,
    old_names: Vec<Names>,
    new_names: Vec<Names>,
}

impl<'a> Matching<'a> {
    pub fn of(analysis: &'a Analysis<'a>, accepted: &'a [Accepted], edits: &Edits) -> Self {
        let sites = Vec::from_iter(compared(analysis));
        let old = accepted.iter().enumerate().flat_map(|(place, entry)| {
            let left = |line: &Line| line.bytes.unwrap_or(u64::MAX);
            entry.lines.iter().map(move |line| Old {
                entry,
                line,
                place,
                left: left(line),
                is_paired: false,
            })
        });
        let new = sites.iter().enumerate().flat_map(|(place, &site)| {
            let mut steady = analysis.calls(site, |it| edits.is_steady(it)).into_iter().peekable();
            analysis.calls(site, |_| true).into_iter().map(move |part| {
                let steady = steady.next_if(|it| {
                    (it.file, it.line, &it.name) == (part.file, part.line, &part.name)
                });
                let (line, edit) =
                    (Line::of(&part, edits.source.as_ref()), edits.line(part.file, part.line));
                // With only changed tests to go by, any amount could be theirs.
                let need = steady.as_ref().map_or(1, |it| it.total().unwrap_or(0).max(1));
                New {
                    site,
                    part,
                    steady,
                    line,
                    edit,
                    old: None,
                    is_paired: false,
                    need,
                    drawn: 0,
                    place,
                }
            })
        });
        let ran = analysis.functions_that_ran();
        let is_gone = |entry: &Accepted| !ran.contains(&entry.function) && lacks_name(entry, edits);
        let mut matching = Self {
            old: old.collect(),
            new: new.collect(),
            is_gone: accepted.iter().map(is_gone).collect(),
            old_names: accepted
                .iter()
                .map(|it| Names::of(&it.function, it.file.as_deref()))
                .collect(),
            new_names: sites.iter().map(|it| Names::of(&it.function, it.file())).collect(),
            entries: Vec::new(),
            sites,
        };
        matching.pair_all();
        matching.draw_all(analysis, accepted, edits);
        matching.find_entries(accepted);
        matching
    }

    /// A site has the entry of its own name, or else one whose lines it has taken over.
    fn find_entries(&mut self, accepted: &[Accepted]) {
        let (mut entries, mut is_taken) =
            (vec![None; self.sites.len()], vec![false; accepted.len()]);
        let by_name = |level: usize,
                       entries: &mut Vec<Option<usize>>,
                       is_free: &dyn Fn(usize) -> bool| {
            let free = (0..accepted.len()).filter(|&at| is_free(at));
            let free = HashMap::from_iter(free.map(|at| {
                ((accepted[at].kind, accepted[at].status, &self.old_names[at].0[level]), at)
            }));
            for ((site, names), entry) in self.sites.iter().zip(&self.new_names).zip(entries) {
                *entry = entry.or(free.get(&(site.kind, site.status, &names.0[level])).copied());
            }
        };
        by_name(0, &mut entries, &|_| true);
        entries.iter().flatten().for_each(|&at| is_taken[at] = true);
        (1..3).for_each(|level| {
            by_name(level, &mut entries, &|at| !is_taken[at] && accepted[at].lines.is_empty())
        });
        for new in self.new.iter().filter(|it| it.is_old()) {
            let old = new
                .old
                .map(|at| &self.old[at])
                .filter(|it| !is_taken[it.place] && it.entry.status == new.site.status);
            entries[new.place] = entries[new.place].or(old.map(|it| it.place));
        }
        self.entries = entries;
    }

    pub fn lines_of(&self, entry: Option<usize>) -> impl Iterator<Item = &Old<'a>> {
        let from = self.old.partition_point(|it| Some(it.place) < entry);
        self.old[from..].iter().take_while(move |it| Some(it.place) == entry)
    }

    /// Each site with the place of its entry, and its lines.
    pub fn by_site(&self) -> impl Iterator<Item = (&'a Site<'a>, Option<usize>, &[New<'a>])> {
        self.new
            .chunk_by(|a, b| a.place == b.place)
            .map(|lines| (lines[0].site, self.entries[lines[0].place], lines))
    }
}

/// Whether the file that held a function no longer has its name, or that of its type.
fn lacks_name(entry: &Accepted, edits: &Edits) -> bool {
    edits.text(entry.file.as_deref()).is_some_and(|text| {
        let is_inside = |c: char| c.is_alphanumeric() || c == '_';
        let has = |word: &str| {
            text.whole.match_indices(word).any(|(at, _)| {
                !text.whole[..at].ends_with(is_inside)
                    && !text.whole[at + word.len()..].starts_with(is_inside)
            })
        };
        !Names::of(&entry.function, None).0[1]
            .split(|c| !is_inside(c))
            .all(|word| word.is_empty() || has(word))
    })
}
