//! Reading the JSON report, in which any column may be null.

use pglockext_advice::words::excerpt;
use serde_json::Value;

pub fn rows<'d>(document: &'d Value, view: &str) -> &'d [Value] {
    document[view].as_array().map(Vec::as_slice).unwrap_or_default()
}

/// How many rows the view had, of which the document holds the first.
pub fn total(document: &Value, view: &str) -> usize {
    document["totals"][view].as_u64().map_or(rows(document, view).len(), |total| total as usize)
}

pub trait JsonRow {
    /// 0 for null.
    fn real(&self, column: &str) -> f64;
    /// 0 for null.
    fn whole(&self, column: &str) -> u64;
    /// Empty for null.
    fn text(&self, column: &str) -> &str;
    /// The process, or else the prepared transaction, in the columns `<prefix>pid` and `<prefix>gid`.
    fn who(&self, prefix: &str) -> String;
}

impl JsonRow for Value {
    fn real(&self, column: &str) -> f64 {
        self[column].as_f64().unwrap_or_default()
    }

    fn whole(&self, column: &str) -> u64 {
        self[column].as_u64().unwrap_or_default()
    }

    fn text(&self, column: &str) -> &str {
        self[column].as_str().unwrap_or_default()
    }

    fn who(&self, prefix: &str) -> String {
        match (self[format!("{prefix}pid")].as_i64(), self[format!("{prefix}gid")].as_str()) {
            (_, Some(gid)) => format!("prepared {}", excerpt(gid, 40)),
            (Some(pid), _) => format!("pid {pid}"),
            _ => String::new(),
        }
    }
}

/// An ISO 8601 timestamp to the second, without its zone.
pub fn clock_time(timestamp: &str) -> String {
    timestamp.get(.."2000-01-01T00:00:00".len()).unwrap_or(timestamp).replacen('T', " ", 1)
}

pub fn event_name(row: &Value) -> String {
    match (row.text("wait_event_type"), row.text("wait_event")) {
        (class, event) if class == event => class.to_owned(),
        (class, event) => format!("{class}:{event}"),
    }
}
