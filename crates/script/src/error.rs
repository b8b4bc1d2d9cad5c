//! What is wrong with a script, where, and how to mend it.

use std::fmt;

pub type ScriptResult<T> = std::result::Result<T, ScriptError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    Syntax,
    Unsupported,
    Limit,
    UndefinedVariable,
    /// A value of the wrong type, or outside what a function accepts.
    Evaluation,
    DivisionByZero,
    OutOfRange,
    /// A query gave `\gset` other than one row.
    Result,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ScriptError {
    /// Counted from 1; 0 where the fault is in no line.
    pub line: usize,
    pub kind: ErrorKind,
    pub message: String,
    pub hint: String,
}

impl ScriptError {
    #[cold]
    pub(crate) fn new(
        kind: ErrorKind,
        message: impl Into<String>,
        hint: impl Into<String>,
    ) -> Self {
        Self { line: 0, kind, message: message.into(), hint: hint.into() }
    }

    pub(crate) fn syntax(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(ErrorKind::Syntax, message, hint)
    }

    pub(crate) fn undefined(name: &str) -> Self {
        Self::new(
            ErrorKind::UndefinedVariable,
            format!("variable {} is not set", quoted(name)),
            "Set it with \\set or \\gset before this line, or pass it in \"variables\".",
        )
    }

    /// Places the error, unless it has a more exact line already.
    pub(crate) fn at(mut self, line: usize) -> Self {
        if self.line == 0 {
            self.line = line;
        }
        self
    }

    pub fn sqlstate(&self) -> &'static str {
        match self.kind {
            ErrorKind::Syntax => "42601",
            ErrorKind::Unsupported => "0A000",
            ErrorKind::Limit => "54000",
            ErrorKind::UndefinedVariable => "42P02",
            ErrorKind::Evaluation => "22023",
            ErrorKind::DivisionByZero => "22012",
            ErrorKind::OutOfRange => "22003",
            ErrorKind::Result => "21000",
        }
    }
}

impl fmt::Display for ScriptError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => f.write_str(&self.message),
            line => write!(f, "line {line}: {}", self.message),
        }
    }
}

impl std::error::Error for ScriptError {}

/// Quotes the user's text for a message, cut so that a huge token cannot make a huge message.
pub(crate) fn quoted(text: &str) -> String {
    const SHOWN_CHARS: usize = 40;
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((end, _)) => format!("\"{}...\"", &text[..end]),
        None => format!("\"{text}\""),
    }
}
