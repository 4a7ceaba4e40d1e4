//! An `[[allocator]]` table.

use retry_coverage::Kind;
use retry_coverage::format::pools::{Pool, Signature};
use serde::Deserialize;

#[derive(Deserialize)]
#[serde(try_from = "Written")]
pub struct Allocator(pub Pool);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    kind: String,
    allocate: String,
    free: String,
}

impl TryFrom<Written> for Allocator {
    type Error = String;

    fn try_from(Written { kind, allocate, free }: Written) -> Result<Self, String> {
        let is_it = |it: &Kind| it.to_string().eq_ignore_ascii_case(kind.trim());
        let known = [Kind::Host, Kind::Device].into_iter().find(is_it);
        Ok(Self(Pool {
            kind: known
                .ok_or_else(|| format!("kind {kind:?} is neither \"HOST\" nor \"DEVICE\""))?,
            allocate: Signature::parse(&allocate, "size")?,
            free: Signature::parse(&free, "block")?,
        }))
    }
}
