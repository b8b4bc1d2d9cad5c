"""Pile-ups behind ordinary sessions: the root, the object, the statement and the remedy."""

import pytest
from scene import ALTER, READ, has, update

from harness import wait_until

SHARE_LOCK = "LOCK acct IN ACCESS SHARE MODE"
SNAPSHOT = ("BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT 1")
BUILD = "CREATE INDEX CONCURRENTLY ON acct (bal)"


def test_holding_locks_is_not_blocking(scene):
    scene.idle("BEGIN", update(1), "LOCK entry")
    for view in ("blockers", "wait_chains", "wait_edges", "wait_tree"):
        assert scene.rows(view) == []
    has(scene.rows("summary")[0], waiting=0, roots=0, max_wait_time=0, oldest_root_xact_age=0)


def test_ddl_queue(scene):
    a, b, c = scene.active("BEGIN", SHARE_LOCK), scene.waiter(ALTER), scene.waiter(READ)

    assert [(it.pid, it.depth, it.parent_pid, it.waiters) for it in scene.rows("wait_chains")] == [
        (a.pid, 0, None, 2),
        (b.pid, 1, a.pid, 1),
        (c.pid, 2, b.pid, 0),
    ]
    assert [(it.pid, it.blocker_pid, it.kind) for it in scene.rows("wait_edges")] == [
        (b.pid, a.pid, "holds"),
        (c.pid, b.pid, "ahead"),
    ]
    has(scene.chain(b), mode="AccessExclusiveLock", wait_reason="relation", query=ALTER)
    has(scene.chain(c), root_pids=[a.pid], root_gids=[], in_cycle=False, more_blockers=False)
    blocker = scene.blocker()
    has(blocker, pid=a.pid, kind="active", waiters=2, mode="AccessShareLock")
    has(blocker, relation_name="public.acct", lock_query=SHARE_LOCK, lock_query_exact=True)
    has(scene.rows("summary")[0], waiting=2, roots=1, strong_locks=1)
    scene.cure(canceled=[b], freed=[c])
    assert not a.pending.done()


def test_two_queued_ddls_are_both_cancelled(scene):
    scene.active("BEGIN", SHARE_LOCK)
    first, second, reader = (
        scene.waiter(ALTER),
        scene.waiter("TRUNCATE acct, entry"),
        scene.waiter(READ),
    )
    scene.cure(canceled=[first, second], freed=[reader])


def test_ddl_alone_is_let_through(scene):
    a, b = scene.active("BEGIN", SHARE_LOCK), scene.waiter(ALTER)
    scene.cure(canceled=[a], freed=[b])


def test_idle_in_transaction(scene):
    a, b, c = scene.idle("BEGIN", READ, "SELECT 42"), scene.waiter(ALTER), scene.waiter(READ)

    blocker = scene.blocker()
    has(blocker, pid=a.pid, kind="idle_in_transaction", query="SELECT 42", lock_query=READ)
    assert "Cancelling the root does nothing" in blocker.explanation
    scene.cure(canceled=[b], freed=[c])
    scene.block(b, ALTER)
    scene.cure(terminated=[a], freed=[b])


def test_each_holder_is_a_root(scene):
    holders = [scene.idle("BEGIN", READ) for _ in range(4)]
    ddl, reader = scene.waiter(ALTER), scene.waiter(READ)

    pids = [holder.pid for holder in holders]
    has(scene.chain(ddl), parent_pid=pids[0])
    has(scene.chain(reader), root_pids=sorted(pids))
    blockers = scene.rows("blockers")
    assert [(it.pid, it.waiters, it.remedy_pids) for it in blockers] == [
        (pid, 2, [ddl.pid]) for pid in pids
    ]
    assert "also waits for 3 other roots" in blockers[0].explanation
    assert scene.tree()[3].startswith("3 sessions")


def test_a_mixture_is_cured_at_the_root(scene):
    a, writer = scene.idle("BEGIN", update(1)), scene.waiter(update(1))
    ddl, reader = scene.waiter(ALTER), scene.waiter(READ)
    assert "rolled back" in scene.blocker().remedy_risk
    scene.cure(terminated=[a], freed=[writer, ddl, reader])


@pytest.mark.parametrize("inner", ["SELECT 1", update(2)])
def test_a_cancel_would_end_only_a_savepoint(scene, inner):
    a, b = scene.active("BEGIN", update(1), "SAVEPOINT s", inner), scene.waiter(update(1))
    scene.cure(terminated=[a], freed=[b])


