"""Waits are timed, and their outcomes known. Times are held between readings of the server's clock."""

import pytest
from counting import HERE, by_backend, by_lock, by_relation, nonzero, statement

SINCE_WAIT_START = (
    """SELECT extract(epoch FROM clock_timestamp() - %s::timestamptz)::float8 * 1000"""
)


@pytest.fixture
def holder(session, connect):
    session.execute(
        "CREATE TABLE t (k int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0), (2, 0)"
    )
    return connect()


def wait_start(session, waiter):
    return session.value(
        "SELECT waitstart FROM pg_locks WHERE pid = %s AND NOT granted", [waiter.pid]
    )


@pytest.mark.parametrize(
    ("hold", "release", "wait"),
    [
        ("SELECT pg_advisory_lock(1)", "SELECT pg_advisory_unlock(1)", "pg_advisory_xact_lock(1)"),
        ("BEGIN; SELECT pg_advisory_xact_lock(1)", "COMMIT", "pg_advisory_xact_lock(1)"),
        ("BEGIN; LOCK t", "ROLLBACK", "(SELECT count(*) FROM t)"),
        ("BEGIN; UPDATE t SET v = 1", "COMMIT", "(SELECT v FROM t WHERE k = 1 FOR UPDATE)"),
    ],
)
def test_later_work_is_no_part_of_a_wait(session, connect, holder, hold, release, wait):
    waiter = connect()
    holder.execute(hold)
    with by_backend(session, waiter) as counted:
        pending = waiter.send_blocked(f"SELECT {wait}, pg_sleep(600)", session)
        start = wait_start(session, waiter)
        session.wait_for(f"{SINCE_WAIT_START} > 200", [start])
        at_least = session.value(SINCE_WAIT_START, [start])
        holder.execute(release)
        sleeping = "SELECT wait_event = 'PgSleep' FROM pg_stat_activity WHERE pid = %s"
        session.wait_for(sleeping, [waiter.pid])
        at_most = session.value(SINCE_WAIT_START, [start])
        session.wait_for(f"{SINCE_WAIT_START} > %s", [start, at_most + 1000])
        session.execute("SELECT pg_cancel_backend(%s)", [waiter.pid])
        pending.error()
    assert (counted.waits, counted.canceled) == (1, 0)
    assert at_least <= counted.total_wait_time <= at_most


@pytest.mark.parametrize(
    ("setting", "signal", "counter"),
    [
        ({"lock_timeout": 50}, None, "timeouts"),
        ({"statement_timeout": 1000}, None, "timeouts"),
        ({"statement_timeout": "1h"}, "pg_cancel_backend", "canceled"),
        ({}, "pg_terminate_backend", "canceled"),
    ],
)
def test_outcomes(session, connect, holder, setting, signal, counter):
    holder.execute("BEGIN; LOCK t")
    waiter = connect(**setting)
    with by_relation(session, "t") as counted, by_lock(session, "relation", "RowShareLock") as kind:
        pending = waiter.send("SELECT FROM t FOR SHARE")
        if signal:
            session.wait_until_blocked(waiter)
            session.execute(f"SELECT {signal}(%s)", [waiter.pid])
        pending.error()
        waiter.close()
        session.wait_until_gone(waiter)
    assert nonzero(counted) == nonzero(kind) == {"waits": 1, counter: 1}


def test_a_deadlock_counts_on_its_victim(session, connect, holder):
    victim = connect(deadlock_timeout=10)
    holder.execute("SET deadlock_timeout = '1h'; BEGIN; UPDATE t SET v = 1 WHERE k = 1")
    victim.execute("BEGIN; UPDATE t SET v = 1 WHERE k = 2")
    with by_backend(session, victim) as lost, by_backend(session, holder) as won:
        pending = holder.send_blocked("UPDATE t SET v = 2 WHERE k = 2", session)
        assert victim.error("UPDATE t SET v = 2 WHERE k = 1").sqlstate == "40P01"
        pending.result()
    assert (lost.waits, lost.deadlocks, won.waits, won.deadlocks) == (1, 1, 1, 0)


def test_a_deadlock_of_upgrades_is_no_wait_and_no_try_lock(session, connect, holder):
    victim = connect()
    for each in (holder, victim):
        each.execute("BEGIN; LOCK t IN ROW EXCLUSIVE MODE")
    pending = holder.send_blocked("LOCK t IN EXCLUSIVE MODE", session)
    with by_backend(session, victim) as counted:
        assert victim.error("LOCK t IN EXCLUSIVE MODE").sqlstate == "40P01"
    pending.result()
    assert nonzero(counted) == {"deadlocks": 1}


@pytest.mark.parametrize(
    ("held", "wanted", "relation"),
    [
        ("UPDATE t SET v = 1", "DELETE FROM t WHERE k = 1", "t"),
        ("INSERT INTO t VALUES (3)", "INSERT INTO t VALUES (3)", "t_pkey"),
        ("INSERT INTO t VALUES (3)", "INSERT INTO t VALUES (3) ON CONFLICT DO NOTHING", "t"),
    ],
)
def test_row_waits_count_on_their_relation(session, connect, holder, held, wanted, relation):
    holder.execute(f"BEGIN; {held}")
    pending = connect().send_blocked(wanted, session)
    holder.execute("ROLLBACK")
    pending.result()
    waited = session.row(f"SELECT * FROM pglockext.stat_relations WHERE {HERE} AND waits > 0")
    assert (waited.relation_name, waited.root_relation_name) == (f"public.{relation}", "public.t")
    assert (waited.waits, waited.row_waits) == (1, 1)
    assert waited.row_wait_time == waited.total_wait_time == waited.max_wait_time > 0
    waiters = session.rows(f"SELECT * FROM pglockext.stat_statements WHERE {HERE} AND waits > 0")
    assert [each.total_wait_time for each in waiters] == [waited.total_wait_time]


def test_the_histogram_and_the_log_agree(server, session, connect, holder):
    logged = len(server.log())
    holder.execute("SELECT pg_advisory_lock(1)")
    waiter = connect(log_lock_waits=True, deadlock_timeout=150)
    pending = waiter.send("SELECT pg_advisory_lock_shared(1)")
    server.wait_for_log("still waiting for ShareLock", logged)
    holder.execute("SELECT pg_advisory_unlock(1)")
    pending.result()
    in_log = float(server.wait_for_log(r"acquired ShareLock .* after ([\d.]+) ms", logged)[1])
    counted = session.row(
        f"SELECT * FROM pglockext.stat_locks WHERE {HERE} AND (locktype, mode) = ('advisory', 'ShareLock')"
    )
    assert 150 <= counted.total_wait_time <= in_log + 0.001
    bucket = sum(bound <= counted.total_wait_time for bound in (0.1, 1, 10, 100, 1e3, 1e4, 1e5))
    assert counted.wait_histogram == [int(each == bucket) for each in range(8)]
    assert statement(session, "%lock_shared($1)").waits == 1


def test_hold_times(session, holder):
    clock = "SELECT extract(epoch FROM clock_timestamp())::float8 * 1000"
    outer_start = holder.value(clock)
    inner_start = holder.value(f"SELECT pg_advisory_lock(1); {clock}")
    inner_end = holder.value(f"SELECT pg_sleep(0.05); {clock}")
    outer_end = holder.value(f"SELECT pg_advisory_unlock(1); {clock}")
    holds = f"SELECT * FROM pglockext.stat_locks WHERE {HERE} AND locktype = 'advisory'"
    counted = session.row(holds)
    assert counted.total_hold_time == counted.max_hold_time
    assert inner_end - inner_start <= counted.total_hold_time <= outer_end - outer_start
