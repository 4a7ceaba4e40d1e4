//! `checklist.md`: the sites by module, to paste into a tracking issue.

use crate::model::Class;
use indexmap::IndexMap;

use super::listing::Listing;
use super::markdown::{self, code};
use crate::analysis::Analysis;
use crate::analysis::site::Site;
use crate::words::{counted, size};

/// GitHub takes 65,536 characters in an issue.
const LONGEST: usize = 60_000;

pub fn text(analysis: &Analysis<'_>, listing: &Listing) -> String {
    // A Rust module is a file, which also holds the impls that are named after other modules.
    let mut modules = IndexMap::<_, Vec<&Site<'_>>>::new();
    let listed = analysis.sites.iter().chain(&analysis.aborts).filter(|site| listing.shows(site));
    for site in listed.clone() {
        let parent = site.function.rsplit_once("::").map(|(parent, _)| parent);
        modules.entry(site.file().or(parent).unwrap_or("other")).or_default().push(site);
    }
    let mut left = listed.clone().count();
    let uncovered = listed.filter(|site| site.status == Class::Uncovered).count();
    let aborts = match left - uncovered {
        0 => String::new(),
        count => format!(", and {count} aborting in a scope"),
    };
    let mut text = format!(
        "# {}{aborts}\n\n{}",
        counted(uncovered as u64, "uncovered site"),
        markdown::health(analysis)
    );
    for (module, sites) in modules {
        text += &format!("## {}\n\n", code(module));
        for site in sites {
            if text.len() > LONGEST {
                return text
                    + &format!(
                        "\nAnd {}, which `report.json` lists.\n",
                        counted(left as u64, "more site")
                    );
            }
            let line = site.line().map(|line| format!(", line {line}")).unwrap_or_default();
            let largest = site
                .numbers
                .max_bytes
                .map(|bytes| format!(", largest {}", size(bytes)))
                .unwrap_or_default();
            let aborts = if site.status == Class::Uncovered { "" } else { ", aborts in a scope" };
            text +=
                &format!("- [ ] {} ({}{line}{largest}{aborts})\n", code(&site.function), site.kind);
            left -= 1;
        }
        text += "\n";
    }
    text
}
