//! Who owns a block, so that a free on any thread is taken off the stack that allocated it.
//!
//! The way to find out depends on what a free is told. Rust's `dealloc` gives the block's size, so
//! the owner stands in a [`Trailer`] behind it. C's `free` finds a footer at the end of its block. An
//! engine's own blocks may not be readable at all, so those are kept in an [`AddressMap`].

mod address_map;
#[cfg(retry_coverage_preload)]
mod footer;
#[cfg(retry_coverage_preload)]
pub mod mapped;
#[cfg(all(retry_coverage_preload, any(target_arch = "x86_64", target_arch = "aarch64")))]
pub mod members;
mod owner;
pub mod trailer;

pub use address_map::AddressMap;
#[cfg(retry_coverage_preload)]
pub use footer::Footer;
pub use owner::Owner;
pub use trailer::Trailer;
