//! Single values of TOML, which people write with quotes or without, and in any letter case.

use std::fmt::Display;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, de};

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a number, a string, true or false")]
enum Written {
    Flag(bool),
    Integer(i64),
    Number(f64),
    Text(String),
}

pub fn value<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(input: D) -> Result<T, D::Error> {
    let text = match Written::deserialize(input)? {
        Written::Flag(flag) => flag.to_string(),
        Written::Integer(number) => number.to_string(),
        Written::Number(number) => number.to_string(),
        Written::Text(text) => text.trim().to_lowercase(),
    };
    text.parse().map_err(de::Error::custom)
}

pub fn some<'de, D: Deserializer<'de>, T: FromStr<Err: Display>>(
    input: D,
) -> Result<Option<T>, D::Error> {
    value(input).map(Some)
}
