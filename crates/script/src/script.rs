//! A compiled script, which any number of clients can share.

use pglockext_core::script_text;

use crate::compile;
use crate::error::{ErrorKind, ScriptError, ScriptResult, quoted};
use crate::expr::Expr;
use crate::limits::{PARAMETERS, SCRIPT_BYTES};
use crate::statement::{Place, ScriptStatement};
use crate::value::ScriptValue;
use crate::variables::{Slot, Variables, check_name};

#[derive(Debug)]
pub(crate) enum Action {
    Sql(usize),
    Set(Slot, Expr),
    Sleep {
        amount: Expr,
        unit_micros: u64,
    },
    /// Skips to a later command, unless there is a condition and it holds.
    Skip {
        unless: Option<Expr>,
        to: usize,
    },
}

#[derive(Debug)]
pub(crate) struct Command {
    pub line: usize,
    pub action: Action,
}

#[derive(Debug)]
pub struct Script {
    pub(crate) commands: Vec<Command>,
    pub(crate) statements: Vec<ScriptStatement>,
    pub(crate) variables: Variables,
    pub(crate) given: Vec<(Slot, ScriptValue)>,
}

impl Script {
    /// Compiles `text`. `given` are the caller's variables, as with pgbench's `--define`.
    pub fn parse(text: &str, given: &[(String, ScriptValue)]) -> ScriptResult<Self> {
        let text = script_text::read(text, SCRIPT_BYTES)
            .map_err(|long| ScriptError::new(ErrorKind::Limit, long.to_string(), long.hint()))?;
        if let Some((before, _)) = text.split_once('\0') {
            let error =
                ScriptError::syntax("script contains a zero byte", "Save it as UTF-8, not UTF-16.");
            return Err(error.at(before.split('\n').count()));
        }
        let mut script = Self {
            commands: Vec::new(),
            statements: Vec::new(),
            variables: Variables::new(),
            given: Vec::new(),
        };
        for (name, value) in given {
            check_name(name)?;
            script.given.push((script.variables.declare(name), value.clone()));
        }
        compile::compile(&text, script)
    }

    /// The SQL statements, in the order of the text. `Step::Sql` holds an index into them.
    pub fn statements(&self) -> &[ScriptStatement] {
        &self.statements
    }

    /// Refuses a script whose statements would not mean the same with parameters as with values written in.
    pub fn check_preparable(&self) -> ScriptResult<()> {
        for statement in &self.statements {
            if statement.parameter_count() > PARAMETERS {
                let message = format!("statement has {} parameters", statement.parameter_count());
                let hint = format!("The limit is {PARAMETERS}; run the script unprepared.");
                return Err(ScriptError::new(ErrorKind::Limit, message, hint).at(statement.line()));
            }
            let mut references = statement.references.iter();
            if let Some(found) =
                references.find(|r| r.place == Place::Quoted && self.variables.is_declared(r.slot))
            {
                let name = quoted(self.variables.name(found.slot));
                let message =
                    format!("variable {name} stands inside quotes, where it cannot be a parameter");
                let hint = "Move it out of the quotes, as in 'text' || :name, or run the script unprepared.";
                return Err(ScriptError::new(ErrorKind::Unsupported, message, hint).at(found.line));
            }
        }
        Ok(())
    }
}
