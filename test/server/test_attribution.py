"""Each lock and wait lands on the right statement, whatever else is preloaded."""

import itertools

import pytest
from counting import HERE, by_backend, nonzero, reset, statement, statements, sums

from harness import Cluster

ORDERS = [["pg_stat_statements", "pglockext"], ["pglockext", "pg_stat_statements"], ["pglockext"]]
# The tests know their statements by their text.
SETTINGS = {"autovacuum": False, "pglockext.save_query_text": "full"}
SCHEMA = """
CREATE TABLE t (k int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0);
CREATE TABLE log (k int); CREATE VIEW over_log AS TABLE log;
CREATE FUNCTION write_log() RETURNS trigger LANGUAGE plpgsql
  AS 'BEGIN INSERT INTO log VALUES (1); RETURN NULL; END';
CREATE FUNCTION count_log() RETURNS bigint LANGUAGE plpgsql
  AS 'BEGIN RETURN (SELECT count(*) FROM log); END'"""
numbers = itertools.count()


@pytest.fixture(scope="module", params=ORDERS, ids=",".join)
def cluster(request):
    with Cluster(SETTINGS, preload=request.param) as cluster:
        cluster.create_database("prepared").psql(SCHEMA)
        yield cluster
        assert not cluster.crashes()


@pytest.fixture
def db(cluster):
    name = f"attribution_{next(numbers)}"
    yield cluster.create_database(name, "TEMPLATE prepared", extension=False)
    cluster.close_sessions()


def warmed(session, work):
    """Counts `work` alone, once it has filled the caches that take catalog locks."""
    work()
    work()
    reset(session)
    work()


def waiter_of(session):
    return session.row(f"SELECT * FROM pglockext.stat_statements WHERE {HERE} AND waits > 0")


def run_prepared(worker, name=b"p"):
    result = worker.pgconn.exec_prepared(name, [])
    return result.error_field(ord("C"))


def test_parse_analysis_and_planning(session, connect):
    worker = connect()
    warmed(session, lambda: worker.execute("SELECT v FROM t WHERE k = 1; TABLE over_log"))
    by_key = statement(session, "SELECT v FROM t WHERE k = 1")
    assert (nonzero(by_key), by_key.executions, by_key.peak_relations) == (
        {"via_fastpath": 2},
        1,
        2,
    )
    assert nonzero(statement(session, "TABLE over_log")) == {"via_fastpath": 2}


@pytest.mark.parametrize("how", ["unnamed", "prepared", "execute"])
def test_extended_protocol_and_cached_plans(session, connect, how):
    worker = connect()
    worker.execute("PREPARE e AS SELECT k FROM t WHERE v = 0")
    worker.pgconn.prepare(b"p", b"SELECT k FROM t WHERE v = 0")
    run = {
        "unnamed": lambda: worker.execute("SELECT k FROM t WHERE v = %s", [0]),
        "prepared": lambda: run_prepared(worker),
        "execute": lambda: worker.execute("EXECUTE e"),
    }[how]

    def work():
        worker.execute("ROLLBACK; BEGIN; TABLE log")
        run()

    warmed(session, work)
    counted = statement(session, "%SELECT k FROM t WHERE v =%")
    held = "SELECT count(*) - 1 FROM pg_locks WHERE pid = %s AND locktype = 'relation'"
    assert (counted.acquired, counted.executions) == (session.value(held, [worker.pid]), 1)
    assert nonzero(statement(session, "TABLE log")) == {"via_fastpath": 1}


def test_a_parse_message_keeps_the_locks_of_its_views(session, connect):
    worker = connect()

    def work():
        worker.execute("ROLLBACK; BEGIN")
        worker.pgconn.prepare(b"", b"TABLE over_log")
        worker.execute("SELECT v FROM t WHERE k = 1")

    warmed(session, work)
    parsed = statement(session, "TABLE over_log")
    assert (parsed.acquired, parsed.executions) == (2, 0)
    assert statement(session, "SELECT v FROM t%").acquired == 2


def test_ids_are_those_of_pg_stat_statements(cluster, session, connect):
    worker = connect()
    worker.pgconn.prepare(b"p", b"LOCK t IN SHARE MODE")
    reset(session)
    ids = []
    for text in ("SELECT v FROM t", "ALTER TABLE t ADD w int", "LOCK t IN SHARE MODE"):
        worker.execute(f"BEGIN; {text}")
        reported = "SELECT query_id FROM pg_stat_activity WHERE pid = %s"
        ids.append(session.value(reported, [worker.pid]))
        assert statement(session, text).queryid == ids[-1]
        worker.execute("ROLLBACK")
    if "pg_stat_statements" in cluster.settings["shared_preload_libraries"]:
        session.execute("CREATE EXTENSION pg_stat_statements")
        joined = f"""SELECT queryid FROM pglockext.stat_statements
                     JOIN pg_stat_statements USING (userid, dbid, queryid, toplevel) WHERE {HERE}"""
        assert set(ids) <= set(session.column(joined))

    for _ in range(3):
        worker.execute("BEGIN")
        run_prepared(worker)
        worker.execute("ROLLBACK")
    locking = statement(session, "LOCK t IN SHARE MODE")
    assert (locking.executions, locking.ineligible) == (4, 4)


