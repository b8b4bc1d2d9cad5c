"""The sampler: incidents, their log lines, blocking_time, and the worker's life."""

import re
from pathlib import Path

import pytest
from past import Past
from scene import ALTER, READ, has, update

from harness import wait_until

SAMPLER = "SELECT sampler_pid FROM pglockext.info"


@pytest.fixture
def past(db):
    return Past(db)


def test_an_incident_from_start_to_end(past):
    root = past.idle("BEGIN", READ, "SELECT 42")
    waiters = [past.waiter(ALTER), *(past.waiter("TABLE acct") for _ in range(3))]
    first = past.observer.value("SELECT min(waitstart) FROM pg_locks")
    past.until_waited(waiters[-1], 1000)
    (lasting,) = past.rows("incidents")
    has(lasting, started_at=first, ended_at=None, peak_waiters=4, root_pid=root.pid)
    has(lasting, mode="AccessShareLock", object="relation public.acct", wait_reason="relation")
    has(lasting, root_state="idle in transaction", root_query="SELECT 42", root_lock_query=READ)

    before = past.observer.value("SELECT clock_timestamp()")
    past.release(root, *waiters)
    ended, rows = past.incident(), past.rows("wait_history")
    has(ended, incident_id=lasting.incident_id, peak_waiters=4, root_pid=root.pid)
    assert ended.ended_at > before
    assert [row.incident_id for row in rows] == [ended.incident_id] * 4
    assert ended.total_wait_time == pytest.approx(sum(row.wait_time for row in rows), rel=0.25)


def test_two_roots_are_two_incidents(past):
    roots = [past.idle("BEGIN", update(row)) for row in (1, 2)]
    waiters = [past.waiter(update(row)) for row in (1, 2, 2)]
    past.until_waited(waiters[-1])
    sizes = {row.root_pid: row.peak_waiters for row in past.rows("incidents")}
    assert sizes == {roots[0].pid: 1, roots[1].pid: 2}


def test_an_incident_that_lasts_survives_a_reset(past):
    holder, waiter = past.idle("BEGIN", update(1)), past.waiter(update(1))
    past.until_waited(waiter)
    past.observer.execute("SELECT pglockext.reset('history')")
    past.release(holder, waiter)
    has(past.incident(), incident_id=past.wait(waiter).incident_id)


def test_nine_hundred_waiters_are_one_incident(new_cluster):
    cluster = new_cluster({"max_connections": 920, "deadlock_timeout": "1h"})
    past = Past(cluster.database("postgres"))
    root = past.idle("BEGIN", update(1))
    waiters = [cluster.connect() for _ in range(900)]
    for waiter in waiters:
        waiter.pending = waiter.send(update(1))
    past.observer.wait_until_blocked(*waiters)
    past.until_waited(waiters[-1])
    # All but the first leave, so that none moves up in the line and waits a second time.
    past.observer.execute("""SELECT pg_cancel_backend(pid) FROM pg_locks
                             WHERE NOT granted AND locktype = 'tuple'""")
    past.observer.wait_for("SELECT count(*) = 899 FROM pglockext.wait_history")
    root.execute("ROLLBACK")
    past.observer.wait_for("SELECT count(*) = 900 FROM pglockext.wait_history")
    incident = past.incident()
    has(incident, peak_waiters=900, root_pid=root.pid, root_lock_query=update(1))
    rows = past.rows("wait_history")
    assert [(it.incident_id, it.root_pid) for it in rows] == [
        (incident.incident_id, root.pid)
    ] * 900


def test_a_row_that_changes_hands_is_one_incident(past):
    root = past.idle("BEGIN", update(1))
    waiters = [past.waiter("BEGIN", update(1)) for _ in range(8)]
    past.until_waited(waiters[-1], 600)
    holder = root
    while waiters:
        past.until_sampled()
        holder.execute("COMMIT")
        has_row = "SELECT pid FROM pg_stat_activity WHERE state = 'idle in transaction'"
        pid = past.observer.wait_for(has_row).pid
        (holder,) = (waiter for waiter in waiters if waiter.pid == pid)
        holder.pending.result()
        waiters.remove(holder)
    incident = past.incident()
    has(incident, peak_waiters=8, root_pid=root.pid, relation_name="public.acct")
    assert incident.root_changes >= 7
    assert {row.incident_id for row in past.rows("wait_history")} == {incident.incident_id}


