//! Finds where an SQL statement ends, and the variables in it.

use crate::cursor::Cursor;
use crate::error::{ErrorKind, ScriptError, ScriptResult};
use crate::statement::{Place, Reference, ScriptStatement};
use crate::variables::{Variables, continues_name, starts_name};

/// Skips what may stand between commands: white space, comments and empty statements.
pub(crate) fn skip_filler(cursor: &mut Cursor) -> ScriptResult<()> {
    loop {
        cursor.take_while(|c| c.is_whitespace() || c == ';' || c == '\u{feff}');
        if !skip_comment(cursor)? && !cursor.eat("\\;") {
            return Ok(());
        }
    }
}

fn skip_comment(cursor: &mut Cursor) -> ScriptResult<bool> {
    let line = cursor.line();
    if cursor.eat("--") {
        cursor.take_while(|c| c != '\n' && c != '\r');
        return Ok(true);
    } else if !cursor.eat("/*") {
        return Ok(false);
    }
    let mut depth = 1_usize;
    while depth > 0 {
        if cursor.eat("/*") {
            depth += 1;
        } else if cursor.eat("*/") {
            depth -= 1;
        } else if cursor.take_char().is_empty() {
            return Err(unterminated("comment", "*/", line));
        }
    }
    Ok(true)
}

fn unterminated(what: &str, closer: &str, line: usize) -> ScriptError {
    ScriptError::syntax(format!("unterminated {what}"), format!("Close it with {closer}.")).at(line)
}

/// Reads one statement, up to its semicolon, a meta-command or the end of the script.
pub(crate) fn scan(
    cursor: &mut Cursor,
    variables: &mut Variables,
) -> ScriptResult<ScriptStatement> {
    let statement = ScriptStatement::new(cursor.line());
    let mut scanner = Scanner {
        cursor,
        variables,
        statement,
        leading_words: Vec::new(),
        open_parentheses: Vec::new(),
        brackets: 0,
        blocks: 0,
        has_json_pairs: false,
    };
    while scanner.token()? {}
    if let Some(&line) = scanner.open_parentheses.first() {
        return Err(unterminated("parenthesis", "\")\"", line));
    }
    let mut statement = scanner.statement;
    statement.text.truncate(statement.text.trim_end().len());
    Ok(statement)
}

struct Scanner<'s, 'a> {
    cursor: &'s mut Cursor<'a>,
    variables: &'s mut Variables,
    statement: ScriptStatement,
    /// In lower case; enough of them to tell what kind of statement this is.
    leading_words: Vec<String>,
    /// The line of each.
    open_parentheses: Vec<usize>,
    brackets: usize,
    /// Open BEGIN and CASE blocks of a routine's body, whose semicolons do not end the statement.
    blocks: usize,
    /// `JSON_OBJECT(key:value)` has colons of its own.
    has_json_pairs: bool,
}

impl Scanner<'_, '_> {
    /// Consumes one token, and tells whether the statement goes on.
    fn token(&mut self) -> ScriptResult<bool> {
        let rest = self.cursor.rest();
        if skip_comment(self.cursor)? {
            self.statement.text.push_str(&rest[..rest.len() - self.cursor.rest().len()]);
            return Ok(true);
        }
        match self.cursor.peek() {
            None => return Ok(false),
            Some(';') if self.open_parentheses.is_empty() && self.blocks == 0 => return Ok(false),
            // pgbench drops the backslash before it looks for variables.
            Some('\\') if rest.starts_with("\\:") => {
                self.cursor.take_char();
                self.reference(Place::Ambiguous);
            }
            Some('\\') => {
                self.statement.joins_next = self.cursor.eat("\\;");
                return Ok(false);
            }
            Some('\'') => self.quoted(quoted_length(rest, b'\'', false), "string", "'")?,
            Some('"') => self.quoted(quoted_length(rest, b'"', false), "quoted name", "\"")?,
            Some('$') => self.dollar()?,
            Some(':') => self.colon()?,
            Some(c) if starts_name(c) => self.word()?,
            Some(c) => self.punctuation(c)?,
        }
        Ok(true)
    }

    fn punctuation(&mut self, c: char) -> ScriptResult<()> {
        let line = self.cursor.line();
        match c {
            '(' => self.open_parentheses.push(line),
            ')' if self.open_parentheses.pop().is_none() => {
                return Err(
                    ScriptError::syntax("unmatched \")\"", "Remove it, or add its \"(\".").at(line)
                );
            }
            _ if !matches!(c, '\t'..='\r' | ' ') && (c.is_whitespace() || c.is_control()) => {
                let message = format!("invisible character U+{:04X} in SQL", u32::from(c));
                return Err(ScriptError::syntax(message, "Replace it with a plain space.").at(line));
            }
            '[' => self.brackets += 1,
            ']' => self.brackets = self.brackets.saturating_sub(1),
            _ => {}
        }
        self.statement.text.push_str(self.cursor.take_char());
        Ok(())
    }

