//! Incidents and deadlocks on one axis of time, a lane for each table.

use pglockext_advice::words::{count, duration};
use serde::Serialize;
use serde_json::Value;

use crate::document::{JsonRow, clock_time, rows};

const SHOWN_LANES: usize = 8;
const TICKS: u32 = 4;

#[derive(Serialize)]
pub struct Timeline {
    lanes: Vec<Lane>,
    /// Evenly spaced, from the first event to the report.
    ticks: Vec<String>,
}

#[derive(Serialize)]
struct Lane {
    name: String,
    marks: Vec<Mark>,
}

#[derive(Serialize)]
pub struct Mark {
    /// Percentages of the axis.
    left: f64,
    width: f64,
    style: &'static str,
    label: String,
    title: String,
}

/// Incidents, and the victims of deadlocks.
pub fn events(document: &Value) -> impl Iterator<Item = &Value> {
    let victims = rows(document, "deadlocks").iter().filter(|member| member["victim"] == true);
    rows(document, "incidents").iter().chain(victims)
}

pub fn timeline(document: &Value) -> Option<Timeline> {
    let span = events(document).map(|event| event.real("age")).reduce(f64::max)?.max(1.0);

    let mut lanes: Vec<Lane> = Vec::new();
    for event in events(document) {
        let name = event["relation_name"].as_str().unwrap_or(event.text("object"));
        let name = if lanes.len() < SHOWN_LANES || lanes.iter().any(|lane| lane.name == name) {
            name
        } else {
            "others"
        };
        let mark = mark(event, span, span);
        match lanes.iter_mut().find(|lane| lane.name == name) {
            Some(lane) => lane.marks.push(mark),
            None => lanes.push(Lane { name: name.to_owned(), marks: vec![mark] }),
        }
    }
    let tick = |left: u32| match left {
        0 => "now".to_owned(),
        _ => format!("{} ago", duration(span * f64::from(left) / f64::from(TICKS))),
    };
    Some(Timeline { lanes, ticks: (0..=TICKS).rev().map(tick).collect() })
}

/// On an axis that starts `age` milliseconds ago, and has this `length`.
pub fn mark(event: &Value, age: f64, length: f64) -> Mark {
    let place = |after: f64| (100.0 * (age - event.real("age") + after) / length).clamp(0.0, 100.0);
    let left = place(0.0);
    if event["victim"] == true {
        let title =
            format!("{}: deadlock {}", clock_time(event.text("detected_at")), event["deadlock_id"]);
        return Mark { left, width: 0.0, style: "deadlock", label: String::new(), title };
    }
    let label = count(event.whole("peak_waiters"), "waiter");
    let width = place(event.real("duration")) - left;
    let title = format!(
        "{}: up to {label} behind {} for {}",
        clock_time(event.text("started_at")),
        event.who("root_"),
        duration(event.real("duration")),
    );
    let style = if event["ended_at"].is_null() { "ongoing" } else { "incident" };
    Mark { left, width, style, label: if width > 9.0 { label } else { String::new() }, title }
}
