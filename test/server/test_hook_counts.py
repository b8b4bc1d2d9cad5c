"""Every request is counted once, under the right path. pg_locks is the oracle."""

import pytest
from counting import by_backend, by_lock, by_relation, nonzero

from harness.catalog import PATHS

HELD = """SELECT count(*) FILTER (WHERE fastpath) AS fast, count(*) FILTER (WHERE NOT fastpath) AS slow
          FROM pg_locks WHERE pid = %s AND locktype <> 'virtualxid'"""


@pytest.fixture
def worker(session, connect):
    session.execute("CREATE TABLE t (k int); CREATE TABLE other (k int)")
    return connect()


def create_in_one_group(session, count):
    """Tables that share a fast-path group."""
    session.execute(";".join(f"CREATE TABLE g{n} ()" for n in range(count * 8)))
    groups = session.rows(
        """SELECT array_agg(relname::text ORDER BY oid) AS names FROM pg_class
           WHERE relname ~ '^g[0-9]+$' GROUP BY pglockext.fastpath_group(oid) ORDER BY count(*) DESC"""
    )
    return groups[0].names[:count]


@pytest.mark.parametrize("indexes", [0, 14, 15, 20, 100])
def test_counts_equal_pg_locks(session, worker, indexes, major):
    session.execute("CREATE TABLE wide (k int PRIMARY KEY, v int)")
    for _ in range(indexes):
        session.execute("CREATE INDEX ON wide (v)")
    work = "BEGIN; SELECT * FROM wide WHERE k = 1; SELECT pg_advisory_xact_lock(1), txid_current()"
    # Cold caches take catalog locks that are gone before pg_locks could show them.
    worker.execute(f"{work}; COMMIT; {work}; COMMIT")

    with by_backend(session, worker) as counted:
        worker.execute(work)

    held = session.row(HELD, [worker.pid])
    assert counted.via_fastpath == held.fast
    assert (counted.missed_group_full, counted.ineligible) == (held.slow - 2, 2)
    assert counted.acquired == sum(counted[path] for path in PATHS) == indexes + 4
    if major < 18:
        assert counted.missed_group_full == max(0, indexes - 14)


def test_a_lock_that_is_held_already_is_not_counted(session, worker):
    with by_relation(session, "t") as counted:
        worker.execute("BEGIN; TABLE t; TABLE t; SAVEPOINT s; TABLE t; INSERT INTO t VALUES (1)")
    assert nonzero(counted) == {"via_fastpath": 2}


def test_a_lock_that_is_released_at_once_is_counted(session, worker):
    with by_lock(session, "advisory", "ExclusiveLock") as counted:
        worker.execute(
            "SELECT pg_advisory_lock(n), pg_advisory_unlock(n) FROM generate_series(1, 7) n"
        )
    assert nonzero(counted) == {"ineligible": 7}

    with by_relation(session, "t") as counted:
        worker.execute("SELECT pg_relation_size('t') FROM generate_series(1, 5)")
    assert nonzero(counted) == {"via_fastpath": 5}


def test_a_retry_after_a_caught_error_is_counted(session, worker, connect):
    connect().execute("BEGIN; LOCK t")
    with by_relation(session, "t") as counted:
        worker.execute(
            """SET lock_timeout = 1;
               DO $$BEGIN FOR attempt IN 1..3 LOOP
                 BEGIN LOCK t IN SHARE MODE; EXCEPTION WHEN lock_not_available THEN NULL; END;
               END LOOP; END$$"""
        )
    assert nonzero(counted) == {"waits": 3, "timeouts": 3}


def test_a_retry_that_succeeds_is_counted(session, worker, connect):
    holder = connect()
    holder.execute("BEGIN; LOCK t")
    with by_relation(session, "t") as counted:
        worker.error("BEGIN; SAVEPOINT s; SET LOCAL lock_timeout = 1; TABLE t")
        holder.execute("COMMIT")
        worker.execute("ROLLBACK TO s; TABLE t")
    assert nonzero(counted) == {"waits": 1, "timeouts": 1, "via_fastpath": 1}


