//! Text between databases' encodings and Rust's, without the catalog and without errors.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char, c_int};

use encoding_rs as codecs;
use pgrx::pg_sys::{self, pg_enc};

/// A server encoding's number.
pub type Encoding = u8;

/// Bytes of this database that have no known meaning travel as these private-use characters.
const ESCAPE_BASE: u32 = 0x10_FF00;

unsafe extern "C" {
    safe fn GetDatabaseEncoding() -> c_int;
    fn pg_encoding_mbcliplen(encoding: c_int, text: *const c_char, len: c_int, max: c_int)
    -> c_int;
}

/// The encoding of this process's database; `SQL_ASCII` without one.
#[inline]
pub fn server_encoding() -> Encoding {
    GetDatabaseEncoding() as Encoding
}

fn codec(encoding: Encoding) -> Option<&'static codecs::Encoding> {
    Some(match u32::from(encoding) {
        pg_enc::PG_LATIN1 | pg_enc::PG_WIN1252 => codecs::WINDOWS_1252,
        pg_enc::PG_LATIN2 => codecs::ISO_8859_2,
        pg_enc::PG_LATIN3 => codecs::ISO_8859_3,
        pg_enc::PG_LATIN4 => codecs::ISO_8859_4,
        pg_enc::PG_LATIN5 | pg_enc::PG_WIN1254 => codecs::WINDOWS_1254,
        pg_enc::PG_LATIN6 => codecs::ISO_8859_10,
        pg_enc::PG_LATIN7 => codecs::ISO_8859_13,
        pg_enc::PG_LATIN8 => codecs::ISO_8859_14,
        pg_enc::PG_LATIN9 => codecs::ISO_8859_15,
        pg_enc::PG_LATIN10 => codecs::ISO_8859_16,
        pg_enc::PG_ISO_8859_5 => codecs::ISO_8859_5,
        pg_enc::PG_ISO_8859_6 => codecs::ISO_8859_6,
        pg_enc::PG_ISO_8859_7 => codecs::ISO_8859_7,
        pg_enc::PG_ISO_8859_8 => codecs::ISO_8859_8,
        pg_enc::PG_WIN866 => codecs::IBM866,
        pg_enc::PG_WIN874 => codecs::WINDOWS_874,
        pg_enc::PG_WIN1250 => codecs::WINDOWS_1250,
        pg_enc::PG_WIN1251 => codecs::WINDOWS_1251,
        pg_enc::PG_WIN1253 => codecs::WINDOWS_1253,
        pg_enc::PG_WIN1255 => codecs::WINDOWS_1255,
        pg_enc::PG_WIN1256 => codecs::WINDOWS_1256,
        pg_enc::PG_WIN1257 => codecs::WINDOWS_1257,
        pg_enc::PG_WIN1258 => codecs::WINDOWS_1258,
        pg_enc::PG_KOI8R => codecs::KOI8_R,
        pg_enc::PG_KOI8U => codecs::KOI8_U,
        pg_enc::PG_EUC_JP => codecs::EUC_JP,
        pg_enc::PG_EUC_KR => codecs::EUC_KR,
        pg_enc::PG_EUC_CN => codecs::GBK,
        _ => return None,
    })
}

fn is_utf8(encoding: Encoding) -> bool {
    u32::from(encoding) == pg_enc::PG_UTF8
}

fn is_sql_ascii(encoding: Encoding) -> bool {
    u32::from(encoding) == pg_enc::PG_SQL_ASCII
}

/// Reads text of any database. What cannot be read becomes U+FFFD.
pub fn decode(bytes: &[u8], encoding: Encoding) -> Cow<'_, str> {
    if bytes.is_ascii() || is_utf8(encoding) {
        return String::from_utf8_lossy(bytes);
    }
    if let Some(codec) = codec(encoding) {
        return codec.decode_without_bom_handling(bytes).0;
    }
    if let (true, Ok(text)) = (is_sql_ascii(encoding), str::from_utf8(bytes)) {
        return text.into();
    }
    let is_local = encoding == server_encoding();
    let read = |&byte: &u8| match char::from_u32(ESCAPE_BASE + u32::from(byte)) {
        _ if byte.is_ascii() => char::from(byte),
        Some(escaped) if is_local => escaped,
        _ => char::REPLACEMENT_CHARACTER,
    };
    bytes.iter().map(read).collect::<String>().into()
}

/// Reads text of this database.
pub fn decode_local(bytes: &[u8]) -> Cow<'_, str> {
    decode(bytes, server_encoding())
}

/// Reads a C string of this database.
///
/// # Safety
/// `text` is null or points at a terminated string.
pub unsafe fn from_c_string(text: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| decode_local(unsafe { CStr::from_ptr(text) }.to_bytes()).into_owned())
}

/// Writes text for this database. What it has no character for becomes `?`.
pub fn encode(text: &str) -> Cow<'_, [u8]> {
    let encoding = server_encoding();
    if text.is_ascii() || is_utf8(encoding) {
        return text.as_bytes().into();
    }
    let mut bytes = Vec::with_capacity(text.len());
    let mut buffer = [0; 4];
    for character in text.chars() {
        let utf8: &str = character.encode_utf8(&mut buffer);
        match (u32::from(character).checked_sub(ESCAPE_BASE), codec(encoding)) {
            (Some(byte @ 0x80..), None) => bytes.push(byte as u8),
            _ if character.is_ascii() || is_sql_ascii(encoding) => bytes.extend(utf8.bytes()),
            (_, Some(codec)) => match codec.encode(utf8) {
                (encoded, _, false) if is_valid(&encoded, encoding) => bytes.extend(&*encoded),
                _ => bytes.push(b'?'),
            },
            _ => bytes.push(b'?'),
        }
    }
    bytes.into()
}

/// The codecs cover supersets of some of the server's encodings.
fn is_valid(bytes: &[u8], encoding: Encoding) -> bool {
    let length = bytes.len() as c_int;
    // SAFETY: the function reads `length` bytes, and is told not to raise.
    unsafe { pg_sys::pg_verify_mbstr(encoding.into(), bytes.as_ptr().cast(), length, true) }
}

/// [`encode`], terminated. A zero byte ends the text.
pub fn to_c_string(text: &str) -> CString {
    let bytes = encode(text);
    CString::new(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).unwrap_or_default()
}

/// The longest start of this database's `bytes` that has whole characters and fits in `max`.
#[inline]
pub fn clip(bytes: &[u8], max: usize) -> &[u8] {
    if bytes.len() <= max {
        return bytes;
    }
    let (length, limit) = (bytes.len().min(max + 4) as c_int, max as c_int);
    // SAFETY: the function reads at most `length` bytes and cannot raise for a server encoding.
    let kept = unsafe {
        pg_encoding_mbcliplen(GetDatabaseEncoding(), bytes.as_ptr().cast(), length, limit)
    };
    bytes.get(..kept as usize).unwrap_or_default()
}

/// An identifier, quoted where SQL needs it.
pub fn quote_identifier(name: &str) -> String {
    let plain = name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
    let needs_none = plain && !name.is_empty() && {
        let name = to_c_string(name);
        // SAFETY: the name is terminated. The server returns its argument if no quotes are needed.
        unsafe { pg_sys::quote_identifier(name.as_ptr()) == name.as_ptr() }
    };
    if needs_none { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

/// A string literal that reads the same whatever `standard_conforming_strings` is.
pub fn quote_literal(text: &str) -> String {
    let prefix = if text.contains('\\') { "E" } else { "" };
    format!("{prefix}'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}
