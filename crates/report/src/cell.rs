//! How a column's values are shown.

use pglockext_advice::words::{duration, excerpt, number, query_excerpt};
use serde::Serialize;
use serde_json::Value;

use crate::document::{JsonRow, clock_time, event_name};

/// The counters that add up to `acquired`, in the order of the bar.
const PATHS: [&str; 5] =
    ["via_fastpath", "missed_group_full", "missed_strong_lock", "missed_collision", "ineligible"];

pub const LONGEST: usize = 300;

/// A string names the column.
#[derive(Clone, Copy)]
pub enum Format {
    Text(&'static str),
    Code(&'static str),
    Count(&'static str),
    Duration(&'static str),
    /// A mean number of sessions.
    Mean(&'static str),
    /// A wait event, with its class.
    Event,
    Time(&'static str),
    /// Names the prefix of a pid and a gid.
    Who(&'static str),
    /// The three ways to miss the fast path, added up.
    Missed,
    /// The share of eligible locks that took the fast path; on the page, a bar of all paths.
    Paths,
    /// A load run's own arguments.
    Arguments,
}

#[derive(Serialize)]
pub struct Cell {
    pub text: String,
    /// Its CSS class.
    pub style: &'static str,
    /// Each path that was taken, and its percentage.
    pub bar: Vec<(&'static str, f64)>,
}

impl Format {
    pub fn style(self) -> &'static str {
        match self {
            Self::Text(_) => "words",
            Self::Time(_) | Self::Who(_) | Self::Event => "short",
            Self::Code(_) | Self::Arguments => "code",
            Self::Count(_) | Self::Duration(_) | Self::Mean(_) | Self::Missed | Self::Paths => {
                "number"
            }
        }
    }

    /// A statement is shortened to `width`.
    pub fn cell(self, row: &Value, width: usize) -> Cell {
        let share = |path: &str| 100.0 * row.real(path) / row.real("acquired");
        let has_paths = matches!(self, Self::Paths) && row.whole("acquired") > 0;
        let text = match self {
            Self::Text(column) => plain(&row[column]),
            Self::Code(column) => query_excerpt(row.text(column), width),
            Self::Count(column) => {
                row[column].as_f64().map(|it| number(it.round() as u64)).unwrap_or_default()
            }
            Self::Duration(column) => {
                row[column].as_f64().filter(|&it| it > 0.0).map(duration).unwrap_or_default()
            }
            Self::Mean(column) => format!("{:.2}", row.real(column)),
            Self::Event => event_name(row),
            Self::Time(column) => clock_time(row.text(column)),
            Self::Who(prefix) => row.who(prefix),
            Self::Missed => number(missed(row)),
            Self::Paths => fast_percentage(row).map(|it| format!("{it}%")).unwrap_or_default(),
            Self::Arguments => arguments(row),
        };
        let taken = PATHS.into_iter().filter(|path| has_paths && row.whole(path) > 0);
        Cell { text, style: self.style(), bar: taken.map(|path| (path, share(path))).collect() }
    }
}

/// Of the eligible locks. Rounded down, so that 100% means all.
fn fast_percentage(row: &Value) -> Option<u64> {
    let fast = row.whole("via_fastpath");
    fast.saturating_mul(100).checked_div(fast + missed(row))
}

pub fn missed(row: &Value) -> u64 {
    PATHS[1..4].iter().map(|path| row.whole(path)).sum()
}

pub fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Bool(true) => "yes".to_owned(),
        Value::Bool(false) => "no".to_owned(),
        Value::String(text) => excerpt(text, LONGEST),
        other => excerpt(&other.to_string(), LONGEST),
    }
}

/// The arguments that shape a load run: not those that all runs have.
pub fn shaping_arguments(run: &Value) -> impl Iterator<Item = (&String, &Value)> {
    let is_empty = |value: &Value| {
        value.is_null() || value.as_object().is_some_and(|object| object.is_empty())
    };
    run["params"].as_object().into_iter().flatten().filter(move |(name, value)| {
        !["seed", "wait", "duration", "clients"].contains(&name.as_str()) && !is_empty(value)
    })
}

fn arguments(run: &Value) -> String {
    let pairs = shaping_arguments(run)
        .map(|(name, value)| format!("{name}={}", excerpt(&plain(value), 60)));
    pairs.collect::<Vec<_>>().join(", ")
}