@pytest.mark.parametrize("how", ["prepared", "execute"])
@pytest.mark.parametrize("times_out", [False, True])
def test_a_cached_plan_that_waits(session, connect, how, times_out):
    worker, holder = connect(), connect()
    worker.pgconn.prepare(b"p", b"SELECT k FROM t")
    worker.execute("PREPARE e AS SELECT k FROM t; EXECUTE e; TABLE log")
    run_prepared(worker)
    worker.execute(f"SET lock_timeout = {int(times_out)}")
    holder.execute("BEGIN; LOCK t")
    reset(session)

    if how == "prepared":
        worker.pgconn.send_query_prepared(b"p", [])
    else:
        worker.pgconn.send_query(b"EXECUTE e")
    if not times_out:
        session.wait_until_blocked(worker)
        holder.execute("COMMIT")
    while worker.pgconn.get_result():
        pass

    waiter = waiter_of(session)
    assert waiter.example_query.endswith("SELECT k FROM t")
    assert (waiter.waits, waiter.timeouts, waiter.executions) == (1, times_out, 1)


def test_a_wait_in_parse_analysis(session, connect):
    worker, holder = connect(), connect()
    worker.execute("TABLE log")
    holder.execute("BEGIN; LOCK t")
    pending = worker.send_blocked("TABLE log; SELECT v FROM t; SELECT 1", session)
    holder.execute("COMMIT")
    pending.result()
    assert waiter_of(session).example_query == "SELECT v FROM t"


def test_a_failure_before_the_id_has_none(session, connect):
    connect().execute("BEGIN; LOCK t")
    connect(lock_timeout=1).error("TABLE log; SELECT v FROM t")
    waiter = waiter_of(session)
    assert (waiter.queryid, waiter.timeouts, waiter.executions) == (None, 1, 1)


def test_a_failure_in_execution_counts(session, connect):
    worker = connect()
    with by_backend(session, worker) as counted:
        worker.error("INSERT INTO t VALUES (1)")
    failed = statement(session, "INSERT INTO t VALUES (1)")
    assert (nonzero(failed), failed.executions) == (nonzero(counted), 1)
    assert failed.via_fastpath >= 2


def test_a_failure_at_commit_is_no_second_execution(session, connect):
    session.execute("CREATE TABLE once (k int UNIQUE INITIALLY DEFERRED)")
    worker = connect()
    with by_backend(session, worker) as counted:
        assert worker.error("INSERT INTO once VALUES (1), (1)").sqlstate == "23505"
    failed = statement(session, "INSERT INTO once%")
    assert (nonzero(failed), failed.executions) == (nonzero(counted), 1)


@pytest.mark.parametrize(
    ("work", "owner"),
    [("UPDATE t SET v = 1", "UPDATE t SET v = 1"), ("BEGIN; UPDATE t SET v = 1; COMMIT", "COMMIT")],
)
def test_locks_at_commit(session, connect, work, owner):
    session.execute(
        """CREATE CONSTRAINT TRIGGER later AFTER UPDATE ON t INITIALLY DEFERRED
           FOR EACH ROW EXECUTE FUNCTION write_log()"""
    )
    holder = connect()
    holder.execute("BEGIN; LOCK log")
    pending = connect().send_blocked(work, session)
    holder.execute("ROLLBACK")
    pending.result()
    waiter = waiter_of(session)
    assert (waiter.example_query, waiter.executions) == (owner, 1)
    assert not statements(session, "INSERT INTO log%")


def test_the_notify_queue_is_locked_by_the_commit(session, connect):
    worker = connect()
    warmed(session, lambda: worker.execute("NOTIFY channel"))
    # Its XID, and the queue.
    assert nonzero(statement(session, "NOTIFY channel")) == {"ineligible": 2}


@pytest.mark.parametrize("track", ["top", "all"])
def test_nested_statements_and_triggers(session, connect, track):
    session.execute("CREATE TRIGGER now AFTER UPDATE ON t EXECUTE FUNCTION write_log()")
    worker = connect(settings={"pglockext.track": track})
    outer = "SELECT pg_advisory_xact_lock(1), count_log() FROM t"
    warmed(session, lambda: [worker.execute(text) for text in (outer, "UPDATE t SET v = 2")])

    inner = {each.example_query: each for each in statements(session, "%log%") if not each.toplevel}
    counts = {text: (nonzero(each), each.executions) for text, each in inner.items()}
    own = 2 if track == "all" else 3
    assert nonzero(statement(session, outer)) == {"via_fastpath": own, "ineligible": 1}
    assert nonzero(statement(session, "UPDATE t SET v = 2")) == {
        "via_fastpath": own,
        "ineligible": 1,
    }
    assert list(counts.values()) == [({"via_fastpath": 1}, 1)] * (2 if track == "all" else 0)


