//! Reading the text of statements without parsing it.

mod scanner;

pub use scanner::{Token, TokenKind, tokens};
