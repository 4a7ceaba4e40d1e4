//! Why a site matters, and what to write instead.

use crate::model::Class;
use retry_coverage::format::frame::dependency;
use retry_coverage::format::function::canonical;
use retry_coverage::format::row::OnFailure;
use serde::Serialize;

use crate::analysis::Analysis;
use crate::analysis::site::Site;
use crate::site_name::Language;
use crate::verdicts::Verdict;
use crate::words::size;

const COVER: &str =
    "run it inside `with_retry`, `scope` or `.in_retry_scope()`, and allocate fallibly";
pub const BE_FALLIBLE: &str = "make room with `try_reserve` first, and return its error";

pub fn cover(site: &Site<'_>) -> &'static str {
    match Language::of(site.file()) {
        Language::Rust => COVER,
        Language::C => {
            "run it inside a function that `--scope` names, or under `RETRY_COVERAGE_SCOPE()`"
        }
        Language::Jvm => {
            "run it inside your engine's retry block, such as `withRetry` in spark-rapids"
        }
    }
}

/// Where the page shows a site.
pub fn link(site: &Site<'_>) -> String {
    let view = if site.status == Class::AbortsInScope { "view=aborts&" } else { "" };
    let id = percent_encoding::utf8_percent_encode(&site.id, percent_encoding::NON_ALPHANUMERIC);
    format!("#{view}site={}:{id}", site.kind)
}

/// How many sites a report leads with.
const LEADS: usize = 3;

/// One of the sites that a report leads with.
#[derive(Serialize)]
pub struct Lead<'a> {
    pub function: &'a str,
    pub place: String,
    pub why: String,
    /// Where the page shows it.
    link: String,
}

pub fn leads<'a>(analysis: &'a Analysis<'_>) -> Vec<Lead<'a>> {
    let lead = |site: &'a Site<'_>| Lead {
        function: &site.function,
        place: site.place(),
        why: why(site),
        link: link(site),
    };
    analysis.most_dangerous(LEADS).into_iter().map(lead).collect()
}

fn why(site: &Site<'_>) -> String {
    let (high_water, largest) = (site.numbers.most_bytes, site.numbers.max_bytes);
    let at_least = if site.high_water_is_bound() { "at least " } else { "" };
    let amount = match site.kind {
        kind if site.was_refused() => format!("was refused {} of {kind} memory", size(largest)),
        kind if high_water == largest => {
            format!("held {at_least}{} of {kind} memory in one block", size(high_water))
        }
        kind => format!(
            "held {at_least}{} of {kind} memory at once, in blocks of up to {}",
            size(high_water),
            size(largest)
        ),
    };
    let elsewhere = site.failing_line().line.filter(|&line| Some(line) != site.line());
    let fate = match (site.status, site.on_failure, elsewhere) {
        _ if site.verdict() == Some(Verdict::Aborted) => {
            "the process died when `inject` made it fail".into()
        }
        _ if site.verdict() == Some(Verdict::Hung) => {
            "the command hung when `inject` made it fail".into()
        }
        _ if site.verdict() == Some(Verdict::Failed) => {
            "the command went wrong when `inject` made it fail".into()
        }
        (Class::AbortsInScope, ..) => "aborts on failure, which its scope cannot retry".into(),
        (_, OnFailure::Aborts, Some(line)) => format!("its line {line} aborts on failure"),
        (_, OnFailure::Aborts, None) => "aborts on failure".into(),
        (_, OnFailure::Throws, _) => "throws on failure, outside every scope".into(),
        _ => "is outside every scope, where nothing shows that it survives a failure".into(),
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