def test_blocking_time_goes_to_the_statement_that_took_the_lock(past, db):
    root = past.idle("BEGIN", "SELECT FROM acct WHERE id = 1 FOR UPDATE", "SELECT 42")
    waiters = [past.waiter(update(1)) for _ in range(3)]
    past.until_waited(waiters[-1], 1000)
    past.release(root, *waiters)
    past.until_quiet()
    rows = past.observer.rows(
        "SELECT * FROM pglockext.stat_statements WHERE datname = %s", [db.name]
    )
    worst = max(rows, key=lambda row: row.blocking_time)
    assert worst.example_query.endswith("FOR UPDATE")
    assert worst.blocking_time == pytest.approx(sum(it.total_wait_time for it in rows), rel=0.25)
    assert {row.example_query for row in rows if row.blocking_time} <= {
        worst.example_query,
        "UPDATE acct SET bal = bal + $1 WHERE id = $2",
    }


def test_blocking_time_counts_waits_too_short_for_the_history(past, db, server):
    past.observer.execute("ALTER SYSTEM SET pglockext.history_min_wait = '1h'")
    server.reload()
    past.idle("BEGIN", "LOCK acct")
    waiter = past.idle(lock_timeout="7ms")
    waiter.execute("""DO $$BEGIN FOR i IN 1..200 LOOP
        BEGIN LOCK acct; EXCEPTION WHEN lock_not_available THEN END;
    END LOOP; END$$""")
    totals = past.observer.row(
        """SELECT sum(total_wait_time) AS waited,
                  sum(blocking_time) FILTER (WHERE example_query = 'LOCK acct') AS blamed
           FROM pglockext.stat_statements WHERE datname = %s""",
        [db.name],
    )
    assert totals.blamed == pytest.approx(totals.waited, rel=0.4)


def test_the_log_has_one_line_at_each_end_and_no_query(past, server, db):
    logged = len(server.log())
    holder = past.idle("BEGIN", update(1) + " AND 'secret' <> ''", application_name="batch")
    waiter = past.waiter(update(1) + " AND 'secret' <> ''")
    past.until_waited(waiter)
    assert "incident" not in server.log()[logged:]
    # It can be turned on in the middle of a pile-up.
    past.observer.execute("ALTER SYSTEM SET pglockext.log_incidents = on")
    server.reload()
    server.wait_for_log("incident .* started", logged)
    past.release(holder, waiter)
    server.wait_for_log("incident .* ended", logged)

    log = server.log()[logged:]
    started, ended = re.findall(rf"pglockext incident {past.incident().incident_id} (.*)", log)
    root = f'behind process {holder.pid} (idle in transaction, application "batch", lock_queryid '
    assert started.startswith(f"started: 1 waiting {root}")
    assert started.endswith(f'ExclusiveLock on row (0,1) of public.acct in database "{db.name}"')
    assert root in ended
    assert "secret" not in log


def test_nothing_is_sampled_while_nobody_waits(past):
    status = Path(f"/proc/{past.observer.value(SAMPLER)}/status")

    def samples_in_ten_naps():
        def naps():
            return int(re.findall(r"\nvoluntary_ctxt_switches:\s*(\d+)", status.read_text())[0])

        samples = "SELECT samples FROM pglockext.info"
        before, enough = past.observer.value(samples), naps() + 10
        wait_until(lambda: naps() >= enough, "the sampler's naps")
        return past.observer.value(samples) - before

    past.idle("BEGIN", update(1))
    assert samples_in_ten_naps() == 0
    past.waiter(update(1))
    assert samples_in_ten_naps() > 0


def test_a_wait_in_the_row_queue(past):
    patient = {"pglockext.row_queue": "key_lock", "pglockext.row_queue_patience": "1min"}
    root, first = past.idle("BEGIN", update(1)), past.waiter(update(1), **patient)
    second = past.idle(**patient)
    second.pending = second.send(update(1))
    queued = "SELECT wait_time > 150 FROM pglockext.wait_chains WHERE wait_reason = 'row_queue'"
    past.observer.wait_for(queued)
    past.until_sampled()
    root.execute("COMMIT")
    has(past.waits(second)[0], wait_reason="row_queue", blocker_pid=first.pid, root_pid=root.pid)
    has(past.incident(), peak_waiters=2)


def test_a_terminated_sampler_comes_back_and_goes_on(past):
    holder, waiter = past.idle("BEGIN", update(1)), past.waiter(update(1))
    past.until_waited(waiter)
    pid = past.observer.value(SAMPLER)
    listed = past.observer.row("SELECT * FROM pg_stat_activity WHERE pid = %s", [pid])
    has(listed, backend_type="pglockext sampler", datname=None)
    assert past.observer.value("SELECT pg_terminate_backend(%s)", [pid])
    past.observer.wait_for(f"SELECT ({SAMPLER}) <> {pid}")
    past.release(holder, waiter)
    has(past.wait(waiter), root_pid=holder.pid, incident_id=past.incident().incident_id)


