//! What a flamegraph shows: its size, words and colours.

use std::io::{self, Write};

use inferno::flamegraph::color::Color;

use crate::frame_table::FrameTable;
use crate::layout::{self, Look};
use crate::text::{compact_name, function_name, grouped, tail, visible, xml};
use crate::tree::{Amount, Content, Stack, Tree};
use crate::{Caveats, Profile, Unit, Weight};

/// The bytes that frames may take, which leaves room under 2 MB for the script and headings.
const BUDGET: usize = 1_900_000;
/// The most that a frame takes besides its name and the name of a count.
const FRAME_BYTES: usize = 380;
/// With more functions than this, labels are narrow, and only the end of a name shows.
const CROWDED: usize = 200;
const MAX_DEPTH: usize = 256;
const MAX_NAME_CHARS: usize = 1000;
const MAX_TITLE_CHARS: usize = 100;
const MAX_NOUN_CHARS: usize = 40;

const GREY: Color = Color { r: 221, g: 221, b: 221 };

/// Draws `after`, compared with `before` if there is one.
pub(crate) fn write(
    profile: &Profile,
    before: Option<&Weight>,
    after: &Weight,
    caveats: &Caveats,
    out: &mut impl Write,
) -> io::Result<()> {
    let title = tail(&visible(&profile.title), MAX_TITLE_CHARS);
    let note = tail(&visible(&caveats.note), MAX_NAME_CHARS);
    let table = |name: fn(&str) -> String| {
        FrameTable::new(profile, before.into_iter().chain([after]), move |frame| {
            name(frame.function)
        })
    };
    let table = Some(table(function_name))
        .filter(|table| table.keys.len() <= CROWDED)
        .unwrap_or_else(|| table(compact_name));
    let mut names: Vec<_> = table.keys.iter().map(|name| tail(name, MAX_NAME_CHARS)).collect();
    let middle = names.len() as u32;
    names.push("[middle of a deep stack left out]".to_owned());

    let mut stacks = Vec::new();
    let mut shortened = false;
    for (index, stack) in profile.stacks.iter().enumerate() {
        let before = before.map_or(0, |before| before.values[index]).into();
        let amount = Amount { before, after: after.values[index].into() };
        if amount.width() > 0 {
            let mut functions = table.indexes(stack);
            if stack.len() > MAX_DEPTH {
                functions.splice(MAX_DEPTH / 2..=stack.len() - MAX_DEPTH / 2, [middle]);
                shortened = true;
            }
            stacks.push(Stack { functions, amount });
        }
    }
    if stacks.is_empty() {
        return write_empty(&title, &note, out);
    }

    let name = |content| match content {
        Content::All => "all",
        Content::Function(function) => names[function as usize].as_str(),
        Content::LeftOut => "[narrow frames left out]",
    };
    let words =
        Words { is_incomplete: caveats.is_incomplete, ..Words::new(after, before.is_some()) };
    let fixed_cost = FRAME_BYTES + 2 * xml(&words.quantity(0)).len();
    // A name is in the tooltip and, at most whole, in the label.
    let tree = Tree::new(stacks, BUDGET, |content| fixed_cost + 2 * xml(name(content)).len());

    let total = tree.nodes[0].amount;
    let looks = tree.nodes.iter().map(|node| Look {
        name: name(node.content),
        detail: words.detail(node.amount, total),
        color: match node.content {
            _ if before.is_some() => change_color(node.amount),
            Content::Function(function) if function != middle => name_color(name(node.content)),
            _ => GREY,
        },
    });
    let looks: Vec<_> = looks.collect();
    let subtitle = format!("{} {note}", words.subtitle(&tree, shortened));
    layout::write(title, subtitle.trim_end().to_owned(), &tree.nodes, &looks, out)
}