    fn word(&mut self) -> ScriptResult<()> {
        let word = self.cursor.take_while(|c| continues_name(c) || c == '$');
        self.statement.text.push_str(word);
        let word = word.to_ascii_lowercase();
        let outermost = self.open_parentheses.is_empty();
        match word.as_str() {
            "e" if self.cursor.peek() == Some('\'') => {
                self.quoted(quoted_length(self.cursor.rest(), b'\'', true), "string", "'")?;
            }
            "json_object" | "json_objectagg" => self.has_json_pairs = true,
            "stdin" | "stdout"
                if outermost && self.leading_words.first().is_some_and(|first| first == "copy") =>
            {
                let message = format!("COPY with {} is not supported", word.to_ascii_uppercase());
                return Err(ScriptError::new(
                    ErrorKind::Unsupported,
                    message,
                    "Use INSERT or SELECT.",
                ));
            }
            "atomic" if outermost && self.creates_routine() => self.blocks += 1,
            "case" if outermost && self.blocks > 0 => self.blocks += 1,
            "end" if outermost => self.blocks = self.blocks.saturating_sub(1),
            _ => {}
        }
        if self.leading_words.len() < 4 {
            self.leading_words.push(word);
        }
        Ok(())
    }

    fn creates_routine(&self) -> bool {
        let mut words = self
            .leading_words
            .iter()
            .map(String::as_str)
            .filter(|word| !matches!(*word, "or" | "replace"));
        words.next() == Some("create") && matches!(words.next(), Some("function" | "procedure"))
    }

    fn dollar(&mut self) -> ScriptResult<()> {
        let rest = self.cursor.rest();
        let after_tag = rest[1..].trim_start_matches(continues_name);
        if !after_tag.starts_with('$') || rest[1..].starts_with(|c: char| c.is_ascii_digit()) {
            return self.punctuation('$');
        }
        let (delimiter, body) = rest.split_at(rest.len() - after_tag.len() + 1);
        let length = body.find(delimiter).map(|end| end + 2 * delimiter.len());
        self.quoted(length, "dollar-quoted string", "the same $tag$")
    }

    /// Consumes quoted text. pgbench substitutes variables even there, and scripts rely on it.
    fn quoted(&mut self, length: Option<usize>, what: &str, closer: &str) -> ScriptResult<()> {
        let length = length.ok_or_else(|| unterminated(what, closer, self.cursor.line()))?;
        let left_after = self.cursor.rest().len() - length;
        while self.cursor.rest().len() > left_after {
            if self.cursor.peek() == Some(':') {
                self.reference(Place::Quoted);
            } else {
                self.statement.text.push_str(self.cursor.take_char());
            }
        }
        Ok(())
    }

    fn colon(&mut self) -> ScriptResult<()> {
        let place =
            if self.brackets > 0 || self.has_json_pairs { Place::Ambiguous } else { Place::Bare };
        if place == Place::Bare && self.cursor.rest()[1..].starts_with(['\'', '"']) {
            let message = "psql's :'name' and :\"name\" are not supported";
            let hint = "Write :name, or ':name' for a string.";
            return Err(
                ScriptError::new(ErrorKind::Unsupported, message, hint).at(self.cursor.line())
            );
        }
        self.reference(place);
        Ok(())
    }

    /// Consumes a run of colons, and the name after it if that makes a variable.
    fn reference(&mut self, place: Place) {
        let text = &mut self.statement.text;
        let (start, follows_colon) = (text.len(), text.ends_with(':'));
        text.push_str(self.cursor.take_while(|c| c == ':'));
        if !follows_colon && text.len() == start + 1 && self.cursor.rest().starts_with(starts_name)
        {
            let name = self.cursor.take_while(continues_name);
            text.push_str(name);
            let (slot, line) = (self.variables.mention(name), self.cursor.line());
            self.statement.references.push(Reference {
                span: start..text.len(),
                slot,
                place,
                line,
            });
        }
    }
}

/// The length of the gap after a string, if it has a line break and leads to another quote.
fn continuation(text: &str) -> Option<usize> {
    let mut rest = text;
    loop {
        rest = rest.trim_start_matches([' ', '\t', '\n', '\r', '\x0b', '\x0c']);
        let Some(comment) = rest.strip_prefix("--") else { break };
        rest = &comment[comment.find(['\n', '\r'])?..];
    }
    let gap = &text[..text.len() - rest.len()];
    (rest.starts_with('\'') && gap.contains(['\n', '\r'])).then_some(gap.len())
}

/// The length of the quoted text at the start of `text`, with its quotes.
fn quoted_length(text: &str, quote: u8, backslash_escapes: bool) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut position = 1;
    loop {
        let byte = *bytes.get(position)?;
        let doubled = byte == quote && bytes.get(position + 1) == Some(&quote);
        if doubled || (byte == b'\\' && backslash_escapes) {
            position += 2;
        } else if byte == quote {
            // Only with escapes does a continued string differ from two strings.
            match continuation(&text[position + 1..]).filter(|_| backslash_escapes) {
                Some(gap) => position += gap + 2,
                None => return Some(position + 1),
            }
        } else {
            position += 1;
        }
    }
}
