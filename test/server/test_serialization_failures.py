"""`serialization_failures` and its advice. The tests know who the other party is, since they play it."""

import re

import psycopg
import pytest
from advising import findings, reset
from conflicts import (
    REPEATABLE,
    SERIALIZABLE,
    TABLE,
    overtaken,
    read,
    run,
    skew,
    true_skew,
    update,
)
from on_disk import files, wait_until_saved
from pooler import pipelined

UPDATE = "UPDATE t SET v = v + $1 WHERE id = $2"


@pytest.fixture(autouse=True)
def table(session):
    session.execute(TABLE)
    reset(session)


@pytest.fixture
def pair(connect):
    return connect(application_name="winner"), connect(application_name="loser")


def failures(session):
    return session.rows("SELECT * FROM pglockext.serialization_failures")


def xmin(session, row):
    return session.value("SELECT xmin FROM t WHERE id = %s", [row])


def test_a_concurrent_update_names_the_rows_writer_whatever_met_the_row(session, pair):
    winner, loser = pair
    session.execute("CREATE TABLE child (id int REFERENCES t)")
    statements = [
        update(1),
        "DELETE FROM t WHERE id = 1",
        "SELECT FROM t WHERE id < 9 ORDER BY v DESC FOR UPDATE",
        "INSERT INTO t VALUES (1) ON CONFLICT (id) DO UPDATE SET v = 1",
        "INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING",
        "WITH w AS (UPDATE t SET v = n FROM generate_series(1, 9999) n WHERE id = n) SELECT",
    ]
    for count, statement in enumerate(statements, 1):
        assert overtaken(winner, loser, statement)
        latest, *earlier = failures(session)
        assert len(earlier) == count - 1 and all(
            it.failure_id < latest.failure_id for it in earlier
        )
        expected = {"reason": "concurrent_update", "relation_name": "public.t", "query": statement}
        expected |= {"pid": loser.pid, "application_name": "loser", "granularity": "tuple"}
        expected |= {"other_pid": winner.pid, "other_xid": xmin(session, 1)}
        expected |= {"other_application_name": "winner", "other_query": UPDATE}
        assert latest == latest | expected
    assert overtaken(winner, loser, "INSERT INTO child VALUES (2)", "DELETE FROM t WHERE id = 2")
    assert failures(session)[0].other_query == "DELETE FROM t WHERE id = $1"


def test_a_writer_that_was_waited_for_shared_the_row_and_has_gone(session, pair, connect):
    winner, loser = pair
    connect().execute("BEGIN; SELECT FROM t WHERE id = 1 FOR KEY SHARE")
    winner.execute(f"BEGIN; SAVEPOINT s; {update(1)}")
    pending = loser.send_blocked(f"{REPEATABLE}; {update(1)}", session)
    winner.execute("COMMIT")
    assert pending.error().sqlstate == "40001"
    loser.execute(f"ROLLBACK; {REPEATABLE}; SELECT")
    first = xmin(session, 1)
    winner.execute(update(2))
    winner.close()
    session.wait_until_gone(winner)
    connect(application_name="next").execute(update(3))
    assert run((loser, update(2)))
    shown = [(it.other_pid, it.other_application_name, it.other_xid) for it in failures(session)]
    assert shown == [(winner.pid, "winner", xid) for xid in (xmin(session, 2), first)]


@pytest.mark.parametrize("at_commit", [True, False], ids=["at commit", "under a partition lock"])
def test_write_skew(session, pair, at_commit):
    winner, loser = pair
    loser.error("SELECT 1 / 0")
    error = true_skew(winner, loser, at_commit)
    assert ("during commit" if at_commit else "during write") in error.diag.message_detail
    [row] = failures(session)
    expected = {"reason": "rw_conflict", "pid": loser.pid, "relation_name": "public.t"}
    expected |= {"query": "COMMIT" if at_commit else update(2)}
    expected |= {"granularity": "tuple", "cause": "same_row", "other_query": UPDATE}
    expected |= {"other_pid": winner.pid, "other_xid": xmin(session, 1)}
    assert row == row | expected | {"other_application_name": "winner"}


