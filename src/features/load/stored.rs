//! Finished runs on disk.

use pglockext_archive::events::{Sieve, TextRule};
use pglockext_archive::frame::{RecordStamp, Stored};
use pglockext_archive::series::Series;
use pglockext_load::run::Run;
use serde_json::{Map, Value};

use super::registry::{self, Registry};
use super::view::ShownRun;
use crate::archive::feeds::{self, Batch, Feed};
use crate::archive::{lifecycle, past};
use crate::pg::clock;
use crate::sql::error::Result;
use crate::store::segment;

/// In place of text that may not reach the disk.
const NOT_SAVED: &str = "<not saved>";

pub fn init() {
    let last_id = || registry::read(Registry::last_id).unwrap_or(0);
    feeds::add_feed(Feed { series: Series::RUNS, last_id, unsaved });
    segment::after_creation(|| {
        _ = registry::write(|registry| registry.start_after(lifecycle::id_at_start(Series::RUNS)));
    });
}

/// The last stored first.
pub fn runs() -> impl Iterator<Item = ShownRun> {
    past::stored(Series::RUNS, past::ALL_TIME).filter_map(|record| record.value())
}

fn unsaved(sieve: &mut Sieve, _: u64) -> Result<Batch> {
    let (runs, now) = (registry::read(Registry::unsaved)?, clock::now());
    let ids: Vec<u64> = runs.iter().map(|run| run.id).collect();
    let store = |run: Run| {
        let start = run.progress.map_or(now, |progress| progress.started_at);
        let stamp = RecordStamp { id: run.id, start, end: now, weight: 0 };
        Stored::new(stamp, &ShownRun::of(sifted(run, sieve.rule)))
    };
    let saved = Box::new(move || _ = registry::write(|registry| registry.mark_saved(&ids)));
    Ok(Batch {
        ended: runs.into_iter().map(store).collect(),
        lasting: Vec::new(),
        is_cut: false,
        saved,
    })
}

fn sifted(mut run: Run, rule: TextRule) -> Run {
    if rule == TextRule::Full {
        return run;
    }
    let mut params: Map<String, Value> = serde_json::from_str(&run.params).unwrap_or_default();
    for (name, value) in &mut params {
        match (name.as_str(), value) {
            ("script", Value::String(script)) => {
                *script = rule.apply(script).unwrap_or(NOT_SAVED.into())
            }
            // The server's own settings are what runs are compared by. An application's can hold anything.
            ("settings", Value::Object(settings)) => {
                let is_custom = |name: &str| name.contains('.') && !name.starts_with("pglockext.");
                settings
                    .iter_mut()
                    .filter(|it| is_custom(it.0))
                    .for_each(|it| *it.1 = NOT_SAVED.into());
            }
            ("variables" | "settings", value) => *value = NOT_SAVED.into(),
            _ => {}
        }
    }
    run.params = Value::from(params).to_string();
    // An error's message can quote a constant, or a row.
    let first_error = run.results.as_mut().and_then(|it| it.tally.first_error.as_mut());
    for fault in run.failure.iter_mut().chain(first_error.map(|(_, fault)| fault)) {
        (fault.message, fault.hint) = (NOT_SAVED.into(), String::new());
    }
    run
}
