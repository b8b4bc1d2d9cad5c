# Custom queries for prometheus-postgres-exporter: --extend.query-path=queries.yaml
# The views cover the whole cluster, so "master: true" reads them once, in the database of the
# connection string. It does not mean primaries only. No label holds a pid or query text.

pglockext:
  master: true
  query: |
    SELECT waiting, roots, max_wait_time / 1000 AS max_wait_seconds,
           oldest_root_xact_age / 1000 AS oldest_root_xact_age_seconds,
           overflowed_backends, strong_locks
    FROM pglockext.summary
  metrics:
    - waiting: {usage: GAUGE, description: Sessions that wait for a lock.}
    - roots: {usage: GAUGE, description: Sessions and deadlocks at the root of those waits.}
    - max_wait_seconds: {usage: GAUGE, description: The longest wait in progress.}
    - oldest_root_xact_age_seconds: {usage: GAUGE, description: The oldest transaction among the roots.}
    - overflowed_backends: {usage: GAUGE, description: Backends that hold a lock that missed the fast path.}
    - strong_locks: {usage: GAUGE, description: Strong relation locks that are held or awaited.}

pglockext_blockers:
  master: true
  query: |
    SELECT kind, count(*) AS roots, sum(waiters) AS waiters, max(max_wait_time) / 1000 AS max_wait_seconds
    FROM pglockext.blockers GROUP BY kind
  metrics:
    - kind: {usage: LABEL, description: What the root is doing.}
    - roots: {usage: GAUGE, description: Roots of this kind.}
    - waiters: {usage: GAUGE, description: Sessions that they hold up.}
    - max_wait_seconds: {usage: GAUGE, description: The longest wait behind them.}

pglockext_lock_table:
  master: true
  query: SELECT used, nominal_capacity, used_percent / 100 AS used_ratio FROM pglockext.lock_table
  metrics:
    - used: {usage: GAUGE, description: Objects in the shared lock table.}
    - nominal_capacity: {usage: GAUGE, description: Objects that the table is sized for.}
    - used_ratio: {usage: GAUGE, description: How full it is. Somewhere above 1 locks are refused.}

# Every lock type has a series from the start, so that increase() sees its first event.
pglockext_locks:
  master: true
  query: |
    SELECT locktype, coalesce(sum(acquired), 0) AS acquired_total, coalesce(sum(waits), 0) AS waits_total,
           coalesce(sum(total_wait_time), 0) / 1000 AS wait_seconds_total,
           coalesce(sum(nowait_failures), 0) AS nowait_failures_total, coalesce(sum(timeouts), 0) AS timeouts_total,
           coalesce(sum(canceled), 0) AS canceled_total, coalesce(sum(deadlocks), 0) AS deadlocks_total
    FROM unnest('{relation,extend,frozenid,page,tuple,transactionid,virtualxid,spectoken,object,userlock,
                  advisory,applytransaction}'::text[]) locktype
    FULL JOIN pglockext.stat_locks USING (locktype) GROUP BY locktype
  metrics:
    - locktype: {usage: LABEL, description: As in pg_locks.}
    - acquired_total: {usage: COUNTER, description: Locks granted.}
    - waits_total: {usage: COUNTER, description: Finished waits.}
    - wait_seconds_total: {usage: COUNTER, description: Time spent in finished waits.}
    - nowait_failures_total: {usage: COUNTER, description: Requests that would not wait and failed.}
    - timeouts_total: {usage: COUNTER, description: Waits that a timeout ended.}
    - canceled_total: {usage: COUNTER, description: Waits that were canceled.}
    - deadlocks_total: {usage: COUNTER, description: Requests that failed with a deadlock.}

pglockext_fastpath:
  master: true
  query: |
    SELECT path, coalesce(locks, 0) AS locks_total
    FROM (SELECT ARRAY[sum(via_fastpath), sum(missed_group_full), sum(missed_strong_lock), sum(missed_collision)]
          FROM pglockext.stat_locks) total (counts),
         unnest('{fastpath,group_full,strong_lock,collision}'::text[], counts) path (path, locks)
  metrics:
    - path: {usage: LABEL, description: fastpath or the reason for the miss.}
    - locks_total: {usage: COUNTER, description: Grants that were eligible for the fast path.}

