//! Recognises the commands that a rollback does not wholly undo.
//!
//! None of those that commit part-way can run in a transaction block, so each is alone in its query
//! string, and its keywords tell it apart.

/// A command that commits, or changes something outside the database, before it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Command {
    CreateIndexConcurrently,
    ReindexConcurrently,
    DropIndexConcurrently,
    DetachConcurrently,
    /// It is undone as a whole, but the partition then stays pending.
    DetachFinalize,
    /// `VACUUM`, `ANALYZE`, `CLUSTER` or `REINDEX`, which commit after each table.
    Maintenance,
    /// `CALL` or `DO`.
    Procedure,
    /// Several statements with a `COMMIT` before the last.
    Script,
    DropDatabase,
    MoveDatabase,
    Tablespace,
    Subscription,
    /// `COPY` to a file or a program.
    CopyOut,
}

impl Command {
    pub fn of(sql: &[u8]) -> Option<Self> {
        let tokens = tokens(sql);
        let tokens: Vec<_> = tokens.iter().map(String::as_str).collect();
        let statements: Vec<_> =
            tokens.split(|&token| token == ";").filter(|it| !it.is_empty()).collect();
        let (&words, earlier) = statements.split_last()?;
        if !earlier.is_empty() {
            let commits = earlier.iter().any(|it| matches!(it, ["commit" | "end", ..]));
            return commits.then_some(Self::Script);
        }
        let has = |pair: [&str; 2]| words.windows(2).any(|it| it == pair);
        let is_concurrent = words.contains(&"concurrently")
            && !["false", "off", "0"].iter().any(|no| has(["concurrently", no]));
        Some(match words {
            ["create", "index", "concurrently", ..]
            | ["create", "unique", "index", "concurrently", ..] => Self::CreateIndexConcurrently,
            ["reindex", ..] if is_concurrent => Self::ReindexConcurrently,
            ["drop", "index", "concurrently", ..] => Self::DropIndexConcurrently,
            ["alter", "table", .., "concurrently"] => Self::DetachConcurrently,
            ["alter", "table", .., "finalize"] if has(["detach", "partition"]) => {
                Self::DetachFinalize
            }
            ["vacuum" | "analyze" | "analyse" | "cluster" | "reindex", ..] => Self::Maintenance,
            ["call" | "do", ..] => Self::Procedure,
            ["drop", "database", ..] => Self::DropDatabase,
            ["alter", "database", _, "tablespace", ..]
            | ["alter", "database", _, "set" | "with", "tablespace", ..] => Self::MoveDatabase,
            ["create" | "drop", "tablespace", ..] => Self::Tablespace,
            ["create" | "drop", "subscription", ..] => Self::Subscription,
            ["alter", "subscription", ..] if words.contains(&"publication") => Self::Subscription,
            ["copy", ..] if has(["to", QUOTED]) || has(["to", "program"]) => Self::CopyOut,
            _ => return None,
        })
    }
}

/// Stands for a string or a quoted name.
const QUOTED: &str = "'";

/// The words in lower case, with semicolons and [`QUOTED`]. The text may be cut anywhere.
fn tokens(mut rest: &[u8]) -> Vec<String> {
    let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || *byte >= 0x80;
    let mut tokens = Vec::new();
    while let Some((&first, tail)) = rest.split_first() {
        let word_end = |text: &[u8]| text.iter().take_while(|it| in_word(it)).count();
        let (token, after) = match (first, tail) {
            (b'-', [b'-', ..]) => (None, past(tail, b"\n")),
            (b'/', [b'*', inside @ ..]) => (None, past_comment(inside)),
            (b'e' | b'E', [b'\'', inside @ ..]) => (Some(QUOTED.into()), past_escaped(inside)),
            (b'\'' | b'"', _) => (Some(QUOTED.into()), past(tail, &[first])),
            (b'$', _) if tail.get(word_end(tail)) == Some(&b'$') => {
                let (delimiter, inside) = rest.split_at(word_end(tail) + 2);
                (Some(QUOTED.into()), past(inside, delimiter))
            }
            (b';', _) => (Some(";".into()), tail),
            _ if in_word(&first) => {
                let length = rest.iter().take_while(|it| in_word(it) || **it == b'$').count();
                let (word, after) = rest.split_at(length);
                (Some(String::from_utf8_lossy(word).to_ascii_lowercase()), after)
            }
            _ => (None, tail),
        };
        tokens.extend(token);
        rest = after;
    }
    tokens
}

fn past<'a>(text: &'a [u8], end: &[u8]) -> &'a [u8] {
    text.windows(end.len()).position(|it| it == end).map_or(&[], |at| &text[at + end.len()..])
}

fn past_comment(mut text: &[u8]) -> &[u8] {
    let mut depth = 1;
    while depth > 0 {
        (depth, text) = match text {
            [b'*', b'/', rest @ ..] => (depth - 1, rest),
            [b'/', b'*', rest @ ..] => (depth + 1, rest),
            [_, rest @ ..] => (depth, rest),
            [] => break,
        };
    }
    text
}

fn past_escaped(mut text: &[u8]) -> &[u8] {
    loop {
        text = match text {
            [b'\\', _, rest @ ..] | [b'\'', b'\'', rest @ ..] => rest,
            [b'\'', rest @ ..] => return rest,
            [_, rest @ ..] => rest,
            [] => return text,
        };
    }
}

#[cfg(test)]
mod tests {
    use super::Command::{self, *};

    #[test]
    fn commands_are_told_by_their_keywords() {
        for (sql, expected) in [
            ("/* a /* b */ */ Create UNIQUE index\r\nCONCURRENTLY", Some(CreateIndexConcurrently)),
            ("CREATE INDEX \"concurrently\" ON t (k)", None),
            ("-- x\nREINDEX (CONCURRENTLY) TABLE t;", Some(ReindexConcurrently)),
            ("REINDEX (CONCURRENTLY off) TABLE t", Some(Maintenance)),
            ("drop index concurrently i", Some(DropIndexConcurrently)),
            ("ALTER TABLE s.t DETACH PARTITION \"a;b\" CONCURRENTLY;", Some(DetachConcurrently)),
            ("ALTER TABLE t DETACH PARTITION p FINALIZE", Some(DetachFinalize)),
            ("ALTER TABLE t DETACH PARTITION p -- concurrently", None),
            ("ALTER TABLE t RENAME TO finalize", None),
            ("DO $x$ BEGIN a; COMMIT; b; END $x$", Some(Procedure)),
            ("BEGIN; a; COMMIT; b", Some(Script)),
            ("BEGIN; SELECT E'\\'; COMMIT; '; COMMIT;", None),
            ("ALTER DATABASE d SET TABLESPACE s", Some(MoveDatabase)),
            ("COPY t TO '/tmp/t'", Some(CopyOut)),
            ("COPY t TO STDOUT", None),
            ("SELECT 'cut", None),
            ("", None),
        ] {
            assert_eq!(Command::of(sql.as_bytes()), expected, "{sql}");
        }
    }
}
