//! The report for a terminal or a ticket.

use pglockext_advice::words::{count, duration, excerpt, number};
use serde_json::Value;

use crate::document::{JsonRow, clock_time, rows};
use crate::tables::{ReportTable, tables};

const WIDTH: usize = 100;
const WIDEST_CELL: usize = 60;

pub fn text(document: &Value) -> String {
    let mut lines = heading(document);
    section(&mut lines, "Advice", advice(document));
    section(&mut lines, "Blockers", blockers(document));
    let tree = rows(document, "wait_tree").iter().map(|row| printable(row.text("line")));
    section(&mut lines, "Wait tree", tree.collect());
    for table in tables(document, WIDEST_CELL) {
        section(&mut lines, table.title, aligned(&table));
    }
    lines.join("\n")
}

fn heading(document: &Value) -> Vec<String> {
    let (server, summary, info) = (&document["server"], &document["summary"], &document["info"]);
    vec![
        printable(&format!(
            "Lock report: PostgreSQL {} ({}), database {}, {} {}",
            server.text("version"),
            server.text("role"),
            server.text("datname"),
            clock_time(server.text("generated_at")),
            server.text("time_zone"),
        )),
        if document["is_of_span"] == true {
            let [since, until] = ["since", "until"].map(|it| clock_time(document["span"].text(it)));
            format!("From {since} to {until}.")
        } else {
            format!(
                "{} waiting behind {}, for up to {}. The lock table is {:.0}% full. Statistics since {}.",
                count(summary.whole("waiting"), "session"),
                count(summary.whole("roots"), "root"),
                duration(summary.real("max_wait_time")),
                document["lock_table"].real("used_percent"),
                clock_time(info.text("stats_reset")),
            )
        },
    ]
}

fn section(lines: &mut Vec<String>, title: &str, body: Vec<String>) {
    if !body.is_empty() {
        lines.extend([String::new(), title.to_owned(), "=".repeat(title.len())]);
        lines.extend(body);
    }
}

fn advice(document: &Value) -> Vec<String> {
    let findings = rows(document, "advice");
    if findings.is_empty() {
        return vec!["Nothing to advise.".to_owned()];
    }
    entries(findings.iter().map(|row| {
        let database = row["datname"].as_str().map(|name| format!(" ({name})")).unwrap_or_default();
        let seen = row["last_seen"].as_str().map(|at| format!(", last seen {}", clock_time(at)));
        let seen = seen.unwrap_or_default();
        let title = format!(
            "{}: {} on {}{database}{seen}",
            row.text("severity"),
            row.text("finding"),
            row.text("subject")
        );
        entry(&title, &[row.text("evidence"), row.text("remedy")], row.text("remedy_sql"))
    }))
}

fn blockers(document: &Value) -> Vec<String> {
    entries(rows(document, "blockers").iter().map(|row| {
        let waiters = count(row.whole("waiters"), "session");
        let title = format!(
            "{} ({}) holds up {waiters} on {}",
            row.who(""),
            row.text("kind"),
            row.text("object")
        );
        let labelled = |label, column: &str| {
            row[column].as_str().map(|text| format!("{label}: {text}")).unwrap_or_default()
        };
        let (taken, risk) =
            (labelled("It took the lock with", "lock_query"), labelled("Remedy", "remedy_risk"));
        entry(&title, &[row.text("explanation"), &taken, &risk], row.text("remedy"))
    }))
}

fn entries(entries: impl Iterator<Item = Vec<String>>) -> Vec<String> {
    entries.flat_map(|entry| std::iter::once(String::new()).chain(entry)).skip(1).collect()
}

/// The SQL is not wrapped, so that it can be pasted.
fn entry(title: &str, paragraphs: &[&str], sql: &str) -> Vec<String> {
    let prose = paragraphs
        .iter()
        .flat_map(|text| text.lines())
        .flat_map(wrapped)
        .map(|line| format!("  {line}"));
    let sql = sql.lines().map(|line| format!("    {line}"));
    std::iter::once(title.to_owned()).chain(prose).chain(sql).map(|line| printable(&line)).collect()
}

fn wrapped(paragraph: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in paragraph.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < WIDTH - 2 => line.extend([" ", word]),
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

/// Names and queries are other people's text, and must not steer the reader's terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn aligned(table: &ReportTable) -> Vec<String> {
    let headings = table.columns.iter().map(|(heading, _)| (*heading).to_owned()).collect();
    let body = table
        .rows
        .iter()
        .map(|row| row.iter().map(|cell| excerpt(&cell.text, WIDEST_CELL)).collect());
    let grid: Vec<Vec<String>> = std::iter::once(headings).chain(body).collect();
    let width = |column: usize| {
        grid.iter().map(|row| row[column].chars().count()).max().unwrap_or_default()
    };
    let line = |row: &Vec<String>| {
        let padded =
            row.iter().zip(&table.columns).enumerate().map(|(column, (text, (_, style)))| {
                match *style {
                    "number" => format!("{text:>0$}", width(column)),
                    _ => format!("{text:<0$}", width(column)),
                }
            });
        padded.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    let more = (table.more > 0).then(|| format!("({} more)", number(table.more as u64)));
    grid.iter().map(line).chain(more).collect()
}
