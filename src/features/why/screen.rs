//! Lines that fit a terminal of 80 columns, in psql's frame.

use pglockext_advice::words::query_excerpt;
use pglockext_core::Oid;
use pglockext_core::sql_text::tags;

use crate::graph::{Actor, LockQuery};
use crate::lookup::activity::query_text;
use crate::lookup::names::Names;

const WIDTH: usize = 77;
const CUT: &str = "...";

pub struct Screen<'a> {
    pub names: &'a Names,
    pub lines: Vec<String>,
}

impl<'a> Screen<'a> {
    pub fn new(names: &'a Names) -> Self {
        Self { names, lines: Vec::new() }
    }

    /// Wraps it, and cuts it after `most` lines.
    pub fn say(&mut self, text: &str, most: usize) {
        self.indented("", text, most);
    }

    pub fn item(&mut self, text: &str, most: usize) {
        self.indented("  ", text, most);
    }

    fn indented(&mut self, indent: &str, text: &str, most: usize) {
        // Names and queries can hold line breaks and terminal codes.
        let text = text.replace(char::is_control, " ");
        let options = |width| {
            let options =
                textwrap::Options::new(width).word_splitter(textwrap::WordSplitter::NoHyphenation);
            options.initial_indent(indent).subsequent_indent(indent)
        };
        let mut lines = textwrap::wrap(&text, options(WIDTH));
        if lines.len() > most {
            lines = textwrap::wrap(&text, options(WIDTH - CUT.len()));
            lines.truncate(most);
            lines.last_mut().into_iter().for_each(|last| last.to_mut().push_str(CUT));
        }
        self.lines.extend(lines.into_iter().map(String::from));
    }

    pub fn gap(&mut self) {
        self.lines.push(String::new());
    }

    /// One line, with a statement of `role` if the reader may see that.
    pub fn query(&mut self, label: &str, role: Oid, text: Option<&str>) {
        let Some(text) = self.names.viewer().query(role, text.filter(|it| !it.is_empty())) else {
            return;
        };
        let room = WIDTH.saturating_sub(label.len() + "   ".len() + CUT.len());
        self.item(&format!("{label} {}", query_excerpt(&text, room)), 1);
    }

    pub fn latest_query(&mut self, label: &str, actor: &Actor) {
        self.query(label, actor.role(), actor.activity.as_ref().map(query_text).as_deref());
    }

    /// What a holder did to get in the way.
    pub fn holder(&mut self, actor: &Actor, lock_query: Option<&LockQuery>) {
        let took = lock_query.and_then(|it| it.text.as_deref());
        if took.is_some() {
            self.query("Locked by:", actor.role(), took);
        }
        let tagged = [took.map(String::from), actor.tagged_query()];
        let tags = tagged
            .iter()
            .find_map(|it| tags::of(&self.names.viewer().query(actor.role(), it.as_deref())?));
        if let Some(tags) = tags {
            // The identifiers of a trace are long, and say nothing here.
            let mut pairs =
                Vec::from_iter(tags.iter().map(|(key, value)| format!("{key}={value}")));
            pairs.sort_by_key(|it| it.starts_with("trace"));
            self.item(&format!("From:      {}", pairs.join(" ")), 1);
        }
        let latest = actor.activity.as_ref().map(query_text);
        let is_same =
            |it: &str| took.is_some_and(|took| it.trim_end_matches([';', ' ']).ends_with(took));
        if latest.is_some_and(|it| !is_same(&it)) {
            self.latest_query("Latest:   ", actor);
        }
    }
}
