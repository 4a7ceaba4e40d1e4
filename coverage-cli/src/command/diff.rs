//! `diff`: what changed between two runs.

use std::path::{Path, PathBuf};

use anyhow::Result;
use retry_coverage::data::KINDS;
use retry_coverage::data::text::visible;

use crate::analysis::site::Site;
use crate::analysis::{Analysis, Options, Sort};
use crate::console::{self, BAD, BOLD, DIM};
use crate::exit::Exit;
use crate::gate::baseline::Accepted;
use crate::gate::limits::Factor;
use crate::gate::matching;
use crate::settings::Settings;
use crate::view::{flamegraphs, words};
use crate::{files, input};

/// List new, fixed and grown sites, and draw a differential flamegraph
#[derive(clap::Args)]
#[command(after_help = "Example:\n  retry-coverage diff main.csv branch.csv")]
pub struct Args {
    /// The earlier run's CSV
    old: PathBuf,
    /// The later run's CSV
    new: PathBuf,
    /// The folder for the flamegraphs
    #[arg(short, long, value_name = "DIR", default_value = "retry-coverage-diff")]
    output: PathBuf,
    /// A site has grown if its bytes, bytes held or largest allocation rose by more than this factor
    #[arg(long, value_name = "FACTOR", default_value = "1.1")]
    growth: Factor,
    #[command(flatten)]
    options: Options,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<Exit> {
        let (old, new) = (
            input::load(std::slice::from_ref(&self.old))?,
            input::load(std::slice::from_ref(&self.new))?,
        );
        let (old, new) = (
            Analysis::new(&old, &self.options, settings)?,
            Analysis::new(&new, &self.options, settings)?,
        );
        console::print(&changes(&old, &new, self.growth))?;
        draw(&old, &new, &self.output)?;
        console::print(&format!(
            "Differential flamegraphs are in {}\n",
            visible(&self.output.to_string_lossy())
        ))?;
        // A site that is missing from incomplete data would pass for fixed, or for new.
        Ok(if old.health.is_complete() && new.health.is_complete() {
            Exit::Fine
        } else {
            Exit::BadData
        })
    }
}

fn changes(old: &Analysis<'_>, new: &Analysis<'_>, Factor(factor): Factor) -> String {
    let earlier: Vec<Accepted> = old.sites.iter().map(Accepted::from).collect();
    let entries = matching::entries_for(&new.sites.iter().collect::<Vec<_>>(), &earlier);
    let line = |site: &Site<'_>, detail: String| {
        format!("  {:<6} {}  {DIM}{}{DIM:#}  {detail}\n", site.kind, site.function, site.place())
    };
    let whole = |site: &Site<'_>| {
        line(
            site,
            site.numbers
                .bytes
                .map_or_else(|| words::counted(site.numbers.count, "allocation"), words::size),
        )
    };
    let (mut added, mut grown, mut seen) = (Vec::new(), Vec::new(), vec![false; earlier.len()]);
    for (site, entry) in new.sites.iter().zip(entries) {
        let Some(index) = entry else {
            added.push(whole(site));
            continue;
        };
        seen[index] = true;
        let sorts = if site.numbers.bytes.is_some() {
            &[Sort::Bytes, Sort::Largest, Sort::Held][..]
        } else {
            &[Sort::Count]
        };
        let growth = sorts.iter().find_map(|&sort| {
            let (before, after) =
                sort.weight(&old.sites[index].numbers).zip(sort.weight(&site.numbers))?;
            let show = |weight: u64| {
                if sort == Sort::Count { weight.to_string() } else { words::size(weight) }
            };
            // A site holds nothing at a peak that falls elsewhere, so rising from that is no growth.
            (after as f64 > before as f64 * factor && before > 0)
                .then(|| format!("{}: {} → {}", sort.title(), show(before), show(after)))
        });
        grown.extend(growth.map(|detail| line(site, detail)));
    }
    let fixed =
        old.sites.iter().zip(seen).filter(|(_, seen)| !seen).map(|(site, _)| whole(site)).collect();

    let mut text = String::new();
    if !old.health.is_complete() || !new.health.is_complete() {
        text += &format!(
            "{BAD}INCOMPLETE{BAD:#}: data is missing, so these lists may be wrong. The warnings say why.\n\n"
        );
    }
    for kind in KINDS
        .into_iter()
        .filter(|&kind| !old.totals(kind).is_empty() || !new.totals(kind).is_empty())
    {
        text += &format!(
            "{kind}: {} → {}\n",
            words::headline(&old.totals(kind)),
            words::headline(&new.totals(kind))
        );
    }
    for (heading, lines) in
        [("New", added), ("Grown", grown), ("Fixed, or no longer reached", fixed)]
    {
        text += &format!("\n{BOLD}{heading}{BOLD:#} ({})\n{}", lines.len(), lines.concat());
    }
    text + "\n"
}

fn draw(old: &Analysis<'_>, new: &Analysis<'_>, folder: &Path) -> Result<()> {
    files::make_folder(folder)?;
    KINDS.into_iter().try_for_each(|kind| {
        let ((mut both, before), (later, after)) =
            (flamegraphs::profile(old, kind), flamegraphs::profile(new, kind));
        let shift = both.frames.len() as u32;
        both.frames.extend(later.frames);
        both.stacks.extend(
            later.stacks.iter().map(|stack| stack.iter().map(|frame| frame + shift).collect()),
        );
        both.title = format!("Change in uncovered {kind} allocations");
        let mut sorts = flamegraphs::known_weights(&before);
        sorts.retain(|sort| flamegraphs::known_weights(&after).contains(sort));
        let sort = new.sort.filter(|sort| sorts.contains(sort)).unwrap_or(sorts[0]);
        let all = [before.as_slice(), &after].concat();
        let (mut earlier, mut later) =
            (flamegraphs::weight(sort, &all), flamegraphs::weight(sort, &all));
        earlier.values[before.len()..].fill(0);
        later.values[..before.len()].fill(0);
        files::write(&folder.join(format!("diff_{kind}.svg")), |out| {
            both.write_differential_svg(&earlier, &later, out)
        })
    })
}
