//! Of several blockers in turn, finds the one that stood in the way longest.

#[derive(Clone, Debug)]
pub struct Tenure<K> {
    holder: Option<K>,
    length: u64,
    /// The length at which the holder was last described.
    described_at: u64,
    /// The longest of the earlier tenures.
    record: u64,
}

impl<K> Default for Tenure<K> {
    fn default() -> Self {
        Self { holder: None, length: 0, described_at: 0, record: 0 }
    }
}

impl<K: PartialEq> Tenure<K> {
    /// Notes that `holder` has lasted `more`. True if it should now be described: when it takes the
    /// lead, and each time that its tenure has doubled, so that the description is from its later half.
    pub fn extend(&mut self, holder: K, more: u64) -> bool {
        if self.holder.as_ref() != Some(&holder) {
            let record = self.record.max(self.length);
            *self = Self { holder: Some(holder), record, ..Self::default() };
        }
        self.length += more;
        let is_due = self.length > self.record && self.length >= 2 * self.described_at;
        if is_due {
            self.described_at = self.length;
        }
        is_due
    }
}
