"""Who waits for what under early lock release. The standby is absent, so every wait for it shows."""

import pytest

from harness import Cluster, wait_until

EARLY = {"pglockext.early_lock_release": "on", "synchronous_commit": "on"}
BUMP = "UPDATE t SET v = v + 1 WHERE k = 1"
UPSERT = "INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING"
WARNED = "WARNING: canceling wait for synchronous replication due to user request"


@pytest.fixture(scope="module")
def cluster():
    with Cluster({"synchronous_commit": "local", "wal_writer_delay": "10s"}) as cluster:
        cluster.psql("SELECT lo_from_bytea(7, 'x')")
        cluster.demand_absent_standby()
        yield cluster
        assert not cluster.crashes()


class Server:
    def __init__(self, cluster):
        self.connect = cluster.connect
        self.observer = cluster.connect()

    def hangs(self, session, statement):
        """Whether it waits for the standby. If not, it has succeeded."""
        session.pending = pending = session.send(statement)
        state = "SELECT wait_event = 'SyncRep' FROM pg_stat_get_activity(%s)"
        wait_until(lambda: pending.done() or self.observer.value(state, [session.pid]), statement)
        if pending.done():
            pending.result()
        return not pending.done()

    def commit(self, statement=BUMP, **settings):
        session = self.connect(settings=EARLY | settings)
        assert self.hangs(session, statement)
        return session

    def cancel(self, session):
        self.observer.execute("SELECT pg_cancel_backend(%s)", [session.pid])
        session.pending.result()

    def locks(self, session):
        return self.observer.column("SELECT locktype FROM pg_locks WHERE pid = %s", [session.pid])


@pytest.fixture
def it(cluster):
    server = Server(cluster)
    server.observer.execute("""
        DROP TABLE IF EXISTS t, made, unlogged;
        CREATE TABLE t (k int PRIMARY KEY, v int);
        CREATE UNLOGGED TABLE unlogged (k int);
        INSERT INTO t VALUES (1, 0), (2, 0)""")
    yield server
    server.observer.wait_for("""
        SELECT count(pg_terminate_backend(pid)) = 0 FROM pg_stat_activity
        WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()""")
    for gid in server.observer.column("SELECT gid FROM pg_prepared_xacts"):
        server.observer.execute(f"ROLLBACK PREPARED '{gid}'")
    cluster.close_sessions()


def test_it_is_off_by_default(it):
    session = it.connect(synchronous_commit="on")
    assert it.hangs(session, BUMP)
    assert it.observer.error("SELECT FROM t FOR UPDATE NOWAIT").sqlstate == "55P03"


@pytest.mark.parametrize(
    "statement",
    [
        BUMP,
        f"BEGIN; {BUMP}; COMMIT",
        f"BEGIN ISOLATION LEVEL SERIALIZABLE; SAVEPOINT s; {BUMP}; COMMIT AND CHAIN",
        f"DO $$ BEGIN {BUMP}; COMMIT; {BUMP}; ROLLBACK; END $$",
        f"BEGIN; LOCK t IN EXCLUSIVE MODE; SELECT pg_advisory_xact_lock(1); {BUMP}; COMMIT",
    ],
    ids=["autocommit", "block", "chained", "procedure", "other_locks"],
)
@pytest.mark.parametrize("level", ["on", "remote_write"])
def test_locks_go_first_and_the_commit_returns_last(it, statement, level):
    releaser = it.commit(statement, synchronous_commit=level)
    assert it.locks(releaser) == []
    assert it.observer.value("SELECT v FROM t WHERE k = 1") == 1
    second = it.commit()
    assert it.observer.value("SELECT v FROM t WHERE k = 1") == 2
    assert not releaser.pending.done() and not second.pending.done()
    it.cancel(releaser)
    assert releaser.notices == [WARNED]
    assert releaser.value("SHOW synchronous_commit") == level


def test_a_local_commit_is_flushed_and_ignores_the_standby(it):
    session = it.connect(settings=EARLY | {"synchronous_commit": "local"})
    for _ in range(5):
        written = session.value(f"{BUMP} RETURNING pg_current_wal_insert_lsn()::text")
        assert session.value("SELECT pg_current_wal_flush_lsn() > %s::pg_lsn", [written])