def test_hot_row(scene):
    a = scene.idle("BEGIN", READ, update(1), "SELECT 42")
    b, c, d = waiters = [scene.waiter("BEGIN", update(1)) for _ in range(3)]

    row = {"object": "row (0,1) of public.acct", "relation_name": "public.acct"}
    has(scene.blocker(), pid=a.pid, waiters=3, lock_query=update(1), lock_query_exact=True, **row)
    has(scene.chain(b), parent_pid=a.pid, locktype="transactionid", waiters=2)
    for waiter in c, d:
        has(scene.chain(waiter), parent_pid=b.pid, locktype="tuple", depth=2)
    for waiter in waiters:
        has(scene.chain(waiter), wait_reason="row", row_mode="FOR NO KEY UPDATE", **row)

    a.execute("COMMIT")
    winner = wait_until(lambda: next((it for it in waiters if it.pending.done()), None), "a winner")
    scene.observer.wait_for(
        "SELECT count(*) = 2 FROM pglockext.wait_chains WHERE depth > 0 AND root_pids = %s::int[]",
        [[winner.pid]],
    )
    has(scene.blocker(), pid=winner.pid, relation_name="public.acct", lock_query=update(1))
    for waiter in set(waiters) - {winner}:
        has(scene.chain(waiter), wait_reason="row", relation_name="public.acct")


def test_a_rows_statement_is_inexact_after_two_writes(scene):
    a, b = scene.idle("BEGIN", update(2), update(1)), scene.waiter(update(1))
    has(scene.blocker(), lock_query=update(2), lock_query_exact=False)
    scene.cure(terminated=[a], freed=[b])


@pytest.mark.parametrize("mode", ["FOR KEY SHARE", "FOR SHARE", "FOR NO KEY UPDATE", "FOR UPDATE"])
def test_row_modes(scene, mode):
    scene.idle("BEGIN", "DELETE FROM acct WHERE id = 1")
    waiter = scene.waiter(f"SELECT FROM acct WHERE id = 1 {mode}")
    has(scene.chain(waiter), wait_reason="row", row_mode=mode, more_blockers=False)


def test_multixact(scene):
    a, b = (scene.idle("BEGIN", f"INSERT INTO entry VALUES ({id}, 1)") for id in (1, 2))
    c = scene.waiter("SELECT FROM acct WHERE id = 1 FOR UPDATE")

    has(scene.chain(c), parent_pid=a.pid, more_blockers=True, row_mode="FOR UPDATE")
    has(scene.blocker(), pid=a.pid, lock_query="INSERT INTO entry VALUES (1, 1)")
    assert f"also locked by pid {b.pid}" in scene.blocker().explanation
    a.execute("COMMIT")
    scene.observer.wait_for("SELECT pg_blocking_pids(%s) = %s::int[]", [c.pid, [b.pid]])
    has(scene.chain(c), parent_pid=b.pid, more_blockers=False)


def test_a_multixacts_remedy_covers_the_conflicting_members(scene):
    lock = "SELECT FROM acct WHERE id = 1 FOR"
    scene.idle("BEGIN", f"{lock} KEY SHARE")
    a, b = scene.idle("BEGIN", f"{lock} SHARE"), scene.active("BEGIN", f"{lock} SHARE")
    writer = scene.waiter(update(1))
    scene.cure(terminated=[a], canceled=[b], freed=[writer])


def test_uncommitted_duplicate(scene):
    insert = "INSERT INTO acct VALUES (20001)"
    a = scene.idle("BEGIN", insert, "SELECT 42")
    b, c = scene.waiter(f"{insert} ON CONFLICT DO NOTHING"), scene.waiter("BEGIN", insert)

    has(scene.chain(b), wait_reason="unique_key", relation_name="public.acct", row_mode=None)
    has(scene.chain(c), wait_reason="unique_key", relation_name="public.acct_pkey")
    has(scene.blocker(), pid=a.pid, waiters=2, lock_query=insert)
    scene.observer.execute("SELECT pg_cancel_backend(%s)", [b.pid])
    b.pending.error()
    has(scene.blocker(), relation_name="public.acct_pkey", lock_query=insert)
    scene.cure(terminated=[a], freed=[c])


def test_exclusion_constraint(scene):
    scene.observer.execute(
        "CREATE TABLE booking (span int4range, EXCLUDE USING gist (span WITH &&))"
    )
    scene.idle("BEGIN", "INSERT INTO booking VALUES ('[1,5)')")
    waiter = scene.waiter("INSERT INTO booking VALUES ('[4,9)')")
    has(scene.chain(waiter), wait_reason="exclusion_key", relation_name="public.booking")


def test_concurrent_index_build(scene):
    a, b = scene.idle(*SNAPSHOT), scene.waiter(BUILD)

    has(
        scene.chain(b), wait_reason="old_snapshot", relation_name="public.acct", more_blockers=False
    )
    has(scene.blocker(), pid=a.pid, locktype="virtualxid", relation_name="public.acct")
    scene.cure(terminated=[a], freed=[b])


def test_concurrent_index_build_behind_two_snapshots(scene):
    holders = {it.pid: it for it in (scene.idle(*SNAPSHOT), scene.idle(*SNAPSHOT))}
    build = scene.waiter(BUILD)

    has(scene.chain(build), more_blockers=True)
    del holders[scene.blocker().pid]
    holders.popitem()[1].execute("COMMIT")
    has(scene.chain(build), more_blockers=False)


@pytest.mark.parametrize("command", [BUILD, "DROP INDEX CONCURRENTLY spare"])
def test_concurrent_command_behind_a_writer(scene, command):
    scene.observer.execute("CREATE INDEX spare ON acct (bal)")
    a, b = scene.idle("BEGIN", "SELECT 1", update(1), "SELECT 2"), scene.waiter(command)

    has(scene.chain(b), wait_reason="old_locker", relation_name="public.acct")
    has(scene.blocker(), lock_query=update(1))
    scene.cure(terminated=[a], freed=[b])


