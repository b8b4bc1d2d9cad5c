//! One value, passed between processes through shared memory without a lock.

use serde::{Serialize, de::DeserializeOwned};
use zerocopy::FromZeros;

use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::atomic::{AtomicU8, AtomicUsize};

const CAPACITY: usize = 1000;

/// One process puts a value in, once. Any may read it.
#[derive(FromZeros)]
pub struct Mailbox {
    len: AtomicUsize,
    bytes: [AtomicU8; CAPACITY],
}

impl Mailbox {
    /// A value that does not fit leaves the mailbox empty.
    pub fn put(&self, value: &impl Serialize) {
        if let Ok(encoded) = postcard::to_slice(value, &mut [0; CAPACITY]) {
            self.bytes.iter().zip(&*encoded).for_each(|(place, &byte)| place.store(byte, Relaxed));
            self.len.store(encoded.len(), Release);
        }
    }

    pub fn get<T: DeserializeOwned>(&self) -> Option<T> {
        let filled = self.bytes.get(..self.len.load(Acquire)).filter(|bytes| !bytes.is_empty())?;
        postcard::from_bytes(&filled.iter().map(|byte| byte.load(Relaxed)).collect::<Vec<_>>()).ok()
    }
}
