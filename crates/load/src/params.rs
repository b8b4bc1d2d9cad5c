//! A run's arguments as JSON of bounded length.

use serde_json::{Map, Value};

/// Arguments that hold the caller's own text, and so are as private as a query.
pub const FREE_TEXT: [&str; 3] = ["script", "variables", "settings"];

/// Serializes `arguments` in at most `limit` bytes, if free text is all that stands in the way.
/// The longest is cut first, and becomes a string that ends in `...`.
pub fn abridge(mut arguments: Map<String, Value>, limit: usize) -> String {
    loop {
        let json = Value::Object(arguments.clone()).to_string();
        let excess = json.len().saturating_sub(limit);
        let longest = arguments
            .iter_mut()
            .filter(|(name, _)| FREE_TEXT.contains(&name.as_str()))
            .map(|(_, value)| (plain(value), value))
            .max_by_key(|(text, _)| text.len());
        match longest {
            Some((text, value)) if excess > 0 && text.len() > 8 => {
                let keep = text.len().saturating_sub(excess + 4).max(text.len() / 2).min(limit);
                let keep = keep.min(text.len() - 4);
                let end = (0..=keep).rfind(|&at| text.is_char_boundary(at)).unwrap_or(0);
                *value = format!("{}...", &text[..end]).into();
            }
            _ => return json,
        }
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn abridged(arguments: &Value, limit: usize) -> Value {
        let text = abridge(arguments.as_object().unwrap().clone(), limit);
        assert!(text.len() <= limit, "{text}");
        serde_json::from_str(&text).unwrap()
    }

    #[test]
    fn what_fits_is_unchanged() {
        let arguments = json!({"script": "SELECT 1", "settings": {"a": "b"}, "seed": 7});
        assert_eq!(abridged(&arguments, 100), arguments);
    }

    #[test]
    fn the_longest_text_is_cut_and_the_rest_kept() {
        let script = "\"é\"\n".repeat(100_000);
        let result = abridged(&json!({"script": script, "settings": {"a": "b"}, "seed": 7}), 200);
        let kept = result["script"].as_str().unwrap().strip_suffix("...").unwrap();
        assert!(kept.len() > 40 && script.starts_with(kept));
        assert_eq!((&result["settings"], &result["seed"]), (&json!({"a": "b"}), &json!(7)));
    }

    #[test]
    fn several_long_values_share_the_room() {
        let long = "x".repeat(1000);
        let result = abridged(&json!({"script": long, "variables": {"v": long}}), 120);
        assert!(result["variables"].as_str().unwrap().starts_with("{\"v\":\"xxx"));
    }
}
