//! The names by which a run's frames are grouped.

use foldhash::HashMap;
use retry_coverage::format::frame::Frame;
pub use retry_coverage::format::function::canonical;

use crate::impl_name::{has_arguments, with_arguments};
use crate::model::Run;

/// Each frame's canonical name, which is what a glob is matched against.
pub fn of_frames(frames: &[Frame<'_>], run: &Run) -> Vec<String> {
    under_headers(frames, &headers(frames, run))
}

/// The same with the arguments of each function's `impl`, which make a site's name.
pub fn of_sites(frames: &[Frame<'_>], run: &Run) -> Vec<String> {
    let headers = headers(frames, run);
    let names = under_headers(frames, &headers).into_iter().zip(headers);
    let named = |(name, header): (String, Option<&str>)| {
        header.filter(|it| has_arguments(it)).map_or(name.clone(), |it| with_arguments(&name, it))
    };
    names.map(named).collect()
}

/// The header of the `impl` that each frame is written in, where that was recorded.
fn headers<'a>(frames: &[Frame<'_>], run: &'a Run) -> Vec<Option<&'a str>> {
    let (mut headers, mut by_symbol) = (vec![None; frames.len()], HashMap::default());
    for block in &run.impls {
        for id in &block.frames {
            let Frame { function, file, .. } = frames[id.index()];
            headers[id.index()] = Some(&*block.header);
            let known = by_symbol.entry((function, file)).or_insert(Some(&*block.header));
            known.take_if(|known| *known != &*block.header || !function.contains("::"));
        }
    }
    // A line of a macro that the function uses lies outside its block.
    for (header, frame) in headers.iter_mut().zip(frames) {
        *header = header.or_else(|| *by_symbol.get(&(frame.function, frame.file))?);
    }
    headers
}

/// An inlined function has a bare name, and takes its full one if exactly one function of its file
/// and its header is known by that.
fn under_headers(frames: &[Frame<'_>], headers: &[Option<&str>]) -> Vec<String> {
    let names: Vec<_> = frames.iter().map(|frame| canonical(frame.function)).collect();
    let all = || frames.iter().zip(&names).zip(headers);
    let mut full = HashMap::default();
    for ((frame, name), header) in all() {
        if let Some((file, (_, bare))) = frame.file.zip(name.rsplit_once("::")) {
            full.entry((file, bare, header)).or_insert(Some(name)).take_if(|known| *known != name);
        }
    }
    let named = |((frame, name), header): ((&Frame<'_>, &String), _)| {
        frame
            .file
            .and_then(|file| *full.get(&(file, name.as_str(), header))?)
            .unwrap_or(name)
            .clone()
    };
    all().map(named).collect()
}

/// `Type::Trait::method` for `<Type as Trait>::method`, which a glob can match by its type.
pub fn unqualified(canonical: &str) -> String {
    canonical.trim_start_matches(['<', '&']).replacen(" as ", "::", 1).replace('>', "")
}
