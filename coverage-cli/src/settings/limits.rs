//! The gate's thresholds, from flags, variables and the `[check]` table.

use std::str::FromStr;

use serde::{Deserialize, Deserializer};

use super::written;

#[derive(clap::Args, Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[command(next_help_heading = "Thresholds")]
pub struct Limits {
    /// Fail if less than this share of a kind's bytes is covered
    #[arg(long, value_name = "PERCENT", env = "RETRY_COVERAGE_FAIL_UNDER")]
    pub fail_under: Option<Percent>,
    /// Let anything new pass that allocated less than this in the whole run [default: 1KiB]
    #[arg(long, value_name = "SIZE", env = "RETRY_COVERAGE_ALLOW_TOTAL_BELOW")]
    pub allow_total_below: Option<Size>,
    /// Let a new caller pass through which less than this was allocated [default: 64KiB]
    #[arg(long, value_name = "SIZE", env = "RETRY_COVERAGE_ALLOW_CALLER_BELOW")]
    pub allow_caller_below: Option<Size>,
    /// Fail if a known site holds this many times what the baseline has [default: 3]
    #[arg(long, value_name = "FACTOR", env = "RETRY_COVERAGE_MOST_GROWTH")]
    pub most_growth: Option<Factor>,
    /// Let --most-growth pass a site that holds less than this much more [default: 2MiB]
    #[arg(long, value_name = "SIZE", env = "RETRY_COVERAGE_ALLOW_GROWTH_BELOW")]
    pub allow_growth_below: Option<Size>,
    /// Let new sites pass whose largest allocation is below this, such as 1KiB
    #[arg(long, value_name = "SIZE", env = "RETRY_COVERAGE_ALLOW_BELOW")]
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
    #[serde(deserialize_with = "written::some")]
    pub fail_on_leaks: Option<bool>,
    /// Fail on sites that abort inside a scope, unless the baseline accepts them
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    #[arg(env = "RETRY_COVERAGE_FAIL_ON_ABORTS", value_parser = clap::builder::BoolishValueParser::new())]
    #[serde(deserialize_with = "written::some")]
    pub fail_on_aborts: Option<bool>,
}

impl Limits {
    pub fn least_total(self) -> u64 {
        self.allow_total_below.map_or(1 << 10, |size| size.0)
    }

    pub fn least_of_a_caller(self) -> u64 {
        self.allow_caller_below.map_or(64 << 10, |size| size.0)
    }

    /// Whether a high-water mark has grown by both the factor and the amount.
    pub fn has_grown(self, before: u64, now: u64) -> bool {
        now > before
            && now as f64 >= before as f64 * self.most_growth.map_or(3.0, |factor| factor.0)
            && now - before >= self.allow_growth_below.map_or(2 << 20, |size| size.0)
    }

    /// Whether anything is checked that needs no baseline.
    pub fn stand_alone(self) -> bool {
        self.fail_under.is_some()
            || self.max_gap.is_some()
            || [self.fail_on_leaks, self.fail_on_aborts].contains(&Some(true))
    }

    pub fn or(self, file: Self) -> Self {
        Self {
            fail_under: self.fail_under.or(file.fail_under),
            allow_total_below: self.allow_total_below.or(file.allow_total_below),
            allow_caller_below: self.allow_caller_below.or(file.allow_caller_below),
            most_growth: self.most_growth.or(file.most_growth),
            allow_growth_below: self.allow_growth_below.or(file.allow_growth_below),
            allow_below: self.allow_below.or(file.allow_below),
            max_growth: self.max_growth.or(file.max_growth),
            max_gap: self.max_gap.or(file.max_gap),
            fail_on_leaks: self.fail_on_leaks.or(file.fail_on_leaks),
            fail_on_aborts: self.fail_on_aborts.or(file.fail_on_aborts),
        }
    }
}

/// A checked value that reads the same from a flag and from TOML.
macro_rules! checked {
    ($name:ident($type:ty), $expected:literal, $parse:expr) => {
        #[derive(Clone, Copy)]
        pub struct $name(pub $type);

        impl FromStr for $name {
            type Err = &'static str;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let parse: fn(&str) -> Option<$type> = $parse;
                parse(text.trim()).map(Self).ok_or(concat!("expected ", $expected))
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                written::value(input)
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
