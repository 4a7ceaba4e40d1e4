//! The interfaces of the allocators that the preload library patches, and finding them in a module.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::Kind;

pub const CAN_PATCH: bool = cfg!(any(target_arch = "x86_64", target_arch = "aarch64"));

/// What a function does with its arguments, which are numbered from zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// The block that it frees or resizes.
    pub old: Option<u8>,
    /// The new block's size is the product of `size` and `count`.
    pub size: Option<u8>,
    pub count: Option<u8>,
    pub gives: Gives,
    /// For an engine's own pool, which is only watched and never refused.
    pub pool: Option<Kind>,
    /// What such a pool frees all at once. The new block joins it, or with none, all of it goes.
    pub group: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gives {
    Nothing,
    /// The block, or null.
    Block,
    /// The same, and it frees the old block even if it fails.
    BlockOrFrees,
    /// The block. It calls the new-handler and throws if it fails.
    BlockOrThrows,
    /// Zero, and the block through that argument.
    Code(u8),
    /// The size that the old block has now.
    Size,
    /// A string, whose length is its size.
    Text,
}

const fn new(size: u8) -> Shape {
    Shape { old: None, size: Some(size), count: None, gives: Gives::Block, pool: None, group: None }
}

const fn free(block: u8) -> Shape {
    Shape { old: Some(block), size: None, gives: Gives::Nothing, ..new(0) }
}

const FREE: Shape = free(0);
const ARRAY: Shape = Shape { count: Some(0), ..new(1) };
const RESIZE: Shape = Shape { old: Some(0), ..new(1) };
const RESIZE_ARRAY: Shape = Shape { old: Some(0), count: Some(1), ..new(2) };
const TEXT: Shape = Shape { size: None, gives: Gives::Text, ..new(0) };

const fn throwing(shape: Shape) -> Shape {
    Shape { gives: Gives::BlockOrThrows, ..shape }
}

/// Each shape, with the names that have it.
type Interface = &'static [(Shape, &'static str)];

const C: Interface = &[
    (new(0), "malloc valloc pvalloc"),
    (new(1), "memalign aligned_alloc"),
    (ARRAY, "calloc"),
    (RESIZE, "realloc"),
    (RESIZE_ARRAY, "reallocarray"),
    (Shape { gives: Gives::BlockOrFrees, ..RESIZE }, "reallocf"),
    (Shape { gives: Gives::Code(0), ..new(2) }, "posix_memalign"),
    (TEXT, "strdup strndup"),
    (FREE, "free cfree free_sized free_aligned_sized"),
];

const CPP: Interface = &[
    (throwing(new(0)), "_Znwm _Znam _ZnwmSt11align_val_t _ZnamSt11align_val_t"),
    (new(0), "_ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t"),
    (new(0), "_ZnwmSt11align_val_tRKSt9nothrow_t _ZnamSt11align_val_tRKSt9nothrow_t"),
    (FREE, "_ZdlPv _ZdaPv _ZdlPvm _ZdaPvm _ZdlPvRKSt9nothrow_t _ZdaPvRKSt9nothrow_t"),
    (
        FREE,
        "_ZdlPvSt11align_val_t _ZdaPvSt11align_val_t _ZdlPvmSt11align_val_t _ZdaPvmSt11align_val_t",
    ),
    (FREE, "_ZdlPvSt11align_val_tRKSt9nothrow_t _ZdaPvSt11align_val_tRKSt9nothrow_t"),
];

const JEMALLOC: Interface = &[
    (new(0), "mallocx"),
    (RESIZE, "rallocx"),
    (Shape { gives: Gives::Size, ..RESIZE }, "xallocx"),
    (FREE, "dallocx sdallocx"),
];

const MIMALLOC: Interface = &[
    (new(0), "zalloc malloc_small zalloc_small new_nothrow new_aligned_nothrow"),
    (new(0), "malloc_aligned malloc_aligned_at zalloc_aligned zalloc_aligned_at"),
    (ARRAY, "mallocn calloc_aligned calloc_aligned_at"),
    (
        RESIZE,
        "expand rezalloc realloc_aligned realloc_aligned_at rezalloc_aligned rezalloc_aligned_at",
    ),
    (RESIZE_ARRAY, "reallocn recalloc recalloc_aligned recalloc_aligned_at aligned_recalloc"),
    (throwing(new(0)), "new new_aligned alloc_new"),
    (throwing(ARRAY), "new_n alloc_new_n"),
    (throwing(RESIZE), "new_realloc"),
    (throwing(RESIZE_ARRAY), "new_reallocn"),
    (FREE, "free_size free_size_aligned free_aligned"),
];

const TCMALLOC: Interface = &[
    (new(0), "malloc_skip_new_handler new_nothrow newarray_nothrow"),
    (new(0), "new_aligned_nothrow newarray_aligned_nothrow"),
    (throwing(new(0)), "new newarray new_aligned newarray_aligned"),
    (FREE, "delete delete_sized delete_nothrow deletearray deletearray_sized deletearray_nothrow"),
    (FREE, "delete_aligned delete_sized_aligned delete_aligned_nothrow"),
    (FREE, "deletearray_aligned deletearray_sized_aligned deletearray_aligned_nothrow"),
];

const SNMALLOC: Interface = &[
    (new(1), "alloc alloc_zeroed"),
    (Shape { old: Some(0), ..new(3) }, "realloc"),
    (FREE, "dealloc"),
];

const RPMALLOC: Interface = &[
    (Shape { old: Some(0), ..new(2) }, "aligned_realloc"),
    (Shape { count: Some(1), ..new(2) }, "aligned_calloc"),
];

