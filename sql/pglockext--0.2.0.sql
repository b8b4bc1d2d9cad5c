-- Generated from src/features/*/schema*.toml by tools/schema.py.

\echo Use "CREATE EXTENSION pglockext" to load this file. \quit

COMMENT ON SCHEMA pglockext IS 'Lock diagnostics.';
GRANT USAGE ON SCHEMA pglockext TO PUBLIC;

CREATE FUNCTION pglockext.why(
    pid integer DEFAULT NULL
)
RETURNS TABLE (
    why text
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_why';
COMMENT ON FUNCTION pglockext.why(integer) IS
    'What is stuck, behind whom, since when and what to do, in at most 24 lines of at most 80 columns. Without a blocker, it says where the time has gone in the last minute.';

CREATE FUNCTION pglockext.unblock(
    pid integer,
    token text
)
RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_unblock';
COMMENT ON FUNCTION pglockext.unblock(integer, text) IS
    'Runs the remedy that why() offered, with the caller''s right to send signals. Returns false, and does nothing, if that is no longer the remedy.';

CREATE FUNCTION pglockext.read_summary()
RETURNS TABLE (
    waiting integer,
    roots integer,
    max_wait_time double precision,
    oldest_root_xact_age double precision,
    overflowed_backends integer,
    strong_locks integer,
    lock_table_used bigint
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_summary';
COMMENT ON FUNCTION pglockext.read_summary() IS
    'The rows of the view summary.';

CREATE VIEW pglockext.summary AS SELECT * FROM pglockext.read_summary();
GRANT SELECT ON pglockext.summary TO PUBLIC;
COMMENT ON VIEW pglockext.summary IS
    'One row on the state of locking now, with zeros when all is quiet.';
COMMENT ON COLUMN pglockext.summary.waiting IS
    'Sessions that wait for a lock or a safe snapshot.';
COMMENT ON COLUMN pglockext.summary.roots IS
    'Roots and deadlocks that they wait for: the rows of blockers.';
COMMENT ON COLUMN pglockext.summary.max_wait_time IS
    'The longest of those waits so far, in milliseconds.';
COMMENT ON COLUMN pglockext.summary.oldest_root_xact_age IS
    'The age of the oldest transaction among the roots, in milliseconds. A prepared transaction counts from when it was prepared.';
COMMENT ON COLUMN pglockext.summary.overflowed_backends IS
    'Backends that hold a lock in the shared table although it is eligible for the fast path.';
COMMENT ON COLUMN pglockext.summary.strong_locks IS
    'Strong relation locks, held or awaited.';
COMMENT ON COLUMN pglockext.summary.lock_table_used IS
    'Entries in use in the shared lock table, as lock_table.used.';

CREATE FUNCTION pglockext.read_blockers()
RETURNS TABLE (
    pid integer,
    gid text,
    kind text,
    waiters integer,
    max_wait_time double precision,
    locktype text,
    mode text,
    dbid oid,
    relid oid,
    relation_name text,
    object text,
    lock_queryid bigint,
    lock_query text,
    lock_query_exact boolean,
    explanation text,
    remedy text,
    remedy_pids integer[],
    remedy_risk text,
    datname name,
    usename name,
    application_name text,
    client_addr inet,
    backend_type text,
    backend_start timestamptz,
    state text,
    state_change timestamptz,
    wait_event_type text,
    wait_event text,
    xact_start timestamptz,
    backend_xid xid,
    backend_xmin xid,
    query text,
    tags jsonb,
    lock_tags jsonb,
    row_key text
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_blockers';
COMMENT ON FUNCTION pglockext.read_blockers() IS
    'The rows of the view blockers.';

CREATE VIEW pglockext.blockers AS SELECT * FROM pglockext.read_blockers();
GRANT SELECT ON pglockext.blockers TO PUBLIC;
COMMENT ON VIEW pglockext.blockers IS
    'One row per root of a pile-up, or live deadlock: who it is, what it holds, and what to do. The most waiters come first.';
COMMENT ON COLUMN pglockext.blockers.pid IS
    'The root; NULL for a prepared transaction. For a deadlock, the member that began to wait last.';
COMMENT ON COLUMN pglockext.blockers.gid IS
    'The identifier of a prepared transaction.';
COMMENT ON COLUMN pglockext.blockers.kind IS
    'active, waiting_for_client (asleep on its socket in the middle of a statement), idle_in_transaction, idle (holds a session lock), committing, prepared_transaction, autovacuum, wraparound_autovacuum, recovery or cycle.';
COMMENT ON COLUMN pglockext.blockers.waiters IS
    'Sessions that it holds up, directly or through others. A deadlock counts its members too.';
COMMENT ON COLUMN pglockext.blockers.max_wait_time IS
    'The longest of their waits so far, in milliseconds.';
COMMENT ON COLUMN pglockext.blockers.locktype IS
    'The type of lock, as in pg_locks.';
COMMENT ON COLUMN pglockext.blockers.mode IS
    'The lock mode, as in pg_locks.';
COMMENT ON COLUMN pglockext.blockers.dbid IS
    'The database of the locked object; 0 for a shared catalog.';
COMMENT ON COLUMN pglockext.blockers.relid IS
    'The relation that the lock is on, or that a wait on a transaction is about.';
COMMENT ON COLUMN pglockext.blockers.relation_name IS
    'The schema-qualified name of that relation.';
COMMENT ON COLUMN pglockext.blockers.object IS
    'What is locked, in words.';
COMMENT ON COLUMN pglockext.blockers.lock_queryid IS
    'The query identifier of lock_query.';
COMMENT ON COLUMN pglockext.blockers.lock_query IS
    'The statement that took the lock. For a row, the first of the transaction that wrote or row-locked the table.';
COMMENT ON COLUMN pglockext.blockers.lock_query_exact IS
    'False if another statement of the transaction could have taken the lock instead.';
COMMENT ON COLUMN pglockext.blockers.explanation IS
    'What is happening and what to do, in words.';
COMMENT ON COLUMN pglockext.blockers.remedy IS
    'The least harmful SQL that frees the waiters. It does nothing once its target has moved on. NULL where a person must choose, or a signal would harm or not help.';
COMMENT ON COLUMN pglockext.blockers.remedy_pids IS
    'The processes that the remedy signals.';
COMMENT ON COLUMN pglockext.blockers.remedy_risk IS
    'What the remedy costs, what it leaves behind, and how to finish that.';
COMMENT ON COLUMN pglockext.blockers.datname IS
    'The database that the backend is connected to.';
COMMENT ON COLUMN pglockext.blockers.usename IS
    'The role that logged in.';
COMMENT ON COLUMN pglockext.blockers.application_name IS
    'The application''s name for itself.';
COMMENT ON COLUMN pglockext.blockers.client_addr IS
    'The client''s address; NULL for a socket or if the reader may not see it.';
COMMENT ON COLUMN pglockext.blockers.backend_type IS
    'The kind of process, as in pg_stat_activity.';
COMMENT ON COLUMN pglockext.blockers.backend_start IS
    'When the process started.';
COMMENT ON COLUMN pglockext.blockers.state IS
    'The backend''s state, as in pg_stat_activity.';
COMMENT ON COLUMN pglockext.blockers.state_change IS
    'When the state last changed.';
COMMENT ON COLUMN pglockext.blockers.wait_event_type IS
    'The class of event that the backend waits for.';
COMMENT ON COLUMN pglockext.blockers.wait_event IS
    'The event that the backend waits for.';
COMMENT ON COLUMN pglockext.blockers.xact_start IS
    'When the current transaction started.';
COMMENT ON COLUMN pglockext.blockers.backend_xid IS
    'The transaction''s ID, if it has one.';
COMMENT ON COLUMN pglockext.blockers.backend_xmin IS
    'The oldest transaction that the backend''s snapshots can see as running.';
COMMENT ON COLUMN pglockext.blockers.query IS
    'The backend''s current or latest query.';
COMMENT ON COLUMN pglockext.blockers.tags IS
    'The sqlcommenter or Marginalia comment of query, decoded.';
COMMENT ON COLUMN pglockext.blockers.lock_tags IS
    'The sqlcommenter or Marginalia comment of lock_query, decoded.';
COMMENT ON COLUMN pglockext.blockers.row_key IS
    'The primary key of the awaited row, as (id)=(42); NULL without one, or unless the reader could select it here.';

CREATE FUNCTION pglockext.read_wait_chains()
RETURNS TABLE (
    pid integer,
    gid text,
    depth integer,
    parent_pid integer,
    parent_gid text,
    root_pids integer[],
    root_gids text[],
    in_cycle boolean,
    waiters integer,
    wait_time double precision,
    wait_reason text,
    row_mode text,
    more_blockers boolean,
    locktype text,
    mode text,
    dbid oid,
    relid oid,
    relation_name text,
    object text,
    datname name,
    usename name,
    application_name text,
    client_addr inet,
    backend_type text,
    backend_start timestamptz,
    state text,
    state_change timestamptz,
    wait_event_type text,
    wait_event text,
    xact_start timestamptz,
    backend_xid xid,
    backend_xmin xid,
    query text,
    yielding boolean,
    tags jsonb,
    row_key text
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_wait_chains';
COMMENT ON FUNCTION pglockext.read_wait_chains() IS
    'The rows of the view wait_chains.';

CREATE VIEW pglockext.wait_chains AS SELECT * FROM pglockext.read_wait_chains();
GRANT SELECT ON pglockext.wait_chains TO PUBLIC;
COMMENT ON VIEW pglockext.wait_chains IS
    'One row per backend or prepared transaction that waits or is waited for, with the lock that it waits for. The largest pile-up comes first, from its root down.';
COMMENT ON COLUMN pglockext.wait_chains.pid IS
    'The backend; NULL for a prepared transaction. A parallel worker counts as its leader.';
COMMENT ON COLUMN pglockext.wait_chains.gid IS
    'The identifier of a prepared transaction.';
COMMENT ON COLUMN pglockext.wait_chains.depth IS
    'The number of parents above it: 0 for a root, and for one member of a deadlock.';
COMMENT ON COLUMN pglockext.wait_chains.parent_pid IS
    'The oldest conflicting holder; without one, the first conflicting waiter ahead. NULL for a root, or if the parent is a prepared transaction.';
COMMENT ON COLUMN pglockext.wait_chains.parent_gid IS
    'The parent, if it is a prepared transaction.';
COMMENT ON COLUMN pglockext.wait_chains.root_pids IS
    'Each row of blockers that it waits for, directly or not, or is. A prepared transaction is 0.';
COMMENT ON COLUMN pglockext.wait_chains.root_gids IS
    'The prepared transactions among those roots.';
COMMENT ON COLUMN pglockext.wait_chains.in_cycle IS
    'Whether it waits, through others, for itself.';
COMMENT ON COLUMN pglockext.wait_chains.waiters IS
    'Its descendants by parent_pid; for a root, all that it holds up, also those whose parent is another.';
COMMENT ON COLUMN pglockext.wait_chains.wait_time IS
    'How long it has waited so far, in milliseconds.';
COMMENT ON COLUMN pglockext.wait_chains.wait_reason IS
    'row, unique_key, exclusion_key, old_snapshot, old_locker, replication_slot, safe_snapshot, notify or row_queue; else the same as locktype.';
COMMENT ON COLUMN pglockext.wait_chains.row_mode IS
    'The row lock that it wants, such as FOR KEY SHARE, where known.';
COMMENT ON COLUMN pglockext.wait_chains.more_blockers IS
    'Whether the server waits for several transactions in turn and shows only the first: those that share a row lock, or that a CONCURRENTLY command or a new replication slot must outlast.';
COMMENT ON COLUMN pglockext.wait_chains.locktype IS
    'The type of lock, as in pg_locks.';
COMMENT ON COLUMN pglockext.wait_chains.mode IS
    'The lock mode, as in pg_locks.';
COMMENT ON COLUMN pglockext.wait_chains.dbid IS
    'The database of the locked object; 0 for a shared catalog.';
COMMENT ON COLUMN pglockext.wait_chains.relid IS
    'The relation that the lock is on, or that a wait on a transaction is about.';
COMMENT ON COLUMN pglockext.wait_chains.relation_name IS
    'The schema-qualified name of that relation.';
COMMENT ON COLUMN pglockext.wait_chains.object IS
    'What is locked, in words.';
COMMENT ON COLUMN pglockext.wait_chains.datname IS
    'The database that the backend is connected to.';
COMMENT ON COLUMN pglockext.wait_chains.usename IS
    'The role that logged in.';
COMMENT ON COLUMN pglockext.wait_chains.application_name IS
    'The application''s name for itself.';
COMMENT ON COLUMN pglockext.wait_chains.client_addr IS
    'The client''s address; NULL for a socket or if the reader may not see it.';
COMMENT ON COLUMN pglockext.wait_chains.backend_type IS
    'The kind of process, as in pg_stat_activity.';
COMMENT ON COLUMN pglockext.wait_chains.backend_start IS
    'When the process started.';
COMMENT ON COLUMN pglockext.wait_chains.state IS
    'The backend''s state, as in pg_stat_activity.';
COMMENT ON COLUMN pglockext.wait_chains.state_change IS
    'When the state last changed.';
COMMENT ON COLUMN pglockext.wait_chains.wait_event_type IS
    'The class of event that the backend waits for.';
COMMENT ON COLUMN pglockext.wait_chains.wait_event IS
    'The event that the backend waits for.';
COMMENT ON COLUMN pglockext.wait_chains.xact_start IS
    'When the current transaction started.';
COMMENT ON COLUMN pglockext.wait_chains.backend_xid IS
    'The transaction''s ID, if it has one.';
COMMENT ON COLUMN pglockext.wait_chains.backend_xmin IS
    'The oldest transaction that the backend''s snapshots can see as running.';
COMMENT ON COLUMN pglockext.wait_chains.query IS
    'The backend''s current or latest query.';
COMMENT ON COLUMN pglockext.wait_chains.yielding IS
    'Whether it waits with low priority, and lets later requests pass just now.';
COMMENT ON COLUMN pglockext.wait_chains.tags IS
    'The sqlcommenter or Marginalia comment of query, decoded.';
COMMENT ON COLUMN pglockext.wait_chains.row_key IS
    'The primary key of the awaited row, as (id)=(42); NULL without one, or unless the reader could select it here.';

CREATE FUNCTION pglockext.read_wait_edges()
RETURNS TABLE (
    pid integer,
    blocker_pid integer,
    blocker_gid text,
    kind text
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_wait_edges';
COMMENT ON FUNCTION pglockext.read_wait_edges() IS
    'The rows of the view wait_edges.';

CREATE VIEW pglockext.wait_edges AS SELECT * FROM pglockext.read_wait_edges();
GRANT SELECT ON pglockext.wait_edges TO PUBLIC;
COMMENT ON VIEW pglockext.wait_edges IS
    'One row per waiter and blocker: every pair of pg_blocking_pids and pg_safe_snapshot_blocking_pids, and the waits of the startup process and the row queue. Its size is quadratic in the length of a queue.';
COMMENT ON COLUMN pglockext.wait_edges.pid IS
    'The waiter. A parallel worker counts as its leader.';
COMMENT ON COLUMN pglockext.wait_edges.blocker_pid IS
    'The blocker; NULL for a prepared transaction.';
COMMENT ON COLUMN pglockext.wait_edges.blocker_gid IS
    'The identifier of a prepared transaction.';
COMMENT ON COLUMN pglockext.wait_edges.kind IS
    'holds if the blocker holds a conflicting lock; ahead if it only waits for one, earlier in the queue.';

CREATE FUNCTION pglockext.read_wait_tree()
RETURNS TABLE (
    line_no integer,
    line text
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_wait_tree';
COMMENT ON FUNCTION pglockext.read_wait_tree() IS
    'The rows of the view wait_tree.';

CREATE VIEW pglockext.wait_tree AS SELECT * FROM pglockext.read_wait_tree();
GRANT SELECT ON pglockext.wait_tree TO PUBLIC;
COMMENT ON VIEW pglockext.wait_tree IS
    'The waits as an indented tree, for psql. Like waiters share a line.';
COMMENT ON COLUMN pglockext.wait_tree.line_no IS
    'The line''s number, from 1.';
COMMENT ON COLUMN pglockext.wait_tree.line IS
    'Who, in what state, for which lock, and the start of the query: for a root, the one that took the lock.';

CREATE FUNCTION pglockext.read_fastpath_groups()
RETURNS TABLE (
    pid integer,
    dbid oid,
    datname name,
    group_no integer,
    slots integer,
    used integer,
    overflowed integer,
    relids oid[],
    relation_names text[]
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_fastpath_groups';
COMMENT ON FUNCTION pglockext.read_fastpath_groups() IS
    'The rows of the view fastpath_groups.';

CREATE VIEW pglockext.fastpath_groups AS SELECT * FROM pglockext.read_fastpath_groups();
GRANT SELECT ON pglockext.fastpath_groups TO PUBLIC;
COMMENT ON VIEW pglockext.fastpath_groups IS
    'One row per fast-path group of each backend that holds a fast-path-eligible lock, empty groups included. Works without preloading.';
COMMENT ON COLUMN pglockext.fastpath_groups.pid IS
    'The backend.';
COMMENT ON COLUMN pglockext.fastpath_groups.dbid IS
    'The backend''s database.';
COMMENT ON COLUMN pglockext.fastpath_groups.datname IS
    'The name of that database.';
COMMENT ON COLUMN pglockext.fastpath_groups.group_no IS
    'The group, from 0. Before PostgreSQL 18 there is only one.';
COMMENT ON COLUMN pglockext.fastpath_groups.slots IS
    'The slots in a group: always 16.';
COMMENT ON COLUMN pglockext.fastpath_groups.used IS
    'The slots in use; each holds one relation.';
COMMENT ON COLUMN pglockext.fastpath_groups.overflowed IS
    'Relations of this group that the backend holds in the shared lock table in an eligible mode, because the group was full or because of a strong lock.';
COMMENT ON COLUMN pglockext.fastpath_groups.relids IS
    'The relations in the slots.';
COMMENT ON COLUMN pglockext.fastpath_groups.relation_names IS
    'Their names, in the same order.';

CREATE FUNCTION pglockext.read_fastpath_backends()
RETURNS TABLE (
    pid integer,
    groups integer,
    slots integer,
    used integer,
    full_groups integer,
    overflowed integer,
    datname name,
    usename name,
    application_name text,
    client_addr inet,
    backend_type text,
    backend_start timestamptz,
    state text,
    state_change timestamptz,
    wait_event_type text,
    wait_event text,
    xact_start timestamptz,
    backend_xid xid,
    backend_xmin xid,
    query text
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_fastpath_backends';
COMMENT ON FUNCTION pglockext.read_fastpath_backends() IS
    'The rows of the view fastpath_backends.';

CREATE VIEW pglockext.fastpath_backends AS SELECT * FROM pglockext.read_fastpath_backends();
GRANT SELECT ON pglockext.fastpath_backends TO PUBLIC;
COMMENT ON VIEW pglockext.fastpath_backends IS
    'One row per backend that holds a fast-path-eligible lock, most overflowed first. Works without preloading.';
COMMENT ON COLUMN pglockext.fastpath_backends.pid IS
    'The backend.';
COMMENT ON COLUMN pglockext.fastpath_backends.groups IS
    'The fast-path groups that each backend has.';
COMMENT ON COLUMN pglockext.fastpath_backends.slots IS
    'The slots in all of them.';
COMMENT ON COLUMN pglockext.fastpath_backends.used IS
    'The slots in use.';
COMMENT ON COLUMN pglockext.fastpath_backends.full_groups IS
    'The groups with no free slot.';
COMMENT ON COLUMN pglockext.fastpath_backends.overflowed IS
    'Relations that the backend holds in the shared lock table in an eligible mode.';
COMMENT ON COLUMN pglockext.fastpath_backends.datname IS
    'The database that the backend is connected to.';
COMMENT ON COLUMN pglockext.fastpath_backends.usename IS
    'The role that logged in.';
COMMENT ON COLUMN pglockext.fastpath_backends.application_name IS
    'The application''s name for itself.';
COMMENT ON COLUMN pglockext.fastpath_backends.client_addr IS
    'The client''s address; NULL for a socket or if the reader may not see it.';
COMMENT ON COLUMN pglockext.fastpath_backends.backend_type IS
    'The kind of process, as in pg_stat_activity.';
COMMENT ON COLUMN pglockext.fastpath_backends.backend_start IS
    'When the process started.';
COMMENT ON COLUMN pglockext.fastpath_backends.state IS
    'The backend''s state, as in pg_stat_activity.';
COMMENT ON COLUMN pglockext.fastpath_backends.state_change IS
    'When the state last changed.';
COMMENT ON COLUMN pglockext.fastpath_backends.wait_event_type IS
    'The class of event that the backend waits for.';
COMMENT ON COLUMN pglockext.fastpath_backends.wait_event IS
    'The event that the backend waits for.';
COMMENT ON COLUMN pglockext.fastpath_backends.xact_start IS
    'When the current transaction started.';
COMMENT ON COLUMN pglockext.fastpath_backends.backend_xid IS
    'The transaction''s ID, if it has one.';
COMMENT ON COLUMN pglockext.fastpath_backends.backend_xmin IS
    'The oldest transaction that the backend''s snapshots can see as running.';
COMMENT ON COLUMN pglockext.fastpath_backends.query IS
    'The backend''s current or latest query.';

CREATE FUNCTION pglockext.read_strong_locks()
RETURNS TABLE (
    counter integer,
    counter_value integer,
    pid integer,
    gid text,
    granted boolean,
    locktype text,
    mode text,
    dbid oid,
    relid oid,
    relation_name text,
    object text,
    datname name
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_strong_locks';
COMMENT ON FUNCTION pglockext.read_strong_locks() IS
    'The rows of the view strong_locks.';

CREATE VIEW pglockext.strong_locks AS SELECT * FROM pglockext.read_strong_locks();
GRANT SELECT ON pglockext.strong_locks TO PUBLIC;
COMMENT ON VIEW pglockext.strong_locks IS
    'One row per relation lock, held or awaited, in a mode above ShareUpdateExclusiveLock. Each shuts the fast path for all relations that share its counter. Works without preloading.';
COMMENT ON COLUMN pglockext.strong_locks.counter IS
    'The strong-lock counter that the lock raises, from 0 to 1023.';
COMMENT ON COLUMN pglockext.strong_locks.counter_value IS
    'That counter''s value in the server''s own array.';
COMMENT ON COLUMN pglockext.strong_locks.pid IS
    'The backend; NULL for a prepared transaction.';
COMMENT ON COLUMN pglockext.strong_locks.gid IS
    'The prepared transaction.';
COMMENT ON COLUMN pglockext.strong_locks.granted IS
    'Whether the lock is held rather than awaited.';
COMMENT ON COLUMN pglockext.strong_locks.locktype IS
    'The type of lock, as in pg_locks.';
COMMENT ON COLUMN pglockext.strong_locks.mode IS
    'The lock mode, as in pg_locks.';
COMMENT ON COLUMN pglockext.strong_locks.dbid IS
    'The database of the locked object; 0 for a shared catalog.';
COMMENT ON COLUMN pglockext.strong_locks.relid IS
    'The relation that the lock is on, or that a wait on a transaction is about.';
COMMENT ON COLUMN pglockext.strong_locks.relation_name IS
    'The schema-qualified name of that relation.';
COMMENT ON COLUMN pglockext.strong_locks.object IS
    'What is locked, in words.';
COMMENT ON COLUMN pglockext.strong_locks.datname IS
    'The name of the relation''s database.';

CREATE FUNCTION pglockext.fastpath_group(
    relid oid,
    max_locks_per_transaction integer DEFAULT NULL
)
RETURNS integer
LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'pglockext_fastpath_group';
COMMENT ON FUNCTION pglockext.fastpath_group(oid, integer) IS
    'The fast-path group of a relation; NULL for a shared catalog.';

CREATE FUNCTION pglockext.strong_counter(
    relid oid,
    dbid oid DEFAULT NULL
)
RETURNS integer
LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'pglockext_strong_counter';
COMMENT ON FUNCTION pglockext.strong_counter(oid, oid) IS
    'The strong-lock counter of a relation, from 0 to 1023; NULL for a shared catalog.';

CREATE FUNCTION pglockext.counter_relations(
    counter integer
)
RETURNS TABLE (
    relid oid,
    relation_name text
)
LANGUAGE c STABLE ROWS 10 AS 'MODULE_PATHNAME', 'pglockext_counter_relations';
COMMENT ON FUNCTION pglockext.counter_relations(integer) IS
    'This database''s relations that share a strong-lock counter, and so lose the fast path together.';

CREATE FUNCTION pglockext.read_locks()
RETURNS TABLE (
    pid integer,
    gid text,
    virtualtransaction text,
    granted boolean,
    fastpath boolean,
    waitstart timestamptz,
    locktype text,
    mode text,
    dbid oid,
    relid oid,
    relation_name text,
    object text,
    datname name,
    group_no integer,
    counter integer,
    partition_no integer,
    lock_queryid bigint,
    lock_query text
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_locks';
COMMENT ON FUNCTION pglockext.read_locks() IS
    'The rows of the view locks.';

CREATE VIEW pglockext.locks AS SELECT * FROM pglockext.read_locks();
GRANT SELECT ON pglockext.locks TO PUBLIC;
COMMENT ON VIEW pglockext.locks IS
    'One row per row of pg_locks, decoded: waits first, then the locks in their way.';
COMMENT ON COLUMN pglockext.locks.pid IS
    'The backend; NULL for a prepared transaction.';
COMMENT ON COLUMN pglockext.locks.gid IS
    'The prepared transaction.';
COMMENT ON COLUMN pglockext.locks.virtualtransaction IS
    'The virtual ID of the transaction that holds or awaits the lock.';
COMMENT ON COLUMN pglockext.locks.granted IS
    'Whether the lock is held rather than awaited.';
COMMENT ON COLUMN pglockext.locks.fastpath IS
    'Whether the lock is held by the fast path.';
COMMENT ON COLUMN pglockext.locks.waitstart IS
    'When the wait began.';
COMMENT ON COLUMN pglockext.locks.locktype IS
    'The type of lock, as in pg_locks.';
COMMENT ON COLUMN pglockext.locks.mode IS
    'The lock mode, as in pg_locks.';
COMMENT ON COLUMN pglockext.locks.dbid IS
    'The database of the locked object; 0 for a shared catalog.';
COMMENT ON COLUMN pglockext.locks.relid IS
    'The relation that the lock is on, or that a wait on a transaction is about.';
COMMENT ON COLUMN pglockext.locks.relation_name IS
    'The schema-qualified name of that relation.';
COMMENT ON COLUMN pglockext.locks.object IS
    'What is locked, in words.';
COMMENT ON COLUMN pglockext.locks.datname IS
    'The name of the locked object''s database.';
COMMENT ON COLUMN pglockext.locks.group_no IS
    'The fast-path group, if the lock is eligible for the fast path.';
COMMENT ON COLUMN pglockext.locks.counter IS
    'The strong-lock counter, if the lock is on a relation that is not shared.';
COMMENT ON COLUMN pglockext.locks.partition_no IS
    'The partition of the shared lock table that has the lock, or would have it, from 0 to 15.';
COMMENT ON COLUMN pglockext.locks.lock_queryid IS
    'The query ID of the top-level statement that took the lock or waits for it.';
COMMENT ON COLUMN pglockext.locks.lock_query IS
    'That statement, which need not be the backend''s latest. NULL without preloading, for a predicate lock, and for a transaction''s lock on its own virtual ID.';

CREATE FUNCTION pglockext.read_lock_table()
RETURNS TABLE (
    nominal_capacity bigint,
    used bigint,
    holders bigint,
    used_percent double precision,
    top_pid integer,
    top_gid text,
    top_count bigint,
    peak_used_percent double precision,
    failures bigint,
    last_failure_at timestamptz,
    last_failure_pid integer,
    last_failure_queryid bigint,
    last_failure_query text
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_lock_table';
COMMENT ON FUNCTION pglockext.read_lock_table() IS
    'The rows of the view lock_table.';

CREATE VIEW pglockext.lock_table AS SELECT * FROM pglockext.read_lock_table();
GRANT SELECT ON pglockext.lock_table TO PUBLIC;
COMMENT ON VIEW pglockext.lock_table IS
    'One row: how near the shared lock table is to "out of shared memory", and who fills it. Works without preloading.';
COMMENT ON COLUMN pglockext.lock_table.nominal_capacity IS
    'The objects that the table is sized for: max_locks_per_transaction for each possible backend and prepared transaction. It can grow past that into spare shared memory.';
COMMENT ON COLUMN pglockext.lock_table.used IS
    'The objects in the table. Fast-path locks take no room in it.';
COMMENT ON COLUMN pglockext.lock_table.holders IS
    'Pairs of an object and one who holds or awaits it. The server allows for twice nominal_capacity.';
COMMENT ON COLUMN pglockext.lock_table.used_percent IS
    'The larger of used and half of holders, as a percentage of nominal_capacity.';
COMMENT ON COLUMN pglockext.lock_table.top_pid IS
    'The backend with the most objects in the table.';
COMMENT ON COLUMN pglockext.lock_table.top_gid IS
    'The prepared transaction, if one has the most.';
COMMENT ON COLUMN pglockext.lock_table.top_count IS
    'How many it has.';
COMMENT ON COLUMN pglockext.lock_table.peak_used_percent IS
    'The highest used_percent since the server started or the statistics were reset, as seen at each sample and failure. This and the next columns need preloading.';
COMMENT ON COLUMN pglockext.lock_table.failures IS
    'Lock requests that failed with "out of shared memory" in that time.';
COMMENT ON COLUMN pglockext.lock_table.last_failure_at IS
    'When the last of them failed.';
COMMENT ON COLUMN pglockext.lock_table.last_failure_pid IS
    'Its process.';
COMMENT ON COLUMN pglockext.lock_table.last_failure_queryid IS
    'The query ID of its top-level statement.';
COMMENT ON COLUMN pglockext.lock_table.last_failure_query IS
    'That statement, as in stat_statements.example_query.';

CREATE FUNCTION pglockext.read_predicate_locks()
RETURNS TABLE (
    pid integer,
    gid text,
    virtualtransaction text,
    committed boolean,
    dbid oid,
    datname name,
    relid oid,
    relation_name text,
    relkind "char",
    tuple_locks integer,
    page_locks integer,
    whole_relation boolean,
    promoted boolean
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_predicate_locks';
COMMENT ON FUNCTION pglockext.read_predicate_locks() IS
    'The rows of the view predicate_locks.';

CREATE VIEW pglockext.predicate_locks AS SELECT * FROM pglockext.read_predicate_locks();
GRANT SELECT ON pglockext.predicate_locks TO PUBLIC;
COMMENT ON VIEW pglockext.predicate_locks IS
    'One row per serializable transaction and relation that it has read, coarsest locks first. Works without preloading.';
COMMENT ON COLUMN pglockext.predicate_locks.pid IS
    'The backend that runs or ran the transaction; NULL for a prepared one, and for old ones that the server has merged.';
COMMENT ON COLUMN pglockext.predicate_locks.gid IS
    'The prepared transaction.';
COMMENT ON COLUMN pglockext.predicate_locks.virtualtransaction IS
    'The transaction''s virtual ID.';
COMMENT ON COLUMN pglockext.predicate_locks.committed IS
    'Whether it has committed. Its locks stay until the transactions that overlapped it end.';
COMMENT ON COLUMN pglockext.predicate_locks.dbid IS
    'The relation''s database.';
COMMENT ON COLUMN pglockext.predicate_locks.datname IS
    'The name of that database.';
COMMENT ON COLUMN pglockext.predicate_locks.relid IS
    'The relation.';
COMMENT ON COLUMN pglockext.predicate_locks.relation_name IS
    'Its schema-qualified name.';
COMMENT ON COLUMN pglockext.predicate_locks.relkind IS
    'Its kind, as in pg_class; NULL in another database. Page locks on an index are normal.';
COMMENT ON COLUMN pglockext.predicate_locks.tuple_locks IS
    'Locks on single rows.';
COMMENT ON COLUMN pglockext.predicate_locks.page_locks IS
    'Locks on pages.';
COMMENT ON COLUMN pglockext.predicate_locks.whole_relation IS
    'Whether the whole relation is locked, by a sequential scan or by promotion.';
COMMENT ON COLUMN pglockext.predicate_locks.promoted IS
    'Whether the server replaced locks on rows of this table with coarser ones. False if a sequential or index-only scan can explain those, and for an index. NULL without preloading, and once the backend has gone on to another serializable transaction.';

CREATE FUNCTION pglockext.read_stat_statements()
RETURNS TABLE (
    userid oid,
    usename name,
    dbid oid,
    datname name,
    queryid bigint,
    toplevel boolean,
    executions bigint,
    acquired bigint,
    via_fastpath bigint,
    missed_group_full bigint,
    missed_strong_lock bigint,
    missed_collision bigint,
    ineligible bigint,
    waits bigint,
    total_wait_time double precision,
    max_wait_time double precision,
    nowait_failures bigint,
    timeouts bigint,
    canceled bigint,
    deadlocks bigint,
    peak_relations integer,
    blocking_time double precision,
    example_query text,
    stats_since timestamptz,
    root_blocking_time double precision
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_stat_statements';
COMMENT ON FUNCTION pglockext.read_stat_statements() IS
    'The rows of the view stat_statements.';

CREATE VIEW pglockext.stat_statements AS SELECT * FROM pglockext.read_stat_statements();
GRANT SELECT ON pglockext.stat_statements TO PUBLIC;
COMMENT ON VIEW pglockext.stat_statements IS
    'Lock counters for each statement, with the same key as pg_stat_statements. Those that caused the most waiting as a root come first, then those that waited longest.';
COMMENT ON COLUMN pglockext.stat_statements.userid IS
    'The role that ran the statement.';
COMMENT ON COLUMN pglockext.stat_statements.usename IS
    'The name of that role.';
COMMENT ON COLUMN pglockext.stat_statements.dbid IS
    'The database in which it ran.';
COMMENT ON COLUMN pglockext.stat_statements.datname IS
    'The name of that database.';
COMMENT ON COLUMN pglockext.stat_statements.queryid IS
    'As in pg_stat_statements. NULL for statements that failed before they had an id, and if the reader may not see the query.';
COMMENT ON COLUMN pglockext.stat_statements.toplevel IS
    'False for a statement in a function or trigger, which has a row only with pglockext.track = all.';
COMMENT ON COLUMN pglockext.stat_statements.executions IS
    'How often it ran, failures included.';
COMMENT ON COLUMN pglockext.stat_statements.acquired IS
    'Grants of a lock and mode that the backend did not hold already: the sum of the next five columns.';
COMMENT ON COLUMN pglockext.stat_statements.via_fastpath IS
    'Grants that took a fast-path slot.';
COMMENT ON COLUMN pglockext.stat_statements.missed_group_full IS
    'Eligible grants that went to the shared lock table because their fast-path group was full.';
COMMENT ON COLUMN pglockext.stat_statements.missed_strong_lock IS
    'Eligible grants that went to the shared lock table because of a strong lock on the same relation.';
COMMENT ON COLUMN pglockext.stat_statements.missed_collision IS
    'Eligible grants that went to the shared lock table because a strong lock on another relation raised the same counter.';
COMMENT ON COLUMN pglockext.stat_statements.ineligible IS
    'Grants that can never use the fast path: other lock types, stronger modes and shared catalogs.';
COMMENT ON COLUMN pglockext.stat_statements.waits IS
    'Sleeps on a lock, however short and however they ended, counted when they end.';
COMMENT ON COLUMN pglockext.stat_statements.total_wait_time IS
    'Time spent in those sleeps, in milliseconds.';
COMMENT ON COLUMN pglockext.stat_statements.max_wait_time IS
    'The longest of those sleeps, in milliseconds.';
COMMENT ON COLUMN pglockext.stat_statements.nowait_failures IS
    'Requests that declined to wait: NOWAIT, SKIP LOCKED and try-locks.';
COMMENT ON COLUMN pglockext.stat_statements.timeouts IS
    'Requests ended by lock_timeout, statement_timeout or transaction_timeout.';
COMMENT ON COLUMN pglockext.stat_statements.canceled IS
    'Requests ended while waiting by a cancel, a termination or another error.';
COMMENT ON COLUMN pglockext.stat_statements.deadlocks IS
    'Requests ended as the victim of a deadlock.';
COMMENT ON COLUMN pglockext.stat_statements.peak_relations IS
    'The most relation locks that the backend held at the end of an execution that took any lock. Those of earlier statements in its transaction count too.';
COMMENT ON COLUMN pglockext.stat_statements.blocking_time IS
    'How long others waited directly behind it, in milliseconds. Sampled.';
COMMENT ON COLUMN pglockext.stat_statements.example_query IS
    'A kilobyte of the text of the execution that waited longest, or else of the first, with parameters in place of constants. NULL after a restart, until it runs again.';
COMMENT ON COLUMN pglockext.stat_statements.stats_since IS
    'When counting for this row began.';
COMMENT ON COLUMN pglockext.stat_statements.root_blocking_time IS
    'How long others waited in chains whose root had taken its lock with this statement, in milliseconds. Sampled. Unlike blocking_time, it has nothing for a statement that was only held up itself.';

CREATE FUNCTION pglockext.read_stat_relations()
RETURNS TABLE (
    dbid oid,
    datname name,
    relid oid,
    relation_name text,
    relkind "char",
    root_relid oid,
    root_relation_name text,
    acquired bigint,
    via_fastpath bigint,
    missed_group_full bigint,
    missed_strong_lock bigint,
    missed_collision bigint,
    ineligible bigint,
    waits bigint,
    total_wait_time double precision,
    max_wait_time double precision,
    nowait_failures bigint,
    timeouts bigint,
    canceled bigint,
    deadlocks bigint,
    row_waits bigint,
    row_wait_time double precision,
    stats_since timestamptz
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_stat_relations';
COMMENT ON FUNCTION pglockext.read_stat_relations() IS
    'The rows of the view stat_relations.';

CREATE VIEW pglockext.stat_relations AS SELECT * FROM pglockext.read_stat_relations();
GRANT SELECT ON pglockext.stat_relations TO PUBLIC;
COMMENT ON VIEW pglockext.stat_relations IS
    'Lock counters for each relation: its relation locks, and the waits for it, its rows, its pages and its extension. A database''s temporary relations share one row, named pg_temp.*.';
COMMENT ON COLUMN pglockext.stat_relations.dbid IS
    'The relation''s database; 0 for a shared catalog.';
COMMENT ON COLUMN pglockext.stat_relations.datname IS
    'The name of that database.';
COMMENT ON COLUMN pglockext.stat_relations.relid IS
    'The relation; NULL in the row of temporary relations.';
COMMENT ON COLUMN pglockext.stat_relations.relation_name IS
    'Its schema-qualified name, or the last that it had. For another database, the reader needs pg_read_all_stats.';
COMMENT ON COLUMN pglockext.stat_relations.relkind IS
    'As in pg_class.';
COMMENT ON COLUMN pglockext.stat_relations.root_relid IS
    'The table of an index or TOAST table, the top parent of a partition, or else the relation itself.';
COMMENT ON COLUMN pglockext.stat_relations.root_relation_name IS
    'The name of that root.';
COMMENT ON COLUMN pglockext.stat_relations.acquired IS
    'Grants of a lock and mode that the backend did not hold already: the sum of the next five columns.';
COMMENT ON COLUMN pglockext.stat_relations.via_fastpath IS
    'Grants that took a fast-path slot.';
COMMENT ON COLUMN pglockext.stat_relations.missed_group_full IS
    'Eligible grants that went to the shared lock table because their fast-path group was full.';
COMMENT ON COLUMN pglockext.stat_relations.missed_strong_lock IS
    'Eligible grants that went to the shared lock table because of a strong lock on the same relation.';
COMMENT ON COLUMN pglockext.stat_relations.missed_collision IS
    'Eligible grants that went to the shared lock table because a strong lock on another relation raised the same counter.';
COMMENT ON COLUMN pglockext.stat_relations.ineligible IS
    'Grants that can never use the fast path: other lock types, stronger modes and shared catalogs.';
COMMENT ON COLUMN pglockext.stat_relations.waits IS
    'Sleeps on a lock, however short and however they ended, counted when they end.';
COMMENT ON COLUMN pglockext.stat_relations.total_wait_time IS
    'Time spent in those sleeps, in milliseconds.';
COMMENT ON COLUMN pglockext.stat_relations.max_wait_time IS
    'The longest of those sleeps, in milliseconds.';
COMMENT ON COLUMN pglockext.stat_relations.nowait_failures IS
    'Requests that declined to wait: NOWAIT, SKIP LOCKED and try-locks.';
COMMENT ON COLUMN pglockext.stat_relations.timeouts IS
    'Requests ended by lock_timeout, statement_timeout or transaction_timeout.';
COMMENT ON COLUMN pglockext.stat_relations.canceled IS
    'Requests ended while waiting by a cancel, a termination or another error.';
COMMENT ON COLUMN pglockext.stat_relations.deadlocks IS
    'Requests ended as the victim of a deadlock.';
COMMENT ON COLUMN pglockext.stat_relations.row_waits IS
    'How many of the waits were for a row or a unique key.';
COMMENT ON COLUMN pglockext.stat_relations.row_wait_time IS
    'The time spent in those, in milliseconds.';
COMMENT ON COLUMN pglockext.stat_relations.stats_since IS
    'When counting for this row began.';

CREATE FUNCTION pglockext.read_stat_locks()
RETURNS TABLE (
    dbid oid,
    datname name,
    locktype text,
    mode text,
    acquired bigint,
    via_fastpath bigint,
    missed_group_full bigint,
    missed_strong_lock bigint,
    missed_collision bigint,
    ineligible bigint,
    waits bigint,
    total_wait_time double precision,
    max_wait_time double precision,
    nowait_failures bigint,
    timeouts bigint,
    canceled bigint,
    deadlocks bigint,
    total_hold_time double precision,
    max_hold_time double precision,
    wait_histogram bigint[]
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_stat_locks';
COMMENT ON FUNCTION pglockext.read_stat_locks() IS
    'The rows of the view stat_locks.';

CREATE VIEW pglockext.stat_locks AS SELECT * FROM pglockext.read_stat_locks();
GRANT SELECT ON pglockext.stat_locks TO PUBLIC;
COMMENT ON VIEW pglockext.stat_locks IS
    'Lock counters for each database, lock type and mode, from every hooked process.';
COMMENT ON COLUMN pglockext.stat_locks.dbid IS
    'The database of the processes that asked; 0 for those without one. NULL in rows that add up what was evicted, so that sums never fall.';
COMMENT ON COLUMN pglockext.stat_locks.datname IS
    'The name of that database.';
COMMENT ON COLUMN pglockext.stat_locks.locktype IS
    'The type of lock, as in pg_locks.';
COMMENT ON COLUMN pglockext.stat_locks.mode IS
    'The lock mode, as in pg_locks.';
COMMENT ON COLUMN pglockext.stat_locks.acquired IS
    'Grants of a lock and mode that the backend did not hold already: the sum of the next five columns.';
COMMENT ON COLUMN pglockext.stat_locks.via_fastpath IS
    'Grants that took a fast-path slot.';
COMMENT ON COLUMN pglockext.stat_locks.missed_group_full IS
    'Eligible grants that went to the shared lock table because their fast-path group was full.';
COMMENT ON COLUMN pglockext.stat_locks.missed_strong_lock IS
    'Eligible grants that went to the shared lock table because of a strong lock on the same relation.';
COMMENT ON COLUMN pglockext.stat_locks.missed_collision IS
    'Eligible grants that went to the shared lock table because a strong lock on another relation raised the same counter.';
COMMENT ON COLUMN pglockext.stat_locks.ineligible IS
    'Grants that can never use the fast path: other lock types, stronger modes and shared catalogs.';
COMMENT ON COLUMN pglockext.stat_locks.waits IS
    'Sleeps on a lock, however short and however they ended, counted when they end.';
COMMENT ON COLUMN pglockext.stat_locks.total_wait_time IS
    'Time spent in those sleeps, in milliseconds.';
COMMENT ON COLUMN pglockext.stat_locks.max_wait_time IS
    'The longest of those sleeps, in milliseconds.';
COMMENT ON COLUMN pglockext.stat_locks.nowait_failures IS
    'Requests that declined to wait: NOWAIT, SKIP LOCKED and try-locks.';
COMMENT ON COLUMN pglockext.stat_locks.timeouts IS
    'Requests ended by lock_timeout, statement_timeout or transaction_timeout.';
COMMENT ON COLUMN pglockext.stat_locks.canceled IS
    'Requests ended while waiting by a cancel, a termination or another error.';
COMMENT ON COLUMN pglockext.stat_locks.deadlocks IS
    'Requests ended as the victim of a deadlock.';
COMMENT ON COLUMN pglockext.stat_locks.total_hold_time IS
    'How long the ineligible locks were held, in milliseconds, counted at their release or at PREPARE TRANSACTION. NULL if there were none.';
COMMENT ON COLUMN pglockext.stat_locks.max_hold_time IS
    'The longest of those holds, in milliseconds.';
COMMENT ON COLUMN pglockext.stat_locks.wait_histogram IS
    'The number of waits below 0.1 ms, 1 ms, 10 ms, 100 ms, 1 s, 10 s and 100 s, and of longer ones. Each wait is in one bucket.';

CREATE FUNCTION pglockext.read_stat_backends()
RETURNS TABLE (
    pid integer,
    dbid oid,
    datname name,
    backend_type text,
    backend_start timestamptz,
    hooked boolean,
    acquired bigint,
    via_fastpath bigint,
    missed_group_full bigint,
    missed_strong_lock bigint,
    missed_collision bigint,
    ineligible bigint,
    waits bigint,
    total_wait_time double precision,
    max_wait_time double precision,
    nowait_failures bigint,
    timeouts bigint,
    canceled bigint,
    deadlocks bigint
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_stat_backends';
COMMENT ON FUNCTION pglockext.read_stat_backends() IS
    'The rows of the view stat_backends.';

CREATE VIEW pglockext.stat_backends AS SELECT * FROM pglockext.read_stat_backends();
GRANT SELECT ON pglockext.stat_backends TO PUBLIC;
COMMENT ON VIEW pglockext.stat_backends IS
    'Lock counters for each process, since it started or since the last reset.';
COMMENT ON COLUMN pglockext.stat_backends.pid IS
    'The process. A parallel worker has its own row.';
COMMENT ON COLUMN pglockext.stat_backends.dbid IS
    'The database that it is connected to.';
COMMENT ON COLUMN pglockext.stat_backends.datname IS
    'The name of that database.';
COMMENT ON COLUMN pglockext.stat_backends.backend_type IS
    'The kind of process, as in pg_stat_activity.';
COMMENT ON COLUMN pglockext.stat_backends.backend_start IS
    'When it started.';
COMMENT ON COLUMN pglockext.stat_backends.hooked IS
    'Whether its locks are counted. If not, the counters are NULL. The startup process is never hooked.';
COMMENT ON COLUMN pglockext.stat_backends.acquired IS
    'Grants of a lock and mode that the backend did not hold already: the sum of the next five columns.';
COMMENT ON COLUMN pglockext.stat_backends.via_fastpath IS
    'Grants that took a fast-path slot.';
COMMENT ON COLUMN pglockext.stat_backends.missed_group_full IS
    'Eligible grants that went to the shared lock table because their fast-path group was full.';
COMMENT ON COLUMN pglockext.stat_backends.missed_strong_lock IS
    'Eligible grants that went to the shared lock table because of a strong lock on the same relation.';
COMMENT ON COLUMN pglockext.stat_backends.missed_collision IS
    'Eligible grants that went to the shared lock table because a strong lock on another relation raised the same counter.';
COMMENT ON COLUMN pglockext.stat_backends.ineligible IS
    'Grants that can never use the fast path: other lock types, stronger modes and shared catalogs.';
COMMENT ON COLUMN pglockext.stat_backends.waits IS
    'Sleeps on a lock, however short and however they ended, counted when they end.';
COMMENT ON COLUMN pglockext.stat_backends.total_wait_time IS
    'Time spent in those sleeps, in milliseconds.';
COMMENT ON COLUMN pglockext.stat_backends.max_wait_time IS
    'The longest of those sleeps, in milliseconds.';
COMMENT ON COLUMN pglockext.stat_backends.nowait_failures IS
    'Requests that declined to wait: NOWAIT, SKIP LOCKED and try-locks.';
COMMENT ON COLUMN pglockext.stat_backends.timeouts IS
    'Requests ended by lock_timeout, statement_timeout or transaction_timeout.';
COMMENT ON COLUMN pglockext.stat_backends.canceled IS
    'Requests ended while waiting by a cancel, a termination or another error.';
COMMENT ON COLUMN pglockext.stat_backends.deadlocks IS
    'Requests ended as the victim of a deadlock.';

CREATE FUNCTION pglockext.read_info()
RETURNS TABLE (
    version text,
    hooked_backends integer,
    unhooked_backends integer,
    sampler_pid integer,
    samples bigint,
    evicted bigint,
    dropped bigint,
    history_since timestamptz,
    stats_reset timestamptz,
    history_writer_pid integer,
    history_saved_at timestamptz,
    history_disk_used bigint,
    history_write_failures bigint,
    history_unsaved_records bigint,
    history_damaged_records bigint
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_info';
COMMENT ON FUNCTION pglockext.read_info() IS
    'The rows of the view info.';

CREATE VIEW pglockext.info AS SELECT * FROM pglockext.read_info();
GRANT SELECT ON pglockext.info TO PUBLIC;
COMMENT ON VIEW pglockext.info IS
    'The state of pglockext itself, in one row.';
COMMENT ON COLUMN pglockext.info.version IS
    'The version of the loaded library.';
COMMENT ON COLUMN pglockext.info.hooked_backends IS
    'Processes whose locks are counted.';
COMMENT ON COLUMN pglockext.info.unhooked_backends IS
    'Processes that take locks uncounted: a standby''s startup process, and any in which the hook stayed out, as the server log explains.';
COMMENT ON COLUMN pglockext.info.sampler_pid IS
    'The sampler''s process; NULL while it is not running.';
COMMENT ON COLUMN pglockext.info.samples IS
    'How often the sampler has copied the wait queues since the server started. It does so only while somebody waits.';
COMMENT ON COLUMN pglockext.info.evicted IS
    'Statistics entries that were removed to make room.';
COMMENT ON COLUMN pglockext.info.dropped IS
    'Events that were not recorded in full for want of room, such as a count on a relation, or a lock''s statement or hold time.';
COMMENT ON COLUMN pglockext.info.history_since IS
    'Every long wait that ended after this is still in wait_history.';
COMMENT ON COLUMN pglockext.info.stats_reset IS
    'When the statistics last started from zero.';
COMMENT ON COLUMN pglockext.info.history_writer_pid IS
    'The process that writes the history to disk; NULL while it is not running.';
COMMENT ON COLUMN pglockext.info.history_saved_at IS
    'The history that memory had at this time is on disk. It moves every 5 seconds; NULL before the first write.';
COMMENT ON COLUMN pglockext.info.history_disk_used IS
    'Bytes of history on disk, as the writer last saw them.';
COMMENT ON COLUMN pglockext.info.history_write_failures IS
    'How often the history could not be written since the server started. The log says why.';
COMMENT ON COLUMN pglockext.info.history_unsaved_records IS
    'Records, such as waits and seconds of the timeline, that left memory before they could be written, since the server started.';
COMMENT ON COLUMN pglockext.info.history_damaged_records IS
    'Torn or damaged records that were found on disk since the server started, each counted once.';

CREATE FUNCTION pglockext.reset(
    target text DEFAULT 'all'
)
RETURNS void
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_reset';
COMMENT ON FUNCTION pglockext.reset(text) IS
    'Starts the statistics, the history or both from zero. The history goes from the disk too; load runs stay.';
REVOKE ALL ON FUNCTION pglockext.reset(text) FROM PUBLIC;

CREATE FUNCTION pglockext.read_stat_waits()
RETURNS TABLE (
    userid oid,
    usename name,
    dbid oid,
    datname name,
    queryid bigint,
    relid oid,
    relation_name text,
    wait_event_type text,
    wait_event text,
    samples bigint,
    wait_time double precision,
    example_query text,
    last_seen timestamptz
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_stat_waits';
COMMENT ON FUNCTION pglockext.read_stat_waits() IS
    'The rows of the view stat_waits.';

CREATE VIEW pglockext.stat_waits AS SELECT * FROM pglockext.read_stat_waits();
GRANT SELECT ON pglockext.stat_waits TO PUBLIC;
COMMENT ON VIEW pglockext.stat_waits IS
    'The sampled time of all active sessions, by statement, relation and wait event, since the server started or the statistics were reset. The longest comes first.';
COMMENT ON COLUMN pglockext.stat_waits.userid IS
    'The role that ran the statement; NULL for a process without one.';
COMMENT ON COLUMN pglockext.stat_waits.usename IS
    'The name of that role.';
COMMENT ON COLUMN pglockext.stat_waits.dbid IS
    'The database in which it ran.';
COMMENT ON COLUMN pglockext.stat_waits.datname IS
    'The name of that database.';
COMMENT ON COLUMN pglockext.stat_waits.queryid IS
    'The top-level statement, as in stat_statements. NULL while it has no id, and if the reader may not see the query.';
COMMENT ON COLUMN pglockext.stat_waits.relid IS
    'For LockManager, the root table whose lock was being taken or released. For BufferContent and BufferPin, the owner of the page. For a lock, its relation or that of its row. Else NULL.';
COMMENT ON COLUMN pglockext.stat_waits.relation_name IS
    'The schema-qualified name of that relation.';
COMMENT ON COLUMN pglockext.stat_waits.wait_event_type IS
    'As in pg_stat_activity, or CPU if the session waited for nothing.';
COMMENT ON COLUMN pglockext.stat_waits.wait_event IS
    'As in pg_stat_activity, or CPU.';
COMMENT ON COLUMN pglockext.stat_waits.samples IS
    'How often the sampler found a session there.';
COMMENT ON COLUMN pglockext.stat_waits.wait_time IS
    'The time that those samples stand for, in milliseconds.';
COMMENT ON COLUMN pglockext.stat_waits.example_query IS
    'As in stat_statements.';
COMMENT ON COLUMN pglockext.stat_waits.last_seen IS
    'The time of the latest sample.';

CREATE FUNCTION pglockext.read_hot_pages()
RETURNS TABLE (
    dbid oid,
    datname name,
    relid oid,
    relation_name text,
    fork text,
    blkno bigint,
    samples bigint,
    wait_time double precision,
    relfilenode oid,
    last_seen timestamptz
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_hot_pages';
COMMENT ON FUNCTION pglockext.read_hot_pages() IS
    'The rows of the view hot_pages.';

CREATE VIEW pglockext.hot_pages AS SELECT * FROM pglockext.read_hot_pages();
GRANT SELECT ON pglockext.hot_pages TO PUBLIC;
COMMENT ON VIEW pglockext.hot_pages IS
    'The pages whose content lock or pins were waited for most, by sampling.';
COMMENT ON COLUMN pglockext.hot_pages.dbid IS
    'The page''s database; 0 for a shared catalog.';
COMMENT ON COLUMN pglockext.hot_pages.datname IS
    'The name of that database.';
COMMENT ON COLUMN pglockext.hot_pages.relid IS
    'The table or index; NULL if its file could not be traced.';
COMMENT ON COLUMN pglockext.hot_pages.relation_name IS
    'Its schema-qualified name.';
COMMENT ON COLUMN pglockext.hot_pages.fork IS
    'main, fsm, vm or init.';
COMMENT ON COLUMN pglockext.hot_pages.blkno IS
    'The page''s number in that fork.';
COMMENT ON COLUMN pglockext.hot_pages.samples IS
    'How often the sampler found a session there.';
COMMENT ON COLUMN pglockext.hot_pages.wait_time IS
    'The time that those samples stand for, in milliseconds.';
COMMENT ON COLUMN pglockext.hot_pages.relfilenode IS
    'The file that the page was in. A rewrite gives a relation another.';
COMMENT ON COLUMN pglockext.hot_pages.last_seen IS
    'The time of the latest sample.';

CREATE FUNCTION pglockext.read_stat_schemas()
RETURNS TABLE (
    dbid oid,
    datname name,
    schema_name name,
    acquired bigint,
    via_fastpath bigint,
    missed_group_full bigint,
    missed_strong_lock bigint,
    missed_collision bigint,
    ineligible bigint,
    waits bigint,
    total_wait_time double precision,
    max_wait_time double precision,
    nowait_failures bigint,
    timeouts bigint,
    canceled bigint,
    deadlocks bigint,
    row_waits bigint,
    row_wait_time double precision,
    samples bigint,
    wait_time double precision
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_stat_schemas';
COMMENT ON FUNCTION pglockext.read_stat_schemas() IS
    'The rows of the view stat_schemas.';

CREATE VIEW pglockext.stat_schemas AS SELECT * FROM pglockext.read_stat_schemas();
GRANT SELECT ON pglockext.stat_schemas TO PUBLIC;
COMMENT ON VIEW pglockext.stat_schemas IS
    'stat_relations and stat_waits, added up by schema. The most sampled waiting comes first.';
COMMENT ON COLUMN pglockext.stat_schemas.dbid IS
    'The schema''s database; 0 for the shared catalogs.';
COMMENT ON COLUMN pglockext.stat_schemas.datname IS
    'The name of that database.';
COMMENT ON COLUMN pglockext.stat_schemas.schema_name IS
    'The schema. A TOAST table counts for its owner''s. NULL for time that has no relation, and for schemas that the reader may not see.';
COMMENT ON COLUMN pglockext.stat_schemas.acquired IS
    'Grants of a lock and mode that the backend did not hold already: the sum of the next five columns.';
COMMENT ON COLUMN pglockext.stat_schemas.via_fastpath IS
    'Grants that took a fast-path slot.';
COMMENT ON COLUMN pglockext.stat_schemas.missed_group_full IS
    'Eligible grants that went to the shared lock table because their fast-path group was full.';
COMMENT ON COLUMN pglockext.stat_schemas.missed_strong_lock IS
    'Eligible grants that went to the shared lock table because of a strong lock on the same relation.';
COMMENT ON COLUMN pglockext.stat_schemas.missed_collision IS
    'Eligible grants that went to the shared lock table because a strong lock on another relation raised the same counter.';
COMMENT ON COLUMN pglockext.stat_schemas.ineligible IS
    'Grants that can never use the fast path: other lock types, stronger modes and shared catalogs.';
COMMENT ON COLUMN pglockext.stat_schemas.waits IS
    'Sleeps on a lock, however short and however they ended, counted when they end.';
COMMENT ON COLUMN pglockext.stat_schemas.total_wait_time IS
    'Time spent in those sleeps, in milliseconds.';
COMMENT ON COLUMN pglockext.stat_schemas.max_wait_time IS
    'The longest of those sleeps, in milliseconds.';
COMMENT ON COLUMN pglockext.stat_schemas.nowait_failures IS
    'Requests that declined to wait: NOWAIT, SKIP LOCKED and try-locks.';
COMMENT ON COLUMN pglockext.stat_schemas.timeouts IS
    'Requests ended by lock_timeout, statement_timeout or transaction_timeout.';
COMMENT ON COLUMN pglockext.stat_schemas.canceled IS
    'Requests ended while waiting by a cancel, a termination or another error.';
COMMENT ON COLUMN pglockext.stat_schemas.deadlocks IS
    'Requests ended as the victim of a deadlock.';
COMMENT ON COLUMN pglockext.stat_schemas.row_waits IS
    'How many of the waits were for a row or a unique key.';
COMMENT ON COLUMN pglockext.stat_schemas.row_wait_time IS
    'The time spent in those, in milliseconds.';
COMMENT ON COLUMN pglockext.stat_schemas.samples IS
    'How often the sampler found a session there.';
COMMENT ON COLUMN pglockext.stat_schemas.wait_time IS
    'The time that those samples stand for, in milliseconds.';

CREATE FUNCTION pglockext.read_wait_history()
RETURNS TABLE (
    wait_id bigint,
    incident_id bigint,
    started_at timestamptz,
    wait_time double precision,
    outcome text,
    pid integer,
    usename name,
    application_name text,
    queryid bigint,
    query text,
    wait_reason text,
    datname name,
    locktype text,
    mode text,
    dbid oid,
    relid oid,
    relation_name text,
    object text,
    blocker_pid integer,
    blocker_gid text,
    blocker_usename name,
    blocker_application_name text,
    blocker_client_addr inet,
    blocker_state text,
    blocker_xact_start timestamptz,
    blocker_query text,
    blocker_lock_queryid bigint,
    blocker_lock_query text,
    root_pid integer,
    root_gid text,
    root_usename name,
    root_application_name text,
    root_client_addr inet,
    root_state text,
    root_xact_start timestamptz,
    root_query text,
    root_lock_queryid bigint,
    root_lock_query text,
    tags jsonb,
    row_key text
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_wait_history';
COMMENT ON FUNCTION pglockext.read_wait_history() IS
    'The rows of the view wait_history.';

CREATE VIEW pglockext.wait_history AS SELECT * FROM pglockext.read_wait_history();
GRANT SELECT ON pglockext.wait_history TO PUBLIC;
COMMENT ON VIEW pglockext.wait_history IS
    'One row per finished wait of at least history_min_wait: the latest history_size, newest first. Where blockers took turns, it names the one that stayed longest.';
COMMENT ON COLUMN pglockext.wait_history.wait_id IS
    'Rises by one with each row, in the order in which rows appear. A crash leaves a gap.';
COMMENT ON COLUMN pglockext.wait_history.incident_id IS
    'The pile-up that the wait was part of; NULL if no sample saw the wait.';
COMMENT ON COLUMN pglockext.wait_history.started_at IS
    'When the wait began.';
COMMENT ON COLUMN pglockext.wait_history.wait_time IS
    'How long it lasted, in milliseconds.';
COMMENT ON COLUMN pglockext.wait_history.outcome IS
    'granted, lock_timeout, statement_timeout, transaction_timeout, canceled, terminated, deadlock or error; NULL for an unhooked process other than recovery.';
COMMENT ON COLUMN pglockext.wait_history.pid IS
    'The process that waited.';
COMMENT ON COLUMN pglockext.wait_history.usename IS
    'The role that logged in; NULL once that is dropped.';
COMMENT ON COLUMN pglockext.wait_history.application_name IS
    'The application''s name for itself.';
COMMENT ON COLUMN pglockext.wait_history.queryid IS
    'The query id of the top-level statement that waited; NULL if it had none yet.';
COMMENT ON COLUMN pglockext.wait_history.query IS
    'The text of that statement.';
COMMENT ON COLUMN pglockext.wait_history.wait_reason IS
    'What the lock was wanted for, as in wait_chains.';
COMMENT ON COLUMN pglockext.wait_history.datname IS
    'The name of the database dbid.';
COMMENT ON COLUMN pglockext.wait_history.locktype IS
    'The type of lock, as in pg_locks.';
COMMENT ON COLUMN pglockext.wait_history.mode IS
    'The lock mode, as in pg_locks.';
COMMENT ON COLUMN pglockext.wait_history.dbid IS
    'The database of the locked object; 0 for a shared catalog.';
COMMENT ON COLUMN pglockext.wait_history.relid IS
    'The relation that the lock is on, or that a wait on a transaction is about.';
COMMENT ON COLUMN pglockext.wait_history.relation_name IS
    'The schema-qualified name of that relation.';
COMMENT ON COLUMN pglockext.wait_history.object IS
    'What is locked, in words.';
COMMENT ON COLUMN pglockext.wait_history.blocker_pid IS
    'The process that held a conflicting lock, or else waited ahead for one; NULL for a prepared transaction, or if it is not known.';
COMMENT ON COLUMN pglockext.wait_history.blocker_gid IS
    'The blocker''s name, if it is a prepared transaction.';
COMMENT ON COLUMN pglockext.wait_history.blocker_usename IS
    'The blocker''s role; NULL once that is dropped.';
COMMENT ON COLUMN pglockext.wait_history.blocker_application_name IS
    'The blocker''s application.';
COMMENT ON COLUMN pglockext.wait_history.blocker_client_addr IS
    'The blocker''s address; NULL for a socket or if the reader may not see it.';
COMMENT ON COLUMN pglockext.wait_history.blocker_state IS
    'The blocker''s state while it was in the way, as in pg_stat_activity.';
COMMENT ON COLUMN pglockext.wait_history.blocker_xact_start IS
    'When the blocker''s transaction started, or was prepared.';
COMMENT ON COLUMN pglockext.wait_history.blocker_query IS
    'The blocker''s running or latest query while it was in the way.';
COMMENT ON COLUMN pglockext.wait_history.blocker_lock_queryid IS
    'The query id of blocker_lock_query.';
COMMENT ON COLUMN pglockext.wait_history.blocker_lock_query IS
    'The blocker''s statement that took the lock, or that waited ahead for it.';
COMMENT ON COLUMN pglockext.wait_history.root_pid IS
    'The process at the head of the chain of blockers; NULL for a prepared transaction, or if it is not known.';
COMMENT ON COLUMN pglockext.wait_history.root_gid IS
    'The root''s name, if it is a prepared transaction.';
COMMENT ON COLUMN pglockext.wait_history.root_usename IS
    'The root''s role; NULL once that is dropped.';
COMMENT ON COLUMN pglockext.wait_history.root_application_name IS
    'The root''s application.';
COMMENT ON COLUMN pglockext.wait_history.root_client_addr IS
    'The root''s address; NULL for a socket or if the reader may not see it.';
COMMENT ON COLUMN pglockext.wait_history.root_state IS
    'The root''s state while it was in the way, as in pg_stat_activity.';
COMMENT ON COLUMN pglockext.wait_history.root_xact_start IS
    'When the root''s transaction started, or was prepared.';
COMMENT ON COLUMN pglockext.wait_history.root_query IS
    'The root''s running or latest query while it was in the way.';
COMMENT ON COLUMN pglockext.wait_history.root_lock_queryid IS
    'The query id of root_lock_query.';
COMMENT ON COLUMN pglockext.wait_history.root_lock_query IS
    'The root''s statement that took the lock, or that waited ahead for it.';
COMMENT ON COLUMN pglockext.wait_history.tags IS
    'The sqlcommenter or Marginalia comment of query, decoded.';
COMMENT ON COLUMN pglockext.wait_history.row_key IS
    'The primary key of the awaited row, as (id)=(42); NULL without one, or unless the reader could select it here.';

CREATE FUNCTION pglockext.read_incidents()
RETURNS TABLE (
    incident_id bigint,
    started_at timestamptz,
    ended_at timestamptz,
    peak_waiters integer,
    total_wait_time double precision,
    root_changes bigint,
    wait_reason text,
    datname name,
    locktype text,
    mode text,
    dbid oid,
    relid oid,
    relation_name text,
    object text,
    root_pid integer,
    root_gid text,
    root_usename name,
    root_application_name text,
    root_client_addr inet,
    root_state text,
    root_xact_start timestamptz,
    root_query text,
    root_lock_queryid bigint,
    root_lock_query text,
    queued_pid integer,
    queued_application_name text,
    queued_mode text,
    queued_queryid bigint,
    queued_query text,
    ended_by text,
    root_lock_tags jsonb
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_incidents';
COMMENT ON FUNCTION pglockext.read_incidents() IS
    'The rows of the view incidents.';

CREATE VIEW pglockext.incidents AS SELECT * FROM pglockext.read_incidents();
GRANT SELECT ON pglockext.incidents TO PUBLIC;
COMMENT ON VIEW pglockext.incidents IS
    'One row per pile-up behind one root, with the lock as the root held it. Those that still last come first, then those with the most waiting. Of those on disk it has the latest 1,000 and the worst 1,000.';
COMMENT ON COLUMN pglockext.incidents.incident_id IS
    'Rises with each pile-up, with gaps, also across restarts.';
COMMENT ON COLUMN pglockext.incidents.started_at IS
    'When its first wait began.';
COMMENT ON COLUMN pglockext.incidents.ended_at IS
    'When a sample first found it gone; NULL while it lasts, and for a moment longer.';
COMMENT ON COLUMN pglockext.incidents.peak_waiters IS
    'The most that waited at once.';
COMMENT ON COLUMN pglockext.incidents.total_wait_time IS
    'The time that all of them waited, in milliseconds; sampled.';
COMMENT ON COLUMN pglockext.incidents.root_changes IS
    'How often a sample found another root, as on a hot row. The root columns are of the one that caused the most waiting.';
COMMENT ON COLUMN pglockext.incidents.wait_reason IS
    'What the lock was wanted for, as in wait_chains.';
COMMENT ON COLUMN pglockext.incidents.datname IS
    'The name of the database dbid.';
COMMENT ON COLUMN pglockext.incidents.locktype IS
    'The type of lock, as in pg_locks.';
COMMENT ON COLUMN pglockext.incidents.mode IS
    'The lock mode, as in pg_locks.';
COMMENT ON COLUMN pglockext.incidents.dbid IS
    'The database of the locked object; 0 for a shared catalog.';
COMMENT ON COLUMN pglockext.incidents.relid IS
    'The relation that the lock is on, or that a wait on a transaction is about.';
COMMENT ON COLUMN pglockext.incidents.relation_name IS
    'The schema-qualified name of that relation.';
COMMENT ON COLUMN pglockext.incidents.object IS
    'What is locked, in words.';
COMMENT ON COLUMN pglockext.incidents.root_pid IS
    'The process at the head of the chain of blockers; NULL for a prepared transaction, or if it is not known.';
COMMENT ON COLUMN pglockext.incidents.root_gid IS
    'The root''s name, if it is a prepared transaction.';
COMMENT ON COLUMN pglockext.incidents.root_usename IS
    'The root''s role; NULL once that is dropped.';
COMMENT ON COLUMN pglockext.incidents.root_application_name IS
    'The root''s application.';
COMMENT ON COLUMN pglockext.incidents.root_client_addr IS
    'The root''s address; NULL for a socket or if the reader may not see it.';
COMMENT ON COLUMN pglockext.incidents.root_state IS
    'The root''s state while it was in the way, as in pg_stat_activity.';
COMMENT ON COLUMN pglockext.incidents.root_xact_start IS
    'When the root''s transaction started, or was prepared.';
COMMENT ON COLUMN pglockext.incidents.root_query IS
    'The root''s running or latest query while it was in the way.';
COMMENT ON COLUMN pglockext.incidents.root_lock_queryid IS
    'The query id of root_lock_query.';
COMMENT ON COLUMN pglockext.incidents.root_lock_query IS
    'The root''s statement that took the lock, or that waited ahead for it.';
COMMENT ON COLUMN pglockext.incidents.queued_pid IS
    'The process whose request for a strong table lock waited for the root, with others queued behind it: usually DDL. NULL if there was none.';
COMMENT ON COLUMN pglockext.incidents.queued_application_name IS
    'Its application.';
COMMENT ON COLUMN pglockext.incidents.queued_mode IS
    'The mode that it asked for.';
COMMENT ON COLUMN pglockext.incidents.queued_queryid IS
    'The query id of queued_query.';
COMMENT ON COLUMN pglockext.incidents.queued_query IS
    'Its statement.';
COMMENT ON COLUMN pglockext.incidents.ended_by IS
    'blocking_timeout if that stopped the root, or the request that others were queued behind; else NULL.';
COMMENT ON COLUMN pglockext.incidents.root_lock_tags IS
    'The sqlcommenter or Marginalia comment of root_lock_query, decoded.';

CREATE FUNCTION pglockext.read_deadlocks()
RETURNS TABLE (
    deadlock_id bigint,
    detected_at timestamptz,
    "position" integer,
    pid integer,
    victim boolean,
    blocker_pid integer,
    usename name,
    application_name text,
    queryid bigint,
    query text,
    lock_queryid bigint,
    lock_query text,
    wait_reason text,
    datname name,
    locktype text,
    mode text,
    dbid oid,
    relid oid,
    relation_name text,
    object text,
    row_key text
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_deadlocks';
COMMENT ON FUNCTION pglockext.read_deadlocks() IS
    'The rows of the view deadlocks.';

CREATE VIEW pglockext.deadlocks AS SELECT * FROM pglockext.read_deadlocks();
GRANT SELECT ON pglockext.deadlocks TO PUBLIC;
COMMENT ON VIEW pglockext.deadlocks IS
    'One row per member of each deadlock''s cycle, with the lock that it waited for. The newest deadlock comes first.';
COMMENT ON COLUMN pglockext.deadlocks.deadlock_id IS
    'Rises by one with each deadlock. A crash leaves a gap.';
COMMENT ON COLUMN pglockext.deadlocks.detected_at IS
    'When the server found the deadlock.';
COMMENT ON COLUMN pglockext.deadlocks."position" IS
    'The place in the cycle, from 1 for the victim. Each member waited for the next, and the last for the first.';
COMMENT ON COLUMN pglockext.deadlocks.pid IS
    'The member''s process.';
COMMENT ON COLUMN pglockext.deadlocks.victim IS
    'Whether this member got the error.';
COMMENT ON COLUMN pglockext.deadlocks.blocker_pid IS
    'The member that it waited for.';
COMMENT ON COLUMN pglockext.deadlocks.usename IS
    'The role that logged in; NULL once that is dropped.';
COMMENT ON COLUMN pglockext.deadlocks.application_name IS
    'The application''s name for itself.';
COMMENT ON COLUMN pglockext.deadlocks.queryid IS
    'The query id of the top-level statement that waited; NULL if it had none yet.';
COMMENT ON COLUMN pglockext.deadlocks.query IS
    'The text of that statement.';
COMMENT ON COLUMN pglockext.deadlocks.lock_queryid IS
    'The query id of lock_query.';
COMMENT ON COLUMN pglockext.deadlocks.lock_query IS
    'This member''s statement that took the lock which the member before it waited for.';
COMMENT ON COLUMN pglockext.deadlocks.wait_reason IS
    'What the lock was wanted for, as in wait_chains.';
COMMENT ON COLUMN pglockext.deadlocks.datname IS
    'The name of the database dbid.';
COMMENT ON COLUMN pglockext.deadlocks.locktype IS
    'The type of lock, as in pg_locks.';
COMMENT ON COLUMN pglockext.deadlocks.mode IS
    'The lock mode, as in pg_locks.';
COMMENT ON COLUMN pglockext.deadlocks.dbid IS
    'The database of the locked object; 0 for a shared catalog.';
COMMENT ON COLUMN pglockext.deadlocks.relid IS
    'The relation that the lock is on, or that a wait on a transaction is about.';
COMMENT ON COLUMN pglockext.deadlocks.relation_name IS
    'The schema-qualified name of that relation.';
COMMENT ON COLUMN pglockext.deadlocks.object IS
    'What is locked, in words.';
COMMENT ON COLUMN pglockext.deadlocks.row_key IS
    'The primary key of the awaited row, as (id)=(42); NULL without one, or unless the reader could select it here.';

CREATE FUNCTION pglockext.waits_between(
    since timestamptz,
    until timestamptz DEFAULT now()
)
RETURNS SETOF wait_history
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_waits_between';
COMMENT ON FUNCTION pglockext.waits_between(timestamptz, timestamptz) IS
    'As wait_history, for all the waits on record that overlap a span.';

CREATE FUNCTION pglockext.incidents_between(
    since timestamptz,
    until timestamptz DEFAULT now()
)
RETURNS SETOF incidents
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_incidents_between';
COMMENT ON FUNCTION pglockext.incidents_between(timestamptz, timestamptz) IS
    'As incidents, for those that overlap a span. Of those on disk it has the span''s latest 1,000 and worst 1,000.';

CREATE FUNCTION pglockext.read_transaction_statements()
RETURNS TABLE (
    pid integer,
    seq integer,
    started_at timestamptz,
    duration double precision,
    idle_after double precision,
    queryid bigint,
    query text,
    tags jsonb
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_transaction_statements';
COMMENT ON FUNCTION pglockext.read_transaction_statements() IS
    'The rows of the view transaction_statements.';

CREATE VIEW pglockext.transaction_statements AS SELECT * FROM pglockext.read_transaction_statements();
GRANT SELECT ON pglockext.transaction_statements TO PUBLIC;
COMMENT ON VIEW pglockext.transaction_statements IS
    'One row per top-level statement so far of each open transaction, in order.';
COMMENT ON COLUMN pglockext.transaction_statements.pid IS
    'The backend.';
COMMENT ON COLUMN pglockext.transaction_statements.seq IS
    'Its place in the transaction, from 1. The first 8 and the latest 16 are kept, so a gap stands for the rest.';
COMMENT ON COLUMN pglockext.transaction_statements.started_at IS
    'When it arrived.';
COMMENT ON COLUMN pglockext.transaction_statements.duration IS
    'How long it ran, or has run so far, in milliseconds. NULL for a first statement that has ended, if no BEGIN came before it.';
COMMENT ON COLUMN pglockext.transaction_statements.idle_after IS
    'Milliseconds from its end to the next statement, or for the latest, until it was seen.';
COMMENT ON COLUMN pglockext.transaction_statements.queryid IS
    'Its query id.';
COMMENT ON COLUMN pglockext.transaction_statements.query IS
    'Its text, up to 768 bytes, with the comment that ends it.';
COMMENT ON COLUMN pglockext.transaction_statements.tags IS
    'Its sqlcommenter or Marginalia comment, decoded.';

CREATE FUNCTION pglockext.read_incident_statements()
RETURNS TABLE (
    incident_id bigint,
    pid integer,
    seq integer,
    started_at timestamptz,
    duration double precision,
    idle_after double precision,
    queryid bigint,
    query text,
    tags jsonb,
    took_lock boolean
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_incident_statements';
COMMENT ON FUNCTION pglockext.read_incident_statements() IS
    'The rows of the view incident_statements.';

CREATE VIEW pglockext.incident_statements AS SELECT * FROM pglockext.read_incident_statements();
GRANT SELECT ON pglockext.incident_statements TO PUBLIC;
COMMENT ON VIEW pglockext.incident_statements IS
    'One row per statement of the transaction of each incident''s root, as it stood while it was in the way. The latest incident comes first.';
COMMENT ON COLUMN pglockext.incident_statements.incident_id IS
    'As in incidents.';
COMMENT ON COLUMN pglockext.incident_statements.pid IS
    'The root.';
COMMENT ON COLUMN pglockext.incident_statements.seq IS
    'Its place in the transaction, from 1. The first 8 and the latest 16 are kept, so a gap stands for the rest.';
COMMENT ON COLUMN pglockext.incident_statements.started_at IS
    'When it arrived.';
COMMENT ON COLUMN pglockext.incident_statements.duration IS
    'How long it ran, or has run so far, in milliseconds. NULL for a first statement that has ended, if no BEGIN came before it.';
COMMENT ON COLUMN pglockext.incident_statements.idle_after IS
    'Milliseconds from its end to the next statement, or for the latest, until it was seen.';
COMMENT ON COLUMN pglockext.incident_statements.queryid IS
    'Its query id.';
COMMENT ON COLUMN pglockext.incident_statements.query IS
    'Its text, up to 768 bytes, with the comment that ends it.';
COMMENT ON COLUMN pglockext.incident_statements.tags IS
    'Its sqlcommenter or Marginalia comment, decoded.';
COMMENT ON COLUMN pglockext.incident_statements.took_lock IS
    'Whether it is the incident''s root_lock_query.';

CREATE FUNCTION pglockext.read_hot_rows()
RETURNS TABLE (
    dbid oid,
    datname name,
    relid oid,
    relation_name text,
    row_key text,
    waits bigint,
    total_wait_time double precision,
    last_waited_at timestamptz,
    row_ctid text
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_hot_rows';
COMMENT ON FUNCTION pglockext.read_hot_rows() IS
    'The rows of the view hot_rows.';

CREATE VIEW pglockext.hot_rows AS SELECT * FROM pglockext.read_hot_rows();
GRANT SELECT ON pglockext.hot_rows TO PUBLIC;
COMMENT ON VIEW pglockext.hot_rows IS
    'The rows most waited for, since the server started or the statistics were reset, with the most waiting first. It has room for 2,048.';
COMMENT ON COLUMN pglockext.hot_rows.dbid IS
    'The row''s database.';
COMMENT ON COLUMN pglockext.hot_rows.datname IS
    'The name of that database.';
COMMENT ON COLUMN pglockext.hot_rows.relid IS
    'Its table or partition.';
COMMENT ON COLUMN pglockext.hot_rows.relation_name IS
    'The schema-qualified name of that.';
COMMENT ON COLUMN pglockext.hot_rows.row_key IS
    'Its primary key, as (id)=(42); NULL without one, or unless the reader could select it here.';
COMMENT ON COLUMN pglockext.hot_rows.waits IS
    'How many waits for it have ended. A place in line and the wait for the holder count as one each.';
COMMENT ON COLUMN pglockext.hot_rows.total_wait_time IS
    'Their time, in milliseconds.';
COMMENT ON COLUMN pglockext.hot_rows.last_waited_at IS
    'When the latest ended.';
COMMENT ON COLUMN pglockext.hot_rows.row_ctid IS
    'Where no key could be read, the address of the row''s version.';

CREATE FUNCTION pglockext.timeline(
    since timestamptz DEFAULT now() - interval '1 hour',
    until timestamptz DEFAULT now(),
    bucket interval DEFAULT '1 min'
)
RETURNS TABLE (
    bucket_start timestamptz,
    userid oid,
    queryid bigint,
    dbid oid,
    datname name,
    relid oid,
    relation_name text,
    wait_event_type text,
    wait_event text,
    wait_time double precision,
    sessions double precision,
    bucket_end timestamptz
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_timeline';
COMMENT ON FUNCTION pglockext.timeline(timestamptz, timestamptz, interval) IS
    'Where active sessions spent their time, by bucket, statement, relation and wait event. Buckets come in order, each with its largest row first; an empty one has no row.';

CREATE FUNCTION pglockext.compare(
    since timestamptz,
    until timestamptz,
    baseline_since timestamptz DEFAULT NULL,
    baseline_until timestamptz DEFAULT NULL
)
RETURNS TABLE (
    userid oid,
    queryid bigint,
    dbid oid,
    datname name,
    relid oid,
    relation_name text,
    wait_event_type text,
    wait_event text,
    sessions double precision,
    baseline_sessions double precision,
    example_query text
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_compare';
COMMENT ON FUNCTION pglockext.compare(timestamptz, timestamptz, timestamptz, timestamptz) IS
    'The mean number of active sessions in a span and in a baseline, by statement, relation and wait event. What grew most comes first.';

CREATE FUNCTION pglockext.read_refusals()
RETURNS TABLE (
    locktype text,
    mode text,
    dbid oid,
    relid oid,
    relation_name text,
    object text,
    datname name,
    refusals bigint,
    last_refused_at timestamptz,
    holder_pid integer,
    holder_gid text,
    holder_application_name text,
    holder_kind text,
    held_for double precision,
    lock_queryid bigint,
    lock_query text
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_refusals';
COMMENT ON FUNCTION pglockext.read_refusals() IS
    'The rows of the view refusals.';

CREATE VIEW pglockext.refusals AS SELECT * FROM pglockext.read_refusals();
GRANT SELECT ON pglockext.refusals TO PUBLIC;
COMMENT ON VIEW pglockext.refusals IS
    'One row per lock for which NOWAIT, SKIP LOCKED or a try-lock gave up, those with a holder first. Rows that are free again, and locks that found no room, are summed by table or database.';
COMMENT ON COLUMN pglockext.refusals.locktype IS
    'The type of lock, as in pg_locks.';
COMMENT ON COLUMN pglockext.refusals.mode IS
    'The lock mode, as in pg_locks.';
COMMENT ON COLUMN pglockext.refusals.dbid IS
    'The database of the locked object; 0 for a shared catalog.';
COMMENT ON COLUMN pglockext.refusals.relid IS
    'The relation that the lock is on, or that a wait on a transaction is about.';
COMMENT ON COLUMN pglockext.refusals.relation_name IS
    'The schema-qualified name of that relation.';
COMMENT ON COLUMN pglockext.refusals.object IS
    'What is locked, in words.';
COMMENT ON COLUMN pglockext.refusals.datname IS
    'The name of the database.';
COMMENT ON COLUMN pglockext.refusals.refusals IS
    'How many requests gave up, since the server started or the statistics were reset.';
COMMENT ON COLUMN pglockext.refusals.last_refused_at IS
    'When the latest did. For a sum, the latest of that table or database.';
COMMENT ON COLUMN pglockext.refusals.holder_pid IS
    'The process that holds a conflicting lock now; of several, the one that has held it longest.';
COMMENT ON COLUMN pglockext.refusals.holder_gid IS
    'The holder''s name, if it is a prepared transaction.';
COMMENT ON COLUMN pglockext.refusals.holder_application_name IS
    'The holder''s application.';
COMMENT ON COLUMN pglockext.refusals.holder_kind IS
    'What the holder is doing, as in blockers.kind.';
COMMENT ON COLUMN pglockext.refusals.held_for IS
    'Milliseconds since the holder took an advisory lock. For other locks, since its transaction began.';
COMMENT ON COLUMN pglockext.refusals.lock_queryid IS
    'The query id of lock_query.';
COMMENT ON COLUMN pglockext.refusals.lock_query IS
    'The holder''s statement that took the lock.';

CREATE FUNCTION pglockext.read_serialization_failures()
RETURNS TABLE (
    failure_id bigint,
    failed_at timestamptz,
    reason text,
    pid integer,
    usename name,
    application_name text,
    queryid bigint,
    query text,
    dbid oid,
    datname name,
    relid oid,
    relation_name text,
    granularity text,
    cause text,
    other_pid integer,
    other_xid xid,
    other_usename name,
    other_application_name text,
    other_queryid bigint,
    other_query text
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_serialization_failures';
COMMENT ON FUNCTION pglockext.read_serialization_failures() IS
    'The rows of the view serialization_failures.';

CREATE VIEW pglockext.serialization_failures AS SELECT * FROM pglockext.read_serialization_failures();
GRANT SELECT ON pglockext.serialization_failures TO PUBLIC;
COMMENT ON VIEW pglockext.serialization_failures IS
    'One row per error with SQLSTATE 40001 that the server raised, also one that was caught: the latest history_size, newest first. What could not be learnt without waiting is NULL.';
COMMENT ON COLUMN pglockext.serialization_failures.failure_id IS
    'Rises by one with each failure. A crash leaves a gap.';
COMMENT ON COLUMN pglockext.serialization_failures.failed_at IS
    'When the error was raised.';
COMMENT ON COLUMN pglockext.serialization_failures.reason IS
    'concurrent_update, rw_conflict, or on a standby recovery_conflict.';
COMMENT ON COLUMN pglockext.serialization_failures.pid IS
    'The process that got the error.';
COMMENT ON COLUMN pglockext.serialization_failures.usename IS
    'The role that it logged in as.';
COMMENT ON COLUMN pglockext.serialization_failures.application_name IS
    'Its application.';
COMMENT ON COLUMN pglockext.serialization_failures.queryid IS
    'The query id of query.';
COMMENT ON COLUMN pglockext.serialization_failures.query IS
    'The top-level statement that failed, which can be the COMMIT.';
COMMENT ON COLUMN pglockext.serialization_failures.dbid IS
    'The database.';
COMMENT ON COLUMN pglockext.serialization_failures.datname IS
    'The name of that database.';
COMMENT ON COLUMN pglockext.serialization_failures.relid IS
    'The table that one transaction read and the other wrote.';
COMMENT ON COLUMN pglockext.serialization_failures.relation_name IS
    'The schema-qualified name of that table.';
COMMENT ON COLUMN pglockext.serialization_failures.granularity IS
    'What the reader''s lock covered: tuple, page or relation.';
COMMENT ON COLUMN pglockext.serialization_failures.cause IS
    'Why that lock covered the write: same_row, index_range, index_only_scan, sequential_scan or promotion.';
COMMENT ON COLUMN pglockext.serialization_failures.other_pid IS
    'The process of the other transaction.';
COMMENT ON COLUMN pglockext.serialization_failures.other_xid IS
    'The ID of the other transaction or its subtransaction; NULL if it wrote nothing.';
COMMENT ON COLUMN pglockext.serialization_failures.other_usename IS
    'The role that it logged in as.';
COMMENT ON COLUMN pglockext.serialization_failures.other_application_name IS
    'Its application at the time.';
COMMENT ON COLUMN pglockext.serialization_failures.other_queryid IS
    'The query id of other_query.';
COMMENT ON COLUMN pglockext.serialization_failures.other_query IS
    'Without its constants: its first statement on that table if it was serializable, or else its first write.';

CREATE FUNCTION pglockext.read_advice()
RETURNS TABLE (
    severity text,
    finding text,
    subject text,
    evidence text,
    remedy text,
    remedy_sql text,
    dbid oid,
    datname name,
    relid oid,
    queryid bigint,
    last_seen timestamptz,
    incident_id bigint,
    time_lost double precision
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_advice';
COMMENT ON FUNCTION pglockext.read_advice() IS
    'The rows of the view advice.';

CREATE VIEW pglockext.advice AS SELECT * FROM pglockext.read_advice();
GRANT SELECT ON pglockext.advice TO PUBLIC;
COMMENT ON VIEW pglockext.advice IS
    'One row per problem for which there is recent, measured evidence, worst first. A healthy server has none.';
COMMENT ON COLUMN pglockext.advice.severity IS
    'critical if sessions are stuck or failing now, warning if it has been costly, else notice.';
COMMENT ON COLUMN pglockext.advice.finding IS
    'The kind of problem, such as too_many_indexes. These names do not change.';
COMMENT ON COLUMN pglockext.advice.subject IS
    'The table, statement or database that it is about.';
COMMENT ON COLUMN pglockext.advice.evidence IS
    'What was measured.';
COMMENT ON COLUMN pglockext.advice.remedy IS
    'What to change, on this version of PostgreSQL.';
COMMENT ON COLUMN pglockext.advice.remedy_sql IS
    'The first remedy that is a matter of SQL, to be read before it is run. It never drops or deletes anything. NULL if there is none.';
COMMENT ON COLUMN pglockext.advice.dbid IS
    'The subject''s database.';
COMMENT ON COLUMN pglockext.advice.datname IS
    'The name of that database.';
COMMENT ON COLUMN pglockext.advice.relid IS
    'The subject, if it is a relation.';
COMMENT ON COLUMN pglockext.advice.queryid IS
    'The statement that the evidence cites, as in stat_statements.';
COMMENT ON COLUMN pglockext.advice.last_seen IS
    'When the evidence last grew.';
COMMENT ON COLUMN pglockext.advice.incident_id IS
    'The incident that the evidence comes from, if there is one.';
COMMENT ON COLUMN pglockext.advice.time_lost IS
    'The waiting that it caused, in milliseconds. No moment counts for two findings. NULL if the problem is not one of waiting.';

CREATE FUNCTION pglockext.advice_between(
    since timestamptz,
    until timestamptz DEFAULT now()
)
RETURNS TABLE (
    severity text,
    finding text,
    subject text,
    evidence text,
    remedy text,
    remedy_sql text,
    dbid oid,
    datname name,
    relid oid,
    queryid bigint,
    last_seen timestamptz,
    incident_id bigint,
    time_lost double precision
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_advice_between';
COMMENT ON FUNCTION pglockext.advice_between(timestamptz, timestamptz) IS
    'Advice from what the history and the timeline have of one span. Findings that need counters are left out.';

CREATE FUNCTION pglockext.report(
    format text DEFAULT 'text'
)
RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_report';
COMMENT ON FUNCTION pglockext.report(text) IS
    'Advice and the worst rows of the other views as one document, with only what the caller may see, and statements without their constants and comments.';

CREATE FUNCTION pglockext.report(
    format text,
    since timestamptz,
    until timestamptz DEFAULT now()
)
RETURNS text
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_report_between';
COMMENT ON FUNCTION pglockext.report(text, timestamptz, timestamptz) IS
    'The same for one span: its advice, where its time went, and its incidents, waits and deadlocks.';

CREATE FUNCTION pglockext.explain_locks(
    statement text,
    run boolean DEFAULT false,
    lock_timeout interval DEFAULT '100ms'
)
RETURNS TABLE (
    seq integer,
    statement_no integer,
    phase text,
    locktype text,
    mode text,
    dbid oid,
    relid oid,
    relation_name text,
    object text,
    datname name,
    path text,
    group_no integer,
    blocks text,
    until_commit boolean
)
LANGUAGE c ROWS 20 AS 'MODULE_PATHNAME', 'pglockext_explain_locks';
COMMENT ON FUNCTION pglockext.explain_locks(text, boolean, interval) IS
    'One row per lock that a query or migration takes, in order. It takes the real locks, with the caller''s rights, and always rolls back. Catalog locks that are released before the statement ends are left out.';

CREATE FUNCTION pglockext.fastpath_fit(
    statement text
)
RETURNS TABLE (
    max_locks_per_transaction integer,
    slots integer,
    relations integer,
    overflowed integer,
    fullest_group integer
)
LANGUAGE c ROWS 11 AS 'MODULE_PATHNAME', 'pglockext_fastpath_fit_statement';
COMMENT ON FUNCTION pglockext.fastpath_fit(text) IS
    'What PostgreSQL 18 would do with a statement''s locks at each max_locks_per_transaction. It plans the statement without running it, and can be asked on any version.';

CREATE FUNCTION pglockext.fastpath_fit(
    relids oid[]
)
RETURNS TABLE (
    max_locks_per_transaction integer,
    slots integer,
    relations integer,
    overflowed integer,
    fullest_group integer
)
LANGUAGE c IMMUTABLE PARALLEL SAFE ROWS 11 AS 'MODULE_PATHNAME', 'pglockext_fastpath_fit_relids';
COMMENT ON FUNCTION pglockext.fastpath_fit(oid[]) IS
    'What PostgreSQL 18 would do with a lock on each of these relations at each max_locks_per_transaction.';

CREATE FUNCTION pglockext.check_migration(
    script text,
    autocommit boolean DEFAULT false,
    time_limit interval DEFAULT '1s'
)
RETURNS TABLE (
    seq integer,
    line_no integer,
    statement text,
    relid oid,
    relation_name text,
    size bigint,
    mode text,
    blocks text,
    work text,
    verdict text,
    why text,
    safer text
)
LANGUAGE c ROWS 20 AS 'MODULE_PATHNAME', 'pglockext_check_migration';
COMMENT ON FUNCTION pglockext.check_migration(text, boolean, interval) IS
    'Tries a script with the caller''s rights and rolls all of it back. One row per statement and table that existed before: the lock, the work done under it, a verdict and a safer form.';

CREATE FUNCTION pglockext.read_load_runs()
RETURNS TABLE (
    run_id bigint,
    scenario text,
    params jsonb,
    state text,
    started_at timestamptz,
    clients integer,
    elapsed double precision,
    transactions bigint,
    tps double precision,
    latency_avg double precision,
    latency_p50 double precision,
    latency_p99 double precision,
    latency_max double precision,
    plan_time double precision,
    serialization_failures bigint,
    errors bigint,
    first_error text,
    page_faults bigint,
    wait_events jsonb,
    total_hold_time double precision,
    horizon_held boolean,
    acquired bigint,
    via_fastpath bigint,
    missed_group_full bigint,
    missed_strong_lock bigint,
    missed_collision bigint,
    ineligible bigint,
    waits bigint,
    total_wait_time double precision,
    max_wait_time double precision,
    nowait_failures bigint,
    timeouts bigint,
    canceled bigint,
    deadlocks bigint,
    server_settings jsonb
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_load_runs';
COMMENT ON FUNCTION pglockext.read_load_runs() IS
    'The rows of the view load_runs.';

CREATE VIEW pglockext.load_runs AS SELECT * FROM pglockext.read_load_runs();
GRANT SELECT ON pglockext.load_runs TO PUBLIC;
COMMENT ON VIEW pglockext.load_runs IS
    'One row per load run, for the latest 1,000, also from before a restart, newest first. Figures cover the clients in the measured period, without set-up and warm-up.';
COMMENT ON COLUMN pglockext.load_runs.run_id IS
    'Identifies the run to load_wait and load_cancel.';
COMMENT ON COLUMN pglockext.load_runs.scenario IS
    'The generator''s name, without load_.';
COMMENT ON COLUMN pglockext.load_runs.params IS
    'The run''s arguments and seed, with intervals in milliseconds. Long text is cut short.';
COMMENT ON COLUMN pglockext.load_runs.state IS
    'queued, running, done, canceled or failed. Set-up and clean-up count as running.';
COMMENT ON COLUMN pglockext.load_runs.started_at IS
    'When the measured period began.';
COMMENT ON COLUMN pglockext.load_runs.clients IS
    'How many clients ran.';
COMMENT ON COLUMN pglockext.load_runs.elapsed IS
    'Milliseconds from then to the deadline, or to the end of the last transaction if that was later. It grows during the run.';
COMMENT ON COLUMN pglockext.load_runs.transactions IS
    'Passes through the script that ended without an error. It grows during the run.';
COMMENT ON COLUMN pglockext.load_runs.tps IS
    'Transactions per second of elapsed time.';
COMMENT ON COLUMN pglockext.load_runs.latency_avg IS
    'The mean time of a transaction, sleeps included, in milliseconds.';
COMMENT ON COLUMN pglockext.load_runs.latency_p50 IS
    'The median of that time, to within 1%.';
COMMENT ON COLUMN pglockext.load_runs.latency_p99 IS
    'The 99th percentile of that time, to within 1%.';
COMMENT ON COLUMN pglockext.load_runs.latency_max IS
    'The longest of those times.';
COMMENT ON COLUMN pglockext.load_runs.plan_time IS
    'Milliseconds per transaction spent planning, or fetching and locking a cached plan.';
COMMENT ON COLUMN pglockext.load_runs.serialization_failures IS
    'Transactions that failed with SQLSTATE 40001.';
COMMENT ON COLUMN pglockext.load_runs.errors IS
    'Transactions that failed otherwise, not counting deadlocks.';
COMMENT ON COLUMN pglockext.load_runs.first_error IS
    'Why the run failed; for any other run, the first of those errors. It begins with the SQLSTATE.';
COMMENT ON COLUMN pglockext.load_runs.page_faults IS
    'Minor and major page faults of all clients.';
COMMENT ON COLUMN pglockext.load_runs.wait_events IS
    'The share of samples, from 0 to 1, of the eight commonest wait events. CPU stands for no event; it and LWLock:LockManager are always there.';
COMMENT ON COLUMN pglockext.load_runs.total_hold_time IS
    'Milliseconds for which the clients held their ineligible locks.';
COMMENT ON COLUMN pglockext.load_runs.horizon_held IS
    'Whether the run wrote while the caller''s snapshot or transaction ID kept its dead rows from being pruned.';
COMMENT ON COLUMN pglockext.load_runs.acquired IS
    'Grants of a lock and mode that the backend did not hold already: the sum of the next five columns.';
COMMENT ON COLUMN pglockext.load_runs.via_fastpath IS
    'Grants that took a fast-path slot.';
COMMENT ON COLUMN pglockext.load_runs.missed_group_full IS
    'Eligible grants that went to the shared lock table because their fast-path group was full.';
COMMENT ON COLUMN pglockext.load_runs.missed_strong_lock IS
    'Eligible grants that went to the shared lock table because of a strong lock on the same relation.';
COMMENT ON COLUMN pglockext.load_runs.missed_collision IS
    'Eligible grants that went to the shared lock table because a strong lock on another relation raised the same counter.';
COMMENT ON COLUMN pglockext.load_runs.ineligible IS
    'Grants that can never use the fast path: other lock types, stronger modes and shared catalogs.';
COMMENT ON COLUMN pglockext.load_runs.waits IS
    'Sleeps on a lock, however short and however they ended, counted when they end.';
COMMENT ON COLUMN pglockext.load_runs.total_wait_time IS
    'Time spent in those sleeps, in milliseconds.';
COMMENT ON COLUMN pglockext.load_runs.max_wait_time IS
    'The longest of those sleeps, in milliseconds.';
COMMENT ON COLUMN pglockext.load_runs.nowait_failures IS
    'Requests that declined to wait: NOWAIT, SKIP LOCKED and try-locks.';
COMMENT ON COLUMN pglockext.load_runs.timeouts IS
    'Requests ended by lock_timeout, statement_timeout or transaction_timeout.';
COMMENT ON COLUMN pglockext.load_runs.canceled IS
    'Requests ended while waiting by a cancel, a termination or another error.';
COMMENT ON COLUMN pglockext.load_runs.deadlocks IS
    'Requests ended as the victim of a deadlock.';
COMMENT ON COLUMN pglockext.load_runs.server_settings IS
    'The server''s lock settings when the run started, such as max_locks_per_transaction, with timeouts in milliseconds. Those given to the run are in params.';

CREATE FUNCTION pglockext.load_indexes(
    indexes integer DEFAULT 20,
    prepared boolean DEFAULT false,
    clients integer DEFAULT 4,
    duration interval DEFAULT '3s',
    settings jsonb DEFAULT '{}',
    seed bigint DEFAULT NULL,
    wait boolean DEFAULT true
)
RETURNS SETOF load_runs
LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'pglockext_load_indexes';
COMMENT ON FUNCTION pglockext.load_indexes(integer, boolean, integer, interval, jsonb, bigint, boolean) IS
    'Selects by primary key from a table with many indexes, all of which planning locks.';
REVOKE ALL ON FUNCTION pglockext.load_indexes(integer, boolean, integer, interval, jsonb, bigint, boolean) FROM PUBLIC;

CREATE FUNCTION pglockext.load_partitions(
    partitions integer DEFAULT NULL,
    query text DEFAULT 'join',
    prepared boolean DEFAULT false,
    clients integer DEFAULT 4,
    duration interval DEFAULT '3s',
    settings jsonb DEFAULT '{}',
    seed bigint DEFAULT NULL,
    wait boolean DEFAULT true
)
RETURNS SETOF load_runs
LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'pglockext_load_partitions';
COMMENT ON FUNCTION pglockext.load_partitions(integer, text, boolean, integer, interval, jsonb, bigint, boolean) IS
    'Queries 100,000 accounts in hash partitions by a column that prunes none of them.';
REVOKE ALL ON FUNCTION pglockext.load_partitions(integer, text, boolean, integer, interval, jsonb, bigint, boolean) FROM PUBLIC;

CREATE FUNCTION pglockext.load_starjoin(
    dimensions integer DEFAULT 10,
    prepared boolean DEFAULT false,
    clients integer DEFAULT 4,
    duration interval DEFAULT '3s',
    settings jsonb DEFAULT '{}',
    seed bigint DEFAULT NULL,
    wait boolean DEFAULT true
)
RETURNS SETOF load_runs
LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'pglockext_load_starjoin';
COMMENT ON FUNCTION pglockext.load_starjoin(integer, boolean, integer, interval, jsonb, bigint, boolean) IS
    'Selects one fact row by primary key, joined to its dimension tables.';
REVOKE ALL ON FUNCTION pglockext.load_starjoin(integer, boolean, integer, interval, jsonb, bigint, boolean) FROM PUBLIC;

CREATE FUNCTION pglockext.load_strong_locks(
    collide boolean DEFAULT true,
    clients integer DEFAULT 3,
    duration interval DEFAULT '3s',
    settings jsonb DEFAULT '{}',
    seed bigint DEFAULT NULL,
    wait boolean DEFAULT true
)
RETURNS SETOF load_runs
LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'pglockext_load_strong_locks';
COMMENT ON FUNCTION pglockext.load_strong_locks(boolean, integer, interval, jsonb, bigint, boolean) IS
    'Reads one table while one more worker holds an AccessExclusiveLock on another.';
REVOKE ALL ON FUNCTION pglockext.load_strong_locks(boolean, integer, interval, jsonb, bigint, boolean) FROM PUBLIC;

CREATE FUNCTION pglockext.load_hot_rows(
    rows integer DEFAULT 100,
    update_percent integer DEFAULT 50,
    zipf double precision DEFAULT 0,
    think_time interval DEFAULT '0',
    clients integer DEFAULT 4,
    duration interval DEFAULT '3s',
    settings jsonb DEFAULT '{}',
    seed bigint DEFAULT NULL,
    wait boolean DEFAULT true
)
RETURNS SETOF load_runs
LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'pglockext_load_hot_rows';
COMMENT ON FUNCTION pglockext.load_hot_rows(integer, integer, double precision, interval, integer, interval, jsonb, bigint, boolean) IS
    'Updates and selects a few rows by key, with prepared statements.';
REVOKE ALL ON FUNCTION pglockext.load_hot_rows(integer, integer, double precision, interval, integer, interval, jsonb, bigint, boolean) FROM PUBLIC;

CREATE FUNCTION pglockext.load_ddl_queue(
    hold_time interval DEFAULT '500ms',
    clients integer DEFAULT 3,
    duration interval DEFAULT '3s',
    settings jsonb DEFAULT '{}',
    seed bigint DEFAULT NULL,
    wait boolean DEFAULT true
)
RETURNS SETOF load_runs
LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'pglockext_load_ddl_queue';
COMMENT ON FUNCTION pglockext.load_ddl_queue(interval, integer, interval, jsonb, bigint, boolean) IS
    'One more worker is a long reader, client 0 runs ALTER TABLE behind it, and the other clients read behind that. Compare it with pglockext.lock_priority or pglockext.blocking_timeout in settings.';
REVOKE ALL ON FUNCTION pglockext.load_ddl_queue(interval, integer, interval, jsonb, bigint, boolean) FROM PUBLIC;

CREATE FUNCTION pglockext.load_deadlocks(
    cycle integer DEFAULT 2,
    clients integer DEFAULT 4,
    duration interval DEFAULT '3s',
    settings jsonb DEFAULT '{}',
    seed bigint DEFAULT NULL,
    wait boolean DEFAULT true
)
RETURNS SETOF load_runs
LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'pglockext_load_deadlocks';
COMMENT ON FUNCTION pglockext.load_deadlocks(integer, integer, interval, jsonb, bigint, boolean) IS
    'Clients form rings in which each updates its own row and then its neighbor''s.';
REVOKE ALL ON FUNCTION pglockext.load_deadlocks(integer, integer, interval, jsonb, bigint, boolean) FROM PUBLIC;

CREATE FUNCTION pglockext.load_frozenid(
    tables integer DEFAULT 0,
    clients integer DEFAULT 4,
    duration interval DEFAULT '3s',
    settings jsonb DEFAULT '{}',
    seed bigint DEFAULT NULL,
    wait boolean DEFAULT true
)
RETURNS SETOF load_runs
LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'pglockext_load_frozenid';
COMMENT ON FUNCTION pglockext.load_frozenid(integer, integer, interval, jsonb, bigint, boolean) IS
    'Each client vacuums an empty table of its own, and so takes the database''s frozenid lock.';
REVOKE ALL ON FUNCTION pglockext.load_frozenid(integer, integer, interval, jsonb, bigint, boolean) FROM PUBLIC;

CREATE FUNCTION pglockext.load_ssi(
    rows integer DEFAULT 400000,
    isolation text DEFAULT 'serializable',
    update_percent integer DEFAULT 0,
    clients integer DEFAULT 4,
    duration interval DEFAULT '3s',
    settings jsonb DEFAULT '{}',
    seed bigint DEFAULT NULL,
    wait boolean DEFAULT true
)
RETURNS SETOF load_runs
LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'pglockext_load_ssi';
COMMENT ON FUNCTION pglockext.load_ssi(integer, text, integer, integer, interval, jsonb, bigint, boolean) IS
    'Counts all rows of a table by index scan, and sometimes then updates one.';
REVOKE ALL ON FUNCTION pglockext.load_ssi(integer, text, integer, integer, interval, jsonb, bigint, boolean) FROM PUBLIC;

CREATE FUNCTION pglockext.load_script(
    script text,
    variables jsonb DEFAULT '{}',
    prepared boolean DEFAULT false,
    clients integer DEFAULT 4,
    duration interval DEFAULT '3s',
    settings jsonb DEFAULT '{}',
    seed bigint DEFAULT NULL,
    wait boolean DEFAULT true
)
RETURNS SETOF load_runs
LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'pglockext_load_script';
COMMENT ON FUNCTION pglockext.load_script(text, jsonb, boolean, integer, interval, jsonb, bigint, boolean) IS
    'Runs a script in pgbench''s language, in the current database and with the caller''s search_path.';
REVOKE ALL ON FUNCTION pglockext.load_script(text, jsonb, boolean, integer, interval, jsonb, bigint, boolean) FROM PUBLIC;

CREATE PROCEDURE pglockext.load_wait(
    run_id bigint DEFAULT NULL
)
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_load_wait';
COMMENT ON PROCEDURE pglockext.load_wait(bigint) IS
    'Waits until a run is over. Outside a transaction block it commits first, and so holds no snapshot. Canceling it leaves the run going.';
REVOKE ALL ON PROCEDURE pglockext.load_wait(bigint) FROM PUBLIC;

CREATE FUNCTION pglockext.load_cancel(
    run_id bigint
)
RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'pglockext_load_cancel';
COMMENT ON FUNCTION pglockext.load_cancel(bigint) IS
    'Stops a run of a role whose privileges the caller has, and waits until it is cleaned up. Returns false if it was over already.';
REVOKE ALL ON FUNCTION pglockext.load_cancel(bigint) FROM PUBLIC;
