//! Finding today's sites among those of a baseline.

use std::collections::BTreeSet;
use std::hash::Hash;

use crate::model::Class;
use foldhash::{HashMap, HashSet};
use retry_coverage::Kind;
use retry_coverage::format::frame::split_outside_brackets;

use super::accepted::Accepted;
use crate::analysis::Analysis;
use crate::analysis::identity::canonical;
use crate::analysis::parts::{method, short};
use crate::analysis::site::Site;
use crate::impl_name::without_modules;
use crate::project::checkout::Checkout;
use crate::project::tokens::Syntax;
use crate::site_name;

/// How one function's name may be spelled in another build. An inlined one has a bare name, and
/// legacy mangling gives a blanket impl's type as a parameter such as `T`.
#[derive(PartialEq, Eq, Hash)]
enum Spelling<'a> {
    Bare,
    Qualified,
    Implementation { rest: &'a str, is_blanket: bool },
}

/// The spellings that a name has, or with `others` those that the same function could have.
fn spellings(function: &str, others: bool) -> impl Iterator<Item = Spelling<'_>> {
    let plain =
        if function.contains("::") != others { Spelling::Qualified } else { Spelling::Bare };
    let implementation = implementation(function).map(|(on, rest)| {
        let is_parameter = !on.contains("::") && on.contains(char::is_uppercase);
        Spelling::Implementation { rest, is_blanket: is_parameter != others }
    });
    implementation.into_iter().chain([plain])
}

/// For each site, the index of the entry that accepts it by name.
pub fn entries_for(sites: &[&Site<'_>], accepted: &[Accepted]) -> Vec<Option<usize>> {
    let (mut by_id, mut by_spelling) = (HashMap::default(), HashMap::default());
    for (index, Accepted { kind, status, function, file, .. }) in accepted.iter().enumerate() {
        by_id.insert((*kind, *status, site_name::id(function, file.as_deref())), index);
        for spelling in spellings(function, false) {
            by_spelling
                .entry((*kind, *status, file.as_deref(), method(function), spelling))
                .or_insert(index);
        }
    }
    let find = |site: &&Site<'_>| {
        let alike = |spelling| {
            by_spelling
                .get(&(site.kind, site.status, site.file(), method(&site.function), spelling))
                .copied()
        };
        let same = by_id.get(&(site.kind, site.status, site.id.clone())).copied();
        same.or_else(|| spellings(&site.function, true).find_map(alike))
    };
    let mut found: Vec<_> = sites.iter().map(find).collect();
    match_arguments(sites, accepted, &mut found, |function, _| function.to_owned());
    // A function that was inlined has lost its modules.
    match_arguments(sites, accepted, &mut found, |function, file| {
        format!("{} {file:?}", without_modules(function))
    });
    // v0 mangling names a blanket impl after each type that uses it. They share a source line.
    fn source<'a>(site: &'a Site<'_>) -> Option<(Kind, Class, &'a str, u32, &'a str)> {
        Some((
            site.kind,
            site.status,
            site.file()?,
            site.line()?,
            implementation(&site.function)?.1,
        ))
    }
    let by_source: HashMap<_, _> = sites
        .iter()
        .zip(&found)
        .filter_map(|(site, entry)| Some((source(site)?, (*entry)?)))
        .collect();
    sites
        .iter()
        .zip(found)
        .map(|(site, entry)| entry.or_else(|| by_source.get(&source(site)?).copied()))
        .collect()
}