def test_prepare_transaction_keeps_the_path(session, worker):
    session.execute(
        """CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN LOCK other IN ACCESS SHARE MODE; RETURN NULL; END';
           CREATE CONSTRAINT TRIGGER last AFTER INSERT ON t INITIALLY DEFERRED
             FOR EACH ROW EXECUTE FUNCTION touch()"""
    )
    with by_relation(session, "other") as counted:
        worker.execute("BEGIN; INSERT INTO t VALUES (1); PREPARE TRANSACTION 'p'")
    assert nonzero(counted) == {"via_fastpath": 1}
    taken_by = "SELECT lock_query FROM pglockext.locks WHERE gid = 'p' AND relid = 't'::regclass"
    assert session.value(taken_by) == "INSERT INTO t VALUES (1)"


def test_xid_locks_do_not_take_the_wait_of_the_request_around_them(session, worker, connect):
    holder = connect()
    holder.execute("BEGIN; TABLE t")
    with (
        by_relation(session, "t") as table,
        by_lock(session, "transactionid", "ExclusiveLock") as xids,
    ):
        pending = worker.send_blocked("BEGIN; SAVEPOINT a; SAVEPOINT b; LOCK t", session)
        holder.execute("COMMIT")
        pending.result()
    assert nonzero(table) == {"ineligible": 1, "waits": 1}
    held = "SELECT count(*) FROM pg_locks WHERE pid = %s AND locktype = 'transactionid'"
    assert nonzero(xids) == {"ineligible": session.value(held, [worker.pid])} == {"ineligible": 3}


def test_a_declined_request_that_assigned_an_xid(session, worker, connect):
    connect().execute("BEGIN; TABLE t")
    with by_relation(session, "t") as counted:
        assert worker.error("BEGIN; LOCK t NOWAIT").sqlstate == "55P03"
    assert nonzero(counted) == {"nowait_failures": 1}


def test_try_locks(session, worker, connect):
    connect().execute("SELECT pg_advisory_lock(1)")
    with by_lock(session, "advisory", "ExclusiveLock") as counted:
        worker.execute("SELECT pg_try_advisory_lock(n % 2) FROM generate_series(1, 6) n")
    assert nonzero(counted) == {"nowait_failures": 3, "ineligible": 1}


def test_a_strong_lock_on_the_same_table(session, worker, connect):
    connect().execute("BEGIN; LOCK t IN SHARE MODE")
    with by_relation(session, "t") as counted:
        worker.execute("BEGIN; TABLE t")
    assert nonzero(counted) == {"missed_strong_lock": 1}
    assert session.row(HELD, [worker.pid]) == {"fast": 0, "slow": 1}


def test_a_strong_lock_on_a_table_with_the_same_counter(session, worker, connect):
    session.execute(";".join(f"CREATE TABLE c{n} ()" for n in range(200)))
    locked, read = session.column(
        """SELECT array_agg(relname::text) FROM pg_class WHERE relname ~ '^c[0-9]+$'
           GROUP BY pglockext.strong_counter(oid) HAVING count(*) > 1"""
    )[0][:2]
    connect().execute(f"BEGIN; LOCK {locked}")
    with by_relation(session, read) as counted:
        worker.execute(f"BEGIN; TABLE {read}")
    assert nonzero(counted) == {"missed_collision": 1}
    assert session.row(HELD, [worker.pid]) == {"fast": 0, "slow": 1}


