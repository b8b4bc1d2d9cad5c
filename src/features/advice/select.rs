//! How advice and the report read the other views: as their caller, so under the same privilege rules.
//!
//! Their queries call a view's function, not the view, which spares a relation lock for each.

use serde::de::DeserializeOwned;

use crate::pg::spi;
use crate::sql::error::{Error, Result};

/// The rows of `select`, matched to the fields of `T` by name.
pub fn rows<T: DeserializeOwned>(select: &str) -> Result<Vec<T>> {
    let parse = |json: &String| {
        serde_json::from_str(json).map_err(|error| {
            Error::definition_mismatch(format!("a view's row is not as expected: {error}"))
        })
    };
    spi::first_column(&format!("SELECT row_to_json(selected) FROM ({select}) selected"))
        .iter()
        .map(parse)
        .collect()
}

pub fn first<T: DeserializeOwned>(select: &str) -> Result<Option<T>> {
    Ok(rows(select)?.into_iter().next())
}
