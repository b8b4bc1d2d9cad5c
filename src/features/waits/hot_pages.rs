//! `hot_pages`.

use std::collections::HashMap;

use pglockext_core::counters::millis;

use crate::lookup::files;
use crate::lookup::names::Names;
use crate::sql::error::Result;
use crate::sql::{Args, Rows, Time, sql_rows};
use crate::store::sampled::PAGES;

sql_rows!(pglockext_hot_pages, read);

fn read(_: &Args, rows: &mut Rows) -> Result<()> {
    let (pages, names, mut owners) = (PAGES.rows()?, Names::for_current_user(), HashMap::new());
    files::answer_questions();
    for page in pages {
        let file = page.key.file;
        let relid = *owners.entry(file).or_insert_with(|| files::owner(file));
        rows.push(|row| {
            row.set("dbid", file.dbid);
            row.set("datname", names.database(file.dbid));
            row.set("relid", relid);
            row.set("relation_name", relid.and_then(|relid| names.relation(file.dbid, relid)));
            row.set("fork", page.key.fork_name());
            row.set("blkno", u64::from(page.key.block));
            row.set("samples", page.samples);
            row.set("wait_time", millis(page.micros));
            row.set("relfilenode", file.number);
            row.set("last_seen", Time(page.last_seen));
        })?;
    }
    Ok(())
}
