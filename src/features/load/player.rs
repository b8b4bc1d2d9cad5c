//! Plays a script on a session, one transaction at a time.

use pglockext_core::script_text::ScriptPosition;
use pglockext_load::fault::Fault;
use pglockext_script::{Capture, Client, Script, ScriptStatement, ScriptStep, ScriptValue};

use super::pg::session::{PreparedPlan, Session, SessionOptions};
use super::pg::two_phase;
use super::plan::{Plan, script_fault};
use crate::pg::latch;

pub struct Player<'s> {
    script: &'s Script,
    client: Client<'s>,
    client_id: i64,
    seed: u64,
    /// By statement, each from its first use on; `None` if statements are sent as text.
    prepared: Option<Vec<Option<PreparedPlan>>>,
    /// Of the statement in progress.
    place: Option<ScriptPosition>,
}

impl<'s> Player<'s> {
    pub fn new(script: &'s Script, plan: &Plan, client_id: usize) -> Self {
        let (client_id, seed) = (client_id as i64, plan.seed as u64);
        let prepared = plan.program.prepared.then(|| vec![None; script.statements().len()]);
        Self {
            script,
            client: Client::new(script, client_id, seed),
            client_id,
            seed,
            prepared,
            place: None,
        }
    }

    /// Goes back to the first variables and random choices, and keeps the prepared statements.
    pub fn rewind(&mut self) {
        self.client = Client::new(self.script, self.client_id, self.seed);
    }

    /// Runs the script once. A failure is rolled back, even if it had been prepared.
    pub fn transaction(
        &mut self,
        session: &mut Session,
        before_sleep: impl Fn(),
    ) -> Result<(), Fault> {
        session.journal.begin_pass();
        let outcome = session.attempt(|session| {
            loop {
                match self.client.step().map_err(script_fault)? {
                    ScriptStep::Sql(index) => self.execute(session, index)?,
                    ScriptStep::Sleep(length) => {
                        before_sleep();
                        latch::sleep(length);
                    }
                    ScriptStep::End if session.in_transaction_block() => {
                        let message = "the script ends inside a transaction";
                        return Err(Fault::of_script("25001", message, "Add COMMIT or ROLLBACK."));
                    }
                    ScriptStep::End => return Ok(()),
                }
            }
        });
        outcome.map_err(|fault| {
            self.client.restart();
            for left in session.journal.open_from_this_pass() {
                // If this fails too, the run's clean-up sees to it.
                let _ = session.attempt(|session| {
                    session.execute(&two_phase::rollback_sql(&left), SessionOptions::default());
                    Ok(())
                });
            }
            self.place.take().into_iter().fold(fault, Fault::at)
        })
    }

    fn execute(&mut self, session: &mut Session, index: usize) -> Result<(), Fault> {
        let statement: &ScriptStatement = &self.script.statements()[index];
        let keeps_row = statement.capture() != Capture::None;
        let options = SessionOptions { keeps_row, joins_next: statement.joins_next() };
        self.place = Some(ScriptPosition { statement_no: index + 1, line: statement.line() });
        let output = match self.prepared.as_mut().map(|all| &mut all[index]) {
            None => session.execute(self.client.text(index), options),
            Some(place) => {
                let prepared =
                    *place.get_or_insert_with(|| session.prepare(statement.parameterized()));
                let as_text =
                    |value: &ScriptValue| (*value != ScriptValue::Null).then(|| value.to_string());
                let values: Vec<_> = self.client.parameters(index).map(as_text).collect();
                session.execute_prepared(prepared, &values, options)
            }
        };
        self.place = None;
        if keeps_row {
            let row = output.last_row.iter().map(|(name, value)| (name.as_str(), value.as_deref()));
            self.client.capture(index, output.row_count, row).map_err(script_fault)?;
        }
        Ok(())
    }
}
