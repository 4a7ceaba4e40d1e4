//! Has inferno lay out a tree and add its zoom and search.
//!
//! inferno parses names out of joined text and words the tooltips itself. So it is given an id for
//! each node, and the real text replaces the ids in what it returns.

use std::io::{self, Write};

use inferno::flamegraph::color::{BackgroundColor, Color, PaletteMap};
use inferno::flamegraph::{Direction, Options, from_lines};
use quick_xml::events::{BytesText, Event};
use quick_xml::{Reader, Writer};

use crate::text::{tail, xml};
use crate::tree::Node;

/// How many characters fit across the image before its script fits it to the window.
const COLUMNS: f64 = 163.0;
/// How many frames fit down a laptop's screen.
const SCREEN_DEPTH: usize = 40;
/// The script computes with doubles, so widths are scaled to this many bits.
const WIDTH_BITS: u32 = 48;

/// inferno's search is nearly invisible, takes a case-sensitive pattern, and keeps the share that it
/// matched when the zoom changes. This one takes text, and says so if there is no match.
const SEARCH: &str = r"var term, plain = { search: search, zoom: zoom, unzoom: unzoom };
search = function (text) {
  term = text;
  reset_search();
  searching = 0;
  plain.search(new RegExp(text.replace(/[^\w\s]/g, function (sign) { return '\\' + sign }), 'i'));
  var params = get_params();
  params.s = text;
  history.replaceState(null, null, parse_params(params));
  if (searching) return;
  searching = 1;
  searchbtn.firstChild.nodeValue = 'Reset Search';
  matchedtxt.classList.remove('hide');
  matchedtxt.firstChild.nodeValue = 'No match';
};
var ask = search_prompt;
search_prompt = function () {
  if (searching) return ask();
  var text = prompt('Find the frames whose names contain:', '');
  if (text) search(text);
};
['zoom', 'unzoom'].forEach(function (name) {
  window[name] = function (frame) { plain[name](frame); if (searching) search(term) };
});
addEventListener('load', function () {
  document.getElementById('search').setAttribute('style', 'opacity:1;fill:#0645ad;font-weight:bold;text-decoration:underline');
});";

/// How a node is drawn.
pub(crate) struct Look<'a> {
    pub name: &'a str,
    /// Follows the name in the tooltip. The script finds the name only if this holds no `(`.
    pub detail: String,
    pub color: Color,
}

pub(crate) fn write(
    title: String,
    subtitle: String,
    nodes: &[Node],
    looks: &[Look],
    out: &mut impl Write,
) -> io::Result<()> {
    // Siblings are drawn in the order of their ids.
    let mut node_of_rank: Vec<usize> = (0..nodes.len()).collect();
    node_of_rank.sort_by_key(|&node| nodes[node].content);
    let mut ids = vec![String::new(); nodes.len()];
    for (rank, &node) in node_of_rank.iter().enumerate().skip(1) {
        ids[node] = format!("{rank:05}");
    }
    let mut palette = PaletteMap::default();
    for (id, look) in ids.iter().zip(looks) {
        palette.insert(id, look.color);
    }

    let mut options = Options::default();
    options.title = title;
    options.subtitle = Some(subtitle);
    options.palette_map = Some(&mut palette);
    options.bgcolors = Some(BackgroundColor::Flat(Color { r: 255, g: 255, b: 255 }));
    options.min_width = 0.0;
    if nodes.iter().any(|node| node.depth > SCREEN_DEPTH) {
        options.direction = Direction::Inverted;
    }
    let mut svg = Vec::new();
    from_lines(&mut options, folded_ids(nodes, &ids).iter().map(String::as_str), &mut svg)?;

    let words_of = |tooltip: &str| {
        let node = match tooltip.split_once(' ')?.0 {
            "all" => 0,
            id => *node_of_rank.get(id.parse::<usize>().ok()?)?,
        };
        let share = nodes[node].amount.width() as f64 / nodes[0].amount.width() as f64;
        let Look { name, detail, .. } = &looks[node];
        Some((format!("{name} ({detail})"), tail(name, (share * COLUMNS) as usize)))
    };
    reword(&svg, words_of, out)
}

/// Copies the SVG. `words_of` is given each frame's tooltip, and gives its new tooltip and label.
fn reword(
    svg: &[u8],
    words_of: impl Fn(&str) -> Option<(String, String)>,
    out: &mut impl Write,
) -> io::Result<()> {
    let (mut reader, mut writer) = (Reader::from_reader(svg), Writer::new(out));
    let mut next_label = None;
    loop {
        let event = reader.read_event().map_err(io::Error::other)?;
        let (element, text) = match &event {
            Event::Eof => return Ok(()),
            Event::End(element) if element.name().as_ref() == b"script" => {
                writer.write_event(Event::Text(BytesText::from_escaped(SEARCH)))?;
                writer.write_event(event)?;
                continue;
            }
            Event::Start(element) if element.name().as_ref() == b"title" => {
                let old = reader.read_text(element.name()).map_err(io::Error::other)?;
                let (tooltip, label) = words_of(&String::from_utf8_lossy(&old))
                    .ok_or_else(|| io::Error::other("inferno drew an unknown frame"))?;
                next_label = Some(label);
                (element, tooltip)
            }
            Event::Start(element) if element.name().as_ref() == b"text" && next_label.is_some() => {
                reader.read_to_end(element.name()).map_err(io::Error::other)?;
                (element, next_label.take().unwrap_or_default())
            }
            _ => {
                writer.write_event(event)?;
                continue;
            }
        };
        writer.write_event(Event::Start(element.borrow()))?;
        writer.write_event(Event::Text(BytesText::from_escaped(xml(&text))))?;
        writer.write_event(Event::End(element.to_end()))?;
    }
}

/// A folded line for each node that has a width of its own, beyond that of its callees.
fn folded_ids(nodes: &[Node], ids: &[String]) -> Vec<String> {
    let mut own: Vec<u128> = nodes.iter().map(|node| node.amount.width()).collect();
    let shift = own[0].ilog2().saturating_sub(WIDTH_BITS);
    let mut paths = vec![String::new()];
    for (node, id) in nodes.iter().zip(ids).skip(1) {
        own[node.parent] -= node.amount.width();
        paths.push(match node.parent {
            0 => id.clone(),
            parent => format!("{};{id}", paths[parent]),
        });
    }
    let lines = paths.iter().zip(own).filter(|&(_, width)| width > 0);
    lines.map(|(path, width)| format!("{path} {}", (width >> shift).max(1))).collect()
}
