"""Roots that are themselves waiting, though for no lock."""

import pytest
from scene import ALTER, READ, Scene, has, update


def sync_withheld(session):
    session.pgconn.enter_pipeline_mode()
    session.pgconn.send_query_params(update(1).encode(), None)
    session.pgconn.send_flush_request()
    session.pgconn.flush()
    return "ClientRead"


def copy_without_data(session):
    session.execute(f"BEGIN; {update(1)}")
    session.send("COPY entry FROM STDIN")
    return "ClientRead"


def result_unread(session):
    session.execute(f"BEGIN; {update(1)}")
    session.send("SELECT repeat('x', 100000) FROM generate_series(1, 1000)")
    return "ClientWrite"


@pytest.mark.parametrize("stall", [sync_withheld, copy_without_data, result_unread])
def test_a_stalled_client_is_terminated(scene, stall):
    a = scene.idle()
    scene.observer.wait_for(
        "SELECT state = 'active' AND wait_event = %s AND backend_xid IS NOT NULL"
        " FROM pg_stat_get_activity(%s)",
        [stall(a), a.pid],
    )
    b = scene.waiter(update(1))
    scene.observer.execute("SELECT pg_cancel_backend(%s)", [a.pid])

    scene.observer.wait_for("SELECT kind = 'waiting_for_client' FROM pglockext.blockers")
    assert "only termination frees the lock" in scene.blocker().explanation
    scene.cure(terminated=[a], freed=[b])
    assert scene.observer.value("SELECT bal FROM acct WHERE id = 1") == 1


def test_a_deadlock_through_dblink(scene, db):
    scene.observer.execute("CREATE EXTENSION dblink")
    a = scene.idle("BEGIN", update(1))
    itself = f"host={db.cluster.socket_dir} port={a.info.port} dbname={db.name} user=postgres"
    a.pending = a.send("SELECT dblink_exec(%s, %s)", [itself, update(1)])
    scene.observer.wait_for("SELECT explanation ~ 'another connection' FROM pglockext.blockers")

    blocker = scene.blocker()
    assert "a deadlock that the server cannot see" in blocker.explanation
    assert "when its transaction ends" not in blocker.explanation
    assert "for another connection" in scene.tree()[0]
    assert "may still commit" in blocker.remedy_risk
    scene.cure(canceled=[a])
    scene.observer.wait_for("SELECT bal = 1 FROM acct WHERE id = 1")


def test_any_other_wait_event_is_named(scene):
    scene.active("BEGIN", READ)
    scene.waiter(ALTER)
    assert "waiting for a sleep to end (Timeout:PgSleep)" in scene.blocker().explanation


def test_a_held_pin(scene):
    scene.observer.execute(update(1))
    a = scene.idle("BEGIN", "DECLARE c CURSOR FOR TABLE acct", "FETCH c")
    b = scene.idle()
    b.pending = b.send("VACUUM FREEZE acct")
    scene.wait_for_event(b, "BufferPin")
    c = scene.waiter("CREATE INDEX ON acct (bal)")

    blocker = scene.blocker()
    has(blocker, pid=b.pid)
    for words in "a buffer pin", "An open cursor", f"in use by pid {a.pid}.":
        assert words in blocker.explanation
    a.execute("CLOSE c")
    b.pending.result()
    c.pending.result()


def test_truncating_a_file_is_not_committing(scene):
    """A table that the transaction has created is truncated in place, holding off checkpoints."""
    a = scene.idle("BEGIN", update(1), "CREATE TABLE scratch (k int)")
    a.send("DO 'BEGIN LOOP INSERT INTO scratch VALUES (1); TRUNCATE scratch; END LOOP; END'")
    scene.waiter(update(1))
    assert {scene.blocker().kind for _ in range(300)} == {"active"}


def test_flushing_a_commit_record_is_committing(new_cluster):
    scene = Scene(new_cluster({"fsync": True, "commit_siblings": 0}))

    for _ in range(20):
        a = scene.idle("BEGIN", update(1), commit_delay=100000)
        b = scene.waiter(update(1))
        commit, kinds = a.send("COMMIT"), set()
        while not commit.done():
            kinds |= {(it.kind, it.wait_event == "SyncRep") for it in scene.rows("blockers")}
        b.pending.result()
        if ("committing", False) in kinds:
            return
    pytest.fail("no commit was seen")
