//! The little that rules need to read from a statement's text.

/// Words, parameters and operators, with names folded or unquoted as the server does.
/// Comments are left out, and a string is the one token `'`.
fn tokens(mut text: &str) -> Vec<String> {
    const OPERATOR: [char; 4] = ['<', '>', '=', '!'];
    let in_word = |c: char| c.is_alphanumeric() || c == '_' || c == '$';
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let (token, rest) = if first == '"' {
            quoted_name(&text[1..])
        } else if first == '\'' {
            ("'".to_owned(), after(&text[1..], "'"))
        } else if let Some(comment) = text.strip_prefix("--") {
            (String::new(), after(comment, "\n"))
        } else if let Some(comment) = text.strip_prefix("/*") {
            (String::new(), after(comment, "*/"))
        } else {
            let rest = match first {
                _ if in_word(first) => text.trim_start_matches(in_word),
                _ if OPERATOR.contains(&first) => text.trim_start_matches(OPERATOR),
                _ => &text[first.len_utf8()..],
            };
            (text[..text.len() - rest.len()].trim().to_ascii_lowercase(), rest)
        };
        tokens.extend((!token.is_empty()).then_some(token));
        text = rest;
    }
    tokens
}

fn after<'a>(text: &'a str, closer: &str) -> &'a str {
    text.split_once(closer).map_or("", |(_, rest)| rest)
}

fn quoted_name(mut text: &str) -> (String, &str) {
    let mut name = String::new();
    loop {
        let (part, rest) = text.split_once('"').unwrap_or((text, ""));
        name.push_str(part);
        let Some(rest) = rest.strip_prefix('"') else { return (name, rest) };
        name.push('"');
        text = rest;
    }
}

/// A relation's name without its schema and quotes.
pub(crate) fn bare_name(relation_name: &str) -> Option<String> {
    tokens(relation_name).pop()
}

pub(crate) struct Query(Vec<String>);

impl Query {
    pub fn new(text: Option<&str>) -> Self {
        Self(tokens(text.unwrap_or_default()))
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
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

fn is_parameter(word: &str) -> bool {
    word.strip_prefix('$').is_some_and(|number| number.parse::<u16>().is_ok())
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
    }
}
