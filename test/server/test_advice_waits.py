"""Advice about waiting and failing: each rule fires, and its remedy ends the evidence."""

import re

import psycopg
import pytest
from advising import await_finding, counted, findings, only, reset


@pytest.fixture(autouse=True)
def accounts(session):
    session.execute(
        """CREATE TABLE acct (id int PRIMARY KEY, bal int DEFAULT 0) WITH (fillfactor = 50);
           INSERT INTO acct SELECT generate_series(1, 1000)"""
    )
    reset(session)


def update(row):
    return f"UPDATE acct SET bal = bal + 1 WHERE id = {row}"


def test_a_ddl_queue_is_critical_while_it_lasts_and_low_priority_ends_it(session, connect):
    holder, migration, reader = connect(), connect(), connect()
    holder.execute("BEGIN; LOCK acct IN ACCESS SHARE MODE")
    ddl = migration.send_blocked("ALTER TABLE acct ADD x int", session)
    session.wait_for("SELECT max_wait_time > 500 FROM pglockext.summary")
    assert findings(session, "ddl_queue") == [], "nobody is behind it yet"
    read = reader.send_blocked("TABLE acct", session)
    row = only(session, "ddl_queue")
    assert (row.severity, row.subject) == ("critical", "public.acct")
    assert row.evidence.endswith("ALTER TABLE acct ADD x int")

    session.wait_for(
        "SELECT wait_time > 300 FROM pglockext.wait_chains WHERE pid = %s", [reader.pid]
    )
    holder.execute("COMMIT")
    ddl.result(), read.result()
    assert await_finding(session, "ddl_queue").severity == "warning"

    reset(session)
    migration.execute(row.remedy_sql)
    holder.execute("BEGIN; LOCK acct IN ACCESS SHARE MODE")
    ddl = migration.send("ALTER TABLE acct ADD y int")
    while not session.value("SELECT max_wait_time > 700 FROM pglockext.summary"):
        reader.execute("SELECT FROM acct LIMIT 1")
    assert findings(session, "ddl_queue") == []
    holder.execute("COMMIT")
    ddl.result()
    assert findings(session, "ddl_queue") == []


def test_an_idle_blocker_is_named_and_the_timeout_ends_it(session, connect):
    role = 'shop "app"'
    session.execute('CREATE ROLE "shop ""app""" LOGIN; GRANT ALL ON acct TO PUBLIC')
    holder, waiter = connect(role, application_name="cart"), connect()
    for statement in ["BEGIN", update(1), "SELECT 42"]:
        holder.execute(statement)
    blocked = waiter.send(update(1))
    row = await_finding(session, "idle_in_transaction")
    assert (row.severity, row.subject) == ("critical", "public.acct")
    assert f"role {role} (application cart)" in row.evidence and row.evidence.endswith(update(1))
    holder.execute("COMMIT")
    blocked.result()
    assert await_finding(session, "idle_in_transaction").severity == "warning"

    reset(session)
    assert row.remedy_sql.endswith("'10s';")
    session.execute(row.remedy_sql.replace("10s", "50ms"))
    holder = connect(role)
    holder.execute(f"BEGIN; {update(1)}")
    session.wait_until_gone(holder)
    waiter.execute(update(1))
    assert findings(session) == []

    assert "pglockext.blocking_timeout" in row.remedy
    holder = connect(**{"pglockext.blocking_timeout": "50ms"})
    holder.execute(f"BEGIN; {update(1)}")
    waiter.execute(update(1))
    session.wait_until_gone(holder)


