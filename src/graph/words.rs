//! Phrases that the explanations and the tree share.

use pglockext_core::Oid;
use pglockext_core::words::{Naming, SUBSCRIPTION_CLASS};

use super::Actor;
use crate::lookup::describe::Described;
use crate::lookup::names::Names;
use crate::pg::activity::ProcessKind;
use crate::pg::text;

/// A list names this many, and counts the rest.
const LISTED: usize = 5;

pub fn duration(micros: u64) -> String {
    let seconds = micros / 1_000_000;
    match seconds {
        0 => format!("{} ms", micros / 1000),
        1..60 => format!("{seconds}.{} s", micros / 100_000 % 10),
        60..3600 => format!("{} min {} s", seconds / 60, seconds % 60),
        3600..86_400 => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
        _ => format!("{} d {} h", seconds / 86_400, seconds / 3600 % 24),
    }
}

/// "1 session" or "2 sessions".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// "pid 7", "pids 7 and 8", or "pids 1, 2, 3, 4, 5 and 20 more".
pub fn pids(pids: &[i32]) -> String {
    let mut items: Vec<_> = pids.iter().take(LISTED).map(i32::to_string).collect();
    let last = match pids.len().saturating_sub(LISTED) {
        0 => items.pop().unwrap_or_default(),
        more => format!("{more} more"),
    };
    if items.is_empty() {
        format!("pid {last}")
    } else {
        format!("pids {} and {last}", items.join(", "))
    }
}

/// "pid 7", "pid 7 [pg_dump]", "pid 7 [startup]" or "prepared transaction 'x'".
pub fn who(actor: &Actor, names: &Names) -> String {
    match (actor.pid(), actor.gid()) {
        (Some(pid), _) => match label(actor, names) {
            Some(label) => format!("pid {pid} [{label}]"),
            None => format!("pid {pid}"),
        },
        (None, Some(gid)) => format!("prepared transaction {}", text::quote_literal(&gid)),
        (None, None) => "a prepared transaction".into(),
    }
}

/// A client's application, or any other process's type.
fn label(actor: &Actor, names: &Names) -> Option<String> {
    let activity = actor.activity.as_ref()?;
    let is_client = activity.kind == ProcessKind::Client;
    let label =
        if is_client { activity.application_name.clone() } else { activity.backend_type()? };
    let label = Some(text::decode_local(&label)).filter(|label| !label.is_empty())?;
    Some(match actor.subscription() {
        Some(worker) => format!("{label} of {}", subscription(worker.subid, names)),
        None => label.into(),
    })
}

pub fn subscription(subid: Oid, names: &Names) -> String {
    let name = names.object(0, SUBSCRIPTION_CLASS, subid);
    format!("subscription {}", name.unwrap_or_else(|| format!("with OID {subid}")))
}

/// The object, with its mode where that says something: every transaction is locked alike.
pub fn lock(lock: &Described) -> String {
    match &*lock.locktype {
        "relation" | "object" | "advisory" | "userlock" => {
            format!("{} on {}", lock.mode, lock.object)
        }
        _ => lock.object.clone(),
    }
}

pub fn capitalized(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}
