//! Recognises the commands that a rollback does not wholly undo.
//!
//! None of those that commit part-way can run in a transaction block, so each is alone in its query
//! string, and its keywords tell it apart.

use crate::sql_text::{self, Token, TokenKind};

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

/// The words in lower case, with semicolons and [`QUOTED`].
fn tokens(sql: &[u8]) -> Vec<String> {
    let spelling = |token: Token| match token.kind {
        TokenKind::String | TokenKind::OpenString | TokenKind::QuotedName => Some(QUOTED.into()),
        TokenKind::Word | TokenKind::Number => {
            Some(String::from_utf8_lossy(token.text).to_ascii_lowercase())
        }
        _ => token.is(";").then(|| ";".into()),
    };
    sql_text::tokens(sql).filter_map(spelling).collect()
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
