-- Generated from pglockext--0.1.0.sql and src/features/*/schema*.toml by tools/schema.py.

\echo Use "ALTER EXTENSION pglockext UPDATE" to load this file. \quit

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

COMMENT ON COLUMN pglockext.summary.waiting IS
    'Sessions that wait for a lock or a safe snapshot.';

ALTER FUNCTION pglockext.read_blockers() RENAME TO read_blockers_0_1_0;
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

CREATE OR REPLACE VIEW pglockext.blockers AS SELECT * FROM pglockext.read_blockers();
COMMENT ON COLUMN pglockext.blockers.pid IS
    'The root; NULL for a prepared transaction. For a deadlock, the member that began to wait last.';
COMMENT ON COLUMN pglockext.blockers.kind IS
    'active, waiting_for_client (asleep on its socket in the middle of a statement), idle_in_transaction, idle (holds a session lock), committing, prepared_transaction, autovacuum, wraparound_autovacuum, recovery or cycle.';
COMMENT ON COLUMN pglockext.blockers.remedy_risk IS
    'What the remedy costs, what it leaves behind, and how to finish that.';
COMMENT ON COLUMN pglockext.blockers.tags IS
    'The sqlcommenter or Marginalia comment of query, decoded.';
COMMENT ON COLUMN pglockext.blockers.lock_tags IS
    'The sqlcommenter or Marginalia comment of lock_query, decoded.';
COMMENT ON COLUMN pglockext.blockers.row_key IS
    'The primary key of the awaited row, as (id)=(42); NULL without one, or unless the reader could select it here.';

ALTER FUNCTION pglockext.read_wait_chains() RENAME TO read_wait_chains_0_1_0;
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

CREATE OR REPLACE VIEW pglockext.wait_chains AS SELECT * FROM pglockext.read_wait_chains();
COMMENT ON COLUMN pglockext.wait_chains.wait_reason IS
    'row, unique_key, exclusion_key, old_snapshot, old_locker, replication_slot, safe_snapshot, notify or row_queue; else the same as locktype.';
COMMENT ON COLUMN pglockext.wait_chains.more_blockers IS
    'Whether the server waits for several transactions in turn and shows only the first: those that share a row lock, or that a CONCURRENTLY command or a new replication slot must outlast.';
COMMENT ON COLUMN pglockext.wait_chains.yielding IS
    'Whether it waits with low priority, and lets later requests pass just now.';
COMMENT ON COLUMN pglockext.wait_chains.tags IS
    'The sqlcommenter or Marginalia comment of query, decoded.';
COMMENT ON COLUMN pglockext.wait_chains.row_key IS
    'The primary key of the awaited row, as (id)=(42); NULL without one, or unless the reader could select it here.';

COMMENT ON VIEW pglockext.wait_edges IS
    'One row per waiter and blocker: every pair of pg_blocking_pids and pg_safe_snapshot_blocking_pids, and the waits of the startup process and the row queue. Its size is quadratic in the length of a queue.';

ALTER FUNCTION pglockext.read_lock_table() RENAME TO read_lock_table_0_1_0;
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

CREATE OR REPLACE VIEW pglockext.lock_table AS SELECT * FROM pglockext.read_lock_table();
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

ALTER FUNCTION pglockext.read_predicate_locks() RENAME TO read_predicate_locks_0_1_0;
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

CREATE OR REPLACE VIEW pglockext.predicate_locks AS SELECT * FROM pglockext.read_predicate_locks();
COMMENT ON COLUMN pglockext.predicate_locks.relkind IS
    'Its kind, as in pg_class; NULL in another database. Page locks on an index are normal.';
COMMENT ON COLUMN pglockext.predicate_locks.promoted IS
    'Whether the server replaced locks on rows of this table with coarser ones. False if a sequential or index-only scan can explain those, and for an index. NULL without preloading, and once the backend has gone on to another serializable transaction.';

ALTER FUNCTION pglockext.read_stat_statements() RENAME TO read_stat_statements_0_1_0;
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

CREATE OR REPLACE VIEW pglockext.stat_statements AS SELECT * FROM pglockext.read_stat_statements();
COMMENT ON VIEW pglockext.stat_statements IS
    'Lock counters for each statement, with the same key as pg_stat_statements. Those that caused the most waiting as a root come first, then those that waited longest.';
COMMENT ON COLUMN pglockext.stat_statements.blocking_time IS
    'How long others waited directly behind it, in milliseconds. Sampled.';
COMMENT ON COLUMN pglockext.stat_statements.example_query IS
    'A kilobyte of the text of the execution that waited longest, or else of the first, with parameters in place of constants. NULL after a restart, until it runs again.';
COMMENT ON COLUMN pglockext.stat_statements.root_blocking_time IS
    'How long others waited in chains whose root had taken its lock with this statement, in milliseconds. Sampled. Unlike blocking_time, it has nothing for a statement that was only held up itself.';

COMMENT ON COLUMN pglockext.stat_locks.dbid IS
    'The database of the processes that asked; 0 for those without one. NULL in rows that add up what was evicted, so that sums never fall.';

ALTER FUNCTION pglockext.read_info() RENAME TO read_info_0_1_0;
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

CREATE OR REPLACE VIEW pglockext.info AS SELECT * FROM pglockext.read_info();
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

COMMENT ON FUNCTION pglockext.reset(text) IS
    'Starts the statistics, the history or both from zero. The history goes from the disk too; load runs stay.';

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
GRANT SELECT ON pglockext.stat_waits TO PUBLIC;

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
GRANT SELECT ON pglockext.hot_pages TO PUBLIC;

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
GRANT SELECT ON pglockext.stat_schemas TO PUBLIC;

ALTER FUNCTION pglockext.read_wait_history() RENAME TO read_wait_history_0_1_0;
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

CREATE OR REPLACE VIEW pglockext.wait_history AS SELECT * FROM pglockext.read_wait_history();
COMMENT ON VIEW pglockext.wait_history IS
    'One row per finished wait of at least history_min_wait: the latest history_size, newest first. Where blockers took turns, it names the one that stayed longest.';
COMMENT ON COLUMN pglockext.wait_history.wait_id IS
    'Rises by one with each row, in the order in which rows appear. A crash leaves a gap.';
COMMENT ON COLUMN pglockext.wait_history.outcome IS
    'granted, lock_timeout, statement_timeout, transaction_timeout, canceled, terminated, deadlock or error; NULL for an unhooked process other than recovery.';
COMMENT ON COLUMN pglockext.wait_history.tags IS
    'The sqlcommenter or Marginalia comment of query, decoded.';
COMMENT ON COLUMN pglockext.wait_history.row_key IS
    'The primary key of the awaited row, as (id)=(42); NULL without one, or unless the reader could select it here.';

ALTER FUNCTION pglockext.read_incidents() RENAME TO read_incidents_0_1_0;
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

CREATE OR REPLACE VIEW pglockext.incidents AS SELECT * FROM pglockext.read_incidents();
COMMENT ON VIEW pglockext.incidents IS
    'One row per pile-up behind one root, with the lock as the root held it. Those that still last come first, then those with the most waiting. Of those on disk it has the latest 1,000 and the worst 1,000.';
COMMENT ON COLUMN pglockext.incidents.incident_id IS
    'Rises with each pile-up, with gaps, also across restarts.';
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

ALTER FUNCTION pglockext.read_deadlocks() RENAME TO read_deadlocks_0_1_0;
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

CREATE OR REPLACE VIEW pglockext.deadlocks AS SELECT * FROM pglockext.read_deadlocks();
COMMENT ON COLUMN pglockext.deadlocks.deadlock_id IS
    'Rises by one with each deadlock. A crash leaves a gap.';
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
GRANT SELECT ON pglockext.transaction_statements TO PUBLIC;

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
GRANT SELECT ON pglockext.incident_statements TO PUBLIC;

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
GRANT SELECT ON pglockext.hot_rows TO PUBLIC;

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
GRANT SELECT ON pglockext.refusals TO PUBLIC;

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
GRANT SELECT ON pglockext.serialization_failures TO PUBLIC;

ALTER FUNCTION pglockext.read_advice() RENAME TO read_advice_0_1_0;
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

CREATE OR REPLACE VIEW pglockext.advice AS SELECT * FROM pglockext.read_advice();
COMMENT ON VIEW pglockext.advice IS
    'One row per problem for which there is recent, measured evidence, worst first. A healthy server has none.';
COMMENT ON COLUMN pglockext.advice.remedy_sql IS
    'The first remedy that is a matter of SQL, to be read before it is run. It never drops or deletes anything. NULL if there is none.';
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

ALTER FUNCTION pglockext.read_load_runs() RENAME TO read_load_runs_0_1_0;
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

CREATE OR REPLACE VIEW pglockext.load_runs AS SELECT * FROM pglockext.read_load_runs();
COMMENT ON VIEW pglockext.load_runs IS
    'One row per load run, for the latest 1,000, also from before a restart, newest first. Figures cover the clients in the measured period, without set-up and warm-up.';
COMMENT ON COLUMN pglockext.load_runs.server_settings IS
    'The server''s lock settings when the run started, such as max_locks_per_transaction, with timeouts in milliseconds. Those given to the run are in params.';

CREATE OR REPLACE FUNCTION pglockext.load_strong_locks(
    collide boolean DEFAULT true,
    clients integer DEFAULT 3,
    duration interval DEFAULT '3s',
    settings jsonb DEFAULT '{}',
    seed bigint DEFAULT NULL,
    wait boolean DEFAULT true
)
RETURNS SETOF load_runs
LANGUAGE c ROWS 1 AS 'MODULE_PATHNAME', 'pglockext_load_strong_locks';

CREATE OR REPLACE FUNCTION pglockext.load_ddl_queue(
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

-- Each renamed function hands its owner and its privileges to its successor, and goes.
DO $$
DECLARE
    retired regprocedure;
    successor regprocedure;
    dependents text;
    this_database CONSTANT oid := (SELECT oid FROM pg_database WHERE datname = current_database());
BEGIN
    FOR retired, successor IN VALUES
        ('pglockext.read_blockers_0_1_0()', 'pglockext.read_blockers()'),
        ('pglockext.read_wait_chains_0_1_0()', 'pglockext.read_wait_chains()'),
        ('pglockext.read_lock_table_0_1_0()', 'pglockext.read_lock_table()'),
        ('pglockext.read_predicate_locks_0_1_0()', 'pglockext.read_predicate_locks()'),
        ('pglockext.read_stat_statements_0_1_0()', 'pglockext.read_stat_statements()'),
        ('pglockext.read_info_0_1_0()', 'pglockext.read_info()'),
        ('pglockext.read_wait_history_0_1_0()', 'pglockext.read_wait_history()'),
        ('pglockext.read_incidents_0_1_0()', 'pglockext.read_incidents()'),
        ('pglockext.read_deadlocks_0_1_0()', 'pglockext.read_deadlocks()'),
        ('pglockext.read_advice_0_1_0()', 'pglockext.read_advice()'),
        ('pglockext.read_load_runs_0_1_0()', 'pglockext.read_load_runs()')
    LOOP
        EXECUTE format('ALTER ROUTINE %s OWNER TO %s', successor,
                       (SELECT proowner::regrole FROM pg_proc WHERE oid = retired));

        -- A GRANT in this script would count as the extension's own, and pg_dump would omit it.
        UPDATE pg_proc SET proacl = (SELECT proacl FROM pg_proc WHERE oid = retired)
        WHERE oid = successor;
        DELETE FROM pg_shdepend
        WHERE (dbid, classid, objid, deptype) = (this_database, 'pg_proc'::regclass, successor, 'a');
        INSERT INTO pg_shdepend (dbid, classid, objid, objsubid, refclassid, refobjid, deptype)
        SELECT dbid, classid, successor, objsubid, refclassid, refobjid, deptype FROM pg_shdepend
        WHERE (dbid, classid, objid, deptype) = (this_database, 'pg_proc'::regclass, retired, 'a');

        EXECUTE format('ALTER EXTENSION pglockext DROP ROUTINE %s', retired);
        BEGIN
            EXECUTE format('DROP ROUTINE %s', retired);
        EXCEPTION WHEN dependent_objects_still_exist THEN
            -- A user's view calls it. Outside the extension, it is dumped along with that view.
            GET STACKED DIAGNOSTICS dependents = PG_EXCEPTION_DETAIL;
            EXECUTE format('ALTER ROUTINE %s DEPENDS ON EXTENSION pglockext', retired);
            RAISE WARNING 'the earlier form of % is kept as %', successor::regproc, retired
            USING DETAIL = dependents,
                  HINT = 'Those objects work as before. To get the new columns and arguments, '
                         'define them again and drop the earlier form.';
        END;
    END LOOP;
END
$$;
