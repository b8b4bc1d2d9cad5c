"""deadlocks: each one once, with all its members, as the server's own report has them."""

import re
import shlex
from pathlib import Path

import pytest
from past import Past
from scene import has, update

from harness.system import run

DEADLOCK = "40P01"
INSERT = "INSERT INTO acct VALUES ({})"


@pytest.fixture
def past(db):
    return Past(db)


def close_the_ring(victim, statement):
    """The others never look for a deadlock, so this session is the victim."""
    victim.execute("SET deadlock_timeout = '1ms'")
    error = victim.error(statement)
    assert error.sqlstate == DEADLOCK
    return error


def members(past, *sessions):
    """The rows of the only deadlock, whose ring must be these sessions, victim first."""
    rows, pids = past.rows("deadlocks"), [session.pid for session in sessions]
    assert [row.pid for row in rows] == pids
    assert [row.blocker_pid for row in rows] == pids[1:] + pids[:1]
    assert [(row.position, row.victim) for row in rows] == [
        (n + 1, n == 0) for n in range(len(pids))
    ]
    assert len({(row.deadlock_id, row.detected_at) for row in rows}) == 1
    return rows


@pytest.mark.parametrize("size", [2, 3, 7])
def test_a_ring_of_updates(past, size):
    ring = [past.idle("BEGIN", update(n + 1), application_name=f"app{n}") for n in range(size)]
    for n in range(1, size):
        past.block(ring[n], update((n + 1) % size + 1))
    detail = close_the_ring(ring[0], update(2)).diag.message_detail

    rows = members(past, *ring)
    assert re.findall(r"^Process (\d+)", detail, re.M) == [str(row.pid) for row in rows]
    for n, row in enumerate(rows):
        wanted = (n + 1) % size + 1
        has(row, query=update(wanted), lock_query=update(n + 1), application_name=f"app{n}")
        has(row, locktype="transactionid", mode="ShareLock", usename=ring[0].info.user)
        has(row, wait_reason="row", object=f"row (0,{wanted}) of public.acct")
        assert row.queryid == row.lock_queryid is not None


def test_upserts(past):
    upsert = INSERT + " ON CONFLICT (id) DO UPDATE SET bal = 1"
    a, b = past.idle("BEGIN", upsert.format(201)), past.idle("BEGIN", upsert.format(202))
    past.block(a, upsert.format(202))
    close_the_ring(b, upsert.format(201))
    victim, other = members(past, b, a)
    has(
        victim, wait_reason="unique_key", relation_name="public.acct", lock_query=upsert.format(202)
    )
    has(other, wait_reason="unique_key", relation_name="public.acct", lock_query=upsert.format(201))


def test_one_that_is_caught(past):
    a, b = past.idle("BEGIN", update(1)), past.idle("BEGIN", update(2))
    past.block(a, update(2))
    b.execute("SET deadlock_timeout = '1ms'")
    block = f"DO $$BEGIN {update(1)}; EXCEPTION WHEN deadlock_detected THEN NULL; END$$"
    b.execute(block)
    has(members(past, b, a)[0], query=block, lock_query=update(2), relation_name="public.acct")
    b.execute(block)
    assert len({row.deadlock_id for row in past.rows("deadlocks")}) == 2


def test_a_lock_upgrade_fails_before_any_sleep(past):
    lock = "LOCK acct IN EXCLUSIVE MODE"
    a, b = past.idle("BEGIN", INSERT.format(201)), past.idle("BEGIN", INSERT.format(202))
    past.block(a, lock)
    assert b.error(lock).sqlstate == DEADLOCK
    for row, key in zip(members(past, b, a), [202, 201], strict=True):
        has(row, query=lock, lock_query=INSERT.format(key))
        has(row, mode="ExclusiveLock", object="relation public.acct")
    assert b.pid not in [row.pid for row in past.rows("wait_history")]


def test_locks_of_different_types(past):
    a, b = past.idle("SELECT pg_advisory_lock(5, 7)"), past.idle("BEGIN", "LOCK entry")
    past.block(a, "TABLE entry")
    close_the_ring(b, "SELECT pg_advisory_xact_lock(5, 7)")
    victim, other = members(past, b, a)
    has(victim, object="advisory key (5, 7)", lock_query="LOCK entry")
    has(other, object="relation public.entry", lock_query="SELECT pg_advisory_lock(5, 7)")
    has(other, query="TABLE entry", mode="AccessShareLock")


def test_the_victims_wait_is_in_the_history(past):
    a, b = past.idle("BEGIN", update(1)), past.idle("BEGIN", update(2))
    past.block(a, update(2))
    b.execute("SET deadlock_timeout = '400ms'")
    assert b.error(update(1)).sqlstate == DEADLOCK
    a.pending.result()
    row = past.wait(b)
    has(row, outcome="deadlock", blocker_pid=a.pid, blocker_lock_query=update(1))
    assert row.root_pid in (a.pid, b.pid)
    has(past.incident(), incident_id=row.incident_id, peak_waiters=2)


def test_an_error_that_only_looks_like_one_is_none(past):
    holder, session = past.idle("SELECT pg_advisory_lock(1)"), past.idle()
    session.error(f"""DO $$BEGIN
        PERFORM pg_try_advisory_lock(1);
        RAISE deadlock_detected USING DETAIL = E'{session.pid}\\n{holder.pid}';
    END$$""")
    assert past.rows("deadlocks") == []


def test_queries_are_for_their_roles_and_reset_clears_them(past):
    past.observer.execute("CREATE ROLE alice LOGIN; GRANT ALL ON acct TO alice")
    a, b = past.idle("BEGIN", update(1)), past.idle("BEGIN", update(2))
    past.block(a, update(2))
    close_the_ring(b, update(1))
    hidden = "<insufficient privilege>"
    shown = past.connect("alice").rows("TABLE pglockext.deadlocks")
    assert [(it.query, it.lock_query, it.queryid) for it in shown] == [(hidden, hidden, None)] * 2
    past.observer.execute("SELECT pglockext.reset('history')")
    assert past.rows("deadlocks") == []


def start_speaking(cluster, language):
    """By way of LANGUAGE, which unlike a locale such as de_DE needs nothing installed."""
    original = Path(run(cluster.installation.pg_config, "--localedir").stdout.strip())
    if not any(original.glob(f"{language}/LC_MESSAGES/postgres-{cluster.major}.mo")):
        pytest.skip("this server has no translations")
    private = Path(cluster.run("pg_config", "--localedir").stdout.strip())
    if not private.exists():
        private.symlink_to(original)
    wrapper = cluster.folder / "translated"
    postgres = shlex.quote(str(cluster.installation.program("postgres")))
    wrapper.write_text(f'#!/bin/sh\nLANGUAGE={language} exec {postgres} "$@"\n')
    wrapper.chmod(0o755)
    cluster.configure({"lc_messages": "C.UTF-8"})
    return cluster.start(wrapper)


@pytest.mark.parametrize("language", ["de", "ja"])
def test_a_report_in_another_language(new_cluster, language):
    past = Past(start_speaking(new_cluster(start=False), language).database("postgres"))
    a, b, c = (past.idle("BEGIN", update(n)) for n in (1, 2, 3))
    past.block(b, update(3))
    past.block(c, update(1))
    assert "waits for" not in close_the_ring(a, update(2)).diag.message_detail
    members(past, a, b, c)
