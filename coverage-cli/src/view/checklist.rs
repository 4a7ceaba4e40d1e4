//! `checklist.md`: the sites by module, to paste into a tracking issue.

use indexmap::IndexMap;

use super::markdown::{self, code};
use super::words::{counted, size};
use crate::analysis::Analysis;
use crate::analysis::site::Site;

/// GitHub takes 65,536 characters in an issue.
const LONGEST: usize = 60_000;

pub fn text(analysis: &Analysis<'_>) -> String {
    // A Rust module is a file, which also holds the impls that are named after other modules.
    let mut modules = IndexMap::<_, Vec<&Site<'_>>>::new();
    for site in &analysis.sites {
        let parent = site.function.rsplit_once("::").map(|(parent, _)| parent);
        modules.entry(site.file().or(parent).unwrap_or("other")).or_default().push(site);
    }
    let mut left = analysis.sites.len();
    let mut text =
        format!("# {}\n\n{}", counted(left as u64, "uncovered site"), markdown::health(analysis));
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
            text += &format!("- [ ] {} ({}{line}{largest})\n", code(&site.function), site.kind);
            left -= 1;
        }
        text += "\n";
    }
    text
}
