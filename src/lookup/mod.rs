//! What the views share: names without waiting, sessions and locks in words, and who may see what.

pub mod activity;
pub mod counters;
pub mod describe;
pub mod files;
pub mod gids;
pub mod names;
pub mod privileges;
pub mod report_lists;
