//! Shortens a statement where it says least.

use std::borrow::Cow;

use super::scanner::{Token, TokenKind, tokens};

/// If `sql` is longer than `room`, leaves out its leading comments and the end of its select list,
/// so that the first `room` bytes still name the table.
pub fn abridge(sql: &[u8], room: usize) -> Cow<'_, [u8]> {
    let code = || tokens(sql).filter(|token| token.kind != TokenKind::Comment);
    let Some(first) = code().next().filter(|_| sql.len() > room) else { return sql.into() };
    let (start, mut depth) = (first.start, 0_i32);
    let is_outer_from = |token: &Token| {
        depth += i32::from(token.is("(")) - i32::from(token.is(")"));
        depth == 0 && token.is("from")
    };
    let is_query = first.is_any(&["select", "with"]);
    let from = code().find(is_outer_from).filter(|_| is_query && sql.len() - start > room);
    let Some(from) = from.filter(|from| from.start - start > room / 3) else {
        return sql[start..].into();
    };
    let list = code().take_while(|token| token.end() - start <= room / 4);
    let kept = list.filter(|token| token.is(",")).last().unwrap_or(first);
    [&sql[start..kept.end()], b" ... ", &sql[from.start..]].concat().into()
}
