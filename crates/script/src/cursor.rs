//! A position in the script's text that knows its line.

#[derive(Clone)]
pub(crate) struct Cursor<'a> {
    rest: &'a str,
    line: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text, line: 1 }
    }

    pub fn line(&self) -> usize {
        self.line
    }

    pub fn rest(&self) -> &'a str {
        self.rest
    }

    pub fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    /// Consumes `bytes` bytes, which must end at a character's end.
    pub fn take(&mut self, bytes: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.line += taken.bytes().filter(|&byte| byte == b'\n').count();
        self.rest = rest;
        taken
    }

    pub fn take_char(&mut self) -> &'a str {
        self.take(self.peek().map_or(0, char::len_utf8))
    }

    pub fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        self.take(self.rest.find(|c| !wanted(c)).unwrap_or(self.rest.len()))
    }

    pub fn eat(&mut self, prefix: &str) -> bool {
        let found = self.rest.starts_with(prefix);
        if found {
            self.take(prefix.len());
        }
        found
    }

    /// Skips blanks and line continuations, but not the newline that ends a meta-command.
    pub fn skip_blanks(&mut self) {
        loop {
            self.take_while(|c| c != '\n' && c.is_whitespace());
            if !self.eat("\\\n") && !self.eat("\\\r\n") {
                return;
            }
        }
    }

    pub fn at_line_end(&self) -> bool {
        matches!(self.peek(), None | Some('\n'))
    }

    /// The next blank-separated word of a meta-command.
    pub fn word(&mut self) -> Option<&'a str> {
        self.skip_blanks();
        let end = self.rest.find(char::is_whitespace).unwrap_or(self.rest.len());
        let (word, after) = self.rest.split_at(end);
        let word = match word.strip_suffix('\\') {
            Some(bare) if after.starts_with('\n') || after.starts_with("\r\n") => bare,
            _ => word,
        };
        (!word.is_empty()).then(|| self.take(word.len()))
    }
}
