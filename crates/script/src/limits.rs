//! Bounds on the memory and stack that a script can make its host use.

/// Bytes in a script.
pub const SCRIPT_BYTES: usize = 1 << 20;
/// Bytes that variables may add to one statement.
pub const SUBSTITUTED_BYTES: usize = 16 << 20;
/// Levels of operators, calls and parentheses in one expression.
pub const EXPRESSION_DEPTH: usize = 200;
/// Levels of `\if`.
pub const IF_DEPTH: usize = 100;
/// Arguments of `least` and `greatest`, as in pgbench.
pub const ARGUMENTS: usize = 16;
/// Uses of variables in one prepared statement: the server's own limit on parameters.
pub const PARAMETERS: usize = 65_535;
/// Bytes in the prefix of `\gset` or `\aset`.
pub const PREFIX_BYTES: usize = 63;
