//! `badge.svg`: a run in a few words, none of which come from the user.

use super::alerts;
use super::history::Run;
use crate::words::{counted, percent};

const NAME: &str = "retry coverage";
const GREEN: &str = "#1a7f37";
const AMBER: &str = "#9a6700";
const RED: &str = "#cf222e";
const GREY: &str = "#6e7781";

pub struct Badge {
    pub text: String,
    color: &'static str,
}

impl Badge {
    /// The share is that of the worst kind: host bytes say nothing about the device's.
    pub fn of(run: &Run, earlier: &[Run], aborts_in_scope: usize, lacks_tests: bool) -> Self {
        let kinds = || run.kinds.values();
        let sites: u64 = kinds().map(|kind| u64::from(kind.sites)).sum();
        let lacks_sizes =
            kinds().any(|kind| kind.sites > 0 && kind.percent_of_bytes_covered.is_none());
        let share = kinds().filter_map(|kind| kind.percent_of_bytes_covered).reduce(f64::min);
        let uncovered = counted(sites, "uncovered site");
        let vanished = alerts::vanished(run, earlier);
        let (text, color) = match share.filter(|_| !lacks_sizes) {
            _ if !run.is_complete() => ("incomplete data".into(), GREY),
            None if sites == 0 => ("no data".into(), GREY),
            _ if !vanished.is_empty() => (format!("{} data missing", vanished[0].0), GREY),
            _ if lacks_tests => ("tests missing".into(), GREY),
            None => (uncovered, AMBER),
            Some(share) => {
                let color = match share {
                    100.0.. if sites == 0 && aborts_in_scope == 0 => GREEN,
                    75.0.. => AMBER,
                    _ => RED,
                };
                let aborts = match aborts_in_scope {
                    0 => String::new(),
                    count => format!(", {count} aborting in a scope"),
                };
                (format!("{}, {uncovered}{aborts}", percent(share)), color)
            }
        };
        Self { text, color }
    }

    pub fn svg(&self) -> String {
        let Self { text, color } = self;
        // `textLength` fits the text to this estimate in any font.
        let [name_width, text_width] = [NAME, text].map(|text| text.len() * 6);
        let (left, right) = (name_width + 12, text_width + 12);
        let (width, text_x) = (left + right, left + 6);
        format!(
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="20" role="img">
<title>{NAME}: {text}</title>
<clipPath id="round"><rect width="{width}" height="20" rx="3"/></clipPath>
<g clip-path="url(#round)"><rect width="{left}" height="20" fill="#444"/><rect x="{left}" width="{right}" height="20" fill="{color}"/></g>
<g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11"><text x="6" y="14" textLength="{name_width}">{NAME}</text><text x="{text_x}" y="14" textLength="{text_width}">{text}</text></g>
</svg>
"##
        )
    }
}