def test_a_killed_sampler_comes_back_with_the_server(new_cluster):
    cluster = new_cluster()
    cluster.crash(cluster.connect().wait_for(SAMPLER).sampler_pid)
    past = Past(cluster.database("postgres"))
    holder, waiter = past.idle("BEGIN", update(1)), past.waiter(update(1))
    past.release(holder, waiter)
    has(past.wait(waiter), root_pid=holder.pid)


def test_without_a_sampler_waits_are_still_recorded(new_cluster):
    session = (cluster := new_cluster({"max_worker_processes": 0})).connect()
    holder, waiter = cluster.connect(application_name="batch"), cluster.connect()
    holder.execute("SELECT pg_advisory_lock(1)")
    cluster.connect(lock_timeout="100ms").error("SELECT pg_advisory_lock(1)")
    assert session.value(SAMPLER) is None
    row = session.row("TABLE pglockext.wait_history")
    has(row, outcome="lock_timeout", object="advisory key 1", root_pid=None, incident_id=None)

    # A wait that is granted knows who let go.
    waiter.execute("SET pglockext.history_min_wait = 0; CREATE TABLE t (k int UNIQUE)")
    for statement in "LOCK t", "INSERT INTO t VALUES (1)":
        holder.execute(f"BEGIN; {statement}")
        pending = waiter.send_blocked(f"BEGIN; {statement}; ROLLBACK", session)
        holder.execute("ROLLBACK")
        pending.result()
        row = session.row("TABLE pglockext.wait_history LIMIT 1")
        has(row, query=statement, blocker_pid=holder.pid, root_pid=holder.pid)
        has(row, root_application_name="batch", root_state=None)


def test_a_standby_and_its_promotion(new_cluster):
    primary = new_cluster()
    writer = Past(primary.database("postgres")).idle()
    standby = primary.standby({"max_standby_streaming_delay": -1})
    past = Past(standby.database("postgres"), None)
    root = past.idle("BEGIN", READ)
    writer.execute("BEGIN; LOCK acct; SELECT pg_switch_wal()")
    startup = past.observer.wait_for("SELECT pid FROM pg_locks WHERE waitstart IS NOT NULL")
    reader = past.waiter(READ)
    past.until_waited(reader, 1000)
    root.execute("COMMIT")
    row = past.wait(startup)
    has(row, outcome="granted", mode="AccessExclusiveLock", relation_name="public.acct")
    has(row, blocker_pid=root.pid, root_lock_query=READ)
    assert row.wait_time > 1000
    writer.execute("COMMIT; SELECT pg_switch_wal()")
    reader.pending.result()
    has(past.wait(reader), blocker_pid=startup.pid, incident_id=row.incident_id)
    has(past.incident(), peak_waiters=2, incident_id=row.incident_id)

    standby.promote()
    holder, waiter = past.idle("BEGIN", update(1)), past.waiter(update(1))
    past.release(holder, waiter)
    has(past.wait(waiter), root_pid=holder.pid)


def test_the_history_fits_in_seven_megabytes(new_cluster):
    session = new_cluster({"max_worker_processes": 8}).connect()
    sizes = session.column("""SELECT allocated_size FROM pg_shmem_allocations
        WHERE name ~ '^pglockext.(history|wait[_ ].*|incidents|causes|deadlocks)$'""")
    assert len(sizes) == 7
    assert sum(sizes) <= 7_000_000


def test_the_sampler_s_memory_does_not_grow(new_cluster):
    cluster = new_cluster({"pglockext.sample_interval": "1ms"})
    session = cluster.connect()
    status = Path(f"/proc/{session.wait_for(SAMPLER).sampler_pid}/status")
    session.execute("SELECT pg_advisory_lock(1)")
    cluster.connect().send_blocked("SELECT pg_advisory_lock(1)", session)
    session.wait_for("SELECT true FROM pglockext.incidents")

    def private_kb_after(samples):
        target = session.value("SELECT samples FROM pglockext.info") + samples
        session.wait_for("SELECT samples >= %s FROM pglockext.info", [target])
        return int(re.search(r"RssAnon:\s+(\d+)", status.read_text())[1])

    # The smallest allocation, once a sample, would be 64 kB.
    warm = private_kb_after(200)
    assert private_kb_after(4000) - warm < 40
