"""Each wait for a transaction has its reason, though the server names no row for it."""

import pytest
from past import Past
from scene import DETACH, PARTITIONS, READ, Scene, has, update

DEFERRABLE = "BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY DEFERRABLE"
SERIALIZABLE = "BEGIN ISOLATION LEVEL SERIALIZABLE"


def deferred_reader(scene):
    session = scene.idle(DEFERRABLE)
    session.pending = session.send(READ)
    scene.wait_for_event(session, "SafeSnapshot")
    return session


def test_a_deferrable_reader(db):
    scene = Past(db)
    a = scene.idle(SERIALIZABLE, update(1), "SELECT 42")
    b = deferred_reader(scene)

    has(scene.chain(b), wait_reason="safe_snapshot", parent_pid=a.pid, dbid=None)
    has(scene.blocker(), pid=a.pid, object="a safe snapshot", lock_query=update(1))
    scene.until_sampled()
    scene.cure(terminated=[a], freed=[b])
    has(scene.wait(b), wait_reason="safe_snapshot", root_pid=a.pid, query=READ)
    has(scene.incident(), wait_reason="safe_snapshot", root_pid=a.pid)
    assert "a safe snapshot" in scene.observer.value("SELECT pglockext.report()")


def test_a_deferrable_reader_waits_for_every_serializable_writer(scene):
    scene.idle("BEGIN", update(3))
    scene.idle(SERIALIZABLE, update(1))
    scene.idle(SERIALIZABLE, READ)
    scene.idle(SERIALIZABLE, "INSERT INTO entry VALUES (1)", "PREPARE TRANSACTION 'lost'")
    b = deferred_reader(scene)

    theirs = scene.observer.value("SELECT pg_safe_snapshot_blocking_pids(%s)", [b.pid])
    assert len(theirs) == 3
    has(scene.chain(b), root_pids=sorted(theirs), root_gids=["lost"])


@pytest.mark.parametrize(
    ("command", "table"),
    [
        (DETACH, "ev"),
        ("DROP INDEX CONCURRENTLY spare", "note"),
        ("REINDEX TABLE CONCURRENTLY note", "note"),
        ("CREATE INDEX CONCURRENTLY ON note (d)", "note"),
    ],
)
@pytest.mark.parametrize("prepared", [False, True])
def test_a_concurrent_command_waits_for_each_earlier_user(scene, command, table, prepared):
    scene.observer.execute(
        f"{PARTITIONS}; CREATE TABLE note (d int, body text); CREATE INDEX spare ON note (d)"
    )
    write = f"UPDATE {table} SET d = 1"
    scene.idle("BEGIN", update(1))
    users = [scene.idle("BEGIN", "SELECT 1", write, "SELECT 2") for _ in range(2)]
    endings = {it.pid: (it, "COMMIT") for it in users}
    if prepared:
        for user in users:
            user.execute(f"PREPARE TRANSACTION '{user.pid}'")
        endings = {str(it.pid): (it, f"COMMIT PREPARED '{it.pid}'") for it in users}
    b = scene.waiter(command)

    for more in True, False:
        has(scene.chain(b), wait_reason="old_locker", more_blockers=more)
        blocker = scene.blocker()
        has(blocker, relation_name=f"public.{table}", lock_query=write)
        user, ending = endings.pop(blocker.gid or blocker.pid)
        user.execute(ending)
        if more:
            scene.observer.wait_for("SELECT waiting = 1 FROM pglockext.summary")
    b.pending.result()


def test_finalizing_a_detach_waits_for_old_snapshots(scene):
    scene.observer.execute(PARTITIONS)
    reader, b = scene.idle("BEGIN", "TABLE ev"), scene.waiter(DETACH)
    a = scene.idle("BEGIN ISOLATION LEVEL REPEATABLE READ", "SELECT 1")
    scene.observer.execute("SELECT pg_cancel_backend(%s)", [b.pid])
    b.pending.error()
    reader.execute("COMMIT")
    scene.block(b, "ALTER TABLE ev DETACH PARTITION ev1 FINALIZE")

    has(scene.chain(b), wait_reason="old_snapshot", relation_name="public.ev", more_blockers=False)
    scene.cure(terminated=[a], freed=[b])


def test_a_new_slot_waits_for_every_writer(new_cluster):
    scene = Scene(new_cluster({"wal_level": "logical"}))
    writers = {it.pid: it for it in (scene.idle("BEGIN", READ, update(n)) for n in (1, 2))}
    b = scene.waiter("SELECT pg_create_logical_replication_slot('s', 'pgoutput')")

    has(scene.chain(b), wait_reason="replication_slot", more_blockers=True)
    blocker = scene.blocker()
    assert "waits for every running writer" in blocker.explanation
    assert blocker.lock_query.startswith("UPDATE")
    writers.pop(blocker.pid).execute("COMMIT")
    scene.observer.wait_for("SELECT pg_blocking_pids(%s) = %s::int[]", [b.pid, list(writers)])
    has(scene.chain(b), more_blockers=False)
    scene.cure(terminated=writers.values(), freed=[b])
