//! The races under loom: `cargo test -p pglockext-lockfree --features loom --test models`.

use loom::thread;
use pglockext_lockfree::modeled::check;

mod races;
