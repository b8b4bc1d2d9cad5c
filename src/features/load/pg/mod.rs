//! What the load engine needs from the server.

#![allow(unsafe_code)]

pub mod area;
pub mod last_words;
pub mod peer;
mod receiver;
pub mod server;
pub mod session;
mod statement;
pub mod two_phase;
