"""Roots that no signal should reach: prepared transactions, commits, vacuums and recovery."""

import pytest
from scene import ALTER, READ, Scene, has, update

NO_REMEDY = {"remedy": None, "remedy_pids": None, "remedy_risk": None}


def prepare(scene, gid, *statements):
    session = scene.idle("BEGIN", *statements, f"PREPARE TRANSACTION '{gid}'")
    session.close()
    scene.observer.wait_until_gone(session)


def test_orphaned_prepared_transactions(scene, db):
    prepare(scene, "lost-1", update(1), "SELECT 42")
    prepare(scene, "lost-2", update(2))
    b, c = scene.waiter(update(1)), scene.waiter(update(2))

    first, second = scene.rows("blockers")
    known = scene.observer.row("SELECT * FROM pg_prepared_xacts WHERE gid = 'lost-1'")
    has(
        first,
        pid=None,
        gid="lost-1",
        kind="prepared_transaction",
        lock_query=update(1),
        **NO_REMEDY,
    )
    has(first, usename="postgres", datname=db.name, state_change=known.prepared)
    has(first, backend_xid=known.transaction)
    has(second, gid="lost-2", object="row (0,2) of public.acct", lock_query=update(2))
    assert "ROLLBACK PREPARED 'lost-1'" in first.explanation
    has(scene.chain(b), parent_pid=None, parent_gid="lost-1", root_pids=[0], root_gids=["lost-1"])
    assert [(it.pid, it.blocker_pid, it.blocker_gid) for it in scene.rows("wait_edges")] == [
        (b.pid, None, "lost-1"),
        (c.pid, None, "lost-2"),
    ]


def test_a_prepared_transaction_after_a_restart(new_cluster):
    cluster = new_cluster()
    prepare(Scene(cluster), "lost-1", update(1))
    cluster.restart()
    scene = Scene(cluster, tables=None)
    scene.waiter(update(1))

    has(scene.blocker(), gid="lost-1", usename="postgres", datname="postgres", **NO_REMEDY)
    has(scene.blocker(), object="row (0,1) of public.acct", lock_query=None)


def test_others_are_spared_while_a_prepared_transaction_blocks_too(scene):
    prepare(scene, "lost", READ)
    scene.idle("BEGIN", READ)
    ddl = scene.waiter(ALTER)
    assert [it.remedy for it in scene.rows("blockers")] == [None, None]

    reader = scene.waiter(READ)
    assert [it.remedy_pids for it in scene.rows("blockers")] == [[ddl.pid], [ddl.pid]]
    scene.observer.execute(scene.rows("blockers")[0].remedy)
    reader.pending.result()


def test_commit_waits_for_a_missing_standby(new_cluster):
    cluster = new_cluster({"synchronous_commit": "local"})
    cluster.demand_absent_standby()
    scene = Scene(cluster)
    a = scene.idle("BEGIN", update(1), "NOTIFY news", synchronous_commit="on")
    a.send("COMMIT")
    scene.wait_for_event(a, "SyncRep")
    writer, notifier = scene.waiter(update(1)), scene.waiter("NOTIFY news")

    has(scene.blocker(), pid=a.pid, kind="committing", waiters=2, **NO_REMEDY)
    assert "synchronous_standby_names" in scene.blocker().explanation
    has(scene.chain(notifier), wait_reason="notify", object="NOTIFY queue")
    cluster.reload({"synchronous_standby_names": ""})
    writer.pending.result()


def test_a_speculative_insertion_leads_to_whoever_holds_up_the_inserter(scene):
    # The second index is filled after the key has been entered in the first, and before it is confirmed.
    scene.observer.execute("""
        CREATE FUNCTION gate(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
            'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN n; END';
        CREATE INDEX ON entry (gate(note))""")
    keeper = scene.idle("BEGIN", "SELECT pg_advisory_xact_lock(1)")
    upsert = "INSERT INTO entry VALUES (1, NULL, 0) ON CONFLICT (id) DO NOTHING"
    first, second = scene.waiter(upsert), scene.waiter(upsert)

    chain = scene.chain(second)
    has(chain, locktype="spectoken", wait_reason="unique_key", parent_pid=first.pid)
    assert chain.object.startswith("speculative insertion 1 of transaction ")
    has(scene.blocker(), pid=keeper.pid, waiters=2)
    scene.cure(terminated=[keeper], freed=[first, second])


