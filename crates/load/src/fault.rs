//! An error on its way from a worker to the caller, and what it means for the run.

use pglockext_core::script_text::ScriptPosition;
use serde::{Deserialize, Serialize};

pub const MESSAGE_LIMIT: usize = 180;
pub const HINT_LIMIT: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault {
    pub sqlstate: String,
    pub message: String,
    pub hint: String,
    /// The script itself is at fault, whatever the SQLSTATE.
    in_script: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consequence {
    Deadlock,
    SerializationFailure,
    /// Counted in `errors`; the client goes on.
    Error,
    /// Trying again would fail again, or harm the server.
    EndsRun,
}

impl Fault {
    pub fn new(sqlstate: &str, message: &str, hint: &str) -> Self {
        let (message, hint) = (clip(message, MESSAGE_LIMIT), clip(hint, HINT_LIMIT));
        Self { sqlstate: sqlstate.into(), message, hint, in_script: false }
    }

    pub fn of_script(sqlstate: &str, message: &str, hint: &str) -> Self {
        Self { in_script: true, ..Self::new(sqlstate, message, hint) }
    }

    #[must_use]
    pub fn at(self, place: ScriptPosition) -> Self {
        Self { message: clip(&format!("{place}: {}", self.message), MESSAGE_LIMIT), ..self }
    }

    /// The error's own hint, or else one for its kind.
    pub fn fitting_hint(&self) -> &str {
        match self.sqlstate.as_str() {
            _ if !self.hint.is_empty() => &self.hint,
            "42501" => "The workers run with the rights of the caller's current role.",
            "42P01" | "42703" | "42704" | "42883" | "3F000" => {
                "Check the name. The workers see only what is committed, and no temporary objects."
            }
            "42P02" => "Write :name for a variable, and set it with \\set or in \"variables\".",
            "25006" => {
                "Take the write out, or turn off default_transaction_read_only in \"settings\"."
            }
            "25P04" => "Raise transaction_timeout in \"settings\", or shorten the transaction.",
            "55P03" => "End the transaction that has the lock, and start the run again.",
            "57014" | "57P01" => "Start the run again. To stop one, use load_cancel().",
            code if code.starts_with("53") => "Use fewer clients, or give the server more of it.",
            code if code.starts_with("42") || code.starts_with("0A") || code.starts_with("25") => {
                "Correct that statement of the script."
            }
            _ => "Remove the cause, and start the run again.",
        }
    }

    pub fn is_cancel(&self) -> bool {
        self.sqlstate == "57014"
    }

    pub fn consequence(&self) -> Consequence {
        // Unsupported, transaction state, unknown database or schema, syntax or access, resources.
        const HOPELESS_CLASSES: [&str; 6] = ["0A", "25", "3D", "3F", "42", "53"];
        match self.sqlstate.as_str() {
            _ if self.in_script => Consequence::EndsRun,
            "40P01" => Consequence::Deadlock,
            "40001" => Consequence::SerializationFailure,
            code if HOPELESS_CLASSES.iter().any(|class| code.starts_with(class)) => {
                Consequence::EndsRun
            }
            _ => Consequence::Error,
        }
    }

    /// The SQLSTATE as the server packs it, six bits to a character.
    pub fn packed_sqlstate(&self) -> i32 {
        let characters = self.sqlstate.bytes().take(5).rev();
        characters.fold(0, |packed, byte| packed << 6 | i32::from(byte.wrapping_sub(b'0') & 63))
    }
}

fn clip(text: &str, limit: usize) -> String {
    if text.len() <= limit {
        return text.into();
    }
    format!("{}...", &text[..text.floor_char_boundary(limit - 3)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn contention_is_counted_and_mistakes_end_the_run() {
        let of = |code| Fault::new(code, "", "").consequence();
        assert_eq!(["55P03", "57014", "23505", "22012"].map(of), [Consequence::Error; 4]);
        assert_eq!(["42501", "42P01", "53200", "25006"].map(of), [Consequence::EndsRun; 4]);
        assert_eq!(Fault::of_script("22012", "", "").consequence(), Consequence::EndsRun);
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        let fault = Fault::new("42601", &"é".repeat(500), "")
            .at(ScriptPosition { statement_no: 3, line: 12 });
        assert!(
            fault.message.starts_with("statement 3, line 12: é") && fault.message.ends_with("é...")
        );
        assert!(fault.message.len() <= MESSAGE_LIMIT);
    }
}
