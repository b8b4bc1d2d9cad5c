//! pgbench's script language, without a connection.
//!
//! [`Script::parse`] compiles a script once: variables become slots and `\if` becomes jumps.
//! Each [`Client`] then walks through it and tells its caller what to run next.
//!
//! ```
//! use pglockext_script::{Client, Script, ScriptStep};
//!
//! let script = Script::parse("\\set id 2 * :client_id\nSELECT :id;", &[])?;
//! let mut client = Client::new(&script, 21, 0);
//! assert_eq!(client.step()?, ScriptStep::Sql(0));
//! assert_eq!(client.text(0), "SELECT 42");
//! assert_eq!(script.statements()[0].parameterized(), "SELECT $1");
//! assert_eq!(client.step()?, ScriptStep::End);
//! # Ok::<(), pglockext_script::ScriptError>(())
//! ```

mod client;
mod compile;
mod cursor;
mod error;
mod expr;
pub mod limits;
mod meta;
mod resolve;
mod script;
mod sql;
mod statement;
mod value;
mod variables;

pub use client::{Client, ScriptStep};
pub use error::{ErrorKind, ScriptError, ScriptResult};
pub use script::Script;
pub use statement::{Capture, ScriptStatement};
pub use value::ScriptValue;
