//! Libraries whose headers are not what a linker usually writes.

use std::fs;

use crate::support::{allocate_once, workload};

#[test]
fn a_note_segment_that_is_not_in_memory_is_not_read() {
    let mut workload = workload(|| allocate_once(77));
    let (source, library) = (workload.path("empty.c"), workload.path("notes.so"));
    fs::write(&source, "int unused;").unwrap();
    let mut cc = crate::support::c_compiler();
    cc.args(["-shared", "-fPIC", "-Wl,--build-id", "-o"]).args([&library, &source]);
    assert!(cc.status().expect("a C compiler named cc is needed").success());

    let mut elf = fs::read(&library).unwrap();
    let start = u64::from_ne_bytes(elf[32..40].try_into().unwrap()) as usize;
    let count = usize::from(u16::from_ne_bytes([elf[56], elf[57]]));
    let headers = elf[start..].chunks_mut(size_of::<libc::Elf64_Phdr>()).take(count);
    let moved = headers.filter(|header| header[..4] == libc::PT_NOTE.to_ne_bytes()).map(|note| {
        // The loader reads only notes that are aligned to 8, and leaves these alone.
        note[48..56].copy_from_slice(&4_u64.to_ne_bytes());
        note[16..24].copy_from_slice(&(1_u64 << 60).to_ne_bytes());
    });
    assert!(moved.count() > 0);
    fs::write(&library, elf).unwrap();

    let run = workload.env("LD_PRELOAD", library).run();
    assert_eq!(run.rows().through("allocate_once").totals(), (1, 77));
}
