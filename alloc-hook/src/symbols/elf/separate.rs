//! Finding debug info that was moved out of a binary, in the places where GDB looks.

use std::path::{Path, PathBuf};

use object::Object;

use super::files::{Files, map};

const SYSTEM_FOLDER: &str = "/usr/lib/debug";

/// `path` is where the binary ran from. A file of another build is never taken.
pub fn debug_file<'a>(
    elf: &object::File<'_>,
    path: &Path,
    files: &'a Files,
) -> Option<object::File<'a>> {
    elf.section_by_name(".debug_info").is_none().then_some(())?;
    let (id, link) = (elf.build_id().ok().flatten(), elf.gnu_debuglink().ok().flatten());
    let is_ours = |bytes: &[u8]| match id {
        Some(id) => has_id(bytes, id),
        None => link.is_some_and(|(_, checksum)| crc32fast::hash(bytes) == checksum),
    };
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    first(places(&path, id, link.map(|(name, _)| name)), is_ours, files)
}

/// The file into which `dwz` has moved what the debug info of several binaries shares.
pub fn shared_file<'a>(
    elf: &object::File<'_>,
    path: &Path,
    files: &'a Files,
) -> Option<object::File<'a>> {
    let (name, id) = elf.gnu_debugaltlink().ok()??;
    first(places(path, Some(id), Some(name)), |bytes| has_id(bytes, id), files)
}

fn has_id(bytes: &[u8], id: &[u8]) -> bool {
    object::File::parse(bytes).is_ok_and(|it| it.build_id() == Ok(Some(id)))
}

fn first(
    places: Vec<PathBuf>,
    is_ours: impl Fn(&[u8]) -> bool,
    files: &Files,
) -> Option<object::File<'_>> {
    let found = places.iter().filter_map(|it| map(it)).find(|bytes| is_ours(bytes))?;
    object::File::parse(files.keep_mapped(found)).ok()
}

fn places(binary: &Path, id: Option<&[u8]>, name: Option<&[u8]>) -> Vec<PathBuf> {
    let by_id = id.and_then(<[u8]>::split_first).map(|(first, rest)| {
        let rest = String::from_iter(rest.iter().map(|byte| format!("{byte:02x}")));
        format!("{SYSTEM_FOLDER}/.build-id/{first:02x}/{rest}.debug").into()
    });
    let folder = binary.parent().unwrap_or(binary);
    let folders = [
        folder.into(),
        folder.join(".debug"),
        format!("{SYSTEM_FOLDER}{}", folder.display()).into(),
    ];
    let by_name =
        name.map(|name| folders.map(|it: PathBuf| it.join(&*String::from_utf8_lossy(name))));
    by_id.into_iter().chain(by_name.into_iter().flatten()).filter(|it| it != binary).collect()
}

#[test]
fn the_places_are_those_of_gdb() {
    let found = places("/opt/db".as_ref(), Some(&[0xab, 0x0c, 0xde]), Some(b"db.dbg"));
    let expected = [
        "/usr/lib/debug/.build-id/ab/0cde.debug",
        "/opt/db.dbg",
        "/opt/.debug/db.dbg",
        "/usr/lib/debug/opt/db.dbg",
    ];
    assert_eq!(found, expected.map(PathBuf::from));
}
