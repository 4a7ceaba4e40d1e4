//! What `most_bytes` is worked out from: the high-water mark of each key, and what keys held together.

pub mod high_water;
pub mod moments;
