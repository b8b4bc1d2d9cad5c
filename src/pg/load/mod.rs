//! What the load engine needs from the server.

pub mod area;
pub mod peer;
mod receiver;
pub mod server;
pub mod session;
mod statement;
