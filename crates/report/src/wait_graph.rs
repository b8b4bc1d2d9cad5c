//! The wait chains as trees, with like waiters folded into one node.

use std::collections::HashMap;

use pglockext_advice::words::{duration, query_excerpt};
use serde::Serialize;
use serde_json::Value;

use crate::document::{JsonRow, rows};

const SHOWN_TREES: usize = 6;
const SHOWN_CHILDREN: usize = 5;
const DEEPEST: usize = 3;

#[derive(Serialize)]
pub struct GraphBox {
    who: String,
    /// How many more waiters with nobody behind them want the same lock.
    alike: usize,
    state: String,
    /// What it waits for; empty for a root.
    wants: String,
    waited: String,
    query: String,
    in_cycle: bool,
    children: Vec<GraphBox>,
    /// Waiters below it that are not drawn.
    hidden: u64,
}

/// By the parent's `who`.
type Children<'d> = HashMap<String, Vec<&'d Value>>;

pub fn wait_graph(document: &Value) -> Vec<GraphBox> {
    let (tops, others): (Vec<_>, Vec<_>) =
        rows(document, "wait_chains").iter().partition(|row| row["depth"] == 0);
    let mut children = Children::new();
    for row in others {
        children.entry(row.who("parent_")).or_default().push(row);
    }
    let tree = |row: &Value| {
        let mut top = node(row, &children, 0);
        let blocker = rows(document, "blockers").iter().find(|blocker| blocker.who("") == top.who);
        if let Some(query) =
            blocker.filter(|_| !top.in_cycle).and_then(|it| it["lock_query"].as_str())
        {
            top.query = query_excerpt(query, 120);
        }
        top
    };
    tops.into_iter().take(SHOWN_TREES).map(tree).collect()
}

fn node(row: &Value, all: &Children, depth: usize) -> GraphBox {
    let who = row.who("");
    let below = all.get(&who).map(Vec::as_slice).unwrap_or_default();
    let (mut children, mut hidden) = (Vec::<GraphBox>::new(), 0);
    for child in below {
        let is_leaf = |node: &GraphBox| node.children.is_empty() && node.hidden == 0;
        let has_waiters = all.contains_key(&child.who(""));
        let like =
            children.iter().position(|it| !has_waiters && is_leaf(it) && it.wants == wants(child));
        match like {
            Some(position) => children[position].alike += 1,
            None if depth < DEEPEST && children.len() < SHOWN_CHILDREN => {
                children.push(node(child, all, depth + 1))
            }
            None => hidden += 1 + child.whole("waiters"),
        }
    }
    GraphBox {
        who,
        alike: 0,
        state: row["state"].as_str().unwrap_or(row.text("backend_type")).to_owned(),
        wants: wants(row),
        waited: row["wait_time"].as_f64().map(duration).unwrap_or_default(),
        query: query_excerpt(row.text("query"), 120),
        in_cycle: row["in_cycle"] == true,
        children,
        hidden,
    }
}

fn wants(row: &Value) -> String {
    match (row["wait_reason"].as_str(), row["row_mode"].as_str()) {
        (None, _) => String::new(),
        (_, Some(mode)) => format!("{} {mode}", row.text("object")),
        (Some("relation" | "advisory" | "object"), _) => {
            format!("{} on {}", row.text("mode"), row.text("object"))
        }
        _ => row.text("object").to_owned(),
    }
}