def test_a_group_stays_full_after_a_strong_locker_has_emptied_a_slot(session, worker, connect):
    *first, last = create_in_one_group(session, 17)
    fill = f"BEGIN; LOCK {', '.join(first)} IN ACCESS SHARE MODE"
    overflow = f"LOCK {last} IN ACCESS SHARE MODE"
    worker.execute(f"{fill}; {overflow}; COMMIT")
    worker.execute(fill)
    connect().execute(f"BEGIN; LOCK {first[0]} IN SHARE MODE; COMMIT")
    assert session.row(HELD, [worker.pid]) == {"fast": 15, "slow": 1}

    with by_relation(session, last) as counted:
        worker.execute(overflow)

    assert nonzero(counted) == {"missed_group_full": 1}
    assert session.row(HELD, [worker.pid]) == {"fast": 15, "slow": 2}


def test_shared_catalogs_are_ineligible(session, worker):
    worker.execute("BEGIN; LOCK pg_tablespace IN ACCESS SHARE MODE; COMMIT")
    with by_backend(session, worker) as counted:
        worker.execute("BEGIN; LOCK pg_tablespace IN ACCESS SHARE MODE")
    assert nonzero(counted) == {"ineligible": 1}


def test_a_full_lock_table_is_no_failed_try_lock(new_cluster):
    cluster = new_cluster({"max_locks_per_transaction": 10})
    session, worker = cluster.connect(), cluster.connect()
    with by_lock(session, "advisory", "ExclusiveLock") as counted:
        error = worker.error("SELECT pg_advisory_lock(generate_series(1, 1000000))")
        held = worker.value("SELECT count(*) FROM pg_lock_status() WHERE locktype = 'advisory'")
        worker.execute("SELECT pg_advisory_unlock_all()")
    assert error.sqlstate == "53200"
    assert nonzero(counted) == {"ineligible": held}


def test_counts_outlive_their_backend(session, worker):
    with by_lock(session, "advisory", "ShareLock") as counted, by_relation(session, "t") as table:
        worker.execute("BEGIN; SELECT pg_advisory_lock_shared(1), count(*) FROM t")
        worker.close()
        session.wait_until_gone(worker)
    assert (nonzero(counted), nonzero(table)) == ({"ineligible": 1}, {"via_fastpath": 1})


def test_autovacuum_is_counted_but_has_no_statement(new_cluster):
    session = new_cluster({"autovacuum_naptime": 1}).connect()
    session.execute("CREATE TABLE t AS SELECT generate_series(1, 5000) k")
    session.execute("SELECT pglockext.reset()")
    session.wait_for(
        "SELECT ineligible > 0 FROM pglockext.stat_relations WHERE relation_name = 'public.t'"
    )
    session.wait_for("SELECT acquired > 0 FROM pglockext.stat_locks WHERE locktype = 'frozenid'")
    assert not session.rows("SELECT * FROM pglockext.stat_statements WHERE queryid IS NULL")


def test_reset(session, worker):
    worker.execute("TABLE t")
    before = session.value("SELECT stats_reset FROM pglockext.info")
    session.execute("SELECT pglockext.reset('history')")
    own = "SELECT acquired FROM pglockext.stat_backends WHERE pid = %s"
    assert session.value(own, [worker.pid]) > 0

    session.execute("SELECT pglockext.reset('statistics')")

    assert session.value(own, [worker.pid]) == 0
    assert session.value("SELECT stats_reset FROM pglockext.info") > before
    on_table = "SELECT acquired FROM pglockext.stat_relations WHERE relid = 't'::regclass"
    assert session.column(on_table) == []
    worker.execute("TABLE t")
    assert (session.value(on_table), session.value(own, [worker.pid])) == (1, 1)


@pytest.mark.parametrize(("target", "sqlstate"), [("'everything'", "22023"), ("NULL", "22004")])
def test_reset_refuses_other_targets(session, target, sqlstate):
    before = session.value("SELECT stats_reset FROM pglockext.info")
    error = session.error(f"SELECT pglockext.reset({target})")
    assert (error.sqlstate, bool(error.diag.message_hint)) == (sqlstate, True)
    assert session.value("SELECT stats_reset FROM pglockext.info") == before
