//! The SVGs, through an XML parser.

use retry_coverage_flamegraph::{Frame, Profile, Weight};
use roxmltree::{Document, ParsingOptions};

use crate::{AWKWARD, bytes, count, profile, text};

struct Graph {
    subtitle: String,
    frames: Vec<Drawn>,
}

struct Drawn {
    tooltip: String,
    label: String,
    fill: String,
    percent: f64,
}

impl Graph {
    fn of(profile: &Profile, weight: &Weight) -> Self {
        Self::parse(&text(|out| profile.write_svg(weight, out)))
    }

    fn parse(svg: &str) -> Self {
        assert!(svg.len() < 2_000_000, "{} bytes", svg.len());
        let options = ParsingOptions { allow_dtd: true, ..ParsingOptions::default() };
        let document = Document::parse_with_options(svg, options).unwrap();
        let subtitle = document.descendants().find(|node| node.attribute("id") == Some("subtitle"));
        let frames = document.descendants().filter(|node| node.has_tag_name("g")).map(|group| {
            let [title, rect, label] = group.children().collect::<Vec<_>>().try_into().unwrap();
            Drawn {
                tooltip: title.text().unwrap().into(),
                label: label.text().unwrap_or_default().into(),
                fill: rect.attribute("fill").unwrap().into(),
                percent: rect.attribute("width").unwrap().trim_end_matches('%').parse().unwrap(),
            }
        });
        Self { subtitle: subtitle.unwrap().text().unwrap().into(), frames: frames.collect() }
    }

    fn frame(&self, tooltip: &str) -> &Drawn {
        let found = self.frames.iter().find(|frame| frame.tooltip == tooltip);
        found.unwrap_or_else(|| panic!("no frame says {tooltip}"))
    }
}

#[test]
fn lines_of_one_function_are_one_frame() {
    let mut profile = profile(&[&["main", "a"], &["main"], &["main", "a"], &["main", "zero"]]);
    profile.frames[0].line = Some(99);
    let graph = Graph::of(&profile, &count(&[1000, 1000, 2000, 0]));
    assert_eq!(graph.frames.len(), 3);
    assert_eq!(graph.frame("main (4,000 calls, 100.00%)").percent, 100.0);
    assert_eq!(graph.frame("a (3,000 calls, 75.00%)").percent, 75.0);
    assert_eq!(graph.subtitle, "In all: 4,000 calls. Click a frame to zoom.");
}

#[test]
fn any_name_is_one_frame_and_stays_text() {
    let escaped = ("\x1b[0m\0\n\u{ffff}", r"\u{1b}[0m\u{0}\n\u{ffff}");
    for (name, shown) in AWKWARD.map(|name| (name, name)).into_iter().chain([escaped]) {
        let graph = Graph::of(&profile(&[&[name]]), &bytes(&[5]));
        assert_eq!(graph.frames.len(), 2);
        assert_eq!(graph.frame(&format!("{shown} (5 bytes, 100.00%)")).label, shown);
    }
}

#[test]
fn a_narrow_frame_shows_the_end_of_its_name() {
    let graph =
        Graph::of(&profile(&[&["engine::operators::sort::merge"], &["b"]]), &bytes(&[1, 9]));
    let frame = graph.frame("engine::operators::sort::merge (1 bytes, 10.00%)");
    assert_eq!(frame.label, "..s::sort::merge");
}

#[test]
fn the_order_of_stacks_does_not_change_the_image() {
    let draw = |stacks: &[&[&str]]| text(|out| profile(stacks).write_svg(&bytes(&[1, 1]), out));
    assert_eq!(draw(&[&["m", "a"], &["m", "b"]]), draw(&[&["m", "b"], &["m", "a"]]));
}

#[test]
fn no_weight_is_a_valid_image_that_says_so() {
    for graph in
        [Graph::of(&profile(&[]), &bytes(&[])), Graph::of(&profile(&[&["a"]]), &bytes(&[0]))]
    {
        assert!(graph.subtitle.contains("nothing to show"));
    }
}

#[test]
fn huge_values_keep_their_proportions_and_tiny_ones_are_drawn() {
    let graph = Graph::of(&profile(&[&["a"], &["b"], &["c"]]), &bytes(&[u64::MAX, u64::MAX, 1]));
    assert_eq!(graph.frame("a (18,446,744,073,709,551,615 bytes, 50.00%)").percent, 50.0);
    assert!(graph.frame("c (1 bytes, 0.00%)").percent < 0.01);
}

#[test]
fn a_differential_shows_what_is_gone_new_and_changed() {
    let profile = profile(&[&["m", "a"], &["m", "b"], &["m", "c"], &["m", "d"]]);
    let (before, after) = (bytes(&[40, 0, 10, 15]), bytes(&[0, 20, 10, 5]));
    let graph = Graph::parse(&text(|out| profile.write_differential_svg(&before, &after, out)));
    assert!(graph.subtitle.starts_with("Red grew, blue shrank"));
    let gone = graph.frame("a (40 → 0 bytes, gone)");
    assert_eq!((gone.percent, gone.fill.as_str()), (40.0, "rgb(110,130,255)"));
    assert_eq!(graph.frame("b (0 → 20 bytes, new)").fill, "rgb(255,110,110)");
    assert_eq!(graph.frame("c (10 → 10 bytes, unchanged)").fill, "rgb(221,221,221)");
    assert_eq!(graph.frame("m (65 → 35 bytes, -30)").percent, 100.0);
}

#[test]
fn a_very_deep_stack_keeps_its_root_and_its_leaf() {
    let stack = [vec!["root"], vec!["recurse"; 50_000], vec!["leaf"]].concat();
    let graph = Graph::of(&profile(&[&stack]), &bytes(&[2]));
    assert_eq!(graph.frames.len(), 1 + 256);
    assert_eq!(graph.frame("root (2 bytes, 100.00%)").label, "root");
    assert_eq!(graph.frame("leaf (2 bytes, 100.00%)").label, "leaf");
    assert!(graph.subtitle.contains("the middle of stacks over 256 deep"));
}

#[test]
fn large_profiles_stay_under_two_megabytes_and_keep_the_widest_stack() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (stacks, padding, value) in [(33_000, 9, 1), (2_000, 0, u64::MAX), (200, 3_000, 1)] {
        let names: Vec<_> = (0..50).map(|n| format!("{}f{n}", "&".repeat(padding))).collect();
        let mut profile = profile(&[&["widest"]]);
        profile.frames.extend(names.iter().map(|function| Frame {
            function,
            file: None,
            line: None,
        }));
        profile.stacks.extend((0..stacks).map(|_| (0..100).map(|_| rng.u32(1..=50)).collect()));
        let mut weight = bytes(&vec![value / 2 + 1; stacks + 1]);
        weight.values[0] = value.saturating_mul(1000);
        for svg in [
            text(|out| profile.write_svg(&weight, out)),
            text(|out| profile.write_differential_svg(&weight, &weight, out)),
        ] {
            let graph = Graph::parse(&svg);
            assert!(graph.subtitle.contains("Left out: narrow frames,"));
            for name in ["widest (", "[narrow frames left out] ("] {
                assert!(graph.frames.iter().any(|frame| frame.tooltip.starts_with(name)), "{name}");
            }
        }
    }
}
