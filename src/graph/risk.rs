//! The column `remedy_risk`: what a remedy costs, what it leaves behind, and how to finish that.

use pglockext_core::Oid;
use pglockext_core::command::Command;

use super::aftermath::Aftermath;
use super::remedy::{Aim, Remedy, RemedyStep, Signal};
use super::words;
use crate::lookup::names::Names;
use crate::pg::activity::ProcessKind;

impl Remedy {
    pub fn risk(&self, names: &Names) -> String {
        let mut sentences = vec![self.action()];
        sentences.extend(self.loss().map(String::from));
        sentences.extend(self.steps.iter().filter_map(|step| step.leaves(names)));
        sentences.join(" ")
    }

    fn action(&self) -> String {
        let pids = |signal| {
            let steps = self.steps.iter().filter(|step| step.signal == signal);
            let pids: Vec<_> = steps.map(|step| step.pid).collect();
            (!pids.is_empty()).then(|| words::pids(&pids))
        };
        let cancels = pids(Signal::Cancel).map(|pids| match self.aim {
            Aim::Queue if self.leaves_harm() => {
                format!("Cancels the waiting statement of {pids}. The root is left alone.")
            }
            Aim::Queue => format!(
                "Cancels the waiting statement of {pids}, and so rolls back its transaction. It \
                 must be run again. The root is left alone."
            ),
            Aim::Root if self.is_for_autovacuum() => {
                "Cancels this run of autovacuum, which takes the table up again later.".into()
            }
            Aim::Root => format!("Cancels the statement of {pids}, and its transaction fails."),
        });
        let terminates = pids(Signal::Terminate)
            .map(|pids| format!("Disconnects {pids}, which gives up all its locks."));
        terminates.into_iter().chain(cancels).collect::<Vec<_>>().join(" ")
    }

    fn loss(&self) -> Option<&'static str> {
        let wrote = |step: &RemedyStep| step.actor.activity.as_ref()?.backend_xid;
        match self.steps.iter().find_map(wrote) {
            _ if self.aim == Aim::Queue || self.is_for_autovacuum() || self.leaves_harm() => None,
            Some(_) => Some("Uncommitted changes are rolled back."),
            None => Some("Nothing has been written so far, so no change is lost."),
        }
    }

    fn leaves_harm(&self) -> bool {
        self.steps.iter().any(|step| step.aftermath.is_some_and(Aftermath::is_harmful))
    }

    fn is_for_autovacuum(&self) -> bool {
        let kind = |step: &RemedyStep| Some(step.actor.activity.as_ref()?.kind);
        self.steps.iter().all(|step| kind(step) == Some(ProcessKind::Autovacuum))
    }
}

impl RemedyStep {
    /// What stays behind, in whole sentences.
    pub(super) fn leaves(&self, names: &Names) -> Option<String> {
        let pid = self.actor.process.pid;
        Some(match self.aftermath? {
            Aftermath::Unfinished { command, table, part } => {
                let dbid = self.actor.activity.as_ref()?.dbid?;
                let name = |relid: Option<Oid>| Some(names.relation(dbid, relid?)?.to_string());
                format!("Pid {pid} {}", unfinished(command, name(table), name(part)))
            }
            Aftermath::NotYet => format!(
                "Pid {pid} has changed nothing yet, but cannot be wholly undone once it has its \
                 lock: do not keep this remedy for later."
            ),
            Aftermath::Backup { restores: false } => format!(
                "{} is taking a backup, which would fail and have to start over.",
                words::capitalized(&words::who(&self.actor, names))
            ),
            Aftermath::Backup { restores: true } => format!(
                "Pid {pid} is pg_restore: the restore would fail, and what it has committed stays."
            ),
            Aftermath::Replication(worker) => format!(
                "The worker of {} starts again and {}, so nothing is lost and replication goes on. \
                 Do not cancel it instead: with disable_on_error, that disables the subscription.",
                words::subscription(worker.subid, names),
                if worker.copies_table {
                    "copies its table anew"
                } else {
                    "repeats its transaction"
                }
            ),
            Aftermath::Slot => format!(
                "Pid {pid} uses a replication slot. If it is still creating the slot, that is \
                 dropped; otherwise the slot's consumer is interrupted."
            ),
            Aftermath::Remote => format!(
                "Pid {pid} loses its uncommitted changes, but anything that it has sent over \
                 another connection may still commit."
            ),
        })
    }
}

/// `part` is the command's index or partition.
fn unfinished(command: Command, table: Option<String>, part: Option<String>) -> String {
    let table = table.as_deref().unwrap_or("<table>");
    let (index, partition) =
        (part.as_deref().unwrap_or("<index>"), part.as_deref().unwrap_or("<partition>"));
    match command {
        Command::CreateIndexConcurrently => format!(
            "leaves an invalid index, which no query uses but writes may still maintain. Before \
             building it again, run: DROP INDEX CONCURRENTLY {index};"
        ),
        Command::ReindexConcurrently => "leaves invalid indexes, which writes may still maintain. \
            Drop those whose names end in _ccnew or _ccold, on the TOAST table too, and run it again."
            .into(),
        Command::DropIndexConcurrently => format!(
            "leaves its index in place but invalid, so that no query uses it. To finish, run: \
             DROP INDEX CONCURRENTLY {index};"
        ),
        Command::DetachConcurrently | Command::DetachFinalize => format!(
            "leaves its partition pending detach: queries on the parent skip it, and inserts for \
             it fail. To finish, run: ALTER TABLE {table} DETACH PARTITION {partition} FINALIZE;"
        ),
        Command::Maintenance => "keeps the work on any table that it has finished.".into(),
        Command::Procedure => "loses its uncommitted changes, but its procedure has committed \
            earlier ones. Those stay, and a second call may repeat them."
            .into(),
        Command::Script => "loses its uncommitted changes, but has sent several statements with a \
            COMMIT among them. What it has committed stays, and the rest is not run."
            .into(),
        Command::DropDatabase => "may leave the database invalid, so that nobody can connect. Run \
            DROP DATABASE again."
            .into(),
        Command::MoveDatabase => "may have moved the database already, and then leaves its files \
            in the old tablespace. pg_database.dattablespace tells which is in use."
            .into(),
        Command::Tablespace => "may leave the tablespace's directory out of step with the catalog. \
            Run the command again."
            .into(),
        Command::Subscription => "may have created or dropped replication slots on the publisher, \
            which no rollback undoes. Compare pg_replication_slots there with the subscription."
            .into(),
        Command::CopyOut => "leaves its file or program with only a part of the rows.".into(),
    }
}