def test_a_busy_blocker_is_not_called_idle(session, connect):
    connect().send(f"BEGIN; {update(1)}; SELECT pg_sleep(600)")
    session.wait_for("SELECT true FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
    connect().send(update(1))
    session.wait_for("SELECT max_wait_time > 600 FROM pglockext.summary")
    assert findings(session) == []


def run_in_rounds(session, clients, row_of, rounds):
    """In each round all clients update while the first one's transaction is open."""
    for _ in range(rounds):
        clients[0].execute(f"BEGIN; {update(row_of(0))}")
        pending = [client.send(update(row_of(n))) for n, client in enumerate(clients) if n > 0]
        session.wait_until_blocked(
            *(c for n, c in enumerate(clients) if n and row_of(n) == row_of(0))
        )
        clients[0].execute("COMMIT")
        for each in pending:
            each.result()


def test_hot_rows_go_away_when_the_counter_is_spread(session, connect):
    clients = [connect() for _ in range(3)]
    run_in_rounds(session, clients, lambda _: 1, 50)
    row = only(session, "hot_rows")
    assert row.subject == "public.acct" and row.evidence.endswith("bal + $1 WHERE id = $2")
    assert row.remedy_sql is None, "three clients are no crowd"

    reset(session)
    run_in_rounds(session, clients, lambda client: client + 1, 50)
    assert counted(session, "waits") == 0 and findings(session, "hot_rows") == []


def test_a_pile_on_one_row_is_seen_at_once(session, connect):
    connect().send(f"BEGIN; {update(1)}; SELECT pg_sleep(600)")
    session.wait_for("SELECT true FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
    for _ in range(3):
        connect().send_blocked(update(1), session)
    assert (
        "3 sessions are waiting for row (0,1) of public.acct" in only(session, "hot_rows").evidence
    )


def test_a_crowd_gets_early_release_and_is_told_its_price(db, session):
    def crowd(setup=""):
        reset(session)
        # A busy machine must not look like a slow holder, which dissolves the queue.
        settings = {"pglockext.row_queue_patience": "1s", "deadlock_timeout": "1min"}
        settings |= re.findall(r"SET (\S+) = (\w+);", setup)
        script = f"BEGIN; {update(1)};\n\\sleep 1 ms\nCOMMIT;"
        db.pgbench("--client=32", "--transactions=15", script=script, settings=settings)
        return findings(session, "hot_rows")

    [row] = crowd()
    assert "read data a moment before it is durable" in row.remedy.split(". ")[0]
    assert all(row.remedy_sql is None for row in crowd(row.remedy_sql))


def transfer(session, connect, first_rows, second_rows):
    """Interleaves two transactions, and tells whether they deadlocked."""
    one, other = connect(deadlock_timeout="10ms"), connect(deadlock_timeout="10ms")
    one.execute(f"BEGIN; {update(first_rows[0])}")
    theirs = other.send_blocked(f"{update(second_rows[0])}; {update(second_rows[1])}", session)
    ours = one.send(f"{update(first_rows[1])}; COMMIT")
    try:
        ours.result(), theirs.result()
    except psycopg.errors.DeadlockDetected:
        return True
    return False


def test_deadlocks_must_repeat_and_one_order_ends_them(session, connect):
    assert transfer(session, connect, (1, 2), (2, 1))
    assert findings(session, "repeated_deadlocks") == []
    assert transfer(session, connect, (3, 4), (4, 3))
    row = await_finding(session, "repeated_deadlocks")
    assert row.subject == "public.acct" and "in one order" in row.remedy
    assert f"first: {update(3)}" in row.evidence and f"first: {update(4)}" in row.evidence

    reset(session)
    assert not any(transfer(session, connect, rows, rows) for rows in [(1, 2), (3, 4)])
    assert findings(session, "repeated_deadlocks") == []


def test_vacuums_that_queue_for_the_frozen_xid(db, session, connect, major):
    tables = [f"t{number}" for number in range(11)]
    session.execute(";".join(f"CREATE TABLE {table} ()" for table in tables))
    vacuums, gate = [connect() for _ in tables], connect()
    # The first vacuum stops at pg_database while it has the frozen XID's lock.
    gate.execute("BEGIN; LOCK pg_database IN SHARE MODE")
    pending = [each.send(f"VACUUM {table}") for each, table in zip(vacuums, tables, strict=True)]
    session.wait_until_blocked(*vacuums)
    gate.execute("COMMIT")
    for each in pending:
        each.result()

    row = only(session, "frozenid_contention")
    assert row.subject == f"database {db.name}" and "Statement: VACUUM t" in row.evidence
    assert ("SKIP_DATABASE_STATS" in row.remedy) == (major >= 16)

    reset(session)
    for statement in (
        [f"VACUUM (SKIP_DATABASE_STATS) {table}" for table in tables]
        if major >= 16
        else [f"VACUUM {', '.join(tables)}"]
    ):
        session.execute(statement)
    taken = """SELECT coalesce(sum(acquired), 0) FROM pglockext.stat_locks
               WHERE locktype = 'frozenid' AND datname = current_database()"""
    assert session.value(taken) < len(tables) / 2, "autovacuum may add one or two"
    assert findings(session, "frozenid_contention") == []


def read_serializably(connect, ranges, **settings):
    settings = {"enable_seqscan": False, "enable_bitmapscan": False} | settings
    readers = [connect(default_transaction_isolation="serializable", **settings) for _ in ranges]
    for reader, (low, high) in zip(readers, ranges, strict=True):
        reader.execute(f"BEGIN; SELECT sum(bal) FROM acct WHERE id BETWEEN {low} AND {high}")
    return readers


def both_commit(readers):
    readers[0].execute(update(1))
    readers[1].execute(update(4))
    readers[0].execute("COMMIT")
    try:
        readers[1].execute("COMMIT")
    except psycopg.errors.SerializationFailure:
        return False
    return True


def test_promotion_to_pages_and_the_limit_that_ends_the_false_conflict(db, session, connect):
    readers = read_serializably(connect, [(1, 3), (4, 6)])
    row = only(session, "predicate_lock_promotion")
    assert row.subject == "public.acct" and "max_pred_locks_per_page" in row.remedy
    assert not both_commit(readers)

    db.psql(row.remedy_sql)
    session.wait_for("SELECT current_setting('max_pred_locks_per_page') <> '2'")
    readers = read_serializably(connect, [(1, 3), (4, 6)])
    assert findings(session, "predicate_lock_promotion") == []
    assert both_commit(readers)


def test_the_page_locks_of_an_index_only_scan_are_no_promotion(session, connect):
    session.execute("VACUUM acct")
    settings = {"default_transaction_isolation": "serializable", "enable_seqscan": False}
    for row in [1, 4]:
        connect(**settings).execute(f"BEGIN; SELECT id FROM acct WHERE id = {row}")
    on_table = "SELECT page_locks, promoted FROM pglockext.predicate_locks WHERE relkind = 'r'"
    assert session.rows(on_table) == [{"page_locks": 1, "promoted": False}] * 2
    assert findings(session) == []


def test_promotion_to_the_table_is_told_from_a_sequential_scan(session, connect):
    session.execute("INSERT INTO acct SELECT generate_series(1001, 6000)")
    scans = read_serializably(connect, [(1, 6000)] * 2, enable_seqscan=True, enable_indexscan=False)
    assert findings(session, "predicate_lock_promotion") == []
    for reader in scans:
        reader.execute("ROLLBACK")
    read_serializably(connect, [(1, 6000)] * 2)
    assert "max_pred_locks_per_transaction" in only(session, "predicate_lock_promotion").remedy_sql


def test_a_nearly_full_lock_table_and_the_size_that_relieves_it(new_cluster):
    cluster = new_cluster({"max_connections": 10, "max_worker_processes": 4, "autovacuum": False})
    session = cluster.connect()
    locks = session.value("SELECT nominal_capacity * 9 / 10 FROM pglockext.lock_table")
    hoard = f"SELECT count(pg_advisory_lock(k)) FROM generate_series(1, {locks}) k"
    session.execute("CREATE ROLE watcher LOGIN IN ROLE pg_monitor")
    hoarder, watcher = cluster.connect(), cluster.connect("watcher")
    hoarder.execute(hoard)
    row = only(session, "lock_table_nearly_full")
    assert (row.severity, row.subject) == ("warning", hoard)
    assert f"pid {hoarder.pid}" in row.evidence and "advisory" in row.remedy

    overflow = hoarder.error(
        "SELECT count(pg_advisory_lock(-k)) FROM generate_series(1, 10000000) k"
    )
    assert overflow.sqlstate == "53200"
    for reader in [session, watcher]:
        assert reader.column("SELECT severity FROM pglockext.advice") == ["critical"]
        assert "lock_table_nearly_full" in reader.value("SELECT pglockext.report('html')")

    hoarder.execute("SELECT pg_advisory_unlock_all()")
    session.execute(row.remedy_sql)
    cluster.restart()
    cluster.connect().execute(hoard)
    assert findings(cluster.connect()) == []


def test_an_overflow_of_the_lock_table_leaves_a_trace_and_a_size(new_cluster):
    cluster = new_cluster({"max_connections": 10, "max_worker_processes": 4, "autovacuum": False})
    session, greedy = cluster.connect(), cluster.connect()
    greedy.execute("CREATE SEQUENCE taken")
    hoard = "SELECT count(pg_advisory_xact_lock(nextval('taken'))) FROM generate_series(1, {})"
    assert greedy.error(hoard.format(1000000)).sqlstate == "53200"
    taken = session.value("SELECT last_value FROM taken")

    table = session.row("TABLE pglockext.lock_table")
    assert (table.failures, table.last_failure_pid) == (1, greedy.pid)
    assert table.last_failure_query.startswith("SELECT count(pg_advisory_xact_lock(nextval($1)))")
    assert table.peak_used_percent / 100 * table.nominal_capacity == pytest.approx(taken, abs=10)
    row = only(session, "lock_table_overflow")
    assert row.last_seen == table.last_failure_at and table.used_percent < 5

    session.execute(row.remedy_sql)
    cluster.restart()
    session = cluster.connect()
    session.execute(hoard.format(taken * 3 // 2))
    assert findings(session) == []
