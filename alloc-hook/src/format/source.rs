//! The `detail` of a `source` row: which version of a file a run was recorded from.

/// `1a2b3c4d src/lib.rs`
pub fn describe(path: &str, content: &[u8]) -> String {
    let mut checksum = flate2::Crc::new();
    checksum.update(content);
    format!("{:08x} {path}", checksum.sum())
}

pub fn path_of(detail: &str) -> Option<&str> {
    Some(detail.split_once(' ')?.1)
}
