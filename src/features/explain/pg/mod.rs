//! What explaining needs from the parser, the executor and subtransactions.

#![allow(unsafe_code)]

pub mod dry_run;
pub mod explain_option;
pub mod lease;
pub mod stages;
