//! SQL that reaches a statement's end with less blocking. Each of its statements commits alone.
//!
//! It is put together from the statement's own text, which the server has accepted, so names keep
//! their quotes. A statement with clauses that a form would lose gets none.

use std::collections::HashMap;

use pglockext_core::Oid;
use pglockext_core::sql_text::{Token, TokenKind};

use crate::clause::{Clause, items};
use crate::split::code;
use crate::verdict::TableWork;

/// What the forms depend on, of the table that the statement names.
#[derive(Clone, Debug, Default)]
pub struct TableTraits {
    pub relid: Oid,
    pub is_partitioned: bool,
    /// Its quoted key, if a constraint on that one column can prove a partition's bounds.
    pub partition_column: Option<String>,
    pub has_default_partition: bool,
    /// Each one's OID, quoted schema and quoted name. Empty if one of them is not a plain table.
    pub partitions: Vec<(Oid, String, String)>,
    /// One on plain columns and all rows, as `REFRESH ... CONCURRENTLY` needs.
    pub has_unique_index: bool,
}

/// The quoted names that the server gave to what the statement made. A form must give the same.
#[derive(Clone, Debug, Default)]
pub struct ChosenNames {
    pub constraints: Vec<String>,
    /// By table.
    pub indexes: HashMap<Oid, String>,
}

/// A name for an object that is dropped again, or that the trial did not get to make.
fn made_up(table: &str, columns: &str, suffix: &str) -> String {
    let is_name = |token: &Token| matches!(token.kind, TokenKind::Word | TokenKind::QuotedName);
    let words = code(table).last().into_iter().chain(code(columns).filter(is_name));
    let plain = |token: Token| -> String {
        let kept = token.text.iter().filter(|byte| byte.is_ascii_alphanumeric() || **byte == b'_');
        kept.map(|&byte| char::from(byte.to_ascii_lowercase())).collect()
    };
    let stem = words.map(plain).collect::<Vec<_>>().join("_");
    let stem = stem.trim_start_matches(|first: char| first.is_ascii_digit());
    format!("{}_{suffix}", &stem[..stem.len().min(62 - suffix.len())])
}

pub fn form(
    sql: &str,
    work: TableWork,
    table: &TableTraits,
    names: &ChosenNames,
) -> Option<String> {
    let items = items(sql);
    let all = Clause { sql, items: &items };
    let concurrently =
        |rest: Clause, is_possible: bool| rest.preceded_by("CONCURRENTLY").filter(|_| is_possible);
    if all.has_any(&["concurrently"]) {
        None
    } else if let Some(rest) = all.after("create index").or(all.after("create unique index")) {
        concurrently(rest, !table.is_partitioned)
            .or_else(|| index_by_partition(all, rest, table, names))
    } else if let Some(rest) = all.after("drop index") {
        concurrently(rest, !table.is_partitioned && !rest.has_any(&[",", "cascade"]))
    } else if let Some(rest) = all.after("reindex") {
        concurrently(rest.around("index").or(rest.around("table"))?.1, true)
    } else if let Some(rest) = all.after("refresh materialized view") {
        concurrently(rest, table.has_unique_index && !rest.has_any(&["no data"]))
    } else {
        let (name, action) = all.after("alter table")?.skip("if exists").skip("only").name()?;
        let alter = sql[..action.items.first()?.start].trim_end();
        if action.has_any(&[","]) {
            None
        } else if action.after("detach partition").is_some() {
            (!table.has_default_partition).then(|| format!("{sql} CONCURRENTLY;"))
        } else {
            Alteration { alter, name, table, names }.form(action, work)
        }
    }
}

fn index_by_partition(
    all: Clause,
    rest: Clause,
    table: &TableTraits,
    names: &ChosenNames,
) -> Option<String> {
    let create = if all.after("create unique").is_some() { "CREATE UNIQUE" } else { "CREATE" };
    let (_, on) = rest.around("on").filter(|_| !table.partitions.is_empty())?;
    let (parent, definition) = on.name()?;
    let (index, definition) = (names.indexes.get(&table.relid)?, definition.text());
    if on.after("only").is_some() {
        return None;
    }
    let schema = &parent[..code(parent).last()?.start];
    let mut steps = format!("{create} INDEX {index} ON ONLY {parent} {definition};");
    for (number, (relid, its_schema, partition)) in (1..).zip(&table.partitions) {
        let part = names.indexes.get(relid).cloned();
        let part = part.unwrap_or_else(|| made_up(index, "", &format!("part{number}")));
        steps += &format!(
            "\n{create} INDEX CONCURRENTLY {part} ON {its_schema}.{partition} {definition};\n\
             ALTER INDEX {schema}{index} ATTACH PARTITION {its_schema}.{part};"
        );
    }
    Some(steps)
}

struct Alteration<'a> {
    /// `ALTER TABLE` and the name.
    alter: &'a str,
    name: &'a str,
    table: &'a TableTraits,
    names: &'a ChosenNames,
}

