//! Renders the JSON report for people. The text and the page are made from that document alone.

mod cell;
mod document;
mod heat_map;
mod html;
mod sessions;
mod sweeps;
mod tables;
mod text;
mod timeline;
mod wait_graph;

pub use html::html;
pub use text::text;
