//! Splits an expression into tokens, up to the end of its logical line.

use crate::cursor::Cursor;
use crate::error::{ScriptError, ScriptResult, quoted};
use crate::variables::{continues_name, starts_name};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Number,
    /// Its text is the name, without the colon.
    Variable,
    Word,
    Symbol,
    End,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub line: usize,
}

impl Token<'_> {
    pub fn is(&self, text: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Symbol) && self.text.eq_ignore_ascii_case(text)
    }
}

/// Longer symbols come before their prefixes.
const SYMBOLS: [&str; 21] = [
    "<>", "!=", "<=", ">=", "<<", ">>", "+", "-", "*", "/", "%", "=", "<", ">", "|", "&", "#", "~",
    "(", ")", ",",
];

pub(super) fn next<'a>(cursor: &mut Cursor<'a>) -> ScriptResult<Token<'a>> {
    cursor.skip_blanks();
    let (line, rest) = (cursor.line(), cursor.rest());
    let (kind, text) = if cursor.at_line_end() {
        (Kind::End, "")
    } else if let Some(symbol) = SYMBOLS.iter().find(|symbol| rest.starts_with(**symbol)) {
        (Kind::Symbol, cursor.take(symbol.len()))
    } else if rest.strip_prefix('.').unwrap_or(rest).starts_with(|c: char| c.is_ascii_digit()) {
        (Kind::Number, cursor.take(number_length(rest)))
    } else if rest.starts_with(starts_name) {
        (Kind::Word, cursor.take_while(continues_name))
    } else if rest.strip_prefix(':').is_some_and(|name| name.starts_with(starts_name)) {
        cursor.take(1);
        (Kind::Variable, cursor.take_while(continues_name))
    } else {
        return Err(stray(cursor.take_char()).at(line));
    };
    Ok(Token { kind, text, line })
}

fn number_length(text: &str) -> usize {
    let bytes = text.as_bytes();
    let after_digits =
        |from: usize| from + bytes[from..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let mut end = after_digits(0);
    if bytes.get(end) == Some(&b'.') {
        end = after_digits(end + 1);
    }
    if matches!(bytes.get(end), Some(b'e' | b'E')) {
        let digits = end + 1 + usize::from(matches!(bytes.get(end + 1), Some(b'+' | b'-')));
        if after_digits(digits) > digits {
            end = after_digits(digits);
        }
    }
    end
}

fn stray(character: &str) -> ScriptError {
    let hint = match character {
        ";" => "A meta-command ends with its line, without a semicolon.",
        "'" | "\"" => {
            "Expressions have no strings; pass text in \"variables\", or fetch it with \\gset."
        }
        ":" => "Write a variable as :name, and convert with int() or double().",
        "\\" => "A backslash continues a line only as its very last character.",
        _ => "An expression consists of numbers, :variables, operators, functions and CASE.",
    };
    ScriptError::syntax(format!("unexpected character {} in expression", quoted(character)), hint)
}
