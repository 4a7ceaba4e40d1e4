//! The recorder: allocation → stack → key → counter → journal.
//!
//! # Locks
//!
//! The program may hold any lock when it calls us: its own, libc's or the loader's. So:
//!
//! - A known stack takes no lock.
//! - Our locks are leaves. Their holder allocates only from `own_memory`, and never calls the
//!   loader, the unwinder, the inner allocator or std's stderr. `std::backtrace` allocates
//!   inside `dl_iterate_phdr`, so asking the loader under our lock would deadlock with it.
//! - They are std's futex mutexes, which do not allocate. dashmap's are parking_lot's, which
//!   allocates while it holds the process-wide table that we would have to park in.
//! - A forked child may inherit a held lock, so it takes none: it stops recording.
//! - A signal handler may interrupt us on a thread that holds our lock. That thread is marked
//!   busy, so the handler's allocations pass by, and an `exit` from it only leaves the journal.
//! - The program may exit holding std's stderr or environment lock, so we use neither. It may
//!   hold the loader's, so our thread-locals have no destructors, whose registration takes it.
//!
//! # Threads
//!
//! No thread has to be seen starting. Its first allocation or free attaches a table, and a
//! pthread key gives the table back after Rust's own thread-local destructors have run. Threads
//! that still run at exit find recording off, and their counters are only read.

mod account;
mod counter;
mod cuda;
mod fallible;
mod finish;
mod gauge;
pub(crate) mod heap;
mod inject;
mod journal_file;
mod loader;
mod misuse;
pub(crate) mod mode;
mod modules;
mod os;
mod own_memory;
mod pages;
mod pools;
mod quick;
mod reserve;
mod settings;
mod shared_map;
pub(crate) mod sites;
mod start;
mod store;
mod thread;
mod timeline;
mod trailer;
mod trouble;
mod unwind;
pub(crate) mod watch;

pub(crate) use account::nested;
pub(crate) use inject::{check, entered, take_forced};
pub(crate) use mode::is_installed;
pub(crate) use pools::{pool_alloc, pool_free};
pub(crate) use reserve::{held_at_close, release, reserve};
pub(crate) use store::intern;
pub(crate) use thread::{current_test, live_bytes};
