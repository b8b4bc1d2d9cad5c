"""Each cause of waiting is one finding, which names its root, and whose remedy ends the waiting."""

import re

import pytest
from advising import await_finding, findings, only, reset
from counting import statement
from scene import ALTER, READ, Scene, has

from harness import wait_until
from harness.crowds import crowd


@pytest.fixture
def scene(scene):
    reset(scene.observer)
    return scene


def until_waited(scene, session, millis=700):
    query = "SELECT wait_time > %s FROM pglockext.wait_chains WHERE pid = %s"
    scene.observer.wait_for(query, [millis, session.pid])


def test_an_idle_session_among_hot_rows_is_one_finding_about_what_it_held(db, session, connect):
    db.pgbench("--initialize")
    reset(session)
    idler, update = connect(application_name="idler"), "UPDATE pgbench_branches SET bbalance = 0"
    with crowd(db, "", "--builtin=tpcb-like", "--no-vacuum", clients=16):
        session.wait_for(
            "SELECT max(time_lost) > 30000 FROM pglockext.advice WHERE finding = 'hot_rows'"
        )
        idler.execute(f"BEGIN; {update}")
        session.wait_for("SELECT min(wait_time) > 1500 FROM pglockext.wait_chains")
        idler.execute("COMMIT")
        session.wait_for("SELECT coalesce(max(wait_time), 0) < 1500 FROM pglockext.wait_chains")

    rows = [row for row in findings(session) if "idler" in row.evidence]
    assert [(row.finding, row.subject) for row in rows] == [
        ("idle_in_transaction", "public.pgbench_branches")
    ]
    hot = [row for row in findings(session, "hot_rows")]
    assert hot[0].subject == "public.pgbench_branches"
    waited = session.value("SELECT sum(total_wait_time) FROM pglockext.stat_locks")
    assert rows[0].time_lost > 16 * 1400
    assert sum(row.time_lost for row in findings(session)) < 1.2 * waited

    culprit = statement(session, "UPDATE pgbench_branches SET bbalance = $1")
    tellers = statement(session, "UPDATE pgbench_tellers%")
    assert culprit.root_blocking_time > max(16 * 1400, tellers.root_blocking_time)
    assert tellers.blocking_time > tellers.root_blocking_time


def test_a_migration_behind_a_report_is_named_with_it_in_advice_and_incidents(scene):
    report = scene.active(f"BEGIN; {READ}", application_name="report")
    ddl = scene.waiter(ALTER, application_name="migrate")
    reader = scene.waiter("TABLE acct")
    until_waited(scene, reader)
    scene.observer.execute("SELECT pg_terminate_backend(%s)", [report.pid])
    ddl.pending.result(), reader.pending.result()

    row = scene.observer.row("TABLE pglockext.advice")
    assert row.finding == "ddl_queue" and "(application report)" in row.evidence
    assert READ in row.evidence and ALTER in row.evidence
    incident = scene.observer.row("TABLE pglockext.incidents")
    has(incident, root_lock_query=READ, queued_query=ALTER, queued_application_name="migrate")
    assert row.incident_id == incident.incident_id and row.last_seen > incident.started_at


def test_time_queued_is_told_from_time_held(scene):
    scene.observer.execute(
        """CREATE FUNCTION gate(int) RETURNS int IMMUTABLE LANGUAGE plpgsql
             AS 'BEGIN WHILE pg_sequence_last_value(''public.closed'') = 1 LOOP
                   PERFORM pg_sleep(0.01); END LOOP; RETURN $1; END';
           CREATE SEQUENCE closed; CREATE INDEX ON acct (gate(id)); SELECT nextval('closed')"""
    )
    report = scene.idle(f"BEGIN; {READ}")
    vacuum, reader = scene.waiter("VACUUM FULL acct"), scene.waiter(READ)
    until_waited(scene, reader)
    report.execute("COMMIT")
    queued = scene.chain(reader).wait_time
    until_waited(scene, reader, queued + 1500)
    scene.observer.execute("SELECT nextval('closed')")
    vacuum.pending.result(), reader.pending.result()

    queue, hold = only(scene.observer, "ddl_queue"), only(scene.observer, "long_exclusive_lock")
    assert hold.evidence.endswith("VACUUM FULL acct") and "A plain VACUUM" in hold.remedy
    both = "SELECT sum(wait_time) FROM pglockext.wait_history"
    assert hold.time_lost > 1300 and queue.time_lost < scene.observer.value(both) - 1300


@pytest.mark.parametrize(
    ("table", "harsh", "words", "gentle"),
    [
        (
            "sums",
            "REFRESH MATERIALIZED VIEW sums",
            "CONCURRENTLY.*unique index",
            "CREATE UNIQUE INDEX ON sums (id); COMMIT; BEGIN; REFRESH MATERIALIZED VIEW CONCURRENTLY sums",
        ),
        (
            "ev",
            "CREATE TABLE ev1 PARTITION OF ev FOR VALUES IN (1)",
            "LIKE parent.*ATTACH",
            "CREATE TABLE ev1 (LIKE ev INCLUDING ALL); ALTER TABLE ev ATTACH PARTITION ev1 FOR VALUES IN (1)",
        ),
    ],
    ids=["refresh", "partition"],
)
def test_the_gentler_form_lets_readers_pass(scene, table, harsh, words, gentle):
    scene.observer.execute(
        "CREATE MATERIALIZED VIEW sums AS TABLE acct; CREATE TABLE ev (d int) PARTITION BY LIST (d)"
    )
    holder = scene.active(f"BEGIN; {harsh}")
    readers = [scene.waiter(f"TABLE {table}") for _ in range(2)]
    row = await_finding(scene.observer, "long_exclusive_lock")
    assert (row.severity, row.subject) == ("critical", f"public.{table}")
    assert re.search(words, row.remedy) and len(findings(scene.observer)) == 1
    scene.cure(canceled=[holder], freed=readers)

    scene.idle(f"BEGIN; {gentle}")
    scene.connect(lock_timeout="10s").execute(f"TABLE {table}")