def test_set_local_is_honoured(it):
    session = it.connect(settings=EARLY)
    assert not it.hangs(session, f"BEGIN; SET LOCAL synchronous_commit = off; {BUMP}; COMMIT")
    assert it.hangs(session, BUMP)
    plain = it.connect(synchronous_commit="on")
    assert it.hangs(plain, f"BEGIN; SET LOCAL pglockext.early_lock_release = on; {BUMP}; COMMIT")
    assert it.locks(plain) == []


AS_STOCK = {
    "remote_apply": f"SET synchronous_commit = remote_apply; {BUMP}",
    "create": f"{BUMP}; CREATE TABLE made ()",
    "truncate": "TRUNCATE t",
    "catalog_kept_locked": f"{BUMP}; ALTER ROLE CURRENT_USER RESET work_mem",
    "prepare": f"BEGIN; {BUMP}; PREPARE TRANSACTION 'p'",
}


@pytest.mark.parametrize("name", AS_STOCK)
def test_commits_that_keep_their_locks(it, name):
    session = it.commit(AS_STOCK[name])
    nowait = "BEGIN; LOCK t IN SHARE MODE NOWAIT"
    assert it.connect().error(nowait).sqlstate == "55P03"
    if name == "prepare":
        it.cancel(session)
        assert it.hangs(session, "COMMIT PREPARED 'p'")
        assert it.connect().error(nowait).sqlstate == "55P03"


DEPENDANTS = {
    "upsert": UPSERT,
    "upsert_in_block": f"BEGIN; {UPSERT}; SELECT 1; COMMIT",
    "idle_update": "INSERT INTO t VALUES (1) ON CONFLICT (k) DO UPDATE SET v = 1 WHERE t.v = 0",
    "no_match": "UPDATE t SET v = 1 WHERE k = 1 AND v = 0",
    "cte": "WITH gone AS (DELETE FROM t WHERE v < 0) SELECT 1",
    "row_lock": "SELECT FROM t WHERE k = 1 FOR UPDATE",
    "shared_row_lock": "SELECT FROM t WHERE k = 1 FOR KEY SHARE",
    "advisory": "SELECT pg_advisory_xact_lock(1)",
    "advisory_try": "SELECT pg_try_advisory_lock_shared(1, 2)",
    "advisory_let_go": "SELECT pg_advisory_lock(1), pg_advisory_unlock(1)",
    "untracked": "SET pglockext.track = none; SELECT pg_advisory_lock(1), pg_advisory_unlock(1)",
    "savepoint": f"BEGIN; SAVEPOINT s; {UPSERT}; ROLLBACK TO s; COMMIT",
    "undone_write": f"BEGIN; SAVEPOINT s; {BUMP}; ROLLBACK TO s; {UPSERT}; COMMIT",
    "caught": "DO 'BEGIN INSERT INTO t VALUES (1); EXCEPTION WHEN unique_violation THEN END'",
    "procedure": f"DO 'BEGIN {UPSERT}; COMMIT; END'",
    "unlogged": f"{UPSERT}; INSERT INTO unlogged VALUES (1)",
    "unlogged_and_row_lock": "SELECT FROM t FOR KEY SHARE; INSERT INTO unlogged VALUES (1)",
    "large_object_read": "SELECT lo_get(7) FROM t FOR KEY SHARE",
}


@pytest.mark.parametrize("statement", DEPENDANTS.values(), ids=DEPENDANTS)
def test_a_dependant_waits_for_the_standby_whatever_its_own_settings(it, statement):
    releaser, dependants = it.commit(), []
    for level in ["off", "local"]:
        dependants.append(it.connect(synchronous_commit=level))
        assert it.hangs(dependants[-1], statement)
        assert it.locks(dependants[-1]) in ([], ["advisory"])
    for session in [releaser, *dependants]:
        it.cancel(session)
    assert dependants[0].value("SHOW synchronous_commit") == "off"
    assert not it.hangs(dependants[0], statement)


def test_a_dependant_waits_at_its_prepare(it):
    it.commit()
    session = it.connect()
    assert it.hangs(session, f"BEGIN; {UPSERT}; PREPARE TRANSACTION 'p'")
    it.cancel(session)
    assert session.value("SHOW synchronous_commit") == "local"
    assert not it.hangs(session, "COMMIT PREPARED 'p'")


