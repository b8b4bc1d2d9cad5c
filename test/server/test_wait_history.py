"""wait_history: what a row says, and which waits get one."""

import socket
import threading

import pytest
from past import Past
from scene import ALTER, READ, has, update

from harness import Session

HIDDEN = "<insufficient privilege>"


@pytest.fixture
def past(db):
    return Past(db)


def test_a_row_tells_the_story_of_a_ddl_queue(past, db):
    root = past.idle("BEGIN", "SELECT max(id) FROM acct", "SELECT 42", application_name="report")
    began = root.value("SELECT now()")
    ddl = past.waiter(ALTER, application_name="deploy")
    reader = past.waiter(READ, application_name="web")
    started = past.observer.value(f"SELECT max(waitstart) FROM pg_locks WHERE pid = {reader.pid}")
    lock_queryid = past.blocker().lock_queryid
    past.until_waited(reader, 500)
    past.release(root, ddl, reader)

    row = past.wait(reader)
    has(row, outcome="granted", started_at=started, application_name="web", query=READ)
    has(row, locktype="relation", mode="AccessShareLock", object="relation public.acct")
    has(row, datname=db.name, relation_name="public.acct", usename=reader.info.user)
    has(row, blocker_pid=ddl.pid, blocker_state="active", blocker_application_name="deploy")
    has(row, blocker_query=ALTER, blocker_lock_query=ALTER, blocker_gid=None)
    has(row, root_pid=root.pid, root_state="idle in transaction", root_xact_start=began)
    has(row, root_query="SELECT now()", root_lock_query="SELECT max(id) FROM acct")
    has(row, root_lock_queryid=lock_queryid, root_application_name="report")
    has(past.wait(ddl), blocker_pid=root.pid, root_pid=root.pid, incident_id=row.incident_id)
    # The wait was in parse analysis, before the statement had an id.
    counted = (
        "SELECT total_wait_time FROM pglockext.stat_statements WHERE queryid = %s AND datname = %s"
    )
    assert past.observer.value(counted, [row.queryid, db.name]) == row.wait_time > 500

    past.observer.execute("DROP TABLE acct CASCADE")
    has(past.wait(reader), relation_name="public.acct")


def test_each_sleep_of_a_row_wait_has_its_own_blocker(past):
    root = past.idle("BEGIN", "SELECT FROM acct WHERE id = 1 FOR UPDATE")
    first, second = past.waiter("BEGIN", update(1)), past.waiter(update(1))
    past.until_waited(second)
    past.release(root, first)
    past.observer.wait_for(
        "SELECT locktype = 'transactionid' FROM pg_locks WHERE pid = %s AND NOT granted",
        [second.pid],
    )
    past.release(first, second)

    in_line, for_row = past.waits(second)
    has(in_line, locktype="tuple", blocker_pid=first.pid, root_pid=root.pid)
    has(in_line, root_lock_query="SELECT FROM acct WHERE id = 1 FOR UPDATE")
    has(for_row, locktype="transactionid", root_pid=first.pid, root_lock_query=update(1))
    for row in in_line, for_row:
        has(row, wait_reason="row", object="row (0,1) of public.acct", query=update(1))


@pytest.mark.parametrize(
    ("outcome", "setting", "signal"),
    [
        ("lock_timeout", {"lock_timeout": "400ms"}, None),
        ("statement_timeout", {"statement_timeout": "600ms"}, None),
        ("canceled", {}, "pg_cancel_backend"),
        ("terminated", {}, "pg_terminate_backend"),
    ],
)
@pytest.mark.parametrize("statement", [update(1), "BEGIN; LOCK acct"])
def test_outcomes(past, outcome, setting, signal, statement):
    holder, waiter = past.idle("BEGIN", update(1)), past.idle(READ, **setting)
    pending = waiter.send(statement)
    if signal:
        past.until_waited(waiter)
        past.observer.execute(f"SELECT {signal}({waiter.pid})")
    pending.error()
    row = past.wait(waiter)
    has(row, outcome=outcome, root_pid=holder.pid, query=statement.removeprefix("BEGIN; "))
    has(past.incident(), incident_id=row.incident_id)


def test_a_wait_that_another_error_ends(past):
    holder = past.idle("BEGIN", update(1))
    waiter = past.waiter(update(1), client_connection_check_interval="20ms")
    past.until_waited(waiter)
    waiter.close()
    has(past.wait(waiter), outcome="error", root_pid=holder.pid)


def test_a_prepared_transaction_is_named_by_its_gid(past):
    past.idle("BEGIN", update(1), "PREPARE TRANSACTION 'lost-1'").close()
    waiter = past.waiter(update(1))
    past.release(past.observer, waiter, by="COMMIT PREPARED 'lost-1'")
    expected = {"root_pid": None, "root_gid": "lost-1", "root_lock_query": update(1)}
    has(past.wait(waiter), blocker_gid="lost-1", root_usename=waiter.info.user, **expected)
    has(past.incident(), **expected)


