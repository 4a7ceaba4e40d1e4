//! What each scope can do about a failure, and what a rollback of it cannot free.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use retry_coverage::format::frame::Frame;
use serde::Serialize;

use crate::model::{AboutScope, Run, ScopeFact};

#[derive(Default, Serialize)]
pub struct ScopeAudit<'a> {
    /// The frame where it opens.
    pub scope: &'a str,
    /// Unknown for an engine's own loop.
    pub can_split: Option<bool>,
    /// By kind: the most that a pool's task could not spill on entering it.
    pub unspillable_bytes: BTreeMap<&'static str, u64>,
}

/// The scopes of which either is known, the most unspillable first, and then those that only retry.
pub fn scope_audits(run: &Run) -> Vec<ScopeAudit<'_>> {
    let mut audits = BTreeMap::new();
    for &ScopeFact { frame, fact } in &run.scopes {
        let scope = run.frame_text(frame);
        // A generic function opens one scope, whatever its types.
        let Frame { file, line, .. } = Frame::parse(scope);
        let audit =
            audits.entry((file, line)).or_insert(ScopeAudit { scope, ..ScopeAudit::default() });
        match fact {
            // One line may open both sorts, and then not all of it can split.
            AboutScope::Retries { can_split } => {
                audit.can_split = Some(can_split && audit.can_split != Some(false))
            }
            AboutScope::Entered { kind, unspillable_bytes } => {
                let most = audit.unspillable_bytes.entry(kind.as_str()).or_default();
                *most = unspillable_bytes.max(*most);
            }
        }
    }
    let mut audits = Vec::from_iter(audits.into_values());
    audits.sort_by_key(|it| (Reverse(it.unspillable_bytes.values().max().copied()), it.can_split));
    audits
}
