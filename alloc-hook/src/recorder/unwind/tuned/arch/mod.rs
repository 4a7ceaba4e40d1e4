//! The processor: all that the tuned unwinder needs of one, in a file for each.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod processor;

pub use processor::{
    ADDRESS_BITS, ALIGNMENT_BITS, FRAME_POINTER, RETURN_ADDRESS, STACK_POINTER, VENDOR, follow,
    read, read_return_address, with_start,
};
