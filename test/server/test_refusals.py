"""`refusals`, and the advice on a stuck holder. The oracles are pg_locks and the tests' own counts."""

import pytest
from advising import findings, reset
from pooler import pipelined

from harness import wait_until

JOBS = "CREATE TABLE jobs (id int PRIMARY KEY); INSERT INTO jobs SELECT generate_series(1, {})"
NEXT_JOB = "SELECT id FROM jobs ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED"
TRY_KEY = "SELECT 1 WHERE pg_try_advisory_xact_lock(42)"
TRY_SESSION_KEY = "SELECT 1 WHERE pg_try_advisory_lock(7, -1)"


def refusals(session):
    return session.rows("SELECT * FROM pglockext.refusals WHERE datname = current_database()")


def test_stuck_queues_are_named_and_freed_and_a_healthy_one_is_not(session, connect):
    """All at once, so that they share the wait for the holders to count as stuck."""
    session.execute(JOBS.format(1) + "; CREATE TABLE busy AS SELECT generate_series(1, 2) id")
    polls = {
        "row (0,1) of public.jobs": NEXT_JOB,
        "advisory key 42": TRY_KEY,
        "advisory key (7, -1)": TRY_SESSION_KEY,
    }
    # Slow jobs: their workers are idle for longer than the stuck ones, but the others get work.
    healthy = [
        "SELECT id FROM busy LIMIT 1 FOR UPDATE SKIP LOCKED",
        "SELECT id FROM busy WHERE pg_try_advisory_xact_lock(id) LIMIT 1",
    ]
    connect().execute(f"BEGIN; {healthy[0]}; {healthy[1]}")
    holders, worker = {}, connect()
    for key, poll in polls.items():
        holders[key] = connect(application_name="worker")
        begin = [] if poll == TRY_SESSION_KEY else ["BEGIN"]
        for statement in (*begin, poll, "SELECT 'later'"):
            holders[key].execute(statement)

    def poll_all():
        assert [worker.column(poll) for poll in healthy] == [[2], [2]]
        assert not any(worker.rows(poll) for poll in polls.values())
        return len(found := findings(session, "stuck_holder")) >= 3 and found

    found = {it.subject: it for it in wait_until(poll_all)}
    assert set(found) == set(polls)
    assert len([it for it in refusals(session) if it.holder_pid]) == 5
    for key, poll in polls.items():
        assert f"process {holders[key].pid}," in found[key].evidence
        assert poll in found[key].evidence and "application worker" in found[key].evidence
        session.execute(found[key].remedy_sql)
        worker.wait_for(poll)
    assert findings(session, "stuck_holder") == []


def test_a_busy_queue_is_summed_exactly_and_gives_no_finding(db, session):
    session.execute(JOBS.format(50))
    reset(session)
    job = f"BEGIN;\n{NEXT_JOB};\n\\sleep 1 ms\nCOMMIT;"
    db.pgbench("-c", 6, "-t", 60, script=job)
    skipped = "SELECT sum(nowait_failures) FROM pglockext.stat_locks"
    assert sum(it.refusals for it in refusals(session)) == session.value(skipped) > 100
    assert "rows of public.jobs" in {it.object for it in refusals(session)}
    assert len(refusals(session)) <= 3 and findings(session) == []


def test_each_kind_is_counted_and_has_its_holder_while_that_holds(session, connect):
    session.execute(JOBS.format(3))
    holder, other = connect(), connect()
    taking = ["SELECT pg_advisory_xact_lock(42)", "SELECT FROM jobs WHERE id < 3 FOR UPDATE"]
    for statement in ("BEGIN", *taking):
        holder.execute(statement)
    before = session.value("SELECT clock_timestamp()")
    for _ in range(3):
        assert other.column(NEXT_JOB) == [3] and other.rows(TRY_KEY) == []
    assert other.error("BEGIN; LOCK jobs NOWAIT").sqlstate == "55P03"
    rows = refusals(session)
    assert [(it.locktype, it.object, it.refusals, it.lock_query) for it in rows] == [
        ("transactionid", "rows of public.jobs", 6, taking[1]),
        ("advisory", "advisory key 42", 3, taking[0]),
        ("relation", "relation public.jobs", 1, taking[1]),
    ]
    age = """SELECT 1000 * date_part('epoch', clock_timestamp() - xact_start)
             FROM pg_stat_activity WHERE pid = %s"""
    for row in rows:
        assert (row.holder_pid, row.holder_kind) == (holder.pid, "idle_in_transaction")
        assert 0 < row.held_for < session.value(age, [holder.pid]) + 17
        assert row.last_refused_at > before

    holder.execute("PREPARE TRANSACTION 'job'")
    assert {(it.holder_pid, it.holder_gid) for it in refusals(session)} == {(None, "job")}
    holder.execute("COMMIT PREPARED 'job'")
    after = [(it.object, it.refusals, it.held_for, it.lock_query) for it in refusals(session)]
    assert after == [(it.object, it.refusals, None, None) for it in rows]
    reset(session)
    assert refusals(session) == []


def test_keys_beyond_the_room_are_summed(session, connect):
    connect().execute("SELECT pg_advisory_lock(n) FROM generate_series(1, 3000) n")
    session.execute("SELECT pg_try_advisory_lock(n) FROM generate_series(1, 3000) n")
    rows = refusals(session)
    assert sum(it.refusals for it in rows) == 3000
    assert 1500 < len(rows) <= 2049 and rows[-1].object == "other advisory locks"


def test_the_holders_statement_and_table_are_for_those_who_may_see_them(server, session, connect):
    session.execute(JOBS.format(1) + "; CREATE ROLE alice LOGIN; CREATE ROLE bob LOGIN")
    session.execute("GRANT ALL ON jobs TO alice")
    connect("alice").execute(f"BEGIN; {NEXT_JOB}")
    session.execute(NEXT_JOB)
    [own], [others] = refusals(connect("alice")), refusals(connect("bob"))
    assert own.lock_query == NEXT_JOB and own.lock_queryid
    hidden = {"lock_query": "<insufficient privilege>", "lock_queryid": None}
    assert others | {"held_for": 0} == own | hidden | {"held_for": 0}
    assert "jobs" not in str(server.connect("bob").rows("TABLE pglockext.refusals"))


@pytest.mark.parametrize("poll", [NEXT_JOB, TRY_KEY])
def test_behind_a_pooler(session, pooler, poll):
    session.execute(JOBS.format(1))
    [(pid,)] = pipelined(pooler.connect("worker"), "BEGIN", poll, "SELECT pg_backend_pid()")
    assert pipelined(pooler.connect(), poll, poll) == []
    assert pooler.psql(poll, "-At") == ""
    shown = "SELECT refusals, holder_pid, holder_application_name, lock_query"
    shown += " FROM pglockext.refusals WHERE datname = current_database()"
    assert pooler.psql(shown, "-At") == f"3|{pid}|worker|{poll}\n"