def test_ddl_that_keeps_timing_out_is_a_finding_until_it_gets_through(scene):
    holder = scene.idle(f"BEGIN; {READ}", application_name="forgetful")
    migration = scene.connect(lock_timeout="200ms")
    for _ in range(3):
        assert findings(scene.observer, "ddl_timeouts") == []
        assert migration.error(ALTER).sqlstate == "55P03"
    row = only(scene.observer, "ddl_timeouts")
    assert "3 attempts" in row.evidence and "forgetful" in row.evidence and ALTER in row.evidence
    migration.execute(row.remedy_sql)
    pending = migration.send(ALTER)
    scene.observer.wait_for("SELECT max_wait_time > 250 FROM pglockext.summary")
    scene.idle(READ)
    holder.execute("COMMIT")
    pending.result()
    assert findings(scene.observer, "ddl_timeouts") == []


def test_the_advice_on_autovacuum_gets_past_it_and_stops_no_reader(new_cluster):
    cluster = new_cluster({"autovacuum_naptime": "1s"})
    slowly = "autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1"
    scene = Scene(
        cluster,
        f"""CREATE TABLE acct (id int) WITH ({slowly}, fillfactor = 10);
            INSERT INTO acct SELECT generate_series(1, 50000)""",
    )
    observer, migration = scene.observer, cluster.connect(lock_timeout="200ms")
    vacuuming = "SELECT true FROM pg_stat_progress_vacuum WHERE relid = 'acct'::regclass"
    observer.wait_for(vacuuming)
    for _ in range(3):
        assert migration.error(ALTER).sqlstate == "55P03"
    row = only(observer, "ddl_timeouts")
    assert "behind autovacuum" in row.evidence

    pending = migration.send(row.remedy_sql.replace("-- Your DDL goes here.", f"{ALTER};"))
    observer.wait_until_blocked(migration)
    cluster.connect(lock_timeout="500ms").execute("SELECT FROM acct LIMIT 1")
    pending.result()
    assert findings(observer) == []

    observer.wait_for(vacuuming)
    ddl = scene.waiter("ALTER TABLE acct ADD y int", deadlock_timeout="2s")
    reader = scene.waiter("SELECT FROM acct LIMIT 1")
    ddl.pending.result(), reader.pending.result()
    queue = only(observer, "ddl_queue")
    assert "for autovacuum" in queue.evidence and queue.remedy_sql == row.remedy_sql


def test_an_advisory_key_that_is_taken_in_turn(db, session):
    def run(key):
        reset(session)
        script = f"BEGIN; SELECT pg_advisory_xact_lock({key}), pg_sleep(0.005); COMMIT;"
        db.pgbench("--client=8", "--transactions=40", script=script)
        return findings(session)

    [row] = run(42)
    assert (row.finding, row.subject) == ("advisory_lock", "advisory key 42")
    assert "a key for each" in row.remedy and run(":client_id") == []


def test_a_stranded_advisory_key(scene):
    holder = scene.idle("SELECT pg_advisory_lock(42)", "SELECT 1")
    waiter = scene.waiter("SELECT pg_advisory_xact_lock(42)")
    row = await_finding(scene.observer, "advisory_lock")
    assert (row.severity, row.subject) == ("critical", "advisory key 42")
    assert "pg_advisory_xact_lock" in row.remedy and row.evidence.endswith("pg_advisory_lock(42)")
    scene.cure(terminated=[holder], freed=[waiter])
    scene.idle("SELECT pg_advisory_xact_lock(42)")
    assert waiter.value("SELECT pg_try_advisory_xact_lock(42)")


def test_of_many_tenants_the_one_that_waited_is_quoted(db, session):
    update = "UPDATE t{}.counter SET n = n + 1"
    for tenant in range(5):
        session.execute(
            f"CREATE SCHEMA t{tenant} CREATE TABLE counter (n int); INSERT INTO t{tenant}.counter VALUES (0)"
        )
        session.execute(update.format(tenant))
    reset(session)
    script = f"BEGIN; {update.format(3)};\n\\sleep 1 ms\nCOMMIT;"
    db.pgbench("--client=4", "--transactions=60", script=script)
    assert only(session, "hot_rows").evidence.endswith("UPDATE t3.counter SET n = n + $1")
    waited = "SELECT example_query FROM pglockext.stat_statements WHERE waits > 0"
    assert session.column(waited) == ["UPDATE t3.counter SET n = n + $1"]


def test_a_finding_goes_when_its_evidence_is_older_than_the_window(new_cluster):
    scene = Scene(new_cluster({"pglockext.advice_window": "2s"}))
    holder = scene.idle("BEGIN; LOCK acct")
    reader = scene.waiter(READ)
    until_waited(scene, reader, 2500)
    assert only(scene.observer, "idle_in_transaction").severity == "critical"
    holder.execute("COMMIT")
    wait_until(lambda: not findings(scene.observer), "the finding to go")
