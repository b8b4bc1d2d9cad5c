//! The SQL functions that start a run: from arguments to a queued plan.

use pglockext_load::argument::{Argument, ArgumentKind, CLIENTS, DURATION, Refusal};
use pglockext_load::run::{PARAMS_LIMIT, Run};
use pglockext_load::workload::{self, Program};
use pglockext_load::{WORKLOADS, params, settings};
use serde_json::{Map, Value};

use super::pg::server;
use super::plan::{Board, Caller, MILLISECOND, Plan};
use super::{caller, checks, markers, registry, verdict, view};
use crate::pg::process;
use crate::sql::error::{Code, Error, Result};
use crate::sql::{Args, Interval, Rows, sql_rows};

type Arguments = Map<String, Value>;

macro_rules! built_in {
    ($($symbol:ident: $name:literal,)*) => {$(
        const _: () = {
            fn start(args: &Args, rows: &mut Rows) -> Result<()> {
                load_built_in($name, args, rows)
            }
            sql_rows!($symbol, start);
        };
    )*};
}

built_in! {
    pglockext_load_indexes: "indexes",
    pglockext_load_partitions: "partitions",
    pglockext_load_starjoin: "starjoin",
    pglockext_load_strong_locks: "strong_locks",
    pglockext_load_hot_rows: "hot_rows",
    pglockext_load_ddl_queue: "ddl_queue",
    pglockext_load_deadlocks: "deadlocks",
    pglockext_load_frozenid: "frozenid",
    pglockext_load_ssi: "ssi",
}

sql_rows!(pglockext_load_script, load_script);

fn load_built_in(name: &str, args: &Args, rows: &mut Rows) -> Result<()> {
    let missing = || Error::definition_mismatch(format!("there is no workload \"{name}\""));
    let workload = WORKLOADS.iter().find(|workload| workload.name == name).ok_or_else(missing)?;
    let mut arguments = read_all(args, workload.arguments)?;
    let program = workload.render(&mut arguments).map_err(|error| match error {
        workload::WorkloadError::Refused(refusal) => refused(refusal),
        broken => {
            Error::new(Code::ERRCODE_INTERNAL_ERROR, broken.to_string(), "Report this as a bug.")
        }
    })?;
    start(name, plan(args, program, Map::new())?, arguments, args, rows)
}

fn load_script(args: &Args, rows: &mut Rows) -> Result<()> {
    let mut arguments = read_all(args, &[pglockext_load::argument::PREPARED])?;
    let variables = scalars(args, "variables")?;
    let program = Program {
        client: args.required("script")?,
        prepared: args.required("prepared")?,
        // Names in the script mean what they mean to the caller.
        settings: server::setting(c"search_path")
            .map(|path| ("search_path".into(), path))
            .into_iter()
            .collect(),
        ..Program::default()
    };
    let shown = pglockext_core::sql_text::credential_tag(program.client.as_bytes())
        .unwrap_or(&program.client);
    arguments.insert("script".into(), shown.into());
    if !variables.is_empty() {
        arguments.insert("variables".into(), variables.clone().into());
    }
    start("script", plan(args, program, variables)?, arguments, args, rows)
}

fn start(
    scenario: &str,
    plan: Plan,
    mut arguments: Arguments,
    args: &Args,
    rows: &mut Rows,
) -> Result<()> {
    let waits = args.required("wait")?;
    plan.compile(&plan.program.client).map_err(|fault| verdict::to_error(&fault))?;
    checks::check(&plan)?;
    arguments.remove("clients");
    arguments.insert("seed".into(), plan.seed.into());
    if !plan.settings.is_empty() {
        arguments.insert("settings".into(), scalars(args, "settings")?.into());
    }
    let run = Run {
        scenario: scenario.into(),
        params: params::abridge(arguments, PARAMS_LIMIT),
        role: plan.caller.role,
        clients: plan.clients as u32,
        duration: plan.duration,
        ..Run::default()
    };
    let board = Board::create(plan).ok_or_else(|| {
        let message = "no dynamic shared memory segment is free for the run";
        Error::new(
            Code::ERRCODE_INSUFFICIENT_RESOURCES,
            message,
            "Try again when fewer runs are queued.",
        )
    })?;
    let id = registry::write(|registry| registry.submit(run, &board))??;
    drop(board);
    let run = if waits { caller::see_through(id)? } else { caller::leave_running(id)? };
    view::push_runs(rows, &[view::ShownRun::of(run)])
}

