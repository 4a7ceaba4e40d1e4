//! `growth`: project each site's memory to a larger input.

use std::path::PathBuf;
use std::slice;

use anyhow::Result;
use retry_coverage::format::text::visible;

use crate::analysis::growth::{Growth, SizedRun};
use crate::analysis::{Analysis, Options};
use crate::exit::Exit;
use crate::settings::{Settings, Size};
use crate::view::growth as view;
use crate::view::listing::TOP;
use crate::words::counted;
use crate::{console, files, load};

/// Fit how each site grows over runs of one workload, and project it to a larger size
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  retry-coverage growth small.csv large.csv --sizes 20000,80000 --at 100M
  retry-coverage growth a.csv b.csv c.csv --sizes 10k,30k,90k --at 1e9 --max-projected 1GiB")]
pub struct Args {
    /// One CSV for each run. Three or more separate a site's constant part from its growing one
    #[arg(required = true, num_args = 2.., value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The size of each run's input, in the order of the files and in any unit, such as rows
    #[arg(long, required = true, value_name = "N,N", value_delimiter = ',', value_parser = size)]
    sizes: Vec<u64>,
    /// The size to project to, in the same unit
    #[arg(long, value_name = "N", value_parser = size)]
    at: u64,
    /// Fail if a site would hold more than this, such as 1GiB, and exit 4 if one might
    #[arg(long, value_name = "SIZE", env = "RETRY_COVERAGE_MAX_PROJECTED")]
    max_projected: Option<Size>,
    /// How to print the sites
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
    /// How many sites to print as text
    #[arg(long, value_name = "N", default_value_t = TOP)]
    top: usize,
    /// The folder for the page
    #[arg(short, long, value_name = "DIR", default_value = "retry-coverage-growth")]
    output: PathBuf,
    #[command(flatten)]
    options: Options,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

fn size(text: &str) -> Result<u64, &'static str> {
    let size = parse_size::parse_size(text.trim()).ok().filter(|&size| size > 0);
    size.ok_or("expected a whole number above 0, such as 20000, 20k or 2e6")
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<Exit> {
        let inputs = self.in_order_of_size()?;
        let load = |(_, file): &(u64, &PathBuf)| load::load(slice::from_ref(file)).map(Into::into);
        let mut data = inputs.iter().map(load).collect::<Result<Vec<_>>>()?;
        self.options.cover(&mut data, settings)?;
        let analyse = |(&(size, _), data)| {
            Ok(SizedRun { size, analysis: Analysis::new(data, &self.options, settings)? })
        };
        let runs = inputs.iter().zip(&data).map(analyse).collect::<Result<Vec<_>>>()?;
        let (growth, limit) = (Growth::of(&runs, self.at), self.max_projected.map(|size| size.0));

        console::print(&match self.format {
            Format::Text => view::terminal(&growth, self.top, limit),
            Format::Json => view::json(&growth)?,
        })?;
        let page = self.output.join("index.html");
        files::check_page_is_ours(&page, view::MARK)?;
        files::make_folder(&self.output)?;
        files::write_text(&page, &view::page(&growth)?)?;
        console::note(format_args!("open {} for the plot", visible(&page.to_string_lossy())));
        if !growth.problems.is_empty() {
            return Err(Exit::BadData.because(format!(
                "the projections may be too low:\n{}",
                growth.problems.join("\n")
            )));
        }
        view::judge(&growth, limit).and(Ok(Exit::Fine))
    }

    fn in_order_of_size(&self) -> Result<Vec<(u64, &PathBuf)>> {
        if self.sizes.len() != self.files.len() {
            return Err(Exit::Usage.because(format!(
                "--sizes gives {} for {}; give one for each file, with no thousands separators",
                counted(self.sizes.len() as u64, "size"),
                counted(self.files.len() as u64, "file")
            )));
        }
        let mut inputs = Vec::from_iter(self.sizes.iter().copied().zip(&self.files));
        inputs.sort();
        if let Some(pair) = inputs.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(Exit::Usage.because(format!(
                "--sizes has {} twice; `merge` the runs of one size into one file",
                pair[0].0
            )));
        }
        let mut seen = foldhash::HashSet::default();
        if let Some(file) =
            self.files.iter().find(|file| file.canonicalize().is_ok_and(|file| !seen.insert(file)))
        {
            return Err(Exit::Usage.because(format!(
                "{} is named twice, which would make every site look constant; record each size to a file of its own",
                file.display()
            )));
        }
        if inputs[inputs.len() - 1].0 / inputs[0].0 < 2 {
            console::warn(
                "the sizes differ less than twofold, so a buffer that doubles can look constant; record a larger run",
            );
        }
        Ok(inputs)
    }
}