/// Release 1 left the arguments of an `impl` out of a name, as does a run whose source was missing.
/// Such a name matches all that have them, unless the run also has a function of just that name.
fn match_arguments(
    sites: &[&Site<'_>],
    accepted: &[Accepted],
    found: &mut [Option<usize>],
    spell: impl Fn(&str, Option<&str>) -> String,
) {
    let is_plain = |function: &str| canonical(function) == function;
    let pairs = sites.iter().zip(&*found).filter(|(site, _)| is_plain(&site.function));
    let taken =
        pairs.filter_map(|(_, entry)| *entry).filter(|&at| is_plain(&accepted[at].function));
    let taken = HashSet::from_iter(taken);
    let (mut as_written, mut stripped) = (HashMap::default(), HashMap::default());
    for (index, entry) in accepted.iter().enumerate().filter(|(index, _)| !taken.contains(index)) {
        let key =
            |function: &str| (entry.kind, entry.status, spell(function, entry.file.as_deref()));
        as_written.insert(key(&entry.function), index);
        stripped.extend(
            (!is_plain(&entry.function)).then(|| (key(&canonical(&entry.function)), index)),
        );
    }
    for (site, entry) in
        sites.iter().zip(found).filter(|(site, _)| !site_name::is_bare(&site.function))
    {
        let key = |function: &str| (site.kind, site.status, spell(function, site.file()));
        let other = match is_plain(&site.function) {
            true => stripped.get(&key(&site.function)),
            false => (as_written.get(&key(&site.function)))
                .or(as_written.get(&key(&canonical(&site.function)))),
        };
        *entry = entry.or(other.copied());
    }
}

/// For `<Type as Trait>::method`: the type, and the rest.
fn implementation(function: &str) -> Option<(&str, &str)> {
    split_outside_brackets(function.strip_prefix('<')?, " as ")
}

/// Gives sites that have no entry one whose function has vanished and was much like theirs.
/// Returns the places of those sites.
pub fn follow_renames(
    today: &[Accepted],
    accepted: &[Accepted],
    analysis: &Analysis<'_>,
    entries: &mut [Option<usize>],
) -> Vec<usize> {
    let unmatched = Vec::from_iter((0..today.len()).filter(|&at| entries[at].is_none()));
    let ran = analysis.functions_that_ran();
    let mut is_free = Vec::from_iter(accepted.iter().map(|entry| !ran.contains(&entry.function)));
    entries.iter().flatten().for_each(|&index| is_free[index] = false);
    let mut renames = Renames { today, accepted, entries, is_free };
    fn calls(site: &Accepted) -> Option<Vec<&String>> {
        Some(site.calls.as_ref()?.keys().collect())
    }
    renames.keep_declared(analysis, |syntax, owner, name| syntax.has_method(owner, name));
    // A renamed type, a moved function, both with an edit, a renamed function, and one that was
    // renamed and moved. The less the name says, the closer the size must be.
    renames.pair(u64::MAX, |it| Some((method(&it.function), &it.file, calls(it)?)));
    renames.pair(4, |it| Some((method(&it.function), calls(it)?)));
    renames.pair(4, |it| Some((method(&it.function), it.file.as_ref()?)));
    // A function outside any `impl` may have moved within its file, and so was not looked for above.
    renames.keep_declared(analysis, |syntax, _, name| syntax.has_function(name));
    renames.pair(4, |it| Some((it.file.as_ref()?, calls(it)?)));
    renames.pair(2, |it| {
        let callers = Vec::from_iter(it.callers.keys().map(|name| method(name)));
        // With no caller to go by, only the very same largest allocation will do.
        Some((calls(it)?, it.max_bytes.filter(|_| callers.is_empty()), callers))
    });
    unmatched.into_iter().filter(|&at| entries[at].is_some()).collect()
}

struct Renames<'a, 'b> {
    today: &'a [Accepted],
    accepted: &'a [Accepted],
    entries: &'b mut [Option<usize>],
    is_free: Vec<bool>,
}

impl<'a> Renames<'a, '_> {
    /// A function that the source still has was not given another name. It has stopped allocating.
    fn keep_declared(&mut self, analysis: &Analysis<'_>, has: fn(&Syntax<'_>, &str, &str) -> bool) {
        let mut by_file = HashMap::<_, Vec<_>>::default();
        for (index, entry) in
            self.accepted.iter().enumerate().filter(|&(index, _)| self.is_free[index])
        {
            by_file.entry(entry.file.as_deref().unwrap_or_default()).or_default().push(index);
        }
        let is_needed = !by_file.is_empty() && self.entries.contains(&None);
        // Only a run that names its source can tell whether the checkout is that source.
        let has_source = !analysis.run.sources.is_empty();
        let checkout = (is_needed && has_source).then(|| Checkout::of(&analysis.frames)).flatten();
        let Some(checkout) = checkout.filter(|it| it.changed(&analysis.run.sources).is_empty())
        else {
            return;
        };
        for (file, indexes) in by_file {
            let text = checkout.text(file).unwrap_or_default();
            let syntax = Syntax::of(file, &text);
            for index in indexes {
                let name = short(&self.accepted[index].function);
                let (owner, name) = name.rsplit_once("::").unwrap_or(("", &name));
                self.is_free[index] = !has(&syntax, owner, name);
            }
        }
    }

    /// Among those that agree in `key`, a site takes the entry nearest to it in size, unless it
    /// holds more than `factor` times as much.
    fn pair<Key: Hash + Eq>(&mut self, factor: u64, key: impl Fn(&'a Accepted) -> Option<Key>) {
        let size = |site: &Accepted| site.most_bytes.or(site.max_bytes).unwrap_or(0);
        let key = |site: &'a Accepted| Some((site.kind, site.status, key(site)?));
        let mut free = HashMap::<_, BTreeSet<_>>::default();
        for (index, entry) in
            self.accepted.iter().enumerate().filter(|&(index, _)| self.is_free[index])
        {
            key(entry).map(|key| free.entry(key).or_default().insert((size(entry), index)));
        }
        for (site, entry) in
            self.today.iter().zip(&mut *self.entries).filter(|(_, entry)| entry.is_none())
        {
            let Some(alike) = key(site).and_then(|key| free.get_mut(&key)) else { continue };
            let here = (size(site), 0);
            let near =
                alike.range(..here).next_back().into_iter().chain(alike.range(here..).next());
            let fits =
                near.copied().filter(|&(before, _)| before.saturating_mul(factor) >= size(site));
            if let Some(found @ (_, index)) =
                fits.min_by_key(|&(before, _)| before.abs_diff(size(site)))
            {
                alike.remove(&found);
                (*entry, self.is_free[index]) = (Some(index), false);
            }
        }
    }
}