fn plan(args: &Args, program: Program, variables: Arguments) -> Result<Plan> {
    let random = || {
        let hint = "Check the system's source of random numbers.";
        server::random().ok_or_else(|| {
            Error::new(Code::ERRCODE_INTERNAL_ERROR, "could not get a random number", hint)
        })
    };
    let as_text = |value: Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    Ok(Plan {
        scratch: program.setup.is_some().then(random).transpose()?.map(markers::database_name),
        program,
        variables,
        settings: scalars(args, "settings")?
            .into_iter()
            .map(|(name, value)| Ok((lasting_name(&name)?, as_text(value))))
            .collect::<Result<_>>()?,
        clients: args.required::<i32>("clients")? as usize,
        duration: args.required::<Interval>("duration")?.0 as u64 * (MILLISECOND / 1000),
        // A seed that we choose is short, so that it can be typed again.
        seed: args
            .optional("seed")?
            .map_or_else(|| random().map(|bits| (bits >> 33) as i64), Ok)?,
        caller: Caller {
            role: process::user(),
            database: process::database(),
            pid: process::pid(),
            proc_number: process::my_number().unwrap_or(usize::MAX),
        },
    })
}

fn lasting_name(name: &str) -> Result<String> {
    settings::lasting_name(name).ok_or_else(|| {
        Error::new(
            Code::ERRCODE_FEATURE_NOT_SUPPORTED,
            format!("setting \"{name}\" has no effect in a load run"),
            "It acts only on a client's connection. Leave it out, or run the script with pgbench.",
        )
    })
}

/// The common arguments and `own`, each checked against its range.
fn read_all(args: &Args, own: &[Argument]) -> Result<Arguments> {
    // Without preload, that is the first thing to mend.
    registry::read(|_| ())?;
    [CLIENTS, DURATION]
        .iter()
        .chain(own)
        .map(|argument| Ok((argument.name.into(), read(args, argument)?)))
        .collect()
}

fn read(args: &Args, argument: &Argument) -> Result<Value> {
    let name = argument.name;
    let value: Value = match argument.kind {
        ArgumentKind::Boolean => args.required::<bool>(name)?.into(),
        ArgumentKind::Integer(..) => args.required::<i32>(name)?.into(),
        ArgumentKind::OptionalInteger(..) => args.optional::<i32>(name)?.into(),
        ArgumentKind::Interval(..) => match args.required::<Interval>(name)?.0 {
            micros if micros % 1000 == 0 => (micros / 1000).into(),
            micros => (micros as f64 / 1000.0).into(),
        },
        ArgumentKind::Real(..) => match args.required::<f64>(name)? {
            number if number.is_finite() => number.into(),
            number => number.to_string().into(),
        },
        ArgumentKind::Choice(_) => args.required::<String>(name)?.to_lowercase().into(),
    };
    argument.check(&value).map_err(|refusal| {
        let quote = if matches!(argument.kind, ArgumentKind::Choice(_)) { "\"" } else { "" };
        refused(Refusal { value: format!("{quote}{}{quote}", args.shown(name)), ..refusal })
    })?;
    Ok(value)
}

fn refused(refusal: Refusal) -> Error {
    Error::invalid_argument(refusal.argument, refusal.value, refusal.hint)
}

/// A `jsonb` argument that maps names to scalars. NULL has no names.
fn scalars(args: &Args, name: &str) -> Result<Arguments> {
    let hint = r#"Use an object of strings, numbers and booleans, such as '{"name": "value"}'."#;
    let is_scalar = |value: &Value| {
        !value.is_array() && !value.is_object() && (name == "variables" || !value.is_null())
    };
    match args.optional::<Value>(name)? {
        None => Ok(Map::new()),
        Some(Value::Object(map)) if map.values().all(is_scalar) => Ok(map),
        Some(other) => {
            Err(Error::invalid_argument(name, format_args!("{:.100}", other.to_string()), hint))
        }
    }
}
