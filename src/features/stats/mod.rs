//! Lock counters by statement, relation, lock and backend.

mod info;
mod stat_backends;
mod stat_locks;
mod stat_relations;
mod stat_statements;
