//! The audit of scopes, in words.

use retry_coverage::format::frame::Frame;
use serde::Serialize;

use crate::analysis::identity::canonical;
use crate::analysis::scope_audit::{ScopeAudit, scope_audits};
use crate::console::{BOLD, DIM};
use crate::model::Run;
use crate::site_name::place;
use crate::words::{counted, size};

#[derive(Serialize)]
pub struct AuditRow {
    function: String,
    place: String,
    remedy: &'static str,
    unspillable: String,
}

pub fn rows(data: &Run) -> Vec<AuditRow> {
    scope_audits(data).iter().map(row).collect()
}

fn row(audit: &ScopeAudit<'_>) -> AuditRow {
    let Frame { function, file, line } = Frame::parse(audit.scope);
    let held =
        audit.unspillable_bytes.iter().map(|(kind, &bytes)| format!("{} {kind}", size(bytes)));
    AuditRow {
        function: canonical(function),
        place: place(file, line),
        remedy: match audit.can_split {
            Some(true) => "splits",
            Some(false) => "only retries",
            None => "unknown",
        },
        unspillable: Vec::from_iter(held).join(", "),
    }
}

/// Empty if no scope is audited. Without a pool, it only counts them.
pub fn text(data: &Run, top: usize) -> String {
    let audits = scope_audits(data);
    let count =
        |can_split| audits.iter().filter(|it| it.can_split == Some(can_split)).count() as u64;
    let mut text = match (count(true), count(false)) {
        (0, 0) => String::new(),
        (splits, retries) => {
            format!("{} can split, and {retries} can only retry.\n", counted(splits, "scope"))
        }
    };
    let with_pool = audits.iter().filter(|it| !it.unspillable_bytes.is_empty());
    for (at, AuditRow { function, place, remedy, unspillable }) in
        with_pool.map(row).take(top).enumerate()
    {
        if at == 0 {
            text += &format!(
                "{BOLD}Held on entering a scope and not spillable, so no rollback frees it{BOLD:#}\n"
            );
        }
        text += &format!("{unspillable:>18}  {remedy:<12}  {function}  {DIM}{place}{DIM:#}\n");
    }
    text
}
