//! Each backend's fast-path groups as a row of cells.

use pglockext_advice::words::query_excerpt;
use serde::Serialize;
use serde_json::Value;

use crate::document::{JsonRow, rows};

const SHOWN_BACKENDS: usize = 8;
const SHADES: u64 = 4;

#[derive(Serialize)]
pub struct HeatMapRow {
    pid: u64,
    query: String,
    used: u64,
    slots: u64,
    overflowed: u64,
    groups: Vec<Group>,
}

#[derive(Serialize)]
struct Group {
    number: u64,
    used: u64,
    overflowed: u64,
    /// From 0 for an empty group to `SHADES` for a full one.
    shade: u64,
    relations: String,
}

pub fn heat_map(document: &Value) -> Vec<HeatMapRow> {
    let by_backend = rows(document, "fastpath_groups").chunk_by(|a, b| a["pid"] == b["pid"]);
    let backend = |groups: &[Value]| {
        let sum = |column| groups.iter().map(|group| group.whole(column)).sum();
        let pid = groups[0].whole("pid");
        let activity =
            rows(document, "fastpath_backends").iter().find(|row| row.whole("pid") == pid);
        HeatMapRow {
            pid,
            query: query_excerpt(activity.map_or("", |row| row.text("query")), 100),
            used: sum("used"),
            slots: sum("slots"),
            overflowed: sum("overflowed"),
            groups: groups.iter().map(group).collect(),
        }
    };
    by_backend.take(SHOWN_BACKENDS).map(backend).collect()
}

fn group(row: &Value) -> Group {
    let names = rows(row, "relation_names").iter().filter_map(Value::as_str);
    Group {
        number: row.whole("group_no"),
        used: row.whole("used"),
        overflowed: row.whole("overflowed"),
        shade: (row.whole("used") * SHADES).div_ceil(row.whole("slots").max(1)),
        relations: names.collect::<Vec<_>>().join(", "),
    }
}
