//! Why a site matters, and what to write instead.

use crate::model::Class;
use retry_coverage::format::frame::dependency;
use retry_coverage::format::function::canonical;
use retry_coverage::format::row::OnFailure;
use retry_coverage::format::text::visible;
use serde::Serialize;

use crate::analysis::Analysis;
use crate::analysis::danger::{self, Danger};
use crate::analysis::site::Site;
use crate::site_name::{Language, place};
use crate::verdicts::Verdict;
use crate::words::size;

const COVER: &str =
    "run it inside `with_retry`, `scope` or `.in_retry_scope()`, and allocate fallibly";
pub const BE_FALLIBLE: &str = "make room with `try_reserve` first, and return its error";

/// What to do about an uncovered site.
pub fn remedy(analysis: &Analysis<'_>, site: &Site<'_>) -> &'static str {
    let (held, largest) =
        (site.numbers.most_bytes.unwrap_or(0), site.numbers.max_bytes.unwrap_or(0));
    match Language::of(site.file()) {
        Language::Jvm => {
            "run it inside your engine's retry block, such as `withRetry` in spark-rapids"
        }
        _ if !analysis.run.has_scopes() && held / 4 > largest => {
            "bound how many of these blocks are kept at once, or stream the data in batches"
        }
        _ if !analysis.run.has_scopes() => {
            "validate the length if an input sets it, or else bound the block's size or stream the data in pieces"
        }
        Language::Rust => COVER,
        Language::C => {
            "run it inside a function that `--scope` names, or under `RETRY_COVERAGE_SCOPE()`"
        }
    }
}

/// Where the page shows a site.
pub fn link(site: &Site<'_>) -> String {
    if site.status == Class::InScope {
        return "#proof".into();
    }
    let view = if site.status == Class::AbortsInScope { "view=aborts&" } else { "" };
    let id = percent_encoding::utf8_percent_encode(&site.id, percent_encoding::NON_ALPHANUMERIC);
    format!("#{view}site={}:{id}", site.kind)
}

/// How many sites a report leads with.
const LEADS: usize = 3;

/// One of the sites that a report leads with.
#[derive(Serialize)]
pub struct Lead {
    pub function: String,
    pub place: String,
    pub why: String,
    /// Where the page shows it. Empty for a line that is no site of this report.
    link: String,
}

pub fn leads(analysis: &Analysis<'_>) -> Vec<Lead> {
    let lead = |danger: Danger<'_, '_>| Lead {
        function: danger.site.function.clone(),
        place: place(danger.frame.file, danger.frame.line),
        why: why(&danger, analysis.run.has_scopes()),
        link: link(danger.site),
    };
    let damaged = analysis.damaged.iter().map(|it| Lead {
        function: visible(&it.function).into(),
        place: visible(&place(it.file.as_deref(), it.line)).into(),
        why: super::damage::sentence(it),
        link: analysis
            .listed()
            .find(|site| site.function == it.function)
            .map(link)
            .unwrap_or_default(),
    });
    let mut leads = Vec::from_iter(damaged);
    let mut others = Vec::from_iter(danger::worst(analysis, LEADS).into_iter().map(lead));
    others.retain(|it| !leads.iter().any(|at| at.function == it.function && at.place == it.place));
    leads.append(&mut others);
    leads
}

fn why(danger @ Danger { site, numbers, .. }: &Danger<'_, '_>, has_scopes: bool) -> String {
    let (high_water, largest) = (numbers.most_bytes, numbers.max_bytes);
    let at_least = if danger.is_bound { "at least " } else { "" };
    let amount = match site.kind {
        kind if danger.was_refused => match danger.refused_bytes {
            Some(bytes) => format!("was refused {} of {kind} memory", size(bytes)),
            None => format!("was refused {kind} memory, in a request of up to {}", size(largest)),
        },
        kind if high_water == largest && !danger.is_bound => {
            format!("held {} of {kind} memory in one block", size(high_water))
        }
        kind => format!(
            "held {at_least}{} of {kind} memory at once, in blocks of up to {}",
            size(high_water),
            size(largest)
        ),
    };
    let fate = match (danger.verdict, danger.on_failure) {
        _ if danger.has_killed() && danger.on_failure != OnFailure::Aborts => {
            "its process died afterwards"
        }
        (Some(Verdict::Aborted), _) => "the process died when `inject` made it fail",
        (Some(Verdict::Hung), _) => "the command hung when `inject` made it fail",
        (Some(Verdict::Failed), _) => "the command went wrong when `inject` made it fail",
        _ if site.status == Class::AbortsInScope => {
            "aborts on failure, which its scope cannot retry"
        }
        (_, OnFailure::Aborts) => "aborts on failure",
        (_, OnFailure::Throws) if has_scopes => "throws on failure, outside every scope",
        (_, OnFailure::Throws) => "throws on failure",
        _ if has_scopes => "is outside every scope, where nothing shows that it survives a failure",
        _ => "nothing shows that it survives a failure",
    };
    format!("It {amount}, and {fate}.")
}

/// The fallible form of the call at which a site's worst stack aborts.
pub fn instead(analysis: &Analysis<'_>, site: &Site<'_>) -> String {
    let worst = site.members.iter().find(|member| member.on_failure == OnFailure::Aborts);
    let Some(callee) = worst.and_then(|it| it.stack.frames.get(it.depth.checked_sub(1)?)) else {
        return BE_FALLIBLE.into();
    };
    let callee = analysis.frames[callee.index()];
    if let Some(package) = callee.file.and_then(dependency).filter(|&package| package != "std") {
        return format!(
            "it aborts inside {package}: use a fallible call of that crate, or give it a buffer from `try_reserve`"
        );
    }
    let name = canonical(callee.function);
    match name.rsplit("::").next().unwrap_or_default() {
        "reserve" | "reserve_exact" => "call `try_reserve` in place of `reserve`, and return its error",
        "with_capacity" | "with_capacity_and_hasher" => "start empty, then call `try_reserve(capacity)?`",
        "from_elem" => "in place of `vec![x; n]`, call `try_reserve_exact(n)?` and then `resize(n, x)`",
        "push" | "push_back" | "push_front" | "insert" | "stack" if !is_node(callee.file) => {
            "call `try_reserve(1)?` before adding the item"
        }
        "collect" | "from_iter" | "clone" | "to_vec" | "to_owned" | "to_string" => {
            "start empty, call `try_reserve(length)?`, then `extend`"
        }
        _ if is_node(callee.file) => "std has no fallible form of this: allocate it before the scope, or use a `Vec` and `try_reserve`",
        _ => BE_FALLIBLE,
    }
    .into()
}

/// Whether a file of std is that of a type which allocates one node at a time.
fn is_node(file: Option<&str>) -> bool {
    let parts = ["/boxed", "/rc.rs", "/sync", "/btree/", "/linked_list"];
    file.is_some_and(|file| parts.iter().any(|part| file.contains(part)))
}
