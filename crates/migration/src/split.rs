//! Cuts a script into statements as psql does, so that one bad statement does not hide the others.

use pglockext_core::script_text::Nesting;
use pglockext_core::sql_text::{Token, TokenKind, tokens};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ScriptPiece<'a> {
    pub line_no: usize,
    /// Without the comments around it, or its semicolon.
    pub text: &'a str,
    /// It is a backslash command, or ends in one.
    pub is_for_psql: bool,
    pub tokens: usize,
}

impl ScriptPiece<'_> {
    /// True for a `BEGIN` and false for a `COMMIT`, in any of their spellings.
    pub fn begins_or_commits(&self) -> Option<bool> {
        let first = code(self.text).next()?;
        let begins = first.is_any(&["begin", "start"]);
        (begins || first.is_any(&["commit", "end"])).then_some(begins)
    }

    /// Whether later statements may depend on it.
    pub fn may_change_schema(&self) -> bool {
        let inert = ["echo", "pset", "restrict", "set", "timing", "unrestrict", "x"];
        !(self.text.starts_with('\\') && code(self.text).nth(1).is_some_and(|it| it.is_any(&inert)))
    }

    fn is_followed_by_data(&self) -> bool {
        let mut pairs = code(self.text).zip(code(self.text).skip(1));
        code(self.text).next().is_some_and(|word| word.is("copy"))
            && pairs.any(|(first, second)| first.is("from") && second.is("stdin"))
    }
}

pub(crate) fn code(sql: &str) -> impl Iterator<Item = Token<'_>> {
    // An unclosed comment is an error, which the server should get to report.
    let is_comment = |token: &Token| {
        token.kind == TokenKind::Comment
            && (token.text.starts_with(b"--") || token.text.ends_with(b"*/"))
    };
    tokens(sql.as_bytes()).filter(move |token| !is_comment(token))
}

pub fn pieces(script: &str) -> impl Iterator<Item = ScriptPiece<'_>> {
    let (mut rest, mut line_no) = (script, 1);
    let lines = |text: &str| text.bytes().filter(|&byte| byte == b'\n').count();
    std::iter::from_fn(move || {
        let start = code(rest).find(|token| !token.is(";"))?.start;
        line_no += lines(&rest[..start]);
        rest = &rest[start..];
        let (mut length, tokens, is_for_psql) = first_statement(rest);
        let piece = ScriptPiece { line_no, text: rest[..length].trim_end(), is_for_psql, tokens };
        if piece.is_followed_by_data() {
            length += copy_data(&rest[length..]);
        }
        line_no += lines(&rest[..length]);
        rest = &rest[length..];
        Some(piece)
    })
}

/// Its bytes and tokens, and whether a backslash command ends it.
fn first_statement(sql: &str) -> (usize, usize, bool) {
    let (mut open, mut count) = (Nesting::default(), 0);
    // Only a rule has semicolons in parentheses. Elsewhere one is unclosed, and spoils one statement.
    let is_rule = code(sql).take(4).any(|word| word.is("rule"));
    for token in code(sql) {
        if token.is("\\") {
            return (
                sql[token.start..].find('\n').map_or(sql.len(), |at| token.start + at),
                count,
                true,
            );
        } else if token.is(";") && (open.parentheses == 0 || !is_rule) && open.blocks == 0 {
            break;
        }
        open.add(token);
        count += 1;
    }
    (open.last.map_or(0, |last| last.end()), count, false)
}

/// The length up to and with the line `\.`.
fn copy_data(text: &str) -> usize {
    let mut length = 0;
    for line in text.split_inclusive('\n') {
        length += line.len();
        if line.trim_end() == "\\." {
            break;
        }
    }
    length
}
