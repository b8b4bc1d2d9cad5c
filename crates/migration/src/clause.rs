//! Finds the parts of a statement that the server has accepted.

use std::ops::Range;

use crate::split::code;

/// Some of a statement's tokens. A group in parentheses counts as one.
#[derive(Clone, Copy)]
pub struct Clause<'a> {
    pub sql: &'a str,
    pub items: &'a [Range<usize>],
}

impl<'a> Clause<'a> {
    pub fn text(self) -> &'a str {
        let ends = self.items.first().zip(self.items.last());
        ends.map_or("", |(first, last)| &self.sql[first.start..last.end])
    }

    fn split(self, at: usize) -> Option<(Self, Self)> {
        let (head, tail) = self.items.split_at_checked(at)?;
        Some((Self { items: head, ..self }, Self { items: tail, ..self }))
    }

    /// What follows these words, if it begins with them.
    pub fn after(self, words: &str) -> Option<Self> {
        words.split(' ').try_fold(self, |rest, word| {
            let (first, rest) = rest.split(1)?;
            first.text().eq_ignore_ascii_case(word).then_some(rest)
        })
    }

    pub fn skip(self, words: &str) -> Self {
        self.after(words).unwrap_or(self)
    }

    /// What comes before and after these words.
    pub fn around(self, words: &str) -> Option<(Self, Self)> {
        let mut cuts = (0..self.items.len()).filter_map(|at| self.split(at));
        cuts.find_map(|(head, tail)| Some((head, tail.after(words)?)))
    }

    pub fn has_any(self, words: &[&str]) -> bool {
        words.iter().any(|words| self.around(words).is_some())
    }

    /// A name that may be qualified, and the rest.
    pub fn name(self) -> Option<(&'a str, Self)> {
        let is_dot = |at: usize| self.items.get(at).is_some_and(|it| &self.sql[it.clone()] == ".");
        let (name, rest) = self.split((1..).step_by(2).find(|&at| !is_dot(at))?)?;
        Some((name.text(), rest))
    }

    /// The whole statement, with `word` put in ahead of this clause.
    pub fn preceded_by(self, word: &str) -> Option<String> {
        let (head, tail) = self.sql.split_at(self.items.first()?.start);
        Some(format!("{head}{word} {tail};"))
    }
}

pub fn items(sql: &str) -> Vec<Range<usize>> {
    let (mut items, mut depth) = (Vec::<Range<usize>>::new(), 0_usize);
    for token in code(sql) {
        match items.last_mut() {
            Some(group) if depth > 0 => group.end = token.end(),
            _ => items.push(token.start..token.end()),
        }
        depth += usize::from(token.is_any(&["(", "["]));
        depth = depth.saturating_sub(usize::from(token.is_any(&[")", "]"])));
    }
    items
}
