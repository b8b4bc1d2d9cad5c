//! Finds the sweeps among the load runs, and lays out their curves.

use std::collections::{BTreeMap, BTreeSet};

use pglockext_advice::words::{excerpt, number};
use serde::Serialize;
use serde_json::Value;

use crate::cell::{missed, plain, shaping_arguments};
use crate::document::{JsonRow, rows};

const SHOWN_SERIES: usize = 4;

#[derive(Serialize)]
pub struct Sweep {
    scenario: String,
    /// The argument that was varied.
    argument: String,
    /// Each value and its position. Here and in `Point`, positions are percentages of the plot.
    ticks: Vec<(String, f64)>,
    /// What sets each curve apart.
    legend: Vec<String>,
    charts: [Chart; 2],
}

#[derive(Serialize)]
struct Chart {
    title: &'static str,
    /// From the top of the plot down to 0, evenly spaced.
    scale: [String; 3],
    curves: Vec<Vec<Point>>,
}

#[derive(Serialize)]
struct Point {
    x: f64,
    y: f64,
    value: String,
}

/// Runs that differ only in the swept argument, with its values, in rising order.
type Series<'d> = Vec<(f64, &'d Value)>;

pub fn sweeps(document: &Value) -> Vec<Sweep> {
    let mut by_scenario: BTreeMap<&str, Vec<&Value>> = BTreeMap::new();
    for run in rows(document, "load_runs").iter().filter(|run| run["state"] == "done") {
        by_scenario.entry(run.text("scenario")).or_default().push(run);
    }
    by_scenario.into_iter().filter_map(|(scenario, runs)| sweep(scenario, &runs)).collect()
}

fn arguments(run: &Value) -> BTreeMap<&str, &Value> {
    let own = shaping_arguments(run).map(|(name, value)| (name.as_str(), value));
    own.chain([("clients", &run["clients"])]).collect()
}

/// `runs` come latest first, and the latest run at a point is the one that is drawn.
fn series<'d>(runs: &[&'d Value], swept: &str) -> Vec<Series<'d>> {
    let mut all: Vec<(BTreeMap<&str, &Value>, Series)> = Vec::new();
    for &run in runs {
        let mut others = arguments(run);
        let Some(x) = others.remove(swept).and_then(Value::as_f64) else { continue };
        match all.iter_mut().find(|(theirs, _)| *theirs == others) {
            Some((_, series)) if series.iter().any(|&(seen, _)| seen == x) => {}
            Some((_, series)) => series.push((x, run)),
            None => all.push((others, vec![(x, run)])),
        }
    }
    all.iter_mut().for_each(|(_, series)| series.sort_by(|a, b| a.0.total_cmp(&b.0)));
    all.into_iter()
        .map(|(_, series)| series)
        .filter(|series| series.len() > 1)
        .take(SHOWN_SERIES)
        .collect()
}

fn sweep(scenario: &str, runs: &[&Value]) -> Option<Sweep> {
    let candidates = arguments(runs.first()?).into_keys().map(|name| (name, series(runs, name)));
    let (argument, series) =
        candidates.max_by_key(|(_, series)| series.iter().map(Vec::len).max())?;
    let ticks = positions(series.iter().flatten().map(|&(x, _)| x).collect())?;
    let chart = |title, measure: fn(&Value) -> f64| chart(title, &series, &ticks, measure);
    let sum = |counter: fn(&Value) -> u64| {
        series.iter().flatten().map(|(_, run)| counter(run)).sum::<u64>()
    };
    let cause = if sum(|run| run.whole("waits")) > sum(missed) {
        chart("Lock waits per transaction", |run| {
            run.real("waits") / run.real("transactions").max(1.0)
        })
    } else {
        chart("Fast-path misses per transaction", |run| {
            missed(run) as f64 / run.real("transactions").max(1.0)
        })
    };
    Some(Sweep {
        scenario: scenario.to_owned(),
        argument: argument.to_owned(),
        legend: legend(&series, argument),
        charts: [chart("Transactions per second", |run| run.real("tps")), cause],
        ticks: spaced_out(&ticks),
    })
}

/// To scale, unless the values span orders of magnitude: then evenly spaced.
fn positions(mut values: Vec<f64>) -> Option<Vec<(f64, f64)>> {
    values.sort_by(f64::total_cmp);
    values.dedup();
    let (low, span) = (*values.first()?, values.last()? - values.first()?);
    let to_scale = values.windows(2).all(|pair| (pair[1] - pair[0]) * 50.0 >= span);
    let share = |rank: usize, value: f64| {
        if to_scale { (value - low) / span } else { rank as f64 / (values.len() - 1) as f64 }
    };
    Some(
        values
            .iter()
            .enumerate()
            .map(|(rank, &value)| (value, 100.0 * share(rank, value)))
            .collect(),
    )
}

/// The labels that have room.
fn spaced_out(ticks: &[(f64, f64)]) -> Vec<(String, f64)> {
    let mut labels: Vec<_> =
        ticks.iter().map(|&(value, position)| (value.to_string(), position)).collect();
    labels.dedup_by(|next, kept| next.1 - kept.1 < 2.2 * next.0.len() as f64);
    labels
}

fn chart(
    title: &'static str,
    series: &[Series],
    ticks: &[(f64, f64)],
    measure: fn(&Value) -> f64,
) -> Chart {
    let top = round_up(series.iter().flatten().map(|(_, run)| measure(run)).fold(0.0, f64::max));
    let point = |&(x, run): &(f64, &Value)| Point {
        x: ticks.iter().find(|(value, _)| *value == x).map_or(0.0, |&(_, position)| position),
        y: 100.0 * (1.0 - measure(run) / top),
        value: amount(measure(run)),
    };
    let curves = series.iter().map(|series| series.iter().map(point).collect()).collect();
    Chart { title, scale: [top, top / 2.0, 0.0].map(amount), curves }
}

fn round_up(value: f64) -> f64 {
    let value = if value > 0.0 { value.max(0.1) } else { 1.0 };
    let magnitude = 10_f64.powf(value.log10().floor());
    let steps = [1.0, 1.2, 1.6, 2.0, 3.0, 4.0, 6.0, 8.0].map(|step| step * magnitude);
    steps.into_iter().find(|&top| top >= value).unwrap_or(10.0 * magnitude)
}

fn amount(value: f64) -> String {
    if value >= 100.0 {
        number(value.round() as u64)
    } else {
        ((value * 100.0).round() / 100.0).to_string()
    }
}

/// The arguments in which the series differ from one another.
fn legend(series: &[Series], swept: &str) -> Vec<String> {
    let all: Vec<_> = series.iter().map(|series| arguments(series[0].1)).collect();
    let differs = |name: &&str| {
        *name != swept && all.iter().any(|theirs| theirs.get(name) != all[0].get(name))
    };
    let names: BTreeSet<&str> =
        all.iter().flat_map(|theirs| theirs.keys().copied()).filter(differs).collect();
    let label = |theirs: &BTreeMap<&str, &Value>| {
        let value = |name: &str| {
            theirs.get(name).map_or_else(|| "none".to_owned(), |it| excerpt(&plain(it), 60))
        };
        names.iter().map(|name| format!("{name}={}", value(name))).collect::<Vec<_>>().join(", ")
    };
    all.iter().map(label).collect()
}