def test_a_read_that_fails_names_the_pivot(session, pair, connect):
    pivot, reader = pair
    error = run(
        (pivot, f"{SERIALIZABLE}; {read('id = 1')}"),
        (connect(), f"{SERIALIZABLE}; {update(1)}; COMMIT"),
        (reader, f"{SERIALIZABLE}; {read('id = 1')}"),
        (pivot, f"{update(2)}; COMMIT"),
        (reader, read("id = 2")),
    )
    assert "during read" in error.diag.message_detail
    [row] = failures(session)
    assert (row.other_pid, row.other_xid) == (pivot.pid, xmin(session, 2))


def test_a_parallel_workers_failure_counts_once_for_its_leader(session, pair):
    winner, loser = pair
    forced = (
        "debug_parallel_query" if session.info.server_version >= 160000 else "force_parallel_mode"
    )
    error = run(
        (loser, f"{SERIALIZABLE}; {read('id = 1')}; {update(2)}"),
        (winner, f"{SERIALIZABLE}; {read('id = 2')}; {update(1)}; COMMIT"),
        (loser, f"SET {forced} = on; {read('id = 3')}"),
    )
    assert "parallel worker" in error.diag.context
    assert [(it.pid, it.other_pid) for it in failures(session)] == [(loser.pid, winner.pid)]


