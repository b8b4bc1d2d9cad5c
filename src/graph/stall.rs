//! What a root is itself waiting for. It is no heavyweight lock, or it would not be a root.

use pglockext_core::command;

use crate::pg::activity::{Activity, State};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stall {
    /// It sleeps on its client's socket, where the server does not act on a cancel.
    Client {
        sends: bool,
    },
    /// It waits for a connection of its own, as dblink and postgres_fdw do.
    Connection {
        takes_signals: bool,
    },
    BufferPin,
    /// Any other wait event, with its type.
    Event(&'static str, &'static str),
}

impl Stall {
    pub fn of(activity: &Activity) -> Option<Self> {
        let Some((class, event)) = activity.wait_event_type().zip(activity.wait_event()) else {
            // Before 17, dblink waits in libpq, which reports no event and ignores signals.
            let is_hidden = !crate::pg::activity::DBLINK_REPORTS_WAITS
                && activity.state == Some(State::Active)
                && command::calls_dblink(&activity.query);
            return is_hidden.then_some(Self::Connection { takes_signals: false });
        };
        let is_named = |prefix: &str| event.to_ascii_lowercase().starts_with(prefix);
        Some(match (class, event) {
            (_, "ClientRead") => Self::Client { sends: false },
            (_, "ClientWrite") => Self::Client { sends: true },
            // Before 17, every extension's wait has the one name.
            (_, "Extension" | "AppendReady") => Self::Connection { takes_signals: true },
            _ if ["dblink", "postgresfdw", "libpqwalreceiver"].into_iter().any(is_named) => {
                Self::Connection { takes_signals: true }
            }
            ("BufferPin", _) => Self::BufferPin,
            // It began to wait after the queues were copied, or idles as a parallel apply worker.
            ("Lock", _) => return None,
            _ => Self::Event(class, event),
        })
    }

    /// As the object of "waits for".
    pub fn object(self) -> String {
        match self {
            Self::Client { sends: true } => "its client to read a result".into(),
            Self::Client { sends: false } => "its client to send more".into(),
            Self::Connection { .. } => "another connection".into(),
            Self::BufferPin => "a buffer pin".into(),
            Self::Event(class, event) => {
                let what = match class {
                    "IO" => "storage",
                    "LWLock" => "a lightweight lock",
                    "Timeout" => "a sleep to end",
                    "IPC" => "another process",
                    "Client" => "the network",
                    "Activity" => "more work",
                    _ => "an extension",
                };
                format!("{what} ({class}:{event})")
            }
        }
    }
}
