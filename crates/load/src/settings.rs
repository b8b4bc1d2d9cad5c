//! What the settings that a caller gives mean in a worker.

/// The server's loop for a client's messages acts on these, and a worker has no such loop.
const FOR_CONNECTIONS: [&str; 18] = [
    "client_connection_check_interval",
    "idle_in_transaction_session_timeout",
    "idle_session_timeout",
    "local_preload_libraries",
    "log_duration",
    "log_min_duration_sample",
    "log_min_duration_statement",
    "log_parameter_max_length",
    "log_parameter_max_length_on_error",
    "log_statement",
    "log_statement_sample_rate",
    "log_statement_stats",
    "log_transaction_sample_rate",
    "session_preload_libraries",
    "tcp_keepalives_count",
    "tcp_keepalives_idle",
    "tcp_keepalives_interval",
    "tcp_user_timeout",
];
/// Each transaction starts by copying these from their defaults.
const PER_TRANSACTION: [&str; 3] =
    ["transaction_deferrable", "transaction_isolation", "transaction_read_only"];

/// What to set so that `name` holds for every transaction; `None` if it can have no effect.
pub fn lasting_name(name: &str) -> Option<String> {
    match name.to_ascii_lowercase().as_str() {
        known if FOR_CONNECTIONS.contains(&known) => None,
        known if PER_TRANSACTION.contains(&known) => Some(format!("default_{known}")),
        _ => Some(name.into()),
    }
}
