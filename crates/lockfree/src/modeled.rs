//! Atomics that loom watches, and that still start as zeros, which loom's own cannot.
//!
//! Each is a number, given at its first use, of one of loom's in a pool. [`check`] makes the pool
//! before any thread starts, as the postmaster zeroes shared memory before it forks.

use std::cell::{Cell, RefCell};
pub use std::sync::atomic::Ordering;
use std::sync::atomic::Ordering::Relaxed;

use loom::sync::atomic::AtomicU64 as Watched;
pub use loom::sync::atomic::fence;
use zerocopy::FromZeros;

const POOL_SIZE: usize = 80;

// All threads of a model take turns on the thread that checks it.
thread_local! {
    static POOL: RefCell<Vec<Watched>> = const { RefCell::new(Vec::new()) };
    static TAKEN: Cell<usize> = const { Cell::new(0) };
}

/// Runs `model` in every way that its threads can race, with at most three preemptions.
pub fn check(model: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(move || {
        POOL.set((0..POOL_SIZE).map(|_| Watched::new(0)).collect());
        TAKEN.set(0);
        model();
    });
}

/// A position in the pool plus one, or 0 before the first use.
#[derive(FromZeros)]
struct Number(std::sync::atomic::AtomicUsize);

impl Number {
    fn with<T>(&self, work: impl FnOnce(&Watched) -> T) -> T {
        if self.0.load(Relaxed) == 0 {
            TAKEN.set(TAKEN.get() + 1);
            self.0.store(TAKEN.get(), Relaxed);
        }
        POOL.with_borrow(|pool| work(&pool[self.0.load(Relaxed) - 1]))
    }
}

macro_rules! atomics {
    ($($name:ident($value:ty, $from_word:expr);)*) => {$(
        #[derive(FromZeros)]
        pub struct $name(Number);

        impl $name {
            pub fn load(&self, order: Ordering) -> $value {
                $from_word(self.0.with(|word| word.load(order)))
            }

            pub fn store(&self, value: $value, order: Ordering) {
                self.0.with(|word| word.store(value as u64, order));
            }

            pub fn fetch_add(&self, value: $value, order: Ordering) -> $value {
                $from_word(self.0.with(|word| word.fetch_add(value as u64, order)))
            }

            pub fn compare_exchange(
                &self,
                old: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                let (old, new) = (old as u64, new as u64);
                let result = self.0.with(|word| word.compare_exchange(old, new, success, failure));
                result.map($from_word).map_err($from_word)
            }

            /// Only right for values that are not negative.
            pub fn fetch_max(&self, value: $value, order: Ordering) -> $value {
                $from_word(self.0.with(|word| word.fetch_max(value as u64, order)))
            }
        }
    )*};
}

atomics! {
    AtomicBool(bool, |word| word != 0);
    AtomicU8(u8, |word| word as u8);
    AtomicU16(u16, |word| word as u16);
    AtomicU32(u32, |word| word as u32);
    AtomicU64(u64, std::convert::identity);
    AtomicI64(i64, |word| word as i64);
    AtomicUsize(usize, |word| word as usize);
}
