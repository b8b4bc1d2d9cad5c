//! Replaces a statement's constants with parameters, as pg_stat_statements does.

use super::scanner::{Token, TokenKind, in_word, tokens};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comments {
    Keep,
    Drop,
}

/// Types whose parentheses hold a length or a precision, which is no value.
#[rustfmt::skip]
const SIZED_TYPES: &[&str] = &[
    "bit", "char", "character", "decimal", "float", "interval", "numeric", "time", "timestamp",
    "timestamptz", "timetz", "varbit", "varchar", "varying",
];
/// After these words, a minus is a sign.
#[rustfmt::skip]
const BEFORE_OPERAND: &[&str] =
    &["select", "where", "and", "or", "not", "between", "when", "then", "else", "default", "to"];

/// `sql` may be several statements, and cut anywhere.
pub fn normalize(sql: &[u8], comments: Comments) -> Vec<u8> {
    let all: Vec<Token> = tokens(sql).collect();
    let certain = certain_tokens(sql, &all);
    let mut parameter = parameters(sql);
    let (mut text, mut copied) = (Vec::with_capacity(sql.len()), 0);
    let mut before: Vec<Token> = Vec::new();
    let mut lists_positions = false;
    for &token in &all[..certain] {
        if token.kind == TokenKind::Comment {
            if comments == Comments::Drop {
                text.extend(sql[copied..token.start].trim_ascii_end());
                text.extend(sql.get(token.end()).filter(|&&next| in_word(next)).map(|_| b' '));
                copied = token.end();
            }
            continue;
        }
        if let Some(start) = constant_start(token, &before).filter(|_| {
            !(lists_positions && token.text.len() <= 2 && token.kind == TokenKind::Number)
        }) {
            parameter = parameter.saturating_add(1);
            text.extend(&sql[copied..start.max(copied)]);
            text.extend(format!("${parameter}").bytes());
            copied = token.end();
        }
        lists_positions = token.is("by")
            && before.last().is_some_and(|it| it.is_any(&["order", "group"]))
            || token.is("(") && before.last().is_some_and(|it| it.is_any(SIZED_TYPES))
            || lists_positions
                && (token.kind == TokenKind::Number || token.is_any(&[",", "asc", "desc"]));
        before.push(token);
    }
    text.extend(if certain == all.len() { &sql[copied..] } else { b" ..." });
    text.trim_ascii().to_vec()
}

/// The highest parameter in `sql`. Its constants get the numbers after that.
pub fn parameters(sql: &[u8]) -> u32 {
    let digits = tokens(sql).filter(|it| it.kind == TokenKind::Parameter).map(|it| &it.text[1..]);
    digits.filter_map(|digits| str::from_utf8(digits).ok()?.parse().ok()).max().unwrap_or(0)
}

/// Where the constant that ends with `token` starts, if it is one.
fn constant_start(token: Token, before: &[Token]) -> Option<usize> {
    let ends_operand = |it: &Token| match it.kind {
        TokenKind::Symbol => it.is_any(&[")", "]"]),
        _ => !it.is_any(BEFORE_OPERAND),
    };
    match (token.kind, before) {
        (TokenKind::Number, [.., last, sign]) if sign.is("-") && !ends_operand(last) => {
            Some(sign.start)
        }
        (TokenKind::Number | TokenKind::String | TokenKind::OpenString, _) => Some(token.start),
        _ if token.kind != TokenKind::Symbol
            && token.kind != TokenKind::Parameter
            && sets_own_setting(before) =>
        {
            Some(token.start)
        }
        (TokenKind::Word, [.., last]) if last.is_any(&["=", "<>", "!="]) => {
            token.is_any(&["true", "false", "null"]).then_some(token.start)
        }
        _ => None,
    }
}

/// `SET app.tenant =`, whose value needs no quotes.
fn sets_own_setting(before: &[Token]) -> bool {
    let [earlier @ .., set, _, dot, _, to] = before else { return false };
    let is_update =
        || earlier.iter().rev().take(8).take_while(|it| !it.is(";")).any(|it| it.is("update"));
    set.is_any(&["set", "local", "session"])
        && dot.is(".")
        && to.is_any(&["=", "to"])
        && !is_update()
}

/// With `standard_conforming_strings` off, `\'` does not end a string, and what we take for words
/// after it is part of a constant. Where there are signs of that, nothing after it is certain.
fn certain_tokens(sql: &[u8], all: &[Token]) -> usize {
    let is_ambiguous = |token: &Token| {
        let backslashes = token.text.iter().rev().skip(1).take_while(|&&byte| byte == b'\\');
        token.kind == TokenKind::String && backslashes.count() % 2 == 1
            || token.text.starts_with(b"'") && token.text.windows(3).any(|it| it == b"\\''")
    };
    let Some(first) = all.iter().position(is_ambiguous) else { return all.len() };
    let is_misread = sql.get(all[first].end()).is_some_and(|&next| in_word(next))
        || all[first..].iter().any(|token| token.kind == TokenKind::OpenString || token.is("\\"));
    if is_misread { first + 1 } else { all.len() }
}
