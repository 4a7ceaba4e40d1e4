//! What `most_bytes` is worked out from: the high-water mark of each key, and what keys held at one moment.

pub mod marks;
pub mod moments;
