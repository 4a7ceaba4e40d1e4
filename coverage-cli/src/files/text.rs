//! Reading text however an editor saved it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

/// UTF-8 without a byte order mark.
pub fn decoded(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

pub fn read_text(path: &Path) -> io::Result<String> {
    io::read_to_string(decoded(File::open(path)?))
}

/// Like [`read_text`], for source code, whose comments may be in any encoding.
pub fn read_source(path: &Path) -> io::Result<String> {
    source_text(File::open(path)?)
}

pub fn source_text(input: impl Read) -> io::Result<String> {
    let mut bytes = Vec::new();
    decoded(input).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
