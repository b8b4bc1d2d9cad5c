//! The mean number of active sessions over time, stacked by what they waited for.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use crate::document::{JsonRow, clock_time, event_name, rows};
use crate::timeline::{Mark, events, mark};

/// The rest share one colour.
const SHOWN_EVENTS: usize = 6;

#[derive(Serialize)]
pub struct SessionChart {
    /// From the bottom of the stack.
    legend: Vec<String>,
    bars: Vec<Bar>,
    marks: Vec<Mark>,
    /// From the top.
    scale: [f64; 3],
    ticks: Vec<String>,
}

/// Its measures are percentages of the chart, from the top left.
#[derive(Serialize)]
struct Bar {
    x: f64,
    y: f64,
    width: f64,
    height: f64,
    layer: usize,
    title: String,
}

/// The events with the most time, and then "others" if there are more.
fn legend(sessions: &[Value]) -> Vec<String> {
    let mut times = BTreeMap::<_, f64>::new();
    for row in sessions {
        *times.entry(event_name(row)).or_default() += row.real("sessions") * row.real("duration");
    }
    let mut times = Vec::from_iter(times);
    times.sort_by(|a, b| b.1.total_cmp(&a.1));
    let others = (times.len() > SHOWN_EVENTS).then(|| "others".to_owned());
    times.into_iter().take(SHOWN_EVENTS).map(|(name, _)| name).chain(others).collect()
}

/// The next number that is round, and whose half is too.
fn round_up(most: f64) -> f64 {
    let unit = 10_f64.powf(most.max(1.0).log10().floor());
    [1.0, 2.0, 4.0, 6.0, 8.0]
        .into_iter()
        .map(|it| it * unit)
        .find(|&it| it >= most)
        .unwrap_or(10.0 * unit)
}

pub fn chart(document: &Value) -> Option<SessionChart> {
    let (sessions, span) = (rows(document, "sessions"), &document["span"]);
    let (legend, length) = (legend(sessions), span.real("duration").max(1.0));
    let buckets = || sessions.chunk_by(|a, b| a["after"] == b["after"]);
    let total = |bucket: &[Value]| bucket.iter().map(|row| row.real("sessions")).sum();
    let (top, mut bars) = (round_up(buckets().map(total).reduce(f64::max)?), Vec::new());
    for bucket in buckets() {
        let (mut layers, first, mut y) = (vec![0.0; legend.len()], &bucket[0], 100.0);
        for row in bucket {
            let layer = legend.iter().position(|it| *it == event_name(row));
            layers[layer.unwrap_or(SHOWN_EVENTS)] += row.real("sessions");
        }
        let [x, width] = ["after", "duration"].map(|it| 100.0 * first.real(it) / length);
        for (layer, mean) in layers.into_iter().enumerate().filter(|&(_, mean)| mean > 0.0) {
            let (height, at) = (100.0 * mean / top, clock_time(first.text("bucket_start")));
            y -= height;
            let title = format!("{at}: {mean:.2} in {}", legend[layer]);
            bars.push(Bar { x, y, width, height, layer, title });
        }
    }
    let is_shown = |it: &&Value| it.real("age") - it.real("duration") <= span.real("age");
    let marks =
        events(document).filter(is_shown).map(|it| mark(it, span.real("age"), length)).collect();
    let ticks = rows(span, "quarters").iter().filter_map(Value::as_str).map(clock_time).collect();
    Some(SessionChart { legend, bars, marks, scale: [top, top / 2.0, 0.0], ticks })
}
