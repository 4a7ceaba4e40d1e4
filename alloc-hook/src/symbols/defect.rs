//! What can be wrong with a module, and how to fix it.

/// Why a module's frames are not as good as they could be, or are not there at all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Defect {
    /// The file is missing, or is not the one that ran.
    Changed,
    /// With whether it links this library.
    Stripped(bool),
    NoLineTables,
    /// It is C or C++, and some or all of the functions in its stacks have none.
    BuiltWithoutG,
    /// It takes memory from an allocator that never calls `malloc`, and does not report it.
    OwnAllocator,
}

/// Functions of the known allocators, which are a defect where they are not patched.
pub(super) const OWN_ALLOCATORS: [&str; 13] = [
    "sn_rust_alloc",
    "rpmalloc",
    "rpaligned_alloc",
    "mallocx",
    "_rjem_malloc",
    "_rjem_mallocx",
    "je_malloc",
    "je_mallocx",
    "mi_malloc",
    "mi_malloc_aligned",
    "mi_zalloc",
    "mi_new",
    "tc_malloc",
];

impl Defect {
    /// A part of the advice for each defect that hides sites, in every release.
    pub const NO_NAMES: &str = "so its frames have no names";

    /// Whether the data is incomplete if a program has it.
    pub fn is_grave(self) -> bool {
        !matches!(self, Self::NoLineTables | Self::BuiltWithoutG)
    }

    /// What is wrong and how to fix it, to follow the file's name.
    pub fn advice(self) -> &'static str {
        match self {
            Self::Changed => {
                "was rebuilt or removed since it ran, so its frames have no names; run the tests \
                 again and report before the next build"
            }
            Self::Stripped(_) => {
                "is stripped, so its frames have no names; set `strip = false` and \
                 `debug = \"line-tables-only\"` in its Cargo profile, or build C and C++ with -g and \
                 without -s"
            }
            Self::NoLineTables => {
                "has no line tables, so sites lack file and line, and dependencies count as your \
                 code; set `debug = \"line-tables-only\"` and `strip = false` in its Cargo profile"
            }
            Self::BuiltWithoutG => {
                "has functions with no line tables, which may be blamed on their callers; build \
                 all of it with -g"
            }
            Self::OwnAllocator => {
                "has an allocator of its own, which the preload library \
                 cannot see; build it with the system's allocator, or in Rust wrap it: \
                 `#[global_allocator] static A: CoverageAlloc<Jemalloc> = CoverageAlloc::new(Jemalloc);`"
            }
        }
    }
}
