"""why() fits a screen and leads with the cause, and its last line frees the waiters."""

import unicodedata

import pytest
from scene import ALTER, QUERY_CANCELED, READ, update

from harness import wait_until
from harness.crowds import APPEND, APPENDED, crowd


def why(session, pid=None):
    lines = session.column("SELECT * FROM pglockext.why(%s)", [pid])
    print(*lines, sep="\n")
    widths = [sum(1 + (unicodedata.east_asian_width(it) == "W") for it in line) for line in lines]
    assert 0 < len(lines) <= 24 and max(widths) <= 78
    assert all(line.isprintable() for line in lines)
    return lines


def prose(lines):
    return " ".join(" ".join(lines).split())


def test_a_ddl_queue(scene):
    root = scene.idle("BEGIN", READ, "SELECT now()", application_name="billing")
    alter, readers = scene.waiter(ALTER), [scene.waiter("TABLE acct") for _ in range(3)]
    lines = why(scene.observer)
    assert lines[0].startswith(f"Pid {root.pid} [billing] holds up 4 sessions")
    for part in ("idle in transaction", "public.acct", READ, ALTER, "3 sessions behind that"):
        assert part in prose(lines)
    assert scene.observer.value(lines[-1]) is True
    assert alter.pending.error().sqlstate == QUERY_CANCELED
    for reader in readers:
        reader.pending.result()
    root.execute("COMMIT")


def test_one_process(scene):
    root, alter, reader = scene.idle("BEGIN", READ), scene.waiter(ALTER), scene.waiter(READ)
    other, bystander = scene.active("BEGIN", "LOCK entry IN SHARE MODE"), scene.active()
    scene.waiter("DELETE FROM entry")
    told = prose(why(scene.observer, reader.pid))
    assert told.startswith(f"Pid {reader.pid} has waited") and f"behind pid {alter.pid}" in told
    assert f"Pid {root.pid} holds up 2 sessions" in told and f"why({other.pid})" in told
    assert why(scene.observer, other.pid)[0].startswith(f"Pid {other.pid} holds up 1 session")
    assert "Timeout:PgSleep" in prose(why(scene.observer, bystander.pid))
    assert why(scene.observer, -1) == ["No process of this server has pid -1."]


def test_the_call_does_nothing_once_its_target_has_moved_on(scene):
    root = scene.idle("BEGIN", update(1))
    first = scene.waiter(update(1))
    stale = why(scene.observer)[-1]
    root.execute("COMMIT")
    first.pending.result()
    root.execute(f"BEGIN; {update(1)}")
    second = scene.waiter(update(1))
    assert scene.observer.value(stale) is False and "why() again" in scene.observer.notices[-1]
    root.execute("SELECT 1")
    assert scene.observer.value(why(scene.observer)[-1].upper()) is True
    second.pending.result()


def test_the_call_needs_the_right_to_signal(scene, db):
    scene.observer.execute(
        "CREATE ROLE app LOGIN; CREATE ROLE guest LOGIN; GRANT ALL ON acct TO app"
    )
    root, guest = db.connect("app"), db.connect("guest")
    root.execute(f"BEGIN; {update(1)} /* secret */")
    waiter = scene.waiter(update(1))
    lines = why(guest)
    assert "secret" not in prose(lines) and "UPDATE" not in prose(lines)
    assert guest.error(lines[-1]).sqlstate == "42501"
    scene.observer.execute("GRANT pg_signal_backend TO guest")
    assert guest.value(lines[-1]) is True
    waiter.pending.result()


def test_a_mangled_token_is_refused(session):
    error = session.error("SELECT pglockext.unblock(1, '12ab')")
    assert error.sqlstate == "22023" and "why()" in error.diag.message_hint


def test_where_no_signal_helps_it_says_what_does(scene):
    scene.idle("BEGIN", update(1), "PREPARE TRANSACTION 'order 7'")
    scene.waiter(update(1))
    assert "ROLLBACK PREPARED 'order 7'" in prose(why(scene.observer))


def test_a_deadlock(scene):
    first = scene.idle("BEGIN", update(1))
    second = scene.waiter("BEGIN", update(2), update(1))
    scene.block(first, update(2))
    lines = why(scene.observer)
    assert lines[0].startswith("A deadlock") and scene.observer.value(lines[-1]) is True
    second.pending.result()


def test_long_and_odd_names_stay_within_the_screen(scene):
    table = '"' + "表" * 15 + '\n\x1b[31m"'
    scene.observer.execute(f"CREATE SCHEMA {'s' * 63}; CREATE TABLE {'s' * 63}.{table} ()")
    query = f"SELECT {', '.join(['1'] * 300)} FROM {'s' * 63}.{table}"
    scene.idle("BEGIN", query, "SELECT '" + "表" * 200 + "'", application_name="a" * 63)
    for mode in ("ACCESS EXCLUSIVE", "SHARE", "EXCLUSIVE", "ROW SHARE", "ROW EXCLUSIVE"):
        last = scene.waiter("BEGIN", f"LOCK {'s' * 63}.{table} IN {mode} MODE")
    assert why(scene.observer, last.pid)[-1].startswith("SELECT pglockext.unblock(")


def test_a_crowd_takes_one_line(scene):
    """bench/graph.py checks the same with 900."""
    root = scene.idle("BEGIN", update(1))
    for _ in range(60):
        scene.connect(deadlock_timeout="1h").send(update(1))
    scene.observer.wait_for("SELECT waiting = 60 FROM pglockext.summary")
    lines = why(scene.observer)
    assert lines[0].startswith(f"Pid {root.pid} holds up 60 sessions") and len(lines) <= 12


@pytest.mark.parametrize(
    "take",
    ["SELECT pg_try_advisory_xact_lock(7)", "SELECT FROM acct WHERE id = 1 FOR UPDATE SKIP LOCKED"],
)
def test_a_stuck_holder_for_which_nobody_waits(scene, take):
    holder, worker = scene.idle("BEGIN", take), scene.idle()

    def named():
        worker.execute(take)
        lines = scene.observer.column("SELECT pglockext.why()")
        return lines[0].startswith(f"Pid {holder.pid} holds") and why(scene.observer)

    lines = wait_until(named)
    assert "gave up" in prose(lines) and scene.observer.value(lines[-1]) is True
    scene.observer.wait_until_gone(holder)


def test_without_a_blocker_it_says_where_the_time_goes(db, session):
    session.execute(f"{APPENDED}; SELECT pglockext.reset()")
    with crowd(db, APPEND):
        wait_until(lambda: "public.log_pkey" in prose(session.column("SELECT pglockext.why()")))
    told = prose(why(session))
    assert "LWLock:BufferContent" in told and "INSERT INTO log" in told


def test_through_a_pooler_in_a_pipeline(scene, pooler):
    root = pooler.connect()
    with root.pipeline() as pipeline:
        root.execute("BEGIN")
        root.execute("UPDATE acct SET bal = 1 WHERE id = %s", [1])
        pipeline.sync()
    waiter, dba = scene.waiter(update(1)), pooler.connect()
    lines = why(dba)
    assert "UPDATE acct SET bal = 1 WHERE id = $1" in prose(lines)
    assert dba.value(lines[-1]) is True
    waiter.pending.result()