/// DuckDB's wheels have jemalloc's fast paths inlined into these, which it calls through pointers.
const DUCKDB: Interface = &[
    (throwing(new(1)), DUCKDB_MARKS[0]),
    (free(1), DUCKDB_MARKS[1]),
    (
        Shape { old: Some(1), ..new(3) },
        "_ZN6duckdb9Allocator17DefaultReallocateEPNS_20PrivateAllocatorDataEPhmm",
    ),
];
const DUCKDB_MARKS: [&str; 2] = [
    "_ZN6duckdb9Allocator15DefaultAllocateEPNS_20PrivateAllocatorDataEm",
    "_ZN6duckdb9Allocator11DefaultFreeEPNS_20PrivateAllocatorDataEPhm",
];

struct Family {
    /// The module has this allocator if it defines both of these under one prefix.
    marks: [&'static str; 2],
    /// What follows the prefix in each name, and how many arguments then come first.
    stems: &'static [(&'static str, u8)],
    interfaces: &'static [Interface],
}

const FAMILIES: [Family; 6] = [
    Family { marks: DUCKDB_MARKS, stems: &[("", 0)], interfaces: &[DUCKDB] },
    Family { marks: ["mallocx", "sdallocx"], stems: &[("", 0)], interfaces: &[C, JEMALLOC] },
    Family {
        marks: ["mi_malloc_aligned", "mi_free"],
        stems: &[("mi_", 0), ("mi_heap_", 1)],
        interfaces: &[C, MIMALLOC],
    },
    Family { marks: ["tc_malloc", "tc_free"], stems: &[("tc_", 0)], interfaces: &[C, TCMALLOC] },
    Family {
        marks: ["sn_rust_alloc", "sn_rust_dealloc"],
        stems: &[("sn_rust_", 0)],
        interfaces: &[SNMALLOC],
    },
    Family {
        marks: ["rpaligned_alloc", "rpfree"],
        stems: &[("rp", 0)],
        interfaces: &[C, RPMALLOC],
    },
];

/// A module with none of these at the end of a name has no entries.
pub fn marks() -> impl Iterator<Item = &'static str> {
    FAMILIES.iter().map(|family| family.marks[0])
}

/// For the functions that rustc writes in front of the global allocator.
pub fn rust_shim(name: &[u8]) -> Option<Shape> {
    let shims = [
        ("__rust_alloc", new(0)),
        ("__rust_alloc_zeroed", new(0)),
        ("__rust_realloc", Shape { old: Some(0), ..new(3) }),
        ("__rust_dealloc", FREE),
    ];
    shims.into_iter().find(|(end, _)| name.ends_with(end.as_bytes())).map(|(_, shape)| shape)
}

/// Whether a module has a `#[global_allocator]`. The linker then drops std's default one.
pub fn has_other_rust(has_name_ending: impl Fn(&str) -> bool) -> bool {
    has_name_ending("__rust_alloc") && !has_name_ending("__rdl_alloc")
}

pub struct Entry<'a> {
    pub name: &'a [u8],
    pub code: Range<u64>,
    pub shape: Shape,
}

/// By address, so each is there once however many names it has.
pub type Entries<'a> = BTreeMap<u64, Entry<'a>>;

/// Nearly all of a large module's functions are in a namespace. Those at a crate's root are not.
pub fn starts_like_one(name: &[u8]) -> bool {
    let is_outside = !name.starts_with(b"_ZN") && !name.starts_with(b"_R");
    is_outside || name.starts_with(b"_ZN6duckdb9") || name.starts_with(b"_RNvC")
}

/// No entry is a part or a clone of a function.
pub fn is_possible(name: &[u8]) -> bool {
    starts_like_one(name) && !name.contains(&b'.')
}

/// The entries among the functions that a module defines.
pub fn among<'a>(functions: impl Iterator<Item = (&'a [u8], Range<u64>)>) -> Entries<'a> {
    let functions = BTreeMap::from_iter(functions.filter(|(name, _)| is_possible(name)));
    let (mut found, mut has_family) = (Entries::new(), false);
    let mut add = |prefix: &[u8], first: u8, interface: Interface| {
        for &(shape, names) in interface {
            // No function that frees takes a heap, and `mi_heap_new` makes one.
            let names = names.split(' ').filter(|&it| first == 0 || shape != FREE && it != "new");
            let known = |name: &str| functions.get_key_value(&*[prefix, name.as_bytes()].concat());
            for (name, code) in names.filter_map(known) {
                let [old, size, count] =
                    [shape.old, shape.size, shape.count].map(|it| it.map(|it| it + first));
                let shape = Shape { old, size, count, ..shape };
                found.entry(code.start).or_insert(Entry { name, code: code.clone(), shape });
            }
        }
    };
    for Family { marks, stems, interfaces } in FAMILIES {
        let prefixes = functions.keys().filter_map(|name| name.strip_suffix(marks[0].as_bytes()));
        let is_whole = |it: &&[u8]| functions.contains_key(&*[it, marks[1].as_bytes()].concat());
        for prefix in prefixes.filter(is_whole) {
            has_family = true;
            for &(stem, first) in stems {
                let prefix = [prefix, stem.as_bytes()].concat();
                interfaces.iter().for_each(|it| add(&prefix, first, it));
            }
        }
    }
    // Otherwise the module's `new` is the C++ library's, which calls a `malloc` that is recorded.
    if has_family && functions.contains_key(&b"malloc"[..]) {
        [C, CPP].into_iter().for_each(|it| add(b"", 0, it));
    }
    found
}
