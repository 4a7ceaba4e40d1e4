//! The range holds the truth, and is narrow enough to be of use.

use super::*;

const SHAPES: [&str; 8] = [
    "constant",
    "capped",
    "linear",
    "blocks",
    "doubling",
    "n log n",
    "quadratic",
    "linear and quadratic",
];

/// Draws a site of one shape. `first` is the smallest size that is run.
fn site(
    shape: &'static str,
    first: f64,
    random: &mut fastrand::Rng,
) -> impl Fn(f64) -> Point + use<> {
    let (unit, offset) = (random.u32(8..200) as f64, random.f64() * random.f64() * 2.0);
    let (cap, bend) = (first * (0.3 + 1.7 * random.f64()), first * (1.0 + 30.0 * random.f64()));
    let chunk = (unit * first / (3.0 + 30.0 * random.f64())).round();
    move |size| {
        let whole = |bytes: f64| (bytes, bytes, bytes, 1.0);
        let (high_water, block, mean_block, count) = match shape {
            "constant" => whole(unit * first),
            "capped" => whole(unit * size.min(cap)),
            "linear" => whole(unit * (size + offset * first)),
            "blocks" => {
                ((unit * size / chunk).ceil() * chunk, chunk, chunk, (unit * size / chunk).ceil())
            }
            "doubling" => {
                let (steps, capacity) = (size.log2().ceil(), unit * size.log2().ceil().exp2());
                (capacity, capacity, capacity / steps, steps)
            }
            "n log n" => whole(unit * size * size.log2()),
            "quadratic" => whole(unit * size * size / first),
            _ => whole(unit * size * (1.0 + size / bend)),
        };
        Point {
            size,
            high_water: high_water.round(),
            block: block.round(),
            mean_block,
            count: count as u64,
        }
    }
}

/// Three or four runs, up to 3% of noise in two draws of three, and a target 5 to 200 times the largest.
#[test]
fn the_range_holds_the_truth_in_95_of_100_draws_and_is_narrow() {
    let (mut random, mut all) = (fastrand::Rng::with_seed(27), Vec::new());
    for shape in SHAPES {
        let draws = Vec::from_iter((0..1000).map(|_| {
            let (first, step) =
                (random.u32(10_000..100_000) as f64, [2.0, 2.5, 3.0, 4.0_f64][random.usize(..4)]);
            let (site, noise) =
                (site(shape, first, &mut random), [0.0, 0.01, 0.03][random.usize(..3)]);
            let sizes =
                Vec::from_iter((0..random.i32(3..=4)).map(|run| (first * step.powi(run)).round()));
            let at = (sizes[sizes.len() - 1] * 5.0 * 40.0_f64.powf(random.f64())).round();
            let run = |size| {
                let point: Point = site(size);
                Point {
                    high_water: (point.high_water * (1.0 + noise * (2.0 * random.f64() - 1.0)))
                        .round(),
                    ..point
                }
            };
            let (range, truth) =
                (Fit::of(sizes.into_iter().map(run).collect()).at(at), site(at).high_water);
            (range.low <= truth * 1.001 && truth <= range.high * 1.001, range.high / range.low)
        }));
        report(shape, draws.clone());
        all.extend(draws);
    }
    let (held, median_width, told) = report("all", all);
    assert!(held >= 0.95 && median_width <= 1.5 && told >= 0.7, "{held} {median_width} {told}");
}

/// The share of ranges that hold the truth, their median width, and the share that has an estimate.
fn report(name: &str, mut draws: Vec<(bool, f64)>) -> (f64, f64, f64) {
    draws.sort_by(|a, b| a.1.total_cmp(&b.1));
    let share = |is_so: fn(&&(bool, f64)) -> bool| {
        draws.iter().filter(is_so).count() as f64 / draws.len() as f64
    };
    let (held, width, told) =
        (share(|it| it.0), draws[draws.len() / 2].1, share(|it| it.1 <= WIDEST));
    println!(
        "{name}: {:.1}% held, median width {width:.2} times, {:.0}% with an estimate",
        held * 100.0,
        told * 100.0
    );
    (held, width, told)
}

fn at(runs: &[(f64, f64)], block: f64, size: f64) -> Range {
    let point = |&(size, high_water): &(f64, f64)| Point {
        size,
        high_water,
        block: block.min(high_water),
        mean_block: 64.0,
        count: size as u64,
    };
    Fit::of(runs.iter().map(point).collect()).at(size)
}

#[test]
fn a_step_in_a_small_site_gives_no_estimate_and_no_absurd_end() {
    for steps in [[192.0, 768.0, 3072.0], [255.0, 255.0, 3841.0]] {
        let runs = [(2e4, steps[0]), (4e4, steps[1]), (8e4, steps[2])];
        assert_eq!(at(&runs, 1e9, 2e6).best(), None);
        assert_eq!(at(&runs, 1e9, 1e9).high, f64::INFINITY);
    }
}

#[test]
fn a_target_among_the_runs_lies_between_its_neighbours() {
    let runs = [(10.0, 100.0), (20.0, 900.0), (40.0, 1000.0)];
    assert_eq!(at(&runs, 8.0, 15.0), Range { low: 100.0, high: 900.0 });
    assert_eq!(at(&runs, 8.0, 40.0), Range { low: 1000.0, high: 1000.0 });
}
