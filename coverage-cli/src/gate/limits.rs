//! The gate's thresholds, from flags, variables and the `[check]` table.

use std::str::FromStr;

use serde::Deserialize;

#[derive(clap::Args, Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[command(next_help_heading = "Thresholds")]
pub struct Limits {
    /// Fail if less than this share of a kind's bytes is covered
    #[arg(long, value_name = "PERCENT", env = "RETRY_COVERAGE_FAIL_UNDER")]
    pub fail_under: Option<Percent>,
    /// Let new sites pass whose largest allocation is below this, such as 1KiB
    #[arg(long, alias = "min-size", value_name = "SIZE", env = "RETRY_COVERAGE_ALLOW_BELOW")]
    pub allow_below: Option<Size>,
    /// Fail if a known site's largest allocation is over this many times the baseline's
    #[arg(long, value_name = "FACTOR", env = "RETRY_COVERAGE_MAX_GROWTH")]
    pub max_growth: Option<Factor>,
    /// Fail if live bytes were ever further above reserved bytes than this
    #[arg(long, value_name = "SIZE", env = "RETRY_COVERAGE_MAX_GAP")]
    pub max_gap: Option<Size>,
    /// Fail on leaked sites that the baseline does not accept
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(env = "RETRY_COVERAGE_FAIL_ON_LEAKS", value_parser = clap::builder::BoolishValueParser::new())]
    pub fail_on_leaks: Option<bool>,
}

impl Limits {
    pub fn or(self, file: Self) -> Self {
        Self {
            fail_under: self.fail_under.or(file.fail_under),
            allow_below: self.allow_below.or(file.allow_below),
            max_growth: self.max_growth.or(file.max_growth),
            max_gap: self.max_gap.or(file.max_gap),
            fail_on_leaks: self.fail_on_leaks.or(file.fail_on_leaks),
        }
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number or a string")]
enum Written {
    Number(f64),
    Text(String),
}

/// A checked value that reads the same from a flag and from TOML.
macro_rules! checked {
    ($name:ident($type:ty), $expected:literal, $parse:expr) => {
        #[derive(Clone, Copy, Deserialize)]
        #[serde(try_from = "Written")]
        pub struct $name(pub $type);

        impl FromStr for $name {
            type Err = &'static str;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let parse: fn(&str) -> Option<$type> = $parse;
                parse(text.trim()).map(Self).ok_or(concat!("expected ", $expected))
            }
        }

        impl TryFrom<Written> for $name {
            type Error = &'static str;

            fn try_from(written: Written) -> Result<Self, Self::Error> {
                match written {
                    Written::Number(number) => number.to_string().parse(),
                    Written::Text(text) => text.parse(),
                }
            }
        }
    };
}

checked!(Percent(f64), "a number from 0 to 100", |text| {
    text.trim_end_matches('%').parse().ok().filter(|percent| (0.0..=100.0).contains(percent))
});
checked!(Factor(f64), "a number of at least 1", |text| text
    .parse()
    .ok()
    .filter(|&factor| factor >= 1.0));
checked!(Size(u64), "a size such as 512 or 1KiB", |text| parse_size::parse_size(text).ok());
