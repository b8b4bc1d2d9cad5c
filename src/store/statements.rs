//! Counters and example text by statement.

use pglockext_core::saved::{StatementKey, StatementRow, Text};
use pglockext_core::sql_text::{self, Comments};
use zerocopy::FromZeros;

use super::cells::FixedText;
use super::settings;
use super::slot::Slot;
use super::table::{Cells, CounterTable, EntryDescription, EntryKey, TableEntry};
use crate::sql::error::Result;

/// The most bytes of a statement's text that are kept.
pub const MAX_TEXT: usize = super::holdings::MAX_TEXT;

#[derive(FromZeros)]
pub struct Example {
    pub text: FixedText<MAX_TEXT>,
    /// The parameters in the text beyond this many stand for constants.
    pub parameters: u16,
}

impl Example {
    /// `text` is in this database's encoding.
    pub fn new(text: &[u8]) -> Self {
        let mut example = Self::new_zeroed();
        example.parameters = sql_text::parameters(text).try_into().unwrap_or(u16::MAX);
        let text = match sql_text::credential_tag(text) {
            _ if !settings::saves_text() => Vec::new(),
            Some(tag) => tag.into(),
            None if settings::keeps_constants() => text.trim_ascii().to_vec(),
            None => sql_text::normalize(text, Comments::Keep),
        };
        example.text.set(&sql_text::abridge(&text, MAX_TEXT));
        example
    }
}

impl EntryDescription for Example {
    #[inline]
    fn cache(slot: &Slot) -> Cells<'_> {
        slot.statements.cells()
    }
}

pub static TABLE: CounterTable<Example> = CounterTable::new([
    c"pglockext_statements",
    c"pglockext statements header",
    c"pglockext statements index",
    c"pglockext statements keys",
    c"pglockext statements totals",
]);

pub fn request() {
    TABLE.request(settings::MAX_STATEMENTS.get());
}

#[inline]
fn table_key(key: StatementKey) -> EntryKey {
    let second = u64::from(key.userid) << 32 | u64::from(key.dbid);
    EntryKey { first: key.queryid as u64, second, kind: 1 + u32::from(key.toplevel) }
}

pub fn statement_key(key: EntryKey) -> StatementKey {
    let (userid, dbid) = ((key.second >> 32) as u32, key.second as u32);
    StatementKey { userid, dbid, queryid: key.first as i64, toplevel: key.kind == 2 }
}

/// Takes no lock.
#[inline(always)]
pub fn find(key: StatementKey) -> Option<TableEntry> {
    TABLE.find_at_home(table_key(key)).or_else(|| TABLE.find(table_key(key)))
}

/// Finds or adds a statement, and gives it `text` if it has none.
#[cold]
pub fn enter(key: StatementKey, text: Option<&[u8]>) -> Option<TableEntry> {
    let example = text.map(Example::new);
    let mut editor = TABLE.edit().ok()?;
    let entry = editor.enter(table_key(key))?;
    if let Some(example) = example.filter(|_| !entry.is_described()) {
        *editor.description(entry) = example;
    }
    Some(entry)
}

/// Gives a statement another example, unless that would mean a wait.
pub fn replace_example(key: StatementKey, text: &[u8]) {
    let example = Example::new(text);
    if let (Some(mut editor), Some(entry)) = (TABLE.try_edit(), find(key)) {
        *editor.description(entry) = example;
    }
}

pub fn example(key: StatementKey) -> Option<Text> {
    TABLE.describe(table_key(key), |example| example.text.get())
}

/// Charges a statement with time that others waited for its locks. Takes no lock.
pub fn add_blocking_time(key: StatementKey, micros: u64) {
    if let Some(entry) = find(key) {
        TABLE.add_blocking_time(entry, micros);
    }
}

/// As [`add_blocking_time`], for all who waited in chains of which it was the root.
pub fn add_root_blocking_time(key: StatementKey, micros: u64) {
    if let Some(entry) = find(key) {
        TABLE.add_root_blocking_time(entry, micros);
    }
}

/// The statements that have counted anything since the last reset.
pub fn rows() -> Result<Vec<(StatementRow, Option<Text>)>> {
    let rows =
        TABLE.rows(|example| example.text.get())?.into_iter().filter(|row| !row.totals.is_empty());
    Ok(rows
        .map(|row| {
            (StatementRow { key: statement_key(row.key), totals: row.totals }, row.description)
        })
        .collect())
}

pub fn restore(row: &StatementRow) {
    let Ok(mut editor) = TABLE.edit() else { return };
    editor.restore(table_key(row.key), &row.totals);
}
