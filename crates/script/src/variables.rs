//! Gives each variable name a slot, so that a running client never looks a name up.

use std::collections::HashMap;

use crate::error::{ScriptError, ScriptResult, quoted};

pub(crate) type Slot = usize;

pub(crate) const CLIENT_ID: Slot = 0;
pub(crate) const SCALE: Slot = 1;
pub(crate) const RANDOM_SEED: Slot = 2;
pub(crate) const DEFAULT_SEED: Slot = 3;
const AUTOMATIC: [&str; 4] = ["client_id", "scale", "random_seed", "default_seed"];

pub(crate) fn starts_name(c: char) -> bool {
    c.is_ascii_alphabetic() || c == '_' || !(c.is_ascii() || c.is_whitespace())
}

pub(crate) fn continues_name(c: char) -> bool {
    starts_name(c) || c.is_ascii_digit()
}

pub(crate) fn check_name(name: &str) -> ScriptResult<()> {
    if name.starts_with(starts_name) && name.chars().all(continues_name) {
        return Ok(());
    }
    Err(ScriptError::syntax(
        format!("invalid variable name {}", quoted(name)),
        "A name consists of letters, digits and underscores, and does not start with a digit.",
    ))
}

#[derive(Debug)]
pub(crate) struct Variables {
    slots: HashMap<String, Slot>,
    names: Vec<String>,
    /// Whether the caller, a `\set` or pgbench's conventions give the slot a value.
    declared: Vec<bool>,
}

impl Variables {
    pub fn new() -> Self {
        let mut variables = Self { slots: HashMap::new(), names: Vec::new(), declared: Vec::new() };
        for name in AUTOMATIC {
            variables.declare(name);
        }
        variables
    }

    pub fn mention(&mut self, name: &str) -> Slot {
        self.find(name).unwrap_or_else(|| {
            let slot = self.names.len();
            self.slots.insert(name.to_owned(), slot);
            self.names.push(name.to_owned());
            self.declared.push(false);
            slot
        })
    }

    pub fn declare(&mut self, name: &str) -> Slot {
        let slot = self.mention(name);
        self.declared[slot] = true;
        slot
    }

    pub fn find(&self, name: &str) -> Option<Slot> {
        self.slots.get(name).copied()
    }

    pub fn name(&self, slot: Slot) -> &str {
        &self.names[slot]
    }

    pub fn is_declared(&self, slot: Slot) -> bool {
        self.declared[slot]
    }

    pub fn count(&self) -> usize {
        self.names.len()
    }
}
