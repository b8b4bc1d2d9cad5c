//! How every function reads a script that a user passes, and how it names a place in one.

use std::borrow::Cow;
use std::fmt;

use crate::sql_text::{Token, TokenKind, tokens};

/// The limit for a script that one backend reads once.
pub const MAX_BYTES: usize = 64 << 20;
const BYTE_ORDER_MARK: &str = "\u{feff}";

#[derive(Debug, PartialEq, Eq)]
pub struct TooLong {
    bytes: usize,
    limit: usize,
}

impl TooLong {
    pub fn hint(&self) -> String {
        format!("The limit is {} bytes.", self.limit)
    }
}

impl fmt::Display for TooLong {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "script of {} bytes is too long", self.bytes)
    }
}

/// Drops the byte-order mark, also where files were joined, and makes every line end in `\n`.
/// The `\r` of a CRLF stays, as in psql: it is white space, except in a string, where it is data.
pub fn read(text: &str, limit: usize) -> Result<Cow<'_, str>, TooLong> {
    if text.len() > limit {
        return Err(TooLong { bytes: text.len(), limit });
    }
    let text = text.trim_start_matches(BYTE_ORDER_MARK);
    let text: Cow<str> =
        if text.contains('\n') { text.into() } else { text.replace('\r', "\n").into() };
    if !text.contains(BYTE_ORDER_MARK) {
        return Ok(text);
    }
    let (mut clean, mut copied) = (String::new(), 0);
    for token in
        tokens(text.as_bytes()).filter(|it| it.text.starts_with(BYTE_ORDER_MARK.as_bytes()))
    {
        clean.push_str(&text[copied..token.start]);
        copied = token.start + BYTE_ORDER_MARK.len();
    }
    Ok((clean + &text[copied..]).into())
}

/// Both count from 1. Empty statements do not count.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScriptPosition {
    pub statement_no: usize,
    pub line: usize,
}

impl fmt::Display for ScriptPosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "statement {}, line {}", self.statement_no, self.line)
    }
}

fn code(sql: &[u8]) -> impl Iterator<Item = Token<'_>> {
    tokens(sql).filter(|token| token.kind != TokenKind::Comment)
}

/// The line of the first token from byte `offset` on, or of the last one if there is none.
pub fn line_at(sql: &[u8], offset: usize) -> usize {
    let (before, rest) = sql.split_at(offset.min(sql.len()));
    let start = match code(rest).find(|token| !token.is(";")) {
        Some(token) if !rest.starts_with(b";") => before.len() + token.start,
        _ if rest.is_empty() => before.trim_ascii_end().len(),
        _ => before.len(),
    };
    1 + sql[..start].iter().filter(|&&byte| byte == b'\n').count()
}

/// What is open after a statement's tokens so far, and so keeps a semicolon from ending it.
#[derive(Default)]
pub struct Nesting<'a> {
    pub parentheses: usize,
    /// `BEGIN ATOMIC`, and each `CASE` in one.
    pub blocks: usize,
    pub last: Option<Token<'a>>,
}

impl<'a> Nesting<'a> {
    pub fn add(&mut self, token: Token<'a>) {
        if token.is("(") {
            self.parentheses += 1;
        } else if token.is(")") {
            self.parentheses = self.parentheses.saturating_sub(1);
        } else if token.is("end") {
            self.blocks = self.blocks.saturating_sub(1);
        } else if (token.is("atomic") && self.last.is_some_and(|word| word.is("begin")))
            || (token.is("case") && self.blocks > 0)
        {
            self.blocks += 1;
        }
        self.last = Some(token);
    }
}

/// The number of the statement that has byte `offset`, for text that the server cannot parse.
pub fn statement_at(sql: &[u8], offset: usize) -> usize {
    let (mut number, mut open) = (1, Nesting::default());
    for token in code(sql).take_while(|token| token.start < offset) {
        if token.is(";") && open.parentheses == 0 && open.blocks == 0 {
            number += usize::from(open.last.take().is_some());
        } else {
            open.add(token);
        }
    }
    number
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_go_except_in_strings() {
        let text = "\u{feff}SELECT '\u{feff}';\r\u{feff}-- two\r\u{feff}SELECT 2";
        assert_eq!(read(text, 99).unwrap(), "SELECT '\u{feff}';\n-- two\nSELECT 2");
        assert_eq!(read("abc", 2).unwrap_err().to_string(), "script of 3 bytes is too long");
    }

    #[test]
    fn only_a_statements_own_semicolon_ends_it() {
        let sql = b";SELECT ';'; -- ;\r\nCREATE RULE r AS ON INSERT TO t DO (a; b);;\n\
            CREATE FUNCTION f() BEGIN ATOMIC SELECT CASE WHEN a THEN 1 END; END;\n/* ; */\noops\n";
        assert_eq!((statement_at(sql, sql.len() - 5), line_at(sql, sql.len() - 14)), (4, 5));
        assert_eq!((line_at(sql, 12), line_at(sql, sql.len())), (2, 5));
    }
}