def test_stranded_advisory_lock(scene):
    lock = "SELECT pg_advisory_lock(-2)"
    a, c = scene.idle(lock, READ, "SELECT 42"), scene.waiter(lock)

    has(scene.blocker(), pid=a.pid, kind="idle", xact_start=None, object="advisory key -2")
    has(scene.blocker(), lock_query=lock, lock_query_exact=True)
    scene.cure(terminated=[a], freed=[c])


@pytest.mark.parametrize(
    ("function", "signal"),
    [("pg_advisory_lock", "terminated"), ("pg_advisory_xact_lock", "canceled")],
)
def test_a_cancel_releases_only_a_transactions_advisory_lock(scene, function, signal):
    lock = f"SELECT {function}(5, 7)"
    a, b = scene.active("BEGIN", lock), scene.waiter(lock)
    has(scene.blocker(), kind="active", object="advisory key (5, 7)")
    scene.cure(freed=[b], **{signal: [a]})


def test_object_lock(scene):
    scene.observer.execute("CREATE SCHEMA app")
    a, b = scene.idle("BEGIN", "CREATE TABLE app.t ()"), scene.waiter("DROP SCHEMA app")
    has(scene.blocker(), locktype="object", object="schema app", lock_query="CREATE TABLE app.t ()")
    scene.cure(terminated=[a], freed=[b])


def upsert(row):
    return f"INSERT INTO acct VALUES ({row}) ON CONFLICT (id) DO UPDATE SET bal = 1"


@pytest.mark.parametrize(("size", "write"), [(2, update), (2, upsert), (3, update)])
def test_live_deadlock(scene, size, write):
    ring = [scene.idle("BEGIN", write(place + 1)) for place in range(size)]
    for place, member in enumerate(ring):
        scene.block(member, write((place + 1) % size + 1))
    last = ring[-1]
    bystander = scene.waiter(ALTER)

    blocker = scene.blocker()
    has(blocker, pid=last.pid, kind="cycle", waiters=size + 1, remedy_pids=[last.pid])
    for place, member in enumerate(ring):
        has(scene.chain(member), in_cycle=True, parent_pid=ring[(place + 1) % size].pid)
        assert f"pid {member.pid} waits for " in blocker.explanation
    has(scene.chain(bystander), in_cycle=False, root_pids=[last.pid])
    assert "deadlock" in scene.tree()[0]

    scene.observer.execute(blocker.remedy)
    for member in reversed(ring[:-1]):
        member.pending.result()
        member.execute("COMMIT")
    bystander.pending.result()


def test_a_lock_upgrade_does_not_wait_for_itself(scene):
    a, b = (scene.idle("BEGIN", f"INSERT INTO acct VALUES ({id})") for id in (201, 202))
    scene.block(a, "LOCK acct IN EXCLUSIVE MODE")
    has(scene.chain(a), in_cycle=False, root_pids=[b.pid])
    has(scene.blocker(), pid=b.pid, mode="RowExclusiveLock")


def test_a_parallel_worker_counts_as_its_leader(scene, major):
    scene.observer.execute(
        "CREATE FUNCTION peek() RETURNS bigint PARALLEL SAFE STABLE LANGUAGE plpgsql"
        f" AS 'BEGIN RETURN ({READ}); END'"
    )
    holder = scene.idle("BEGIN", "LOCK acct")
    leader = scene.idle(**{"debug_parallel_query" if major >= 16 else "force_parallel_mode": "on"})
    leader.pending = leader.send("SELECT peek()")

    assert scene.observer.wait_for("SELECT pid FROM pg_locks WHERE NOT granted").pid != leader.pid
    assert [(it.pid, it.blocker_pid) for it in scene.rows("wait_edges")] == [
        (leader.pid, holder.pid)
    ]
    scene.cure(terminated=[holder], freed=[leader])


def test_holders_of_an_extension_lock_rotate(scene):
    scene.observer.execute(
        "CREATE UNLOGGED TABLE doc (tags int[]);"
        "CREATE INDEX doc_gin ON doc USING gin (tags) WITH (gin_pending_list_limit = 1000000)"
    )
    load = (
        "INSERT INTO doc SELECT ARRAY(SELECT generate_series(1, 400)) FROM generate_series(1, 300)"
    )
    writers = [scene.idle() for _ in range(4)]
    loads = [writer.send(load) for writer in writers]

    def seen():
        loads[:] = [w.send(load) if it.done() else it for w, it in zip(writers, loads, strict=True)]
        rows = (row for _ in range(20) for row in scene.rows("blockers"))
        return next((it for it in rows if it.locktype == "extend"), None)

    blocker = wait_until(seen, "a wait to extend a relation")
    assert blocker.object in ("extension of public.doc_gin", "extension of public.doc")
    has(blocker, remedy=None, remedy_pids=None, remedy_risk=None)
    assert "from one writer to the next" in blocker.explanation
