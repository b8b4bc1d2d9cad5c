//! Reading the text of statements without parsing it.

mod abridge;
mod normalize;
mod redact;
mod scanner;
pub mod tags;

pub use abridge::abridge;
pub use normalize::{Comments, normalize, parameters};
pub use redact::credential_tag;
pub use scanner::{Token, TokenKind, tokens};