fn write_empty(title: &str, note: &str, out: &mut impl Write) -> io::Result<()> {
    writeln!(
        out,
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="1200" height="80" font-family="monospace" text-anchor="middle">
<rect width="100%" height="100%" fill="white"/>
<text id="title" x="50%" y="24" font-size="17">{}</text>
<text id="subtitle" x="50%" y="56" font-size="12">{}</text>
</svg>"#,
        xml(title),
        xml(format!("There is nothing to show. {note}").trim_end())
    )
}

/// Puts amounts into words.
struct Words {
    unit: Unit,
    noun: String,
    compared: bool,
    is_incomplete: bool,
}

impl Words {
    fn new(weight: &Weight, compared: bool) -> Self {
        let noun = tail(&visible(&weight.name), MAX_NOUN_CHARS).replace('(', "[").replace(')', "]");
        Self { unit: weight.unit, noun, compared, is_incomplete: false }
    }

    fn quantity(&self, value: u128) -> String {
        match self.unit {
            Unit::Bytes => format!("{} bytes", grouped(value)),
            Unit::Count => format!("{} {}", grouped(value), self.noun),
        }
    }

    fn detail(&self, amount: Amount, total: Amount) -> String {
        let Amount { before, after } = amount;
        if !self.compared {
            return format!("{}, {:.2}%", self.quantity(after), 100.0 * ratio(after, total.after));
        }
        let change = match (before, after) {
            (0, _) if self.is_incomplete => "not seen before".to_owned(),
            (_, 0) if self.is_incomplete => "not seen now".to_owned(),
            (0, _) => "new".to_owned(),
            (_, 0) => "gone".to_owned(),
            _ if before == after => "unchanged".to_owned(),
            _ if before < after => format!("+{}", grouped(after - before)),
            _ => format!("-{}", grouped(before - after)),
        };
        format!("{} → {}, {change}", grouped(before), self.quantity(after))
    }

    fn subtitle(&self, tree: &Tree, shortened: bool) -> String {
        let mut subtitle = if self.compared {
            "Red grew, blue shrank, grey is unchanged. Width: before + after.".to_owned()
        } else {
            let noun = if self.unit == Unit::Bytes && !self.noun.contains("bytes") {
                "bytes"
            } else {
                &self.noun
            };
            format!(
                "In all: {} {noun}. Click a frame to zoom.",
                grouped(tree.nodes[0].amount.after)
            )
        };
        let mut left_out = Vec::new();
        if tree.cut_stacks > 0 {
            let [cut, all] = [tree.cut_stacks, tree.stacks].map(|count| grouped(count as u128));
            let narrow = tree
                .nodes
                .iter()
                .filter(|node| node.content == Content::LeftOut)
                .map(|node| node.amount.width());
            let share = 100.0 * ratio(narrow.sum(), tree.nodes[0].amount.width());
            left_out
                .push(format!("narrow frames, {share:.1}% of the width ({cut} of {all} stacks)"));
        }
        if shortened {
            left_out.push(format!("the middle of stacks over {MAX_DEPTH} deep"));
        }
        if !left_out.is_empty() {
            subtitle += &format!(" Left out: {}.", left_out.join("; "));
        }
        subtitle
    }
}

fn ratio(part: u128, whole: u128) -> f64 {
    part as f64 / whole as f64
}

/// A warm colour, light enough for black text, that a name has in every graph.
fn name_color(name: &str) -> Color {
    let mut crc = flate2::Crc::new();
    crc.update(name.as_bytes());
    let [r, g, b, _] = crc.sum().to_le_bytes();
    Color { r: 240 + r / 16, g: 135 + g / 3, b: 60 + b / 5 }
}

/// Red or blue, strongest for a frame that is new or gone.
fn change_color(amount: Amount) -> Color {
    let Amount { before, after } = amount;
    let pale = 215 - (105.0 * ratio(before.abs_diff(after), amount.width())) as u8;
    match after.cmp(&before) {
        std::cmp::Ordering::Greater => Color { r: 255, g: pale, b: pale },
        std::cmp::Ordering::Less => Color { r: pale, g: pale + 20, b: 255 },
        std::cmp::Ordering::Equal => GREY,
    }
}
