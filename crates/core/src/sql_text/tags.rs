//! The comments by which frameworks say where a statement comes from: sqlcommenter's
//! `/*route='%2Fcart'*/` and Marginalia's `/*controller:carts*/`, before the statement or after it.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

pub type Tags = BTreeMap<String, String>;

/// The most bytes of comments that survive the cut of a statement.
pub const MAX_COMMENT: usize = 640;
/// It stands for what was cut out.
pub const CUT: &[u8] = b" ... ";

/// `None` if the statement has no comment that is well-formed.
pub fn of(statement: &str) -> Option<Tags> {
    let (mut start, mut end) = (statement.trim_start(), statement);
    let leading = std::iter::from_fn(|| {
        let (body, rest) = start.strip_prefix("/*")?.split_once("*/")?;
        start = rest.trim_start();
        Some(body)
    });
    let trailing = std::iter::from_fn(|| {
        let (rest, body) = end.trim_end_matches(is_filler).strip_suffix("*/")?.rsplit_once("/*")?;
        end = rest;
        Some(body)
    });
    trailing
        .chain(leading)
        .find_map(|body| sqlcommenter(body.trim()).or_else(|| marginalia(body.trim())))
}

/// The statement with a comment that gives these tags, and nothing else.
pub fn append(statement: &str, tags: &Tags) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'.').remove(b'-');
    let encode = |it| utf8_percent_encode(it, ESCAPED);
    let pairs = tags.iter().map(|(key, value)| format!("{}='{}'", encode(key), encode(value)));
    format!("{} /*{}*/", statement.trim_end(), Vec::from_iter(pairs).join(","))
}

fn is_filler(character: char) -> bool {
    character == ';' || character.is_ascii_whitespace()
}

/// The comment that ends a statement, if it is short enough to keep. Any encoding of a server will do.
pub fn trailing_comment(statement: &[u8]) -> Option<&[u8]> {
    let end = statement.iter().rposition(|&byte| !is_filler(byte.into()))? + 1;
    let tail = &statement[end.saturating_sub(MAX_COMMENT)..end];
    let start = tail.strip_suffix(b"*/")?.windows(2).rposition(|pair| pair == b"/*")?;
    Some(&tail[start..])
}

/// At most `max` bytes of a statement, with the comment that ends it.
pub fn clip(statement: &str, max: usize) -> String {
    let start = |max| &statement[..statement.floor_char_boundary(max)];
    let comment = trailing_comment(statement.as_bytes()).filter(|_| statement.len() > max);
    match comment.and_then(|it| Some((it, max.checked_sub(it.len() + CUT.len())?))) {
        Some((comment, room)) => {
            String::from_utf8_lossy(&[start(room).as_bytes(), CUT, comment].concat()).into_owned()
        }
        None => start(max).to_owned(),
    }
}

fn sqlcommenter(mut rest: &str) -> Option<Tags> {
    // JSON in the server has no zero character.
    let decode = |it: &str| {
        percent_decode_str(it).decode_utf8().ok().filter(|it| !it.contains('\0')).map(String::from)
    };
    let mut tags = Tags::new();
    loop {
        let (key, quoted) = rest.split_once("='")?;
        let is_end = |&(at, _): &(usize, _)| !quoted[..at].ends_with('\\');
        let (value, after) = quoted.split_at(quoted.match_indices('\'').find(is_end)?.0);
        let key = Some(key.trim_start()).filter(|key| is_key(key, "_.-%"))?;
        tags.insert(decode(key)?, decode(&value.replace("\\'", "'"))?);
        rest = match &after[1..] {
            "" => return Some(tags),
            more => more.strip_prefix(',')?,
        };
    }
}

/// Its values are not escaped, so a comma starts a new pair only before a key. A space or two
/// slashes after the first colon make it prose or an address.
fn marginalia(body: &str) -> Option<Tags> {
    let mut pairs: Vec<(String, String)> = Vec::new();
    for part in body.split(',') {
        match part.split_once(':') {
            Some((key, value))
                if is_key(key, "_.-") && !value.starts_with(' ') && !value.starts_with("//") =>
            {
                pairs.push((key.into(), value.into()));
            }
            _ => pairs.last_mut()?.1.extend([",", part]),
        }
    }
    Some(pairs.into_iter().collect()).filter(|_| !body.contains("*/"))
}

fn is_key(key: &str, also: &str) -> bool {
    !key.is_empty() && key.chars().all(|it| it.is_ascii_alphanumeric() || also.contains(it))
}
