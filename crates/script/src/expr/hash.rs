//! Hashes and permutations, bit for bit those of pgbench, so that a script picks the same keys in both.

use rand::{RngCore, SeedableRng};
use rand_xoshiro::Xoroshiro128StarStar;

use crate::error::{ErrorKind, ScriptError, ScriptResult};

/// 64-bit FNV-1a of the value's little-endian bytes.
pub(super) fn fnv1a(value: i64, seed: i64) -> i64 {
    const BASIS: u64 = 0xcbf2_9ce4_8422_2325;
    const PRIME: u64 = 0x0100_0000_01b3;
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(PRIME);
    value.to_le_bytes().into_iter().fold(BASIS ^ seed as u64, step) as i64
}

/// MurmurHash64A of one eight-byte block.
pub(super) fn murmur2(value: i64, seed: i64) -> i64 {
    let multiply = |x: u64| x.wrapping_mul(0xc6a4_a793_5bd1_e995);
    let fold = |x: u64| x ^ (x >> 47);
    let block = multiply(fold(multiply(value as u64)));
    let hash = multiply(seed as u64 ^ multiply(8) ^ block);
    fold(multiply(fold(hash))) as i64
}

/// The image of `value` in a seeded permutation of `0..size`.
///
/// Each round scrambles the largest power-of-two block at the bottom of the range, then the one at its top, then
/// rotates the range. Each of those is a bijection.
pub(super) fn permute(value: i64, size: i64, seed: i64) -> ScriptResult<i64> {
    const ROUNDS: usize = 6;
    if size < 1 {
        let message = format!("size {size} given to permute() is not positive");
        return Err(ScriptError::new(
            ErrorKind::Evaluation,
            message,
            "Pass the number of values to permute.",
        ));
    } else if size == 1 {
        return Ok(0);
    }
    let size = size as u64;
    let last = size - 1;
    let mut keys = Xoroshiro128StarStar::seed_from_u64(seed as u64);
    let mut position = value as u64 % size;
    for _ in 0..ROUNDS {
        position = scramble(position, size.ilog2(), &mut keys);
        position = last - scramble(last - position, size.ilog2(), &mut keys);
        position = (position + draw_up_to(last, &mut keys)) % size;
    }
    Ok(position as i64)
}

/// Permutes the positions below `2^bits`, and leaves the others. It always draws two keys.
fn scramble(position: u64, bits: u32, keys: &mut impl RngCore) -> u64 {
    let (odd_factor, flipped) = (keys.next_u64() | 1, keys.next_u64());
    let block = 1 << bits;
    if position >= block {
        return position;
    }
    let mixed = (position.wrapping_mul(odd_factor) ^ flipped) % block;
    (mixed << 1 | mixed >> (bits - 1)) % block
}

fn draw_up_to(highest: u64, keys: &mut impl RngCore) -> u64 {
    loop {
        let candidate = keys.next_u64() >> highest.leading_zeros();
        if candidate <= highest {
            return candidate;
        }
    }
}
