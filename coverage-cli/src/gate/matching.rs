//! Finding, for each allocating line of a run, what it was before.
//!
//! A line whose text is the same is *paired* with its old self, whatever its figures. Any other must
//! *draw* its bytes from related lines that have gone, since an allocation that was only reworded, moved,
//! extracted or inlined is still as large as it was.

use std::collections::BTreeSet;
use std::hash::Hash;

use foldhash::{HashMap, HashSet};
use retry_coverage::Kind;
use retry_coverage::format::row::OnFailure;

use super::accepted::{Accepted, Line};
use super::baseline::compared;
use super::edits::{Edit, Edits};
use crate::analysis::Analysis;
use crate::analysis::parts::{Part, method, short};
use crate::analysis::site::Site;
use crate::model::Class;
use crate::site_name;

/// How many old lines one line is compared with for each relation, which keeps the work linear.
const MOST_CANDIDATES: usize = 64;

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

/// Uncovered lines and those in scopes may turn into each other. Leaks and unknowns are listed twice.
fn lane(kind: Kind, status: Class) -> (Kind, Option<Class>) {
    (
        kind,
        matches!(status, Class::Leaked | Class::UnknownInScope | Class::Covered).then_some(status),
    )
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

    fn pair_all(&mut self) {
        let (old_names, new_names, is_gone) =
            (self.old_names.clone(), self.new_names.clone(), self.is_gone.clone());
        for level in 0..3 {
            let old_name = |it: &Old<'_>| &old_names[it.place].0[level];
            let new_name = |it: &New<'_>| {
                (level < 2 || it.edit != Edit::Changed).then(|| &new_names[it.place].0[level])
            };
            self.pair(
                |it| Some((old_name(it), it.line.text.clone()?, it.line.call.clone())),
                |it| Some((new_name(it)?, it.line.text.clone()?, it.line.call.clone())),
            );
            self.pair(
                |it| Some((old_name(it), it.line.text.clone()?)),
                |it| Some((new_name(it)?, it.line.text.clone()?)),
            );
            // Where either side has no text, the call is all that there is to go by.
            self.pair(
                |it| it.line.text.is_none().then(|| (old_name(it), it.line.call.clone())),
                |it| Some((new_name(it)?, it.line.call.clone())),
            );
            self.pair(
                |it| Some((old_name(it), it.line.call.clone())),
                |it| Some((new_name(it).filter(|_| it.line.text.is_none())?, it.line.call.clone())),
            );
        }
        // The function around the line has another name.
        let of_old = |it: &Old<'_>| Some((it.entry.file.clone()?, it.line.text.clone()?));
        let of_new = |it: &New<'_>| Some((it.part.file?.to_owned(), it.line.text.clone()?));
        self.pair(of_old, |it| of_new(it).filter(|_| it.edit == Edit::Same));
        self.pair(|it| of_old(it).filter(|_| is_gone[it.place]), of_new);
        // Some builds give each use of a generic function a name of its own.
        let source = |it: &New<'a>| {
            (
                it.site.kind,
                it.site.status,
                it.part.file,
                it.part.line,
                it.line.call.clone(),
                method(&it.site.function),
            )
        };
        let paired = HashMap::from_iter(
            self.new
                .iter()
                .filter(|it| it.is_paired && it.part.line.is_some())
                .map(|it| (source(it), it.old)),
        );
        for new in self.new.iter_mut().filter(|it| !it.is_paired) {
            paired.get(&source(new)).inspect(|&&old| (new.old, new.is_paired) = (old, true));
        }
    }

    /// Among lines with the same key, status and failure, each takes the old one nearest to it in size.
    fn pair<Key: Hash + Eq>(
        &mut self,
        of_old: impl Fn(&Old<'a>) -> Option<Key>,
        of_new: impl Fn(&New<'a>) -> Option<Key>,
    ) {
        let mut free = HashMap::<_, BTreeSet<_>>::default();
        for (at, old) in self.old.iter().enumerate().filter(|(_, it)| !it.is_paired) {
            let key =
                of_old(old).map(|key| (old.entry.kind, old.entry.status, old.line.fallible, key));
            key.map(|key| {
                free.entry(key).or_default().insert((old.line.bytes.or(old.line.largest), at))
            });
        }
        // Of two lines with the same text, the one that Git knows to be old has the first choice.
        for edit in [Edit::Same, Edit::Unknown, Edit::Changed] {
            for new in self.new.iter_mut().filter(|it| !it.is_paired && it.edit == edit) {
                let key =
                    of_new(new).map(|key| (new.site.kind, new.site.status, new.line.fallible, key));
                let (Some(alike), size) = (key.and_then(|key| free.get_mut(&key)), new.line.bytes)
                else {
                    continue;
                };
                let near = alike
                    .range(..(size, 0))
                    .next_back()
                    .into_iter()
                    .chain(alike.range((size, 0)..).next());
                let Some(&found @ (_, at)) =
                    near.min_by_key(|it| it.0.unwrap_or(0).abs_diff(size.unwrap_or(0)))
                else {
                    continue;
                };
                alike.remove(&found);
                let old = &mut self.old[at];
                (new.old, new.is_paired, old.is_paired) = (Some(at), true, true);
                old.left = old.line.bytes.unwrap_or(0).saturating_sub(size.unwrap_or(0));
            }
        }
    }

    fn draw_all(&mut self, analysis: &Analysis<'a>, accepted: &[Accepted], edits: &Edits) {
        let (old_names, new_names, is_gone) =
            (self.old_names.clone(), self.new_names.clone(), self.is_gone.clone());
        let of_old = |it: &Old<'_>| old_names[it.place].0[1].clone();
        let of_new = |it: &New<'_>| new_names[it.place].0[1].clone();
        // It went into a scope or came out of one; it was reworded; it moved within its function.
        self.draw(
            |it| vec![(of_old(it), it.line.text.clone())],
            |it| Vec::from_iter(it.line.text.clone().map(|text| (of_new(it), Some(text)))),
        );
        let replaced = |it: &New<'_>| {
            edits
                .replaced(it.part.file, it.part.line)
                .into_iter()
                .map(|text| (it.site.file().map(str::to_owned), Some(text)))
                .collect()
        };
        self.draw(|it| vec![(it.entry.file.clone(), it.line.text.clone())], replaced);
        self.draw(|it| vec![of_old(it)], |it| vec![of_new(it)]);
        // It was extracted from a function that now calls it.
        let extracted_from = |it: &New<'_>| {
            let edited = |member| {
                edits.path(analysis, member).skip(1).take_while(|it| it.1 != Edit::Same).take(3)
            };
            let members = it.site.members.iter().take(MOST_CANDIDATES);
            Vec::from_iter(BTreeSet::from_iter(
                members.flat_map(edited).map(|it| Names::of(it.0, None).0[1].clone()),
            ))
        };
        self.draw(|it| vec![of_old(it)], extracted_from);
        // Its function was inlined into a caller, or renamed and has the same callers.
        let callers = Vec::from_iter(self.sites.iter().map(|site| {
            Vec::from_iter(analysis.callers(site, |_| true).into_iter().map(|it| it.name))
        }));
        let calls = HashSet::from_iter(
            callers
                .iter()
                .zip(&new_names)
                .flat_map(|(all, names)| all.iter().map(move |it| (it, &names.0[1]))),
        );
        let former_callers = |it: &Old<'_>| {
            Vec::from_iter(
                it.entry
                    .callers
                    .keys()
                    .filter(|caller| !calls.contains(&(caller, &of_old(it))))
                    .cloned(),
            )
        };
        self.draw(former_callers, |it| vec![short(&it.site.function)]);
        let places = |callers: Vec<String>, file: Option<&str>| {
            Vec::from_iter(callers.into_iter().chain([file.unwrap_or_default().into()]))
        };
        let of_gone = |it: &Old<'_>| {
            places(it.entry.callers.keys().cloned().collect(), it.entry.file.as_deref())
                .into_iter()
                .filter(|_| is_gone[it.place])
                .collect()
        };
        self.draw(of_gone, |it| places(callers[it.place].clone(), it.site.file()));
        // One of a helper's uses was inlined, and the others stay.
        let mut through = HashMap::<_, Vec<_>>::default();
        for (at, old) in self.old.iter().enumerate().filter(|(_, it)| it.is_paired) {
            former_callers(old)
                .into_iter()
                .for_each(|caller| through.entry(caller).or_default().push(at));
        }
        for new in self.new.iter_mut().filter(|it| !it.is_paired) {
            let caller = short(&new.site.function);
            for &at in through.get(&caller).into_iter().flatten().take(MOST_CANDIDATES) {
                let most = accepted[self.old[at].place].callers[&caller];
                new.take_from(at, &mut self.old[at], most);
            }
        }
    }

    fn draw<Key: Hash + Eq>(
        &mut self,
        of_old: impl Fn(&Old<'a>) -> Vec<Key>,
        of_new: impl Fn(&New<'a>) -> Vec<Key>,
    ) {
        let mut related = HashMap::<_, Vec<_>>::default();
        for (at, old) in
            self.old.iter().enumerate().rev().filter(|(_, it)| !it.is_paired && it.left > 0)
        {
            let lane = lane(old.entry.kind, old.entry.status);
            of_old(old)
                .into_iter()
                .for_each(|key| related.entry((lane, key)).or_default().push(at));
        }
        for new in self.new.iter_mut().filter(|it| !it.is_old() && it.need > 0) {
            let mut candidates = Vec::new();
            for key in of_new(new) {
                let Some(all) = related.get_mut(&(lane(new.site.kind, new.site.status), key))
                else {
                    continue;
                };
                while all.pop_if(|at| self.old[*at].left == 0).is_some() {}
                candidates.extend(all.iter().rev().take(MOST_CANDIDATES));
            }
            candidates.sort_by_key(|&at: &usize| {
                let Old { entry, line, left, .. } = &self.old[at];
                (
                    entry.status != new.site.status,
                    line.call != new.line.call,
                    left.abs_diff(new.need),
                )
            });
            candidates.into_iter().for_each(|at| new.take_from(at, &mut self.old[at], u64::MAX));
        }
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

impl New<'_> {
    /// A line that has become safer, or less safe, uses up its old self and gains nothing by it.
    fn take_from(&mut self, at: usize, old: &mut Old<'_>, most: u64) {
        let numbers = self.steady.as_ref().unwrap_or(&self.part).numbers;
        // Format 2 has only a line's high-water mark.
        let size = if old.line.bytes.is_some() { numbers.max_bytes } else { numbers.most_bytes };
        let fits =
            size.zip(old.line.largest).is_none_or(|(now, before)| is_within(now / 2, before));
        if self.need == 0 || old.left == 0 || self.is_old() {
            return;
        }
        self.old.get_or_insert(at);
        if fits {
            let was = protection(old.entry.status, old.line.fallible);
            let bytes = old.left.min(self.need).min(most);
            old.left = if old.line.bytes.is_some() { old.left - bytes } else { 0 };
            let counts = old.entry.status == self.site.status && was <= self.protection();
            if counts {
                (self.need, self.drawn, self.old) =
                    (self.need - bytes, self.drawn + bytes, Some(at));
            } else if is_within(self.need, bytes) {
                (self.need, self.drawn, self.old) = (0, 0, Some(at));
            }
        }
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
