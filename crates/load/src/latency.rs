//! Transaction latencies. Each client fills a histogram of its own, and at the end adds it to an
//! array of counts that all clients share.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use hdrhistogram::{CreationError, Histogram};

/// Two days in nanoseconds; no run lasts that long.
const LONGEST: u64 = 2 * 86_400 * 1_000_000_000;
/// Buckets are at most 1% wide.
const SIGNIFICANT_DIGITS: u8 = 2;
/// The length of the shared array.
pub const BUCKETS: usize = 5376;

/// A histogram of nanoseconds.
pub struct Latencies(Histogram<u64>);

impl Latencies {
    pub fn new() -> Result<Self, CreationError> {
        Histogram::new_with_max(LONGEST, SIGNIFICANT_DIGITS).map(Self)
    }

    pub fn from_shared(counts: &[AtomicU64; BUCKETS]) -> Result<Self, CreationError> {
        let (layout, mut sum) = (Self::new()?, Self::new()?);
        for (bucket, count) in layout.0.iter_all().zip(counts) {
            match count.load(Relaxed) {
                0 => {}
                count => sum.0.saturating_record_n(bucket.value_iterated_to(), count),
            }
        }
        Ok(sum)
    }

    pub fn record(&mut self, nanoseconds: u64) {
        self.0.saturating_record(nanoseconds);
    }

    pub fn add_to_shared(&self, counts: &[AtomicU64; BUCKETS]) {
        for (bucket, count) in self.0.iter_all().zip(counts) {
            if bucket.count_at_value() > 0 {
                count.fetch_add(bucket.count_at_value(), Relaxed);
            }
        }
    }

    /// The upper end of the bucket that holds this quantile.
    pub fn quantile(&self, quantile: f64) -> u64 {
        self.0.value_at_quantile(quantile)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shared_array_has_room_for_every_bucket() {
        assert_eq!(Latencies::new().unwrap().0.iter_all().count(), BUCKETS);
    }

    #[test]
    fn merged_quantiles_are_within_a_percent_of_the_exact_ones() {
        let shared = [const { AtomicU64::new(0) }; BUCKETS];
        let all: Vec<u64> = (1..=10_000).map(|n| n * n * 37).collect();
        for part in all.chunks(3000) {
            let mut client = Latencies::new().unwrap();
            part.iter().for_each(|&latency| client.record(latency));
            client.add_to_shared(&shared);
        }
        let merged = Latencies::from_shared(&shared).unwrap();
        for (quantile, exact) in [(0.5, all[4999]), (0.99, all[9899]), (1.0, all[9999])] {
            let ratio = merged.quantile(quantile) as f64 / exact as f64;
            assert!((1.0..1.01).contains(&ratio), "{quantile}: {ratio}");
        }
    }
}
