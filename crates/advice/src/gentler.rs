//! For a statement that holds a strong lock while it works, a way to the same end that lets traffic pass.

use crate::query::Query;

/// A statement's first word, words that it must have, and its gentler form.
#[rustfmt::skip]
const FORMS: &[(&str, &[&str], &str)] = &[
    ("refresh", &[], "Use REFRESH MATERIALIZED VIEW CONCURRENTLY, which lets readers pass. It needs a unique index \
        on plain columns of the view, without a WHERE clause: CREATE UNIQUE INDEX CONCURRENTLY makes one."),
    ("vacuum", &[], "A plain VACUUM makes the dead space reusable, and stops nobody. To give the space back to the \
        operating system under traffic, use an online tool such as pg_repack."),
    ("cluster", &[], "Reorder the table in a quiet hour, or with an online tool such as pg_repack."),
    ("reindex", &[], "Use REINDEX with CONCURRENTLY."),
    ("create", &["partition", "of"], "Create the table by itself, with LIKE parent INCLUDING ALL, and then \
        ALTER TABLE parent ATTACH PARTITION, which lets the parent's readers and writers pass."),
    ("create", &["index"], "Use CREATE INDEX CONCURRENTLY."),
    ("drop", &["index"], "Use DROP INDEX CONCURRENTLY."),
    ("alter", &["detach", "partition"], "Use DETACH PARTITION with CONCURRENTLY."),
    ("alter", &["set", "not", "null"], "Add CHECK (column IS NOT NULL) as NOT VALID, and VALIDATE CONSTRAINT in \
        another transaction. SET NOT NULL then needs no scan."),
    ("alter", &["references"], VALIDATE_LATER),
    ("alter", &["check"], VALIDATE_LATER),
    ("alter", &["primary", "key"], INDEX_FIRST),
    ("alter", &["unique"], INDEX_FIRST),
    ("alter", &["type"], "Add a column of the new type, fill it in batches, and then swap the two."),
];
const VALIDATE_LATER: &str = "Add the constraint as NOT VALID, and VALIDATE CONSTRAINT in another \
    transaction, which lets readers and writers pass.";
const INDEX_FIRST: &str = "Build the index with CREATE UNIQUE INDEX CONCURRENTLY, and then add the constraint USING INDEX.";

pub(crate) fn form(statement: Option<&str>) -> Option<&'static str> {
    let query = Query::new(statement);
    let already: [&[&str]; 3] = [&["concurrently"], &["not", "valid"], &["using", "index"]];
    let fits = |(command, phrase, _): &&(&str, &[&str], _)| {
        query.command() == *command && (phrase.is_empty() || query.has(phrase))
    };
    let is_gentle = already.iter().any(|phrase| query.has(phrase));
    FORMS.iter().find(fits).filter(|_| !is_gentle).map(|(.., form)| *form)
}
