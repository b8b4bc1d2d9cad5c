//! Accounting logic that needs no server.