def test_an_index_build_keeps_its_reason(past):
    holder = past.idle("BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT 1")
    build = past.waiter("CREATE INDEX CONCURRENTLY ON acct (bal)")
    past.release(holder, build)
    has(past.wait(build), wait_reason="old_snapshot", relation_name="public.acct")


def test_work_after_a_wait_is_not_part_of_it(past):
    holder = past.idle("SELECT pg_advisory_lock(-2)")
    waiter = past.waiter("SELECT pg_advisory_xact_lock(-2), pg_sleep(600)")
    past.until_waited(waiter)
    holder.execute("SELECT pg_advisory_unlock(-2)")
    past.wait_for_event(waiter, "PgSleep")
    awake = past.observer.value("SELECT clock_timestamp()")
    past.until_quiet()
    past.observer.execute(f"SELECT pg_cancel_backend({waiter.pid})")
    row = past.wait(waiter)
    has(row, outcome="granted", object="advisory key -2", root_state="idle")
    assert row.wait_time <= (awake - row.started_at).total_seconds() * 1000


def test_parallel_workers_have_rows_of_their_own(past):
    past.observer.execute("""
        CREATE FUNCTION take(int) RETURNS bool PARALLEL SAFE LANGUAGE plpgsql
        AS 'BEGIN RETURN NOT EXISTS (TABLE entry); END'""")
    holder = past.idle("BEGIN", "LOCK entry")
    free = dict.fromkeys(["parallel_setup_cost", "parallel_tuple_cost"], "0")
    leader = past.idle(
        "INSERT INTO acct SELECT generate_series(101, 20000)",
        "ALTER TABLE acct SET (parallel_workers = 2)",
        **free,
    )
    leader.pending = leader.send("SELECT count(*) FROM acct WHERE take(id)")
    waiting = "SELECT pid FROM pg_locks WHERE waitstart < clock_timestamp() - interval '150ms'"
    past.observer.wait_for(f"SELECT count(*) = 3 FROM ({waiting}) w")
    pids = past.observer.column(waiting)
    past.release(holder, leader)
    roots = {row.pid: row.root_pid for row in past.rows("wait_history")}
    assert roots == dict.fromkeys(pids, holder.pid)


@pytest.mark.parametrize("threshold", ["1h", "-1"])
def test_waits_below_the_threshold_leave_nothing(past, server, threshold):
    past.observer.execute(f"ALTER SYSTEM SET pglockext.history_min_wait = '{threshold}'")
    server.reload()
    past.idle("BEGIN", update(1))
    past.idle(lock_timeout="400ms").error(update(1))
    assert past.rows("wait_history") == past.rows("incidents") == []


def test_every_row_has_its_blocker_and_its_incident(past):
    """Waits that end just as they reach the threshold are the hardest."""
    holder, waiter = past.idle("SELECT pg_advisory_lock(1)"), past.idle(lock_timeout="100ms")
    for _ in range(12):
        waiter.error("SELECT pg_advisory_lock(1)")
    rows = past.waits(waiter)
    assert [row.root_pid for row in rows] == [holder.pid] * 12
    for row in rows:
        past.observer.wait_for(
            f"SELECT 1 FROM pglockext.incidents WHERE incident_id = {row.incident_id}"
        )


def test_an_incremental_reader_misses_nothing(past):
    past.idle("SELECT pg_advisory_lock(1)")
    waiters = [
        past.idle("SET pglockext.history_min_wait = 0", lock_timeout="1ms") for _ in range(6)
    ]

    def time_out(waiter):
        for _ in range(100):
            waiter.error("SELECT pg_advisory_lock(1)")

    threads = [threading.Thread(target=time_out, args=[waiter]) for waiter in waiters]
    for thread in threads:
        thread.start()
    seen, busy = [], True
    while busy:
        busy = any(thread.is_alive() for thread in threads)
        newer = "SELECT wait_id FROM pglockext.wait_history WHERE wait_id > %s ORDER BY 1"
        seen += past.observer.column(newer, [seen[-1] if seen else 0])
    pids = [waiter.pid for waiter in waiters]
    counted = "SELECT sum(waits)::int FROM pglockext.stat_backends WHERE pid = ANY(%s)"
    assert seen == list(range(seen[0], seen[0] + past.observer.value(counted, [pids])))


def test_the_oldest_rows_make_room_and_incidents_outlive_them(new_cluster):
    past = Past(new_cluster({"pglockext.history_size": 3}).database("postgres"))
    holder, waiter = past.idle("BEGIN", update(1)), past.waiter(update(1))
    past.release(holder, waiter)
    first = past.wait(waiter)
    assert past.observer.value("SELECT history_since FROM pglockext.info") < first.started_at

    holder.execute("SELECT pg_advisory_lock(1)")
    waiter.execute("SET pglockext.history_min_wait = 0; SET lock_timeout = '20ms'")
    for _ in range(3):
        waiter.error("SELECT pg_advisory_lock(1)")
    rows = past.rows("wait_history")
    assert [row.wait_id - first.wait_id for row in rows] == [3, 2, 1]
    since = past.observer.value("SELECT history_since FROM pglockext.info")
    assert first.started_at < since <= rows[-1].started_at
    assert first.incident_id in [row.incident_id for row in past.rows("incidents")]


