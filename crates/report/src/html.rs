//! The report as one page that needs no other file, no network and no script.

use std::fmt::Write;

use minijinja::{AutoEscape, Environment, context};
use pglockext_advice::words;
use serde_json::Value;

use crate::document::clock_time;
use crate::{cell, heat_map, sessions, sweeps, tables, timeline, wait_graph};

const TEMPLATES: [(&str, &str); 3] = [
    ("page.html", include_str!("../templates/page.html")),
    ("figures.html", include_str!("../templates/figures.html")),
    ("style.css", include_str!("../templates/style.css")),
];

pub fn html(document: &Value) -> Result<String, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_auto_escape_callback(|_| AutoEscape::Html);
    environment.set_trim_blocks(true);
    environment.set_lstrip_blocks(true);
    environment.add_filter("count", |value: Option<u64>, noun: &str| {
        words::count(value.unwrap_or(0), noun)
    });
    environment.add_filter("number", |value: Option<u64>| words::number(value.unwrap_or(0)));
    environment.add_filter("duration", |value: Option<f64>| words::duration(value.unwrap_or(0.0)));
    environment.add_filter("time", |value: Option<&str>| clock_time(value.unwrap_or_default()));
    environment.add_filter("percent", |value: Option<f64>| format!("{:.1}%", value.unwrap_or(0.0)));
    environment.add_filter("place", |value: f64| format!("{value:.2}%"));
    for (name, source) in TEMPLATES {
        environment.add_template(name, source)?;
    }
    let page = environment.get_template("page.html")?.render(context! {
        report => document,
        heat_map => heat_map::heat_map(document),
        wait_graph => wait_graph::wait_graph(document),
        timeline => timeline::timeline(document),
        sessions => sessions::chart(document),
        sweeps => sweeps::sweeps(document),
        tables => tables::tables(document, cell::LONGEST),
    })?;
    Ok(in_ascii(&page))
}

/// The page passes through the database's encoding and the client's, and ASCII alone survives any of them.
fn in_ascii(page: &str) -> String {
    let mut ascii = String::with_capacity(page.len());
    for character in page.chars() {
        match character {
            ' '..='~' | '\n' => ascii.push(character),
            _ if character.is_control() => ascii.push(' '),
            _ => _ = write!(ascii, "&#{};", u32::from(character)),
        }
    }
    ascii
}