pglockext_wait:
  master: true
  query: |
    WITH kinds AS MATERIALIZED (SELECT wait_histogram, total_wait_time FROM pglockext.stat_locks),
    buckets AS (
      SELECT bucket, sum(coalesce(sum(wait_histogram[bucket]), 0)) OVER (ORDER BY bucket)::int8 AS up_to
      FROM generate_series(1, 8) bucket LEFT JOIN kinds ON true GROUP BY bucket)
    SELECT '{0.0001,0.001,0.01,0.1,1,10,100}'::float8[] AS duration_seconds,
           array_agg(up_to ORDER BY bucket) FILTER (WHERE bucket < 8) AS duration_seconds_bucket,
           max(up_to) AS duration_seconds_count,
           (SELECT coalesce(sum(total_wait_time), 0) / 1000 FROM kinds) AS duration_seconds_sum
    FROM buckets
  metrics:
    - duration_seconds: {usage: HISTOGRAM, description: Finished lock waits.}

# At most the ten tables with the most waiting and the ten with the most misses. Of tables that
# have had one name, only the latest counts, so that a sum does not fall when an earlier one is evicted.
pglockext_table:
  master: true
  query: |
    SELECT datname, relation, waits_total, wait_seconds_total, fastpath_misses_total
    FROM (SELECT *, row_number() OVER (ORDER BY wait_seconds_total DESC) AS by_waiting,
                 row_number() OVER (ORDER BY fastpath_misses_total DESC) AS by_misses
          FROM (SELECT DISTINCT ON (1, 2) datname, coalesce(root_relation_name, relation_name) AS relation,
                       sum(waits) AS waits_total, sum(total_wait_time) / 1000 AS wait_seconds_total,
                       sum(missed_group_full + missed_strong_lock + missed_collision) AS fastpath_misses_total
                FROM pglockext.stat_relations WHERE datname IS NOT NULL AND relation_name IS NOT NULL
                GROUP BY 1, 2, dbid, root_relid ORDER BY 1, 2, min(stats_since) DESC) tables) ranked
    WHERE by_waiting <= 10 AND waits_total > 0 OR by_misses <= 10 AND fastpath_misses_total > 0
  metrics:
    - datname: {usage: LABEL, description: The database.}
    - relation: {usage: LABEL, description: The table with its indexes and partitions.}
    - waits_total: {usage: COUNTER, description: Finished waits for the table or its rows.}
    - wait_seconds_total: {usage: COUNTER, description: Time spent in those waits.}
    - fastpath_misses_total: {usage: COUNTER, description: Its locks that missed the fast path.}

pglockext_advice:
  master: true
  cache_seconds: 60
  query: SELECT finding, severity, count(*) AS findings FROM pglockext.advice GROUP BY 1, 2
  metrics:
    - finding: {usage: LABEL, description: The kind of problem.}
    - severity: {usage: LABEL, description: critical or warning or notice.}
    - findings: {usage: GAUGE, description: Rows of pglockext.advice.}

pglockext_collector:
  master: true
  query: |
    SELECT hooked_backends, unhooked_backends, (sampler_pid IS NOT NULL)::int AS sampler_up,
           evicted AS evicted_total, dropped AS dropped_total
    FROM pglockext.info
  metrics:
    - hooked_backends: {usage: GAUGE, description: Processes whose locks are counted.}
    - unhooked_backends: {usage: GAUGE, description: Processes whose locks are not counted.}
    - sampler_up: {usage: GAUGE, description: 1 while the sampler runs.}
    - evicted_total: {usage: COUNTER, description: Statistics entries removed to make room.}
    - dropped_total: {usage: COUNTER, description: Events not recorded in full for want of room.}
