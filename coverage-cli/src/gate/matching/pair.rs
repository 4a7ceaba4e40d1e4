//! Pairing each line whose text is the same with its old self.

use std::collections::BTreeSet;
use std::hash::Hash;

use foldhash::HashMap;

use super::{Matching, New, Old};
use crate::analysis::parts::method;
use crate::gate::edits::Edit;

impl<'a> Matching<'a> {
    pub(super) fn pair_all(&mut self) {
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
}