def test_statements_after_a_caught_error_and_a_rollback_stay_nested(session, connect):
    session.execute(
        """CREATE PROCEDURE p() LANGUAGE plpgsql AS $$BEGIN
             BEGIN INSERT INTO t VALUES (1); EXCEPTION WHEN unique_violation THEN NULL; END;
             ROLLBACK; PERFORM FROM log; COMMIT; PERFORM pg_advisory_xact_lock(1);
           END$$"""
    )
    worker = connect(settings={"pglockext.track": "all"})
    warmed(session, lambda: worker.execute("CALL p()"))
    nested = [
        statement(session, text) for text in ("INSERT INTO t%", "SELECT FROM log", "%xact_lock(1)")
    ]
    # The INSERT has the table, its index in two modes, and two XIDs.
    assert [(each.toplevel, each.acquired) for each in nested] == [
        (False, 5),
        (False, 1),
        (False, 1),
    ]
    worker.execute("TABLE over_log")
    assert statement(session, "TABLE over_log").toplevel


@pytest.mark.parametrize("work", ["SELECT count(*) FROM big", "CREATE INDEX ON big (k)"])
def test_parallel_workers_count_on_their_leaders_statement(session, connect, work):
    session.execute(
        "CREATE TABLE big WITH (parallel_workers = 2) AS SELECT generate_series(1, 9999) k"
    )
    leader = connect(parallel_setup_cost=0, parallel_tuple_cost=0, maintenance_work_mem="256MB")
    reset(session)
    leader.execute(work)
    on_table = sums(session, "stat_relations", "relid = 'big'::regclass")
    own = sums(session, "stat_backends", "pid = %s", [leader.pid])
    counted = statement(session, work)
    assert on_table.acquired >= 3
    assert counted.executions == 1
    assert counted.acquired >= own.acquired + 2
    assert not session.rows(
        f"SELECT FROM pglockext.stat_statements WHERE {HERE} AND queryid IS NULL"
    )


def test_the_queries_of_a_rule_count_on_their_statement(session, connect):
    session.execute("CREATE RULE also AS ON UPDATE TO t DO ALSO INSERT INTO log VALUES (1)")
    worker = connect()
    with by_backend(session, worker) as counted:
        worker.execute("UPDATE t SET v = 3")
    assert nonzero(statement(session, "UPDATE t SET v = 3")) == nonzero(counted)


def test_tracking_can_be_turned_off(session, connect):
    connect(settings={"pglockext.track": "none"}).execute("SELECT v + 1 FROM t")
    assert not statements(session, "SELECT v + 1%")
    quiet = connect(settings={"pglockext.track_query_text": False})
    reset(session)
    quiet.execute("BEGIN; SELECT v + 2, 'secret' FROM t")
    taken = session.row(
        "SELECT * FROM pglockext.locks WHERE pid = %s AND relid = 't'::regclass", [quiet.pid]
    )
    text = f"SELECT example_query FROM pglockext.stat_statements WHERE {HERE} AND queryid = %s"
    assert (taken.lock_query, session.value(text, [taken.lock_queryid])) == (None, None)


def test_credentials_are_not_kept(session, connect):
    worker = connect()
    worker.execute(
        "BEGIN; CREATE ROLE r PASSWORD 'hunter2'; DO $$BEGIN ALTER ROLE r PASSWORD 'hunter2'; END$$"
    )
    taken = session.column("SELECT lock_query FROM pglockext.locks WHERE pid = %s", [worker.pid])
    worker.error("TABLE t, nothing; ALTER ROLE r PASSWORD 'hunter2'")
    worker.execute("ROLLBACK")
    worker.error("SELECT FROM t, nothing; ALTER ROLE r PASSWORD 'hunter2'")
    assert "CREATE ROLE" in taken
    assert "hunter2" not in str(taken)
    assert statements(session, "CREATE ROLE")
    assert not [
        each for each in statements(session, "%hunter2%") if "LIKE" not in each.example_query
    ]


def test_a_statement_without_a_length_brings_no_credential_along(session, connect):
    worker = connect(settings={"pglockext.track": "all"})
    worker.execute("BEGIN; EXPLAIN SELECT v FROM t; CREATE ROLE r PASSWORD 'hunter2'; ROLLBACK")
    kept = session.column("SELECT example_query FROM pglockext.stat_statements")
    assert "EXPLAIN SELECT v FROM t" in kept
    assert "hunter2" not in str(kept)


def test_the_clean_up_at_exit_is_no_part_of_the_last_statement(session, connect):
    worker = connect()
    worker.execute("CREATE TEMP TABLE scratch (k int PRIMARY KEY)")
    with by_backend(session, worker) as counted:
        worker.execute("SELECT 1 + 1 + 1")
    worker.close()
    session.wait_until_gone(worker)
    assert statement(session, "SELECT 1 + 1 + 1").acquired == counted.acquired
