//! One SQL statement of a script, in its two forms: with values written in, and with parameters.

use std::fmt::Write;
use std::ops::Range;

use crate::value::ScriptValue;
use crate::variables::{Slot, continues_name};

/// What becomes of a statement's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Capture {
    None,
    /// Its one row sets variables.
    Gset,
    /// Its last row, if it has any, sets variables.
    Aset,
}

/// Where a `:name` stands, which decides what it means when no such variable is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    /// It can only be a variable.
    Bare,
    /// It may be SQL: an array slice or a JSON pair.
    Ambiguous,
    /// It may be text, and cannot be a parameter.
    Quoted,
}

#[derive(Debug)]
pub(crate) struct Reference {
    /// Of `:name` in the statement's text.
    pub span: Range<usize>,
    pub slot: Slot,
    pub place: Place,
    pub line: usize,
}

#[derive(Debug)]
pub struct ScriptStatement {
    line: usize,
    pub(crate) text: String,
    pub(crate) references: Vec<Reference>,
    pub(crate) joins_next: bool,
    pub(crate) capture: Capture,
    pub(crate) prefix: String,
    pub(crate) parameters: Vec<Slot>,
    parameterized: String,
}

impl ScriptStatement {
    pub(crate) fn new(line: usize) -> Self {
        Self {
            line,
            text: String::new(),
            references: Vec::new(),
            joins_next: false,
            capture: Capture::None,
            prefix: String::new(),
            parameters: Vec::new(),
            parameterized: String::new(),
        }
    }

    /// The line on which it starts.
    pub fn line(&self) -> usize {
        self.line
    }

    /// Its text with `$1`, `$2` and so on for the variables. Each use has a number of its own, and so its own type.
    pub fn parameterized(&self) -> &str {
        &self.parameterized
    }

    pub fn parameter_count(&self) -> usize {
        self.parameters.len()
    }

    pub fn capture(&self) -> Capture {
        self.capture
    }

    /// Whether it ends in `\;`, which puts it in one implicit transaction with the next statement.
    pub fn joins_next(&self) -> bool {
        self.joins_next
    }

    pub(crate) fn number_parameters(&mut self) {
        let mut copied = 0;
        for reference in self.references.iter().filter(|reference| reference.place != Place::Quoted)
        {
            self.parameters.push(reference.slot);
            let before = &self.text[copied..reference.span.start];
            // Without a space, `LIMIT:n` would become the one word `LIMIT$1`.
            let space = if before.ends_with(continues_name) { " " } else { "" };
            let _ = write!(self.parameterized, "{before}{space}${}", self.parameters.len());
            copied = reference.span.end;
        }
        self.parameterized.push_str(&self.text[copied..]);
    }

    pub(crate) fn substitute(&self, values: &[Option<ScriptValue>], out: &mut String) {
        let mut copied = 0;
        for reference in &self.references {
            let Some(value) = &values[reference.slot] else { continue };
            out.push_str(&self.text[copied..reference.span.start]);
            copied = reference.span.end;
            let start = out.len();
            let quoted = reference.place == Place::Quoted;
            if !(quoted && *value == ScriptValue::Null) {
                let _ = write!(out, "{value}");
            }
            // Subtracting a negative number must not start a comment.
            if !quoted && out[..start].ends_with('-') && out[start..].starts_with('-') {
                out.insert(start, ' ');
            }
        }
        out.push_str(&self.text[copied..]);
    }
}
