//! What checking a migration needs from the server.

#![allow(unsafe_code)]

pub mod functions;
pub mod guards;
mod hooks;
mod queries;
pub mod relations;
pub mod standbys;
pub mod tree;
pub mod watchdog;