def test_an_upsert_that_loses_a_race_is_a_dependant(it):
    # The first index holds the loser up after it has inserted its row, and before the unique one.
    it.observer.execute("""
        CREATE OR REPLACE FUNCTION gate(k int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
            PERFORM pg_advisory_xact_lock_shared(1) WHERE current_setting('application_name') = 'loser';
            RETURN k;
        END $$;
        CREATE TABLE made (k int);
        CREATE INDEX ON made (gate(k));
        CREATE UNIQUE INDEX ON made (k);
        SELECT pg_advisory_lock(1)""")
    upsert = "INSERT INTO made VALUES (1) ON CONFLICT (k) DO NOTHING"
    loser = it.connect(application_name="loser")
    inserting = loser.send_blocked(f"BEGIN; {upsert}", it.observer)
    it.commit(upsert)
    it.observer.execute("SELECT pg_advisory_unlock(1)")
    inserting.result()
    assert loser.value("SELECT pg_stat_get_xact_tuples_deleted('made'::regclass)") == 1
    assert it.hangs(loser, "COMMIT")


def test_a_session_that_has_written_before_is_a_dependant_too(it):
    session = it.connect(synchronous_commit="off")
    session.execute("SELECT pg_advisory_xact_lock(1); UPDATE t SET v = 0")
    it.commit()
    assert it.hangs(session, DEPENDANTS["idle_update"])


OTHERS = {
    "read": "SELECT * FROM t",
    "block": "BEGIN; SAVEPOINT s; TABLE t; ROLLBACK TO s; COMMIT",
    "parallel": "SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; "
    "SET min_parallel_table_scan_size = 0; SELECT count(*) FROM t",
    "rollback": f"BEGIN; {UPSERT}; ROLLBACK",
    "write": BUMP,
    "insert": "INSERT INTO t VALUES (3)",
    "ddl": "CREATE TABLE made ()",
    "vacuum": "VACUUM ANALYZE t, unlogged",
    "prepared_write": f"BEGIN; {BUMP}; PREPARE TRANSACTION 'w'",
}


@pytest.mark.parametrize("statement", OTHERS.values(), ids=OTHERS)
def test_others_get_what_they_asked_for(it, statement):
    session = it.connect()
    session.execute("SELECT pg_advisory_lock(1)")
    it.commit()
    assert not it.hangs(session, statement)
    assert session.error("INSERT INTO t VALUES (2)").sqlstate == "23505"


def test_a_commit_that_fails_leaves_nothing_behind(it):
    first, second = it.connect(), it.connect(settings=EARLY)
    for session in [first, second]:
        session.execute("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT sum(v) FROM t WHERE k > 0")
    first.execute("INSERT INTO t VALUES (3, 1)")
    second.execute("INSERT INTO t VALUES (4, 1)")
    first.execute("COMMIT")
    assert second.error("COMMIT").sqlstate == "40001"
    assert second.value("SHOW synchronous_commit") == "on"
    assert not it.hangs(second, UPSERT)
    assert it.hangs(second, BUMP)


def test_a_terminated_releaser_is_not_acknowledged(it):
    releaser = it.commit()
    it.observer.execute("SELECT pg_terminate_backend(%s)", [releaser.pid])
    releaser.pending.error()
    it.observer.wait_until_gone(releaser)
    assert not it.hangs(it.connect(), UPSERT)


def test_a_session_that_exits_waits_for_nobody(it):
    """It drops its temporary table in a last transaction, and without statistics seems not to write."""
    session = it.connect(track_counts="off")
    session.execute("CREATE TEMP TABLE scratch ()")
    it.commit()
    session.send("SELECT pg_sleep(600)")
    it.observer.execute("SELECT pg_terminate_backend(%s)", [session.pid])
    it.observer.wait_until_gone(session)


def test_a_blocking_timeout_leaves_the_wait_alone(it, cluster):
    session = it.connect(settings=EARLY | {"pglockext.blocking_timeout": "1ms"})
    session.execute("SELECT pg_advisory_lock(1)")
    assert it.hangs(session, BUMP)
    waiter = it.connect()
    waiter.send("SELECT pg_advisory_lock(1)")
    it.observer.wait_for("SELECT max(wait_time) > 300 FROM pglockext.wait_chains")
    assert not session.pending.done() and session.notices == []
    assert "blocking timeout" not in cluster.log()
