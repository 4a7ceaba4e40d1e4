//! An `[[allocator]]` table.

use retry_coverage::Kind;
use retry_coverage::format::pools::Signature;
use serde::Deserialize;

const ALLOCATE: &str = "write `size` once, and if they apply, `block` for one that is resized, `*block` for where the new one goes, and `pool`";
const FREE: &str = "write `block` once, or `pool` if all of its blocks go";

#[derive(Deserialize)]
#[serde(try_from = "Written")]
pub struct Allocator(pub Vec<Signature>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    kind: String,
    allocate: Calls,
    free: Calls,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a call in quotes, or a list of them")]
enum Calls {
    One(String),
    Many(Vec<String>),
}

impl Calls {
    fn parse(self, kind: Kind, has_size: bool) -> Result<Vec<Signature>, String> {
        let texts = match self {
            Self::Many(texts) if !texts.is_empty() => texts,
            Self::Many(_) => return Err("`allocate` and `free` each need a call".into()),
            Self::One(text) => vec![text],
        };
        let (example, advice) = if has_size { ("size", ALLOCATE) } else { ("block", FREE) };
        let parse = |text: &String| {
            let signature = Signature::parse(kind, text);
            signature.filter(|it| it.shape.size.is_some() == has_size).ok_or_else(|| {
                format!(
                    "{text:?} is not a call such as \"Pool::method(_, {example})\"; among the first 6 arguments, {advice}. Write `_` for each other one, `this` included, and no template arguments"
                )
            })
        };
        texts.iter().map(parse).collect()
    }
}

impl TryFrom<Written> for Allocator {
    type Error = String;

    fn try_from(Written { kind, allocate, free }: Written) -> Result<Self, String> {
        let is_it = |it: &Kind| it.to_string().eq_ignore_ascii_case(kind.trim());
        let known = [Kind::Host, Kind::Device].into_iter().find(is_it);
        let kind =
            known.ok_or_else(|| format!("kind {kind:?} is neither \"HOST\" nor \"DEVICE\""))?;
        let (allocate, free) = (allocate.parse(kind, true)?, free.parse(kind, false)?);
        let names_pool = |calls: &[Signature]| calls.iter().any(|it| it.shape.group.is_some());
        if names_pool(&free) && !names_pool(&allocate) {
            return Err(
                "`free` names a `pool` that no block is in; name it in `allocate` too".into()
            );
        }
        Ok(Self([allocate, free].concat()))
    }
}
