-- Generated from pglockext--0.1.0.sql and schema/*.toml by tools/schema.py.

\echo Use "ALTER EXTENSION pglockext UPDATE" to load this file. \quit

COMMENT ON COLUMN pglockext.summary.waiting IS
    'Sessions that wait for a lock or a safe snapshot.';

COMMENT ON COLUMN pglockext.blockers.pid IS
    'The root; NULL for a prepared transaction. For a deadlock, the member that began to wait last.';
COMMENT ON COLUMN pglockext.blockers.kind IS
    'active, waiting_for_client (asleep on its socket in the middle of a statement), idle_in_transaction, idle (holds a session lock), committing, prepared_transaction, autovacuum, wraparound_autovacuum, recovery or cycle.';
COMMENT ON COLUMN pglockext.blockers.remedy_risk IS
    'What the remedy costs, what it leaves behind, and how to finish that.';

COMMENT ON COLUMN pglockext.wait_chains.wait_reason IS
    'row, unique_key, exclusion_key, old_snapshot, old_locker, replication_slot, safe_snapshot, notify or row_queue; else the same as locktype.';
COMMENT ON COLUMN pglockext.wait_chains.more_blockers IS
    'Whether the server waits for several transactions in turn and shows only the first: those that share a row lock, or that a CONCURRENTLY command or a new replication slot must outlast.';

COMMENT ON VIEW pglockext.wait_edges IS
    'One row per waiter and blocker: every pair of pg_blocking_pids and pg_safe_snapshot_blocking_pids, and the waits of the startup process and the row queue. Its size is quadratic in the length of a queue.';
