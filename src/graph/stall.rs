//! What a root is itself waiting for. It is no heavyweight lock, or it would not be a root.

use crate::pg::activity::Activity;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stall {
    /// It sleeps on its client's socket, where the server does not act on a cancel.
    Client {
        sends: bool,
    },
    /// It waits for a connection of its own, as dblink and postgres_fdw do.
    Connection,
    /// It waits in an extension that gives its waits no name. Before 17, those two do not either.
    Extension,
    BufferPin,
    /// Any other wait event, with its type.
    Event(&'static str, &'static str),
}

impl Stall {
    pub fn of(activity: &Activity) -> Option<Self> {
        let (class, event) = activity.wait_event_type().zip(activity.wait_event())?;
        let is_named = |prefix: &str| event.to_ascii_lowercase().starts_with(prefix);
        Some(match (class, event) {
            (_, "ClientRead") => Self::Client { sends: false },
            (_, "ClientWrite") => Self::Client { sends: true },
            (_, "Extension") => Self::Extension,
            _ if ["dblink", "postgresfdw", "libpqwalreceiver", "appendready"]
                .into_iter()
                .any(is_named) =>
            {
                Self::Connection
            }
            ("BufferPin", _) => Self::BufferPin,
            // It began to wait after the queues were copied, or idles as a parallel apply worker.
            ("Lock", _) => return None,
            _ => Self::Event(class, event),
        })
    }

    pub fn may_be_remote(self) -> bool {
        matches!(self, Self::Connection | Self::Extension)
    }

    /// As the object of "waits for".
    pub fn object(self) -> String {
        match self {
            Self::Client { sends: true } => "its client to read a result".into(),
            Self::Client { sends: false } => "its client to send more".into(),
            Self::Connection => "another connection".into(),
            Self::Extension => "an extension, perhaps for another connection".into(),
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