def test_reset_takes_its_target(past):
    holder, waiter = past.idle("BEGIN", update(1)), past.waiter(update(1))
    past.release(holder, waiter)
    past.observer.execute("SELECT pglockext.reset('statistics')")
    first = past.wait(waiter)
    before = past.observer.value("SELECT clock_timestamp()")
    past.observer.execute("SELECT pglockext.reset()")
    assert past.rows("wait_history") == past.rows("incidents") == []
    assert past.observer.value("SELECT history_since FROM pglockext.info") >= before

    holder.execute(f"BEGIN; {update(1)}")
    past.release(holder, past.block(waiter, update(1)))
    assert past.wait(waiter).wait_id == first.wait_id + 1


def test_queries_are_for_their_roles_alone(past):
    past.observer.execute("""
        CREATE ROLE alice LOGIN; CREATE ROLE bob LOGIN; CREATE ROLE carol LOGIN IN ROLE pg_monitor;
        GRANT ALL ON acct TO PUBLIC""")
    holder, waiter, monitor = map(past.connect, ["alice", "bob", "carol"])
    holder.execute("BEGIN")
    holder.execute(update(1))
    past.release(holder, past.block(waiter, "DELETE FROM acct WHERE id = 1"))
    past.until_quiet()

    theirs = ["blocker_query", "blocker_lock_query", "root_query", "root_lock_query"]
    for reader, sees_holder, sees_waiter in (holder, 1, 0), (waiter, 0, 1), (monitor, 1, 1):
        row = reader.row("TABLE pglockext.wait_history")
        incident = reader.row("TABLE pglockext.incidents")
        has(row, usename="bob", root_usename="alice", relation_name="public.acct")
        has(row, **dict.fromkeys(theirs, update(1) if sees_holder else HIDDEN))
        has(incident, **{column: row[column] for column in row if column.startswith("root_")})
        assert row.query == ("DELETE FROM acct WHERE id = 1" if sees_waiter else HIDDEN)
        assert (bool(row.root_lock_queryid), bool(row.queryid)) == (sees_holder, sees_waiter)


def test_an_address_is_for_its_role_alone(new_cluster):
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    cluster = new_cluster({"listen_addresses": "127.0.0.1", "port": port})
    past = Past(cluster.database("postgres"))
    past.observer.execute("CREATE ROLE alice LOGIN")
    with Session.open(host="127.0.0.1", port=port, user="postgres", dbname="postgres") as holder:
        holder.execute(f"BEGIN; {update(1)}")
        past.release(holder, past.waiter(update(1)))
    query = """SELECT host(blocker_client_addr) AS blocker, host(i.root_client_addr) AS root
               FROM pglockext.wait_history JOIN pglockext.incidents i USING (incident_id)"""
    has(past.observer.row(query), blocker="127.0.0.1", root="127.0.0.1")
    has(past.connect("alice").row(query), blocker=None, root=None)


def test_credentials_are_never_kept(past):
    past.observer.execute("CREATE ROLE alice")
    holder = past.idle("BEGIN", "ALTER ROLE alice PASSWORD 'hunter2'")
    waiter = past.waiter("ALTER USER alice PASSWORD 'hunter3'")
    past.release(holder, waiter)
    has(
        past.wait(waiter), query="ALTER ROLE", root_query="ALTER ROLE", root_lock_query="ALTER ROLE"
    )
    assert "hunter" not in str([past.wait(waiter), past.incident()])


def test_no_text_is_kept_when_it_is_not_tracked(past):
    quiet = "SET pglockext.track_query_text = off"
    holder, waiter = past.idle(quiet, "BEGIN", update(1)), past.waiter(quiet, update(1))
    past.release(holder, waiter)
    row = past.wait(waiter)
    assert row.queryid == row.root_lock_queryid is not None
    assert "UPDATE" not in str([row, past.incident()])


def test_text_of_another_encoding_and_of_any_length(past, server):
    latin = server.create_database("latin", "TEMPLATE template0 ENCODING LATIN1 LOCALE 'C'")
    statement = f"SELECT pg_advisory_xact_lock(1), '{'é' * 5000}'"
    there = Past(latin)
    holder, waiter = there.idle("BEGIN", statement), there.waiter(statement)
    there.release(holder, waiter)
    row = past.wait(waiter)
    for text in row.query, row.root_query, row.root_lock_query, past.incident().root_query:
        assert statement.startswith(text)
        assert len(text) > 400
