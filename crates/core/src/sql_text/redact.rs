//! Finds statements that can carry a credential.

use super::scanner::{TokenKind, in_word, tokens};

/// The command tag to keep in place of `sql`, if that has a statement on a role, user mapping,
/// server or subscription, or an ALTER SYSTEM.
///
/// A `DO` block, a function's argument or a comment can hold such a statement too. There the same
/// words can be prose, so they count only if a clause that takes a credential follows.
pub fn credential_tag(sql: &[u8]) -> Option<&'static str> {
    let mut words = sql.split(|&byte| !in_word(byte));
    words.find(|word| is(word, "create") || is(word, "alter"))?;
    among_statements(sql).or_else(|| embedded(sql))
}

fn is(word: &[u8], keyword: &str) -> bool {
    word.eq_ignore_ascii_case(keyword.as_bytes())
}

fn words_of(sql: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
    tokens(sql).filter(|token| token.kind != TokenKind::Comment).map(|token| token.text)
}

fn among_statements(sql: &[u8]) -> Option<&'static str> {
    let mut words = words_of(sql);
    loop {
        if let Some(tag) = tag_of(words.clone()) {
            return Some(tag);
        }
        words.find(|&word| word == b";")?;
    }
}

fn embedded(sql: &[u8]) -> Option<&'static str> {
    let starts = |at: &usize| in_word(sql[*at]) && (*at == 0 || !in_word(sql[at - 1]));
    let last_clause = (0..sql.len()).rev().filter(starts).find(|&at| takes_secret(&sql[at..]))?;
    (0..last_clause).filter(starts).find_map(|at| tag_of(words_of(&sql[at..])))
}

/// Whether `text` starts with such a clause: its keyword, and then no further word but a value.
fn takes_secret(text: &[u8]) -> bool {
    let (word, rest) = text.split_at(text.iter().take_while(|&&byte| in_word(byte)).count());
    let value = rest.trim_ascii_start();
    let is_value = matches!(value, [b'e' | b'E', b'\'', ..] | [b'u' | b'U', b'&', ..])
        || value.first().is_some_and(|first| b"'\"$%(\\/-".contains(first));
    ["password", "options", "connection", "primary_conninfo"].iter().any(|it| is(word, it))
        && (is_value || value.starts_with(b"="))
}

/// The tag of the statement that starts with `words`, if it is one of those.
fn tag_of<'a>(mut words: impl Iterator<Item = &'a [u8]>) -> Option<&'static str> {
    let verb = words.next().filter(|verb| is(verb, "create") || is(verb, "alter"))?;
    let object = words.next()?;
    let (create, alter) = if is(object, "user") && words.next().is_some_and(|it| is(it, "mapping"))
    {
        ("CREATE USER MAPPING", "ALTER USER MAPPING")
    } else if ["role", "user", "group"].iter().any(|keyword| is(object, keyword)) {
        ("CREATE ROLE", "ALTER ROLE")
    } else if is(object, "server") {
        ("CREATE SERVER", "ALTER SERVER")
    } else if is(object, "subscription") {
        ("CREATE SUBSCRIPTION", "ALTER SUBSCRIPTION")
    } else if is(object, "system") {
        ("ALTER SYSTEM", "ALTER SYSTEM")
    } else {
        return None;
    };
    Some(if is(verb, "create") { create } else { alter })
}
