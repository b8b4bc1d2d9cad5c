//! Turns a workload's template and arguments into the SQL of a run.
//!
//! A template sees the function's arguments by name, intervals in milliseconds. Its blocks are
//! `setup` (SQL), `client` (a pgbench script), and optionally `warm_up` (run in place of `client`
//! before the start) and `holder` (run by one more worker, which is not measured). It sets
//! `relations`, the most that one transaction locks, and may set `settings`, `prepared`,
//! `min_clients`, and `chosen`, its choices for arguments that were NULL.

use std::collections::BTreeMap;

use minijinja::{Environment, ErrorKind, State, context, value::Value as Exported};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::argument::{Argument, Refusal};

/// The last word of a relation's lock tag: no fourth field, type 0, lock method 1.
const RELATION_TAG_WORD: u32 = u32::from_ne_bytes([0, 0, 0, 1]);

#[derive(Debug)]
pub struct Workload {
    pub name: &'static str,
    pub arguments: &'static [Argument],
    pub template: &'static str,
}

/// What the workers of a run execute.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Program {
    /// Builds the scratch database. Without it the run takes place in the caller's.
    pub setup: Option<String>,
    pub client: String,
    pub warm_up: Option<String>,
    pub holder: Option<String>,
    pub prepared: bool,
    /// Defaults, which the caller's settings override.
    pub settings: BTreeMap<String, String>,
    /// The most relations that one transaction locks; 0 if unknown.
    pub relations: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum WorkloadError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("workload template is broken: {0}")]
    Template(#[from] minijinja::Error),
}

impl Workload {
    /// `arguments` holds `clients`, `duration` and the workload's own, each already checked.
    /// Those that were left to the workload are filled in.
    pub fn render(&self, arguments: &mut Map<String, Value>) -> Result<Program, WorkloadError> {
        let environment = Environment::new();
        let template = environment.template_from_named_str(self.name, self.template)?;
        let mut rendered = template.render_captured(context! {
            relation_tag_word => RELATION_TAG_WORD,
            ..Exported::from_serialize(&*arguments)
        })?;
        rendered.with_state_mut(|state| {
            self.check_clients(state)?;
            arguments.extend(exported::<Map<String, Value>>(state, "chosen"));
            let mut settings: BTreeMap<String, String> = exported(state, "settings");
            settings.insert("search_path".into(), "public".into());
            // Parallel workers would take locks that no client counts.
            settings.insert("max_parallel_workers_per_gather".into(), "0".into());
            Ok(Program {
                setup: Some(state.render_block("setup")?),
                client: state.render_block("client")?,
                warm_up: optional_block(state, "warm_up")?,
                holder: optional_block(state, "holder")?,
                prepared: exported(state, "prepared"),
                settings,
                relations: exported(state, "relations"),
            })
        })
    }

    fn check_clients(&self, state: &State) -> Result<(), Refusal> {
        let clients: u64 = exported(state, "clients");
        let needed: u64 = exported(state, "min_clients");
        if clients >= needed {
            return Ok(());
        }
        let hint = format!("Use at least {needed} for this run of load_{}.", self.name);
        Err(Refusal { argument: "clients", value: clients.to_string(), hint })
    }
}

/// A variable of the template, or its type's default if the template does not set it.
fn exported<T: serde::de::DeserializeOwned + Default>(state: &State, name: &str) -> T {
    let json = state.lookup(name).and_then(|value| serde_json::to_value(value).ok());
    json.and_then(|json| serde_json::from_value(json).ok()).unwrap_or_default()
}

fn optional_block(state: &mut State, name: &str) -> Result<Option<String>, minijinja::Error> {
    match state.render_block(name) {
        Err(error) if error.kind() == ErrorKind::UnknownBlock => Ok(None),
        other => other.map(Some),
    }
}
