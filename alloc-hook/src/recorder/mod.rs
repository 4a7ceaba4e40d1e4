//! The recorder: allocation → stack → key → counter → journal.
//!
//! # Layers
//!
//! Each imports only from those below it.
//!
//! | Layer | Job | State |
//! |---|---|---|
//! | `entry` | The ways in: `GlobalAlloc`, `malloc`, `mmap`, patched allocators, an engine's own calls, CUDA | CUDA's `LIVE` blocks, `PRELOAD`, `HAS_BEGUN`, `LIBRARY` |
//! | `lifecycle` | Starting at the first allocation, and finishing at exit | |
//! | `probes` | Failure injection, the memory limit, and tracking for assertions | `INJECTION`, `LIMIT`, `TRACKING`, `PROGRAM`, `FILE` |
//! | `accounting` | Counters, live bytes, high-water marks, and who owns a block | `ACCOUNTS` |
//! | `unwind` | From the running code to the key of its stack | `TUNED`, `SIDE_STACKS`, `JOBS`, `HAS_STRAYED` |
//! | `registry` | Numbering of stacks, names and modules; the journal file | `REGISTRY`, `FORKS`, `INHERITED_KEYS` |
//! | `runtime` | What all of the above need to run inside an allocator | `MODE`, `SETTINGS`, `INHERITED`, `HEALTH`, `EARLY_LOSSES`, `SPARE` |
//! | `collections` | An array, a map and an index that are read without a lock | |
//! | `sys` | libc and the dynamic loader | `LOADER`, `HELD`, `OUTCOME`, `WATCH`, `LIBGCC`, `MALLINFO2` |
//!
//! Those statics are all of the shared state. Each is constant-initialised and never dropped, so
//! it works before `main` and after the exit handlers. Its definition says what locks it.
//!
//! # Locks
//!
//! The program may hold any lock when it calls us: its own, libc's or the loader's. So:
//!
//! - A known stack takes no lock of ours. If it passes through a module from `dlopen`, it may take
//!   the loader's.
//! - A lock's holder allocates only from `own_memory`, and never calls the loader, the unwinder,
//!   the inner allocator or std's stderr. `std::backtrace` allocates inside `dl_iterate_phdr`, so
//!   asking the loader under our lock would deadlock with it.
//! - A thread holds one `runtime::Lock` at most. Inside it, it may take only a collection's own
//!   lock or that of the thread-exit hook, and nothing is locked inside those.
//! - They are std's futex mutexes, which do not allocate. dashmap's are parking_lot's, which
//!   allocates while it holds the process-wide table that we would have to park in.
//! - A forked child may inherit a held lock, so it takes none until `lifecycle::fork` has renewed
//!   them. The writer's lock is the one that it keeps, so `FORKS` makes a fork wait for that.
//! - A signal handler may interrupt us on a thread that holds our lock. That thread's reentrancy
//!   guard is set, so the handler's allocations pass by, and an `exit` from it only leaves the
//!   journal.
//! - The program may exit holding std's stderr or environment lock, so we use neither. It may
//!   hold the loader's, so our thread-locals have no destructors, whose registration takes it.
//!
//! # Threads
//!
//! No thread has to be seen starting. Its first allocation or free attaches a table, and a
//! pthread key gives the table back after Rust's own thread-local destructors have run. Threads
//! that still run at exit find recording off, and their counters are only read.

mod accounting;
mod collections;
mod entry;
mod lifecycle;
mod probes;
mod registry;
mod runtime;
mod sys;
mod unwind;

pub(crate) use accounting::{
    current_test, held_at_close, holding, is_counted, live_bytes, reservation,
};
pub(crate) use entry::{check, heap, opening, record_alloc, record_free, settle};
pub(crate) use lifecycle::{SHARED_STD, is_std_shared};
#[cfg(feature = "recorder")]
pub(crate) use probes::name_sites;
pub(crate) use probes::refusal::take_forced;
pub(crate) use probes::tracking;
pub(crate) use registry::intern;
pub(crate) use runtime::mode::{is_installed, mode_unless_off};
