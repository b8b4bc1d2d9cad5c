//! Numbers, times and queries as people read them.

use pglockext_core::sql_text;

/// With a comma between thousands.
pub fn number(value: u64) -> String {
    match value {
        0..1000 => value.to_string(),
        _ => format!("{},{:03}", number(value / 1000), value % 1000),
    }
}

/// "1 wait", "2 waits", "3 indexes".
pub fn count(value: u64, noun: &str) -> String {
    let ending = match value {
        1 => "",
        _ if noun.ends_with(['x', 's']) => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", number(value))
}

pub fn duration(milliseconds: f64) -> String {
    match milliseconds {
        ..0.995 => format!("{milliseconds:.2} ms"),
        ..9.95 => format!("{milliseconds:.1} ms"),
        ..999.5 => format!("{milliseconds:.0} ms"),
        ..120e3 => format!("{:.1} s", milliseconds / 1e3),
        ..7200e3 => format!("{:.0} min", milliseconds / 60e3),
        _ => format!("{:.1} h", milliseconds / 3600e3),
    }
}

/// On one line, without control characters, and cut to at most `width` characters.
pub fn excerpt(text: &str, width: usize) -> String {
    let words =
        text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let spaced = words.flat_map(|word| std::iter::once(' ').chain(word.chars()));
    let line: Vec<char> = spaced.skip(1).take(width + 1).collect();
    if line.len() <= width {
        return line.into_iter().collect();
    }
    line.into_iter().take(width.saturating_sub(3)).chain("...".chars()).collect()
}

/// An [`excerpt`] of a statement, which keeps its table.
pub fn query_excerpt(query: &str, width: usize) -> String {
    let abridged = sql_text::abridge(query.as_bytes(), width);
    excerpt(&String::from_utf8_lossy(&abridged), width)
}

pub(crate) fn percent(part: u64, whole: u64) -> String {
    format!("{:.0}%", 100.0 * part as f64 / whole.max(1) as f64)
}

/// The first few, and how many more there are.
pub(crate) fn list(items: &[String]) -> String {
    list_up_to(items, 5)
}

pub(crate) fn list_up_to(items: &[String], most: usize) -> String {
    match items.split_at_checked(most) {
        Some((shown, more)) if !more.is_empty() => {
            format!("{} and {} more", shown.join(", "), more.len())
        }
        _ => items.join(", "),
    }
}

/// A closing line that shows a query, or nothing if the reader cannot see one.
pub(crate) fn citing(label: &str, query: Option<&str>) -> String {
    query.map(|query| format!("\n{label}: {}", query_excerpt(query, 160))).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_times_read_well() {
        assert_eq!([0, 999, 1_002_003].map(number), ["0", "999", "1,002,003"]);
        assert_eq!(
            [count(1, "index"), count(2, "index"), count(0, "wait")],
            ["1 index", "2 indexes", "0 waits"]
        );
        let times = [0.073, 2.25, 200.4, 999.7, 300e3, 9e6].map(duration);
        assert_eq!(times, ["0.07 ms", "2.2 ms", "200 ms", "1.0 s", "5 min", "2.5 h"]);
    }

    #[test]
    fn an_excerpt_is_one_short_line() {
        assert_eq!(excerpt(" a\n\tb\u{1b}c ", 5), "a b c");
        assert_eq!(excerpt("éééééé", 5), "éé...");
    }
}
