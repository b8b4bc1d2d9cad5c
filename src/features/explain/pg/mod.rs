//! What explaining needs from the server's `EXPLAIN`.

#![allow(unsafe_code)]

pub mod explain_option;
