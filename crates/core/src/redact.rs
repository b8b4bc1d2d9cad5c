//! Finds statements that can carry a credential, in text that may not have been parsed.

/// The command tag to keep in place of `sql`, if `sql` has a statement on a role, user mapping,
/// server or subscription, or an ALTER SYSTEM, anywhere in it.
///
/// Quoted text is searched too, since a `DO` block or an `EXECUTE` can hold such a statement.
pub fn credential_tag(sql: &[u8]) -> Option<&'static str> {
    // An apostrophe-blind reader can take `'--'` for a comment, so read it both ways.
    [true, false].into_iter().find_map(|skip_comments| search(Words { rest: sql, skip_comments }))
}

/// As [`credential_tag`], for text that starts with a statement of known kind. A plan that does not
/// know its length, such as a parallel worker's, brings the statements after it along.
pub fn credential_tag_after(sql: &[u8], starts_with_utility: bool) -> Option<&'static str> {
    credential_tag(if starts_with_utility { sql } else { after(sql, b";") })
}

fn search(mut words: Words<'_>) -> Option<&'static str> {
    while let Some(word) = words.next() {
        let creates = word.eq_ignore_ascii_case(b"create");
        if !creates && !word.eq_ignore_ascii_case(b"alter") {
            continue;
        }
        // Its ALTER clauses can name a column "role" or "server".
        if words.clone().next().is_some_and(|object| object.eq_ignore_ascii_case(b"table")) {
            words.rest = after(words.rest, b";");
        } else if let Some((create, alter)) = tags_for(words.clone()) {
            return Some(if creates { create } else { alter });
        }
    }
    None
}

fn tags_for(mut words: Words<'_>) -> Option<(&'static str, &'static str)> {
    let object = words.next()?;
    let is = |word: &[u8], keyword: &str| word.eq_ignore_ascii_case(keyword.as_bytes());
    if is(object, "user") && words.next().is_some_and(|word| is(word, "mapping")) {
        Some(("CREATE USER MAPPING", "ALTER USER MAPPING"))
    } else if ["role", "user", "group"].iter().any(|keyword| is(object, keyword)) {
        Some(("CREATE ROLE", "ALTER ROLE"))
    } else if is(object, "server") {
        Some(("CREATE SERVER", "ALTER SERVER"))
    } else if is(object, "subscription") {
        Some(("CREATE SUBSCRIPTION", "ALTER SUBSCRIPTION"))
    } else if is(object, "system") {
        Some(("ALTER SYSTEM", "ALTER SYSTEM"))
    } else {
        None
    }
}

#[derive(Clone)]
struct Words<'a> {
    rest: &'a [u8],
    skip_comments: bool,
}

impl<'a> Iterator for Words<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_' || *byte >= 0x80;
        loop {
            let length = self.rest.iter().take_while(|byte| in_word(byte)).count();
            if length > 0 {
                let (word, rest) = self.rest.split_at(length);
                self.rest = rest;
                return Some(word);
            }
            self.rest = match self.rest {
                [] => return None,
                [b'-', b'-', rest @ ..] if self.skip_comments => after(rest, b"\n\r"),
                [b'/', b'*', rest @ ..] if self.skip_comments => after_comment(rest),
                [_, rest @ ..] => rest,
            };
        }
    }
}

fn after<'a>(text: &'a [u8], ends: &[u8]) -> &'a [u8] {
    text.split_at(text.iter().take_while(|byte| !ends.contains(byte)).count()).1
}

fn after_comment(mut text: &[u8]) -> &[u8] {
    let mut depth = 1_usize;
    while depth > 0 {
        (depth, text) = match text {
            [] => break,
            [b'/', b'*', rest @ ..] => (depth + 1, rest),
            [b'*', b'/', rest @ ..] => (depth - 1, rest),
            [_, rest @ ..] => (depth, rest),
        };
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_found_wherever_they_stand() {
        for (sql, tag) in [
            ("alter user bob password 'x'", "ALTER ROLE"),
            ("SELECT 1; CREATE\n/* a /* b */ */ ROLE r PASSWORD 'x'", "CREATE ROLE"),
            ("ALTER TABLE t ADD x int; ALTER ROLE r PASSWORD 'x'", "ALTER ROLE"),
            ("SELECT '--'; ALTER GROUP g PASSWORD 'x'", "ALTER ROLE"),
            ("DO $$BEGIN EXECUTE 'ALTER ROLE r PASSWORD ''x'''; END$$", "ALTER ROLE"),
            ("CREATE USER MAPPING FOR r SERVER s OPTIONS (password 'x')", "CREATE USER MAPPING"),
            ("ALTER -- note\n SERVER s OPTIONS (key 'x')", "ALTER SERVER"),
            ("CREATE SUBSCRIPTION s CONNECTION 'password=x'", "CREATE SUBSCRIPTION"),
        ] {
            assert_eq!(credential_tag(sql.as_bytes()), Some(tag), "{sql}");
        }
    }

    #[test]
    fn a_query_is_searched_from_its_end_on() {
        assert_eq!(credential_tag_after(b"SELECT 'create user'", false), None);
        assert_eq!(
            credential_tag_after(b"SELECT 1; ALTER SYSTEM SET a = 'x'", false),
            Some("ALTER SYSTEM")
        );
    }

    #[test]
    fn other_statements_are_left() {
        for sql in
            ["", "CREATE TABLE role (x int)", "ALTER TABLE t ALTER role SET NOT NULL", "/* create"]
        {
            assert_eq!(credential_tag(sql.as_bytes()), None, "{sql}");
        }
    }
}