impl Alteration<'_> {
    fn form(&self, action: Clause, work: TableWork) -> Option<String> {
        if work == TableWork::None {
            return None;
        }
        if let Some(rest) = action.after("alter") {
            let (column, change) = rest.skip("column").name()?;
            return change.after("set not null").map(|_| self.not_null(column));
        }
        if let Some(rest) = action.after("attach partition") {
            return self.attachment(rest).filter(|_| work == TableWork::Scan);
        }
        let added = action.after("add")?;
        match added.after("constraint") {
            Some(rest) => self.constraint(rest.name()?.1),
            None if ["check", "foreign", "unique", "primary", "exclude", "not"]
                .iter()
                .any(|word| added.after(word).is_some()) =>
            {
                self.constraint(added)
            }
            None => self.column(added.skip("column"), work),
        }
    }

    /// The server skips its scan if a valid constraint proves the bounds.
    fn attachment(&self, rest: Clause) -> Option<String> {
        let key =
            self.table.partition_column.as_ref().filter(|_| !self.table.has_default_partition)?;
        let (partition, bounds) = rest.name()?;
        let values = bounds.after("for values")?;
        if code(values.text()).any(|word| word.is_any(&["null", "minvalue", "maxvalue"])) {
            return None;
        }
        let test = match values.after("from").and_then(|range| range.around("to")) {
            Some((low, high)) => format!("{key} >= {} AND {key} < {}", low.text(), high.text()),
            None => format!("{key} IN {}", values.after("in")?.text()),
        };
        let (alter, proof) =
            (&format!("ALTER TABLE {partition}"), made_up(partition, "", "in_bounds"));
        Some(format!(
            "{}\n{} ATTACH PARTITION {};\n{alter} DROP CONSTRAINT {proof};",
            Alteration { alter, ..*self }
                .validated_later(&proof, &format!("CHECK ({key} IS NOT NULL AND {test})")),
            self.alter,
            rest.text()
        ))
    }

    fn constraint(&self, body: Clause) -> Option<String> {
        let Self { alter, name: table, .. } = self;
        let name = self.names.constraints.first()?;
        if body.after("check").is_some() {
            return Some(self.validated_later(name, body.text()));
        }
        if self.table.is_partitioned {
            return None;
        }
        if body.after("foreign key").is_some() {
            return Some(self.validated_later(name, body.text()));
        }
        let (kind, rest) = match body.after("unique") {
            Some(rest) => ("UNIQUE", rest),
            None => ("PRIMARY KEY", body.after("primary key")?),
        };
        let (columns, timing) = rest.name()?;
        let has_options = timing.has_any(&["include", "with", "using"]);
        if !columns.starts_with('(') || has_options || code(columns).any(|it| it.is("overlaps")) {
            return None;
        }
        // A primary key would scan for NULLs under its lock.
        let keys = code(columns).filter(|it| kind != "UNIQUE" && it.kind != TokenKind::Symbol);
        let not_null: String =
            keys.map(|key| self.not_null(&columns[key.start..key.end()]) + "\n").collect();
        let add =
            format!("{alter} ADD CONSTRAINT {name} {kind} USING INDEX {name} {}", timing.text());
        Some(format!(
            "{not_null}CREATE UNIQUE INDEX CONCURRENTLY {name} ON {table} {columns};\n{};",
            add.trim_end()
        ))
    }

    fn validated_later(&self, name: &str, body: &str) -> String {
        let alter = self.alter;
        format!(
            "{alter} ADD CONSTRAINT {name} {body} NOT VALID;\n{alter} VALIDATE CONSTRAINT {name};"
        )
    }

    fn not_null(&self, column: &str) -> String {
        let (alter, proof) = (self.alter, made_up(self.name, column, "has_no_null"));
        format!(
            "{}\n{alter} ALTER COLUMN {column} SET NOT NULL;\n{alter} DROP CONSTRAINT {proof};",
            self.validated_later(&proof, &format!("CHECK ({column} IS NOT NULL)"))
        )
    }

    fn column(&self, definition: Clause, work: TableWork) -> Option<String> {
        let Self { alter, name: table, .. } = self;
        let (column, _) = definition.name()?;
        let constraints = ["check", "unique", "references"];
        let count = constraints.iter().filter(|word| definition.has_any(&[word])).count();
        if definition.has_any(&["if", "constraint", "primary", "generated", "collate"]) || count > 1
        {
            return None;
        }
        if let Some(word) = constraints.iter().find(|word| definition.has_any(&[word])) {
            let (plain, rest) = definition.around(word).filter(|_| work != TableWork::Rewrite)?;
            if rest.has_any(&["not null", "null", "default"]) {
                return None;
            }
            let body = match *word {
                "check" => format!("CHECK {}", rest.text()),
                "unique" => format!("UNIQUE ({column}) {}", rest.text()),
                _ => format!("FOREIGN KEY ({column}) REFERENCES {}", rest.text()),
            };
            let later = self.constraint(Clause { sql: &body, items: &items(&body) })?;
            return Some(format!("{alter} ADD COLUMN {};\n{later}", plain.text()));
        }
        let (plain, default) =
            definition.around("default").filter(|_| work == TableWork::Rewrite)?;
        let cut = |clause| Clause::around(clause, "not null").map_or(clause, |(head, _)| head);
        let (plain, default) = (cut(plain).text(), cut(default));
        // Without a call it is the column's type, a domain, that forces the rewrite.
        if !default.text().contains('(') || default.has_any(&["null", "is"]) {
            return None;
        }
        let mut steps = format!(
            "{alter} ADD COLUMN {plain};\n{alter} ALTER COLUMN {column} SET DEFAULT {};\n\
             -- On a large table, update a range of keys at a time.\n\
             UPDATE {table} SET {column} = DEFAULT WHERE {column} IS NULL;",
            default.text()
        );
        if definition.has_any(&["not null"]) {
            steps = format!("{steps}\n{}", self.not_null(column));
        }
        Some(steps)
    }
}
