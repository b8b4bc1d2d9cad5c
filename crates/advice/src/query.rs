//! The little that rules need to read from a statement's text.

use pglockext_core::sql_text::{self, Token, TokenKind};

/// A name is folded or unquoted as the server does it, and a string is the one token `'`.
fn spelling(token: Token) -> Option<String> {
    let text = String::from_utf8_lossy(token.text);
    match token.kind {
        TokenKind::Comment => None,
        TokenKind::String | TokenKind::OpenString => Some("'".to_owned()),
        TokenKind::QuotedName => {
            let name = &text[1..];
            Some(name.strip_suffix('"').unwrap_or(name).replace("\"\"", "\""))
        }
        _ => Some(text.to_ascii_lowercase()),
    }
}

/// A relation's name without its schema and quotes.
pub(crate) fn bare_name(relation_name: &str) -> Option<String> {
    Query::new(Some(relation_name)).0.pop()
}

pub(crate) struct Query(Vec<String>);

impl Query {
    pub fn new(text: Option<&str>) -> Self {
        Self(sql_text::tokens(text.unwrap_or_default().as_bytes()).filter_map(spelling).collect())
    }

    /// For normalized text, in which parameters beyond the statement's own stand for constants.
    pub fn with_parameters(mut self, parameters: u32) -> Self {
        let constants = self.0.iter_mut().filter(|word| parameter(word) > Some(parameters));
        constants.for_each(|word| *word = "'".to_owned());
        self
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }

    /// Whether these words stand next to each other somewhere in it.
    pub fn has(&self, phrase: &[&str]) -> bool {
        self.0.windows(phrase.len()).any(|words| words == phrase)
    }

    pub fn command(&self) -> &str {
        self.words().find(|word| *word != "(").unwrap_or_default()
    }

    /// Whether it reads or writes rows, as opposed to DDL and maintenance.
    pub fn is_planned(&self) -> bool {
        [
            "select", "insert", "update", "delete", "merge", "with", "table", "prepare", "execute",
            "declare",
        ]
        .contains(&self.command())
    }

    pub fn reads_catalogs(&self) -> bool {
        self.words().any(|word| {
            word.starts_with("pg_") || ["information_schema", "pglockext"].contains(&word)
        })
    }

    pub fn has_parameters(&self) -> bool {
        self.words().any(is_parameter)
    }

    /// Whether it compares `column` with a parameter, in a way that can prune partitions.
    pub fn compares_with_parameter(&self, column: &str) -> bool {
        let compares = |word: &str| ["=", "<", "<=", ">", ">=", "in", "between"].contains(&word);
        // A table's alias, parentheses and ANY stand between the two sides without changing the matter.
        let is_alias = |position: usize| self.0.get(position + 1).is_some_and(|next| next == ".");
        let matters = |&(position, word): &(usize, &str)| {
            !is_alias(position) && ![".", "(", "any"].contains(&word)
        };
        let words: Vec<&str> =
            self.words().enumerate().filter(matters).map(|(_, word)| word).collect();
        words.windows(3).any(|three| {
            let pairs = |name: &str, value: &str| name == column && is_parameter(value);
            compares(three[1]) && (pairs(three[0], three[2]) || pairs(three[2], three[0]))
        })
    }
}

fn parameter(word: &str) -> Option<u32> {
    word.strip_prefix('$')?.parse().ok()
}

fn is_parameter(word: &str) -> bool {
    parameter(word).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_the_server_reads_them() {
        assert_eq!(bare_name(r#""a.b"."Odd ""T""""#).unwrap(), r#"Odd "T""#);
        let query = Query::new(Some("/* ddl */ (SELECT 'x', é FROM Ev -- y\n, \"Z"));
        assert_eq!(
            query.words().collect::<Vec<_>>(),
            ["(", "select", "'", ",", "é", "from", "ev", ",", "Z"]
        );
        assert!(query.is_planned());
    }

    #[test]
    fn only_a_plain_comparison_with_a_parameter_prunes() {
        let prunes = |filter: &str| Query::new(Some(filter)).compares_with_parameter("d");
        for filter in
            ["d=$1", "e.d >= $2", "$1 = e.d", "d = ANY($1)", "d IN ($1, $2)", "d BETWEEN $1 AND $2"]
        {
            assert!(prunes(filter), "{filter}");
        }
        for filter in ["who = $1", "abs(d) = $1", "d <> $1", "d = 1", "d = '$1'", "d.who = $1"] {
            assert!(!prunes(filter), "{filter}");
        }
        assert!(!Query::new(Some("d = $2")).with_parameters(1).compares_with_parameter("d"));
    }
}
