//! The setting `malloc_top_pad`.

pub mod pg;