def test_a_frozenid_wait_leads_to_whoever_holds_up_the_vacuum(new_cluster):
    scene = Scene(new_cluster({"autovacuum": False}))
    early, late = scene.idle("VACUUM acct"), scene.idle("VACUUM entry")
    keeper = scene.idle("BEGIN", "LOCK pg_database IN SHARE MODE")
    scene.block(early, "VACUUM acct")
    scene.block(late, "VACUUM entry")

    chain = scene.chain(late)
    has(chain, locktype="frozenid", object="frozen XID of database postgres", parent_pid=early.pid)
    has(scene.blocker(), pid=keeper.pid, waiters=2)
    scene.cure(terminated=[keeper], freed=[early, late])


@pytest.fixture
def slow_vacuum(new_cluster):
    """Starts an autovacuum of acct that takes minutes."""
    scene = Scene(new_cluster({"autovacuum_naptime": 1}))

    def start(options):
        scene.observer.execute(
            "INSERT INTO acct SELECT generate_series(101, 100000);"
            "ALTER TABLE acct SET (autovacuum_vacuum_cost_delay = 100,"
            f" autovacuum_vacuum_cost_limit = 1, {options})"
        )
        return scene

    return start


def vacuum_pid(scene):
    query = "SELECT pid FROM pg_stat_progress_vacuum WHERE relid = 'acct'::regclass"
    return scene.observer.wait_for(query).pid


def test_autovacuum(slow_vacuum):
    scene = slow_vacuum("autovacuum_enabled = on")
    # Older versions report the inserts to autovacuum only as the session ends.
    scene.observer.close()
    scene.observer = scene.connect()
    pid = vacuum_pid(scene)
    ddl, reader = scene.waiter(ALTER), scene.waiter(READ)

    blocker = scene.blocker()
    has(blocker, pid=pid, kind="autovacuum", mode="ShareUpdateExclusiveLock", remedy_pids=[pid])
    scene.observer.execute(blocker.remedy)
    ddl.pending.result()
    reader.pending.result()


def test_wraparound_autovacuum(slow_vacuum):
    scene = slow_vacuum("autovacuum_freeze_max_age = 100000")
    scene.observer.execute(
        "DO 'BEGIN FOR i IN 1..100100 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END'"
    )
    pid = vacuum_pid(scene)
    ddl = scene.waiter(ALTER)
    has(scene.blocker(), pid=pid, kind="wraparound_autovacuum", **NO_REMEDY)

    reader = scene.waiter(READ)
    scene.cure(canceled=[ddl], freed=[reader])


def test_hot_standby(new_cluster):
    cluster = new_cluster()
    primary = Scene(cluster)
    standby = cluster.standby({"max_standby_streaming_delay": -1})
    scene = Scene(standby, tables=None)
    startup = scene.observer.value(
        "SELECT pid FROM pg_stat_activity WHERE backend_type = 'startup'"
    )

    # A lock that was replayed.
    locker = primary.idle("BEGIN", "LOCK acct")
    cluster.catch_up(standby)
    reader = scene.waiter(READ)
    has(scene.blocker(), pid=startup, kind="recovery", relation_name="public.acct", **NO_REMEDY)
    assert "on the primary" in scene.blocker().explanation
    locker.execute("COMMIT")
    reader.pending.result()

    # Replay that is blocked.
    a = scene.idle("BEGIN", READ)
    primary.idle("BEGIN", "LOCK acct", "COMMIT")
    scene.observer.wait_until_blocked(startup)
    c = scene.waiter(READ)
    assert scene.observer.value("SELECT pg_blocking_pids(%s)", [startup]) == []
    assert [(it.pid, it.parent_pid, it.backend_type) for it in scene.rows("wait_chains")] == [
        (a.pid, None, "client backend"),
        (startup, a.pid, "startup"),
        (c.pid, startup, "client backend"),
    ]
    has(scene.blocker(), pid=a.pid, lock_query=READ)
    scene.cure(terminated=[a], freed=[c])
