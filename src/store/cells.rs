//! Text in shared memory that a lock guards.

use pglockext_core::saved::Text;
use zerocopy::FromZeros;

use crate::pg::text::{self, Encoding};

/// Up to `N` bytes of some database's text, for memory that a lock guards.
#[derive(Clone, Copy, FromZeros)]
pub struct FixedText<const N: usize> {
    length: u16,
    encoding: Encoding,
    bytes: [u8; N],
}

/// An identifier.
pub type FixedName = FixedText<63>;

impl<const N: usize> FixedText<N> {
    /// Keeps as many whole characters of this database's `bytes` as fit.
    pub fn set(&mut self, bytes: &[u8]) {
        self.store(text::clip(bytes, N), text::server_encoding());
    }

    pub fn restore(&mut self, saved: &Text) {
        self.store(&saved.bytes, saved.encoding);
    }

    fn store(&mut self, bytes: &[u8], encoding: Encoding) {
        let length = bytes.len().min(N);
        self.bytes[..length].copy_from_slice(&bytes[..length]);
        (self.length, self.encoding) = (length as u16, encoding);
    }

    pub fn bytes(&self) -> &[u8] {
        self.bytes.get(..usize::from(self.length)).unwrap_or_default()
    }

    /// A copy; `None` if it is empty.
    pub fn get(&self) -> Option<Text> {
        (self.length != 0).then(|| Text { bytes: self.bytes().to_vec(), encoding: self.encoding })
    }
}

pub fn decode(text: &Text) -> String {
    text::decode(&text.bytes, text.encoding).into_owned()
}
