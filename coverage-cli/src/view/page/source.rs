//! Source lines for the page.

use std::collections::BTreeMap;

use foldhash::HashMap;
use retry_coverage::format::text::visible;

use crate::analysis::site::Site;
use crate::project::checkout::Checkout;

const LONGEST_LINE: usize = 200;
const LINES_PER_SITE: usize = 8;
/// Lines shown on each side of one that allocates.
pub const AROUND: u32 = 3;

/// Text by line number, under a site's id and a file. Two JVM packages may have files of one name.
pub type Excerpts = BTreeMap<String, BTreeMap<u32, String>>;

pub fn excerpts(checkout: &Checkout, sites: &[&Site<'_>]) -> Excerpts {
    let (mut excerpts, mut texts) = (Excerpts::new(), HashMap::default());
    for site in sites {
        for (file, line) in
            site.lines.iter().take(LINES_PER_SITE).filter_map(|it| it.file.zip(it.line))
        {
            let Some(path) = checkout.find(&site.function, file) else { continue };
            let text: &Vec<_> = texts.entry(path).or_insert_with_key(|path| {
                let text = checkout.text(&path.to_string_lossy());
                text.unwrap_or_default().lines().map(str::to_owned).collect()
            });
            let around = line.saturating_sub(AROUND).max(1)..=line.saturating_add(AROUND);
            let lines =
                around.filter_map(|number| Some((number, shown(text.get(number as usize - 1)?))));
            excerpts.entry(format!("{} {file}", site.id)).or_default().extend(lines);
        }
    }
    excerpts
}

fn shown(line: &str) -> String {
    let mut text: String = line.chars().take(LONGEST_LINE).collect();
    if text.len() < line.len() {
        text.push('…');
    }
    visible(&text.replace('\t', "    ")).into()
}