def test_a_conflict_with_recovery_is_recorded_on_the_standby(new_cluster):
    primary = new_cluster({"max_standby_streaming_delay": 0})
    primary.psql("CREATE TABLE t ()")
    standby = primary.standby()
    reader, observer = standby.connect(), standby.connect()
    pending = reader.send("SELECT (SELECT count(*) FROM t), pg_sleep(600)")
    observer.wait_for("SELECT true FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
    primary.psql("TRUNCATE t")
    assert pending.error().sqlstate == "40001"
    reader.execute("SELECT")
    assert [(it.reason, it.pid) for it in failures(observer)] == [("recovery_conflict", reader.pid)]


def test_a_caught_failure_counts_and_a_raised_one_does_not(session, pair):
    winner, loser = pair
    caught = f"DO $$BEGIN {update(1)}; EXCEPTION WHEN serialization_failure THEN END$$"
    assert overtaken(winner, loser, caught) is None
    assert run((loser, "DO $$BEGIN RAISE serialization_failure; END$$"))
    assert [(it.query, it.other_pid) for it in failures(session)] == [(caught, winner.pid)]


@pytest.mark.parametrize(
    ("cause", "granularity", "reads"),
    [
        ("promotion", "page", [read("id IN (1, 2, 3)"), read("id IN (4, 5, 6)")]),
        ("sequential_scan", "relation", [read("id + 0 = 1"), read("id + 0 = 4")]),
        ("index_only_scan", "page", [read("id = 1", "id"), read("id = 4", "id")]),
    ],
)
def test_a_false_conflict_ends_with_its_remedy(server, session, pair, cause, granularity, reads):
    """The two never touch the same row."""
    session.execute("CREATE INDEX ON t ((id + 0))")
    for each in pair:
        each.execute("SET enable_bitmapscan = off")
    if cause == "sequential_scan":
        session.execute("DELETE FROM t WHERE id > 9")
        session.execute("VACUUM FULL ANALYZE t")

    def collide():
        session.execute("VACUUM t")
        return skew(*pair, reads, [update(1), update(4)])

    assert collide() and collide()
    assert [(it.cause, it.granularity) for it in failures(session)] == [(cause, granularity)] * 2
    [finding] = findings(session)
    assert (finding.finding, finding.subject) == ("false_serialization_conflicts", "public.t")
    for each in pair:
        for statement in finding.remedy_sql.splitlines():
            each.execute(statement)
    if cause == "promotion":
        for each in pair:
            each.wait_for("SELECT current_setting('max_pred_locks_per_page') <> '2'")
    assert collide() is None


def test_true_conflicts_are_not_called_false(session, pair):
    phantoms = [read("id = -1")] * 2, [f"INSERT INTO t VALUES (-{n})" for n in (2, 3)]
    assert true_skew(*pair) and overtaken(*pair) and skew(*pair, *phantoms)
    assert [it.cause for it in failures(session)] == ["index_range", "same_row", "same_row"]
    [finding] = findings(session)
    assert (finding.finding, finding.remedy_sql) == ("serialization_conflicts", None)
    assert finding.evidence.startswith("2 transactions")


def test_each_statement_is_for_those_who_may_see_it(server, session, connect):
    for role in ("alice", "bob"):
        session.execute(f"CREATE ROLE {role} LOGIN; GRANT ALL ON t TO {role}")
    alice, bob = connect("alice"), connect("bob")
    assert overtaken(alice, bob) and overtaken(alice, bob)
    whole = failures(session)[0]
    assert (whole.usename, whole.other_usename) == ("bob", "alice")
    assert whole.queryid == whole.other_queryid is not None
    hidden = "<insufficient privilege>"
    assert failures(alice)[0] == whole | {"query": hidden, "queryid": None}
    assert failures(bob)[0] == whole | {"other_query": hidden, "other_queryid": None}
    assert UPDATE in findings(alice)[0].evidence and UPDATE not in findings(bob)[0].evidence
    assert failures(server.connect("bob"))[0].relation_name is None


def test_under_load_every_error_arrives_and_is_recorded(db, session):
    """The server raises many of these while it holds predicate locks that others want."""
    session.execute(
        f"""CREATE PROCEDURE work(a int, b int) LANGUAGE plpgsql AS $$BEGIN
                PERFORM FROM t WHERE id = a; PERFORM pg_sleep(0.001); {update("b")}; END$$"""
    )
    sessions = [db.connect(settings={"pglockext.explain_errors": True}) for _ in range(6)]
    errors = []
    for turn in range(40):
        calls = [f"CALL work({(n + turn) % 4 + 1}, {n % 4 + 1})" for n in range(6)]
        sent = [
            it.send(f"{SERIALIZABLE}; {call}; COMMIT")
            for it, call in zip(sessions, calls, strict=True)
        ]
        for each, pending in zip(sessions, sent, strict=True):
            try:
                pending.result()
            except psycopg.errors.SerializationFailure as error:
                named = re.search(r"process (\d+)", error.diag.message_detail or "")
                errors.append((each.pid, int(named[1]) if named else 0))
                each.execute("ROLLBACK")
    rows = failures(session)
    assert sorted((it.pid, it.other_pid or 0) for it in rows) == sorted(errors)
    assert {it.reason for it in rows} == {"concurrent_update", "rw_conflict"}
    assert all(pid != other for pid, other in errors)
    assert sum(other != 0 for _, other in errors) > len(errors) / 2


def test_failures_outlive_a_crash_and_a_restart_without_their_constants(server, db, session, pair):
    assert overtaken(*pair, f"{update(1)} /* hunter2 */") and true_skew(*pair, at_commit=False)
    expected = [it | {"query": UPDATE} for it in failures(session)]
    wait_until_saved(session)
    assert not any(b"hunter2" in file.read_bytes() for file in files(server))
    for interrupt in (server.crash, server.restart):
        interrupt()
        session = db.connect()
        assert failures(session) == expected
        assert overtaken(db.connect(), db.connect())
        latest = failures(session)[0]
        assert latest.failure_id > expected[0]["failure_id"]
        expected.insert(0, latest | {"query": UPDATE})


def test_behind_a_pooler_the_other_keeps_the_name_that_it_had(session, pooler):
    loser = pooler.connect("loser")
    pipelined(loser, REPEATABLE, "SELECT 1")
    [(pid,)] = pipelined(pooler.connect("winner"), update(1), "SELECT pg_backend_pid()")
    assert pooler.psql(f"{update(2)}; SELECT pg_backend_pid()", "-At") == f"{pid}\n"
    with pytest.raises(psycopg.errors.SerializationFailure):
        pipelined(loser, "SELECT 1", update(1), "COMMIT")
    shown = "SELECT application_name, query, other_pid, other_application_name, other_query"
    shown += " FROM pglockext.serialization_failures"
    assert pooler.psql(shown, "-At") == f"loser|{update(1)}|{pid}|winner|{UPDATE}\n"
