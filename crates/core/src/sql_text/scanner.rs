//! Splits SQL into tokens by the rules of the server's scan.l.
//!
//! The server's own scanner cannot serve. Our texts are cut at a kilobyte, and it raises an error at
//! a cut literal. That would replace the error which a deadlock's victim is raising as it records the
//! deadlock, and end the session under `exit_on_error`. It also sends notices to the client.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    /// A keyword, or a name without quotes.
    Word,
    QuotedName,
    String,
    /// A string that the end of the text has cut.
    OpenString,
    Number,
    Parameter,
    Comment,
    /// An operator, or one character of punctuation.
    Symbol,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Token<'a> {
    pub kind: TokenKind,
    pub start: usize,
    pub text: &'a [u8],
}

impl Token<'_> {
    /// Whether it is this keyword or symbol, in any letter case.
    pub fn is(&self, word: &str) -> bool {
        self.text.eq_ignore_ascii_case(word.as_bytes())
    }

    pub fn is_any(&self, words: &[&str]) -> bool {
        words.iter().any(|word| self.is(word))
    }

    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }
}

/// Reads text in any server encoding, as with `standard_conforming_strings` on.
pub fn tokens(sql: &[u8]) -> impl Iterator<Item = Token<'_>> + Clone {
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = end + span(&sql[end..], is_space);
        let (kind, length) = first_token(&sql[start..])?;
        end = start + length;
        Some(Token { kind, start, text: &sql[start..end] })
    })
}

fn first_token(text: &[u8]) -> Option<(TokenKind, usize)> {
    Some(match text {
        [] => return None,
        [b'-', b'-', ..] => (TokenKind::Comment, span(text, |byte| !is_newline(byte))),
        [b'/', b'*', ..] => (TokenKind::Comment, block_comment(text)),
        [b'\'', ..] => string(text, 1, false),
        [b'e' | b'E', b'\'', ..] => string(text, 2, true),
        [b'b' | b'B' | b'x' | b'X' | b'n' | b'N', b'\'', ..] => string(text, 2, false),
        [b'u' | b'U', b'&', b'\'', ..] => string(text, 3, false),
        [b'"', ..] => (TokenKind::QuotedName, closing(text, 1, b'"', false).unwrap_or(text.len())),
        [b'$', b'0'..=b'9', ..] => {
            (TokenKind::Parameter, 1 + span(&text[1..], |byte| byte.is_ascii_digit()))
        }
        [b'$', ..] => dollar_quoted(text).unwrap_or((TokenKind::Symbol, 1)),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (TokenKind::Number, number(text)),
        [first, ..] if in_word(*first) => {
            (TokenKind::Word, span(text, |byte| in_word(byte) || byte == b'$'))
        }
        _ => (TokenKind::Symbol, span(text, |byte| b"<>=!".contains(&byte)).max(1)),
    })
}

fn span(text: &[u8], belongs: impl Fn(u8) -> bool) -> usize {
    text.iter().take_while(|&&byte| belongs(byte)).count()
}

pub(super) fn in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte >= 0x80
}

fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0x0B
}

fn is_newline(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
}

fn block_comment(text: &[u8]) -> usize {
    let (mut depth, mut at) = (1_usize, 2);
    while depth > 0 && at < text.len() {
        (depth, at) = match &text[at..] {
            [b'/', b'*', ..] => (depth + 1, at + 2),
            [b'*', b'/', ..] => (depth - 1, at + 2),
            _ => (depth, at + 1),
        };
    }
    at
}

/// The position after the quote that ends a string or name.
fn closing(text: &[u8], mut at: usize, quote: u8, has_escapes: bool) -> Option<usize> {
    loop {
        at += match *text.get(at)? {
            b'\\' if has_escapes => 2,
            byte if byte != quote => 1,
            _ if text.get(at + 1) == Some(&quote) => 2,
            _ => return Some(at + 1),
        };
    }
}

fn string(text: &[u8], mut at: usize, has_escapes: bool) -> (TokenKind, usize) {
    while let Some(end) = closing(text, at, b'\'', has_escapes) {
        match continuation(&text[end..]) {
            Some(length) => at = end + length,
            None => return (TokenKind::String, end),
        }
    }
    (TokenKind::OpenString, text.len())
}

/// A string goes on, under the same rules, if a line break and another quote follow it.
fn continuation(text: &[u8]) -> Option<usize> {
    let mut at = span(text, is_space);
    while text[at..].starts_with(b"--") {
        at += span(&text[at..], |byte| !is_newline(byte));
        at += span(&text[at..], is_space);
    }
    (text.get(at) == Some(&b'\'') && text[..at].iter().copied().any(is_newline)).then_some(at + 1)
}

fn dollar_quoted(text: &[u8]) -> Option<(TokenKind, usize)> {
    let (delimiter, body) = text.split_at_checked(span(&text[1..], in_word) + 2)?;
    delimiter.ends_with(b"$").then(|| {
        match body.windows(delimiter.len()).position(|window| window == delimiter) {
            Some(length) => (TokenKind::String, length + 2 * delimiter.len()),
            None => (TokenKind::OpenString, text.len()),
        }
    })
}

fn number(text: &[u8]) -> usize {
    let digits = |text| span(text, |byte| byte.is_ascii_alphanumeric() || b"_.".contains(&byte));
    let length = digits(text);
    match text[length - 1..] {
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => length + 1 + digits(&text[length + 1..]),
        _ => length,
    }
}
