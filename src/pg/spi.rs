//! Read-only queries with the caller's rights, whose meaning no `search_path` can change.

use pgrx::pg_sys;

use super::{process, text};

/// The first column of each row, as text; NULLs are left out. It assigns no XID. An error is the caller's.
pub fn first_column(query: &str) -> Vec<String> {
    assert!(process::in_live_transaction());
    let query = text::to_c_string(query);
    // SAFETY: the strings are terminated, and the rows are copied before SPI frees them. After an error, the
    // abort restores the setting and closes the SPI connection.
    unsafe {
        let level = pg_sys::NewGUCNestLevel();
        // Compiling these small plans would take far longer than running them.
        for (name, value) in [(c"search_path", c"pg_catalog, pg_temp"), (c"jit", c"off")] {
            let (context, source) =
                (pg_sys::GucContext::PGC_USERSET, pg_sys::GucSource::PGC_S_SESSION);
            let save = pg_sys::GucAction::GUC_ACTION_SAVE;
            pg_sys::set_config_option(
                name.as_ptr(),
                value.as_ptr(),
                context,
                source,
                save,
                true,
                0,
                false,
            );
        }
        pg_sys::SPI_connect();
        pg_sys::SPI_execute(query.as_ptr(), true, 0);
        let mut values = Vec::new();
        if let Some(table) = pg_sys::SPI_tuptable.as_ref() {
            for row in 0..table.numvals as usize {
                values.extend(text::from_c_string(pg_sys::SPI_getvalue(
                    *table.vals.add(row),
                    table.tupdesc,
                    1,
                )));
            }
        }
        pg_sys::SPI_finish();
        pg_sys::AtEOXact_GUC(true, level);
        values
    }
}
