//! A key is read in a lock callback from a page that may be changing, so any bytes must do.

use pglockext_core::row_key::{ColumnLayout, RowKey, value_at};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn column() -> impl Strategy<Value = ColumnLayout> {
    let shapes =
        prop::sample::select(vec![(1, 1), (2, 2), (4, 4), (8, 8), (64, 1), (-1, 4), (-2, 1)]);
    (shapes, any::<bool>()).prop_map(|((length, alignment), is_in_key)| ColumnLayout {
        sql_type: i32::from(length) as u32,
        length,
        alignment,
        is_in_key,
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..ProptestConfig::default() })]

    #[test]
    fn any_bytes_give_whole_values_or_no_key(
        mut tuple in prop::collection::vec(any::<u8>(), 0..300),
        columns in prop::collection::vec(column(), 0..5),
    ) {
        tuple.get_mut(22).into_iter().for_each(|data_at| *data_at %= 40);
        if let Some(key) = RowKey::extract(&tuple, 7, columns.iter().copied()) {
            let wanted = (1..).zip(&columns).filter(|(_, it)| it.is_in_key).map(|(number, _)| number);
            prop_assert!(key.columns().map(|it| it.number).eq(wanted));
            for it in key.columns() {
                prop_assert_eq!(value_at(it.bytes, it.sql_type as i16), Some(it.bytes));
            }
        }
    }
}
