//! Reasons to refuse a run before anything is created.

use pglockext_core::fastpath::SLOTS_PER_GROUP;

use super::pg::server;
use super::plan::Plan;
use super::runner::WORKER_PREFIX;
use crate::pg::process;
use crate::sql::error::{Code, Error, Result};

pub fn check(plan: &Plan) -> Result<()> {
    if process::is_in_recovery() {
        return Err(Error::new(
            Code::ERRCODE_READ_ONLY_SQL_TRANSACTION,
            "cannot start a load run during recovery",
            "Run it on a primary.",
        ));
    }
    check_rights(plan)?;
    check_worker_slots(plan)?;
    check_lock_table(plan)?;
    plan.settings.iter().for_each(|(name, value)| server::check_setting(name, value));
    Ok(())
}

fn check_rights(plan: &Plan) -> Result<()> {
    let refuse = |message: String, hint: &str| {
        Err(Error::new(Code::ERRCODE_INSUFFICIENT_PRIVILEGE, message, hint))
    };
    let Some(role) = server::current_role() else {
        return refuse("the current role has been dropped".into(), "Connect as another role.");
    };
    let name = &role.name;
    if server::in_restricted_operation() {
        let message = "cannot start a load run within a security-restricted operation";
        refuse(message.into(), "Call the function directly.")
    } else if !role.can_own_workers {
        let hint =
            "Grant it LOGIN, or use another role. From PostgreSQL 17 on, workers do not need it.";
        refuse(format!("role \"{name}\" cannot log in, so neither can its workers"), hint)
    } else if !role.can_connect_here {
        refuse(format!("role \"{name}\" may not connect to this database"), "Grant it CONNECT.")
    } else if plan.scratch.is_some() && !role.can_create_database {
        let hint = "Grant it CREATEDB, or use load_script(), which runs in the current database.";
        refuse(format!("role \"{name}\" may not create the scratch database for this run"), hint)
    } else {
        Ok(())
    }
}

fn check_worker_slots(plan: &Plan) -> Result<()> {
    // Earlier runs and parallel queries give their slots back.
    let is_lasting =
        |kind: &&String| !kind.starts_with(WORKER_PREFIX) && *kind != "parallel worker";
    let taken = server::worker_types().iter().filter(is_lasting).count();
    let (needed, total) = (plan.workers() + 1, server::max_worker_processes());
    let free = total.saturating_sub(taken);
    if needed <= free {
        return Ok(());
    }
    let fewer = match plan.clients.saturating_sub(needed - free) {
        0 => String::new(),
        clients => format!(", or set clients to at most {clients}"),
    };
    Err(Error::new(
        Code::ERRCODE_CONFIGURATION_LIMIT_EXCEEDED,
        format!(
            "a run with clients {} needs {needed} background workers, but {free} slots are free",
            plan.clients
        ),
        format!(
            "Raise max_worker_processes to at least {} and restart the server{fewer}.",
            taken + needed
        ),
    ))
}

/// The server sizes its table for so many locked objects, and for twice as many holders.
fn check_lock_table(plan: &Plan) -> Result<()> {
    let relations = plan.program.relations as usize;
    let spilled = relations.saturating_sub(process::fastpath_groups() as usize * SLOTS_PER_GROUP);
    let entries = spilled.max((spilled * plan.clients).div_ceil(2));
    let needed = entries.div_ceil(process::max_backends() + process::max_prepared_transactions());
    if needed <= server::max_locks_per_transaction() {
        return Ok(());
    }
    Err(Error::new(
        Code::ERRCODE_CONFIGURATION_LIMIT_EXCEEDED,
        format!(
            "the lock table is too small for {} clients that each lock {relations} relations",
            plan.clients
        ),
        format!(
            "Raise max_locks_per_transaction to at least {needed} and restart the server, or make the run smaller."
        ),
    ))
}
