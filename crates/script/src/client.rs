//! One client's way through a script.

use std::time::Duration;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::error::{ErrorKind, ScriptError, ScriptResult, quoted};
use crate::expr::{Expr, Scope};
use crate::limits::SUBSTITUTED_BYTES;
use crate::script::{Action, Script};
use crate::statement::{Capture, Place, ScriptStatement};
use crate::value::{Scalar, ScriptValue};
use crate::variables::{CLIENT_ID, DEFAULT_SEED, RANDOM_SEED, SCALE, Slot};

/// What the caller is to do next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ScriptStep {
    /// Run this one of `Script::statements`.
    Sql(usize),
    Sleep(Duration),
    /// Count a transaction. The next step starts the script again, and variables keep their values.
    End,
}

pub struct Client<'s> {
    script: &'s Script,
    next_command: usize,
    /// By slot; `None` until something sets it.
    values: Vec<Option<ScriptValue>>,
    rng: SmallRng,
    buffer: String,
    /// pgbench sends joined statements as one text, so none sees what an earlier one stored.
    withheld: Vec<(Slot, ScriptValue)>,
}

impl<'s> Client<'s> {
    /// The clients of a run share `seed`. The same seed and `client_id` give the same choices.
    pub fn new(script: &'s Script, client_id: i64, seed: u64) -> Self {
        let mut of_run = SmallRng::seed_from_u64(seed);
        let mut values = vec![None; script.variables.count()];
        values[CLIENT_ID] = Some(ScriptValue::Int(client_id));
        values[SCALE] = Some(ScriptValue::Int(1));
        values[RANDOM_SEED] = Some(ScriptValue::Int(seed as i64));
        values[DEFAULT_SEED] = Some(ScriptValue::Int(of_run.random()));
        for (slot, value) in &script.given {
            values[*slot] = Some(value.clone());
        }
        let rng = SmallRng::seed_from_u64(of_run.random::<u64>() ^ client_id as u64);
        Self { script, next_command: 0, values, rng, buffer: String::new(), withheld: Vec::new() }
    }

    /// Runs meta-commands up to the next thing that the caller must do.
    pub fn step(&mut self) -> ScriptResult<ScriptStep> {
        while let Some(command) = self.script.commands.get(self.next_command) {
            self.next_command += 1;
            if let Some(step) =
                self.perform(&command.action).map_err(|error| error.at(command.line))?
            {
                return Ok(step);
            }
        }
        self.restart();
        Ok(ScriptStep::End)
    }

    /// Abandons the transaction: the next step is the script's first.
    pub fn restart(&mut self) {
        self.next_command = 0;
        self.store_withheld();
    }

    fn store_withheld(&mut self) {
        self.withheld.drain(..).for_each(|(slot, value)| self.values[slot] = Some(value));
    }

    /// The statement with the variables' values written in.
    pub fn text(&mut self, index: usize) -> &str {
        self.buffer.clear();
        self.script.statements[index].substitute(&self.values, &mut self.buffer);
        &self.buffer
    }

    /// The values of `$1`, `$2` and so on in `Statement::parameterized`.
    pub fn parameters(&self, index: usize) -> impl ExactSizeIterator<Item = &ScriptValue> {
        let slots = self.script.statements[index].parameters.iter();
        slots.map(|&slot| self.values[slot].as_ref().unwrap_or(&ScriptValue::Null))
    }

    /// Takes a statement's result for `\gset` or `\aset`: the last row's column names, and its values as text.
    pub fn capture<'r>(
        &mut self,
        index: usize,
        row_count: u64,
        last_row: impl IntoIterator<Item = (&'r str, Option<&'r str>)>,
    ) -> ScriptResult<()> {
        let statement = &self.script.statements[index];
        if !statement.joins_next {
            self.store_withheld();
        }
        if statement.capture == Capture::Gset && row_count != 1 {
            let message = format!("query returned {row_count} rows to \\gset");
            let hint = "\\gset needs exactly one row; \\aset takes any number.";
            return Err(ScriptError::new(ErrorKind::Result, message, hint).at(statement.line()));
        } else if statement.capture == Capture::None || row_count == 0 {
            return Ok(());
        }
        for (column, text) in last_row {
            self.buffer.clone_from(&statement.prefix);
            self.buffer.push_str(column);
            // A name without a slot is one that the script never reads.
            let Some(slot) = self.script.variables.find(&self.buffer) else { continue };
            let value =
                || text.map_or(ScriptValue::Null, |text| ScriptValue::Text(text.to_owned()));
            match (&mut self.values[slot], text) {
                _ if statement.joins_next => self.withheld.push((slot, value())),
                (Some(ScriptValue::Text(old)), Some(text)) => text.clone_into(old),
                (old, _) => *old = Some(value()),
            }
        }
        Ok(())
    }

    fn perform(&mut self, action: &Action) -> ScriptResult<Option<ScriptStep>> {
        match action {
            Action::Sql(index) => {
                self.check_values(&self.script.statements[*index])?;
                return Ok(Some(ScriptStep::Sql(*index)));
            }
            Action::Sleep { amount, unit_micros } => {
                let units = u64::try_from(self.sleep_units(amount)?).unwrap_or(0);
                return Ok(Some(ScriptStep::Sleep(Duration::from_micros(
                    units.saturating_mul(*unit_micros),
                ))));
            }
            Action::Set(slot, expr) => self.values[*slot] = Some(self.evaluate(expr)?.into()),
            Action::Skip { unless: Some(condition), .. } if self.evaluate(condition)?.is_true() => {
            }
            Action::Skip { to, .. } => self.next_command = *to,
        }
        Ok(None)
    }

    /// pgbench reads a variable's text with `atoi`, which stops at the first other character.
    fn sleep_units(&mut self, amount: &Expr) -> ScriptResult<i64> {
        let text = match amount {
            Expr::Variable(slot) if let Some(value) = &self.values[*slot] => value.to_string(),
            _ => return self.evaluate(amount)?.int(),
        };
        let signed = text.trim_start();
        let unsigned = signed.strip_prefix(['+', '-']).unwrap_or(signed);
        let rest = unsigned.trim_start_matches(|c: char| c.is_ascii_digit());
        match signed[..signed.len() - rest.len()].parse() {
            Ok(units) if units != 0 || text.starts_with(|c: char| c.is_ascii_digit()) => Ok(units),
            _ => Err(ScriptError::new(
                ErrorKind::Evaluation,
                format!("invalid sleep time {}", quoted(&text)),
                "Give the variable a whole number.",
            )),
        }
    }

    fn evaluate(&mut self, expr: &Expr) -> ScriptResult<Scalar> {
        Scope { variables: &self.script.variables, values: &self.values, rng: &mut self.rng }
            .evaluate(expr)
    }

    fn check_values(&self, statement: &ScriptStatement) -> ScriptResult<()> {
        let mut bytes = 0_usize;
        for reference in &statement.references {
            match &self.values[reference.slot] {
                None if reference.place == Place::Bare => {
                    return Err(ScriptError::undefined(self.script.variables.name(reference.slot))
                        .at(reference.line));
                }
                Some(ScriptValue::Text(text)) => bytes = bytes.saturating_add(text.len()),
                _ => {}
            }
        }
        if bytes > SUBSTITUTED_BYTES {
            let message = format!("variables add {bytes} bytes to the statement");
            return Err(ScriptError::new(
                ErrorKind::Limit,
                message,
                format!("The limit is {SUBSTITUTED_BYTES} bytes."),
            ));
        }
        Ok(())
    }
}
