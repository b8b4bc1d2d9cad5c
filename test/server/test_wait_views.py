"""The views of the wait graph tell the truth, keep secrets, and never make things worse."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from scene import ALTER, LIVE_VIEWS, READ, Scene, has, update

ACTIVITY = """datname, usename, application_name, client_addr, backend_type, backend_start, state,
    state_change, wait_event_type, wait_event, xact_start, backend_xid, backend_xmin, query"""
HIDDEN = "<insufficient privilege>"


def ddl_queue(scene, **settings):
    return scene.idle("BEGIN", READ, **settings), scene.waiter(ALTER), scene.waiter(READ)


def test_activity_is_that_of_pg_stat_activity(scene):
    long_query = "SELECT '" + "\N{EURO SIGN}" * 1000 + "'"
    a = scene.idle("BEGIN", update(1), long_query, application_name="shop")
    b = scene.waiter(update(1))
    scene.wait_for_event(a, "ClientRead")
    scene.wait_for_event(b, "transactionid")

    for session in a, b:
        ours, theirs = (
            scene.observer.row(f"SELECT {ACTIVITY} FROM {view} WHERE pid = {session.pid}")
            for view in ("pglockext.wait_chains", "pg_stat_activity")
        )
        assert ours == theirs


def test_wait_time_counts_from_waitstart(scene):
    _, ddl, _ = ddl_queue(scene)
    so_far = f"""SELECT 1000 * extract(epoch FROM clock_timestamp() - waitstart)::float8
                 FROM pg_locks WHERE pid = {ddl.pid} AND NOT granted"""
    before = scene.observer.value(so_far)
    times = [scene.chain(ddl).wait_time, scene.blocker().max_wait_time]
    summary = scene.rows("summary")[0]
    after = scene.observer.value(so_far)
    assert all(before < time < after for time in [*times, summary.max_wait_time])
    assert summary.oldest_root_xact_age > summary.max_wait_time


def test_reads_are_fresh_and_leave_the_statistics_snapshot_alone(scene):
    a, _, _ = ddl_queue(scene)
    theirs = f"SELECT query FROM pg_stat_activity WHERE pid = {a.pid}"
    scene.observer.execute("BEGIN")
    has(scene.blocker(), query=READ)
    a.execute("SELECT 1")
    assert scene.observer.value(theirs) == "SELECT 1"
    a.execute("SELECT 2")
    has(scene.blocker(), query="SELECT 2")
    assert scene.observer.value(theirs) == "SELECT 1"


def test_a_crowd_is_folded(scene):
    a, b = scene.idle("BEGIN", update(1)), scene.waiter(update(1))
    crowd = [scene.waiter(update(1)) for _ in range(20)]

    root, first, rest = scene.tree()
    assert root.startswith(f"pid {a.pid} (idle in transaction for ")
    assert root.endswith(f"holds row (0,1) of public.acct, blocks 21: {update(1)}")
    assert first.startswith(f"`- pid {b.pid} waits ")
    assert rest.startswith(f"   `- 20 sessions ({crowd[0].pid}, {crowd[1].pid}, ...)")


def test_the_kind_is_known_without_track_activities(scene):
    a, b = scene.idle("BEGIN", READ, track_activities=False), scene.waiter(ALTER)
    scene.wait_for_event(a, "ClientRead")
    has(scene.blocker(), kind="idle_in_transaction", state="disabled")
    scene.cure(terminated=[a], freed=[b])


def test_a_reader_is_not_told_to_signal_itself(scene):
    scene.observer.execute(f"BEGIN; {READ}")
    scene.waiter(ALTER)
    has(scene.blocker(), pid=scene.observer.pid, remedy=None)
    assert "this session" in scene.blocker().explanation


def test_a_stale_remedy_does_nothing(scene):
    a, b, c = ddl_queue(scene)
    cancel = scene.blocker().remedy
    scene.cure(canceled=[b], freed=[c])
    scene.block(b, ALTER)
    terminate = scene.blocker().remedy
    assert scene.observer.rows(cancel) == []

    # The same pid with another start time is what a reused pid looks like.
    other = scene.idle("BEGIN")
    assert scene.observer.rows(terminate.replace(f"({a.pid})", f"({other.pid})")) == []
    a.execute("COMMIT; BEGIN")
    assert scene.observer.rows(terminate) == []


def test_a_role_that_may_only_signal_gets_remedies(scene):
    scene.observer.execute(
        "CREATE ROLE app LOGIN; CREATE ROLE oncall LOGIN IN ROLE pg_signal_backend;"
        "ALTER TABLE acct OWNER TO app"
    )
    oncall = scene.connect("oncall")

    def cure(freed):
        remedy = oncall.value("SELECT remedy FROM pglockext.blockers")
        assert oncall.column(remedy) == [True]
        freed.pending.result()
        return remedy

    a, b, c = (scene.connect("app") for _ in range(3))
    a.execute(f"BEGIN; {READ}")
    scene.block(b, ALTER)
    scene.block(c, READ)
    cancel = cure(freed=c)
    b.pending.error()
    scene.block(b, ALTER)
    assert oncall.rows(cancel) == []

    terminate = oncall.value("SELECT remedy FROM pglockext.blockers")
    a.execute(f"COMMIT; BEGIN; {READ}")
    b.pending.result()
    assert oncall.rows(terminate) == []
    cure(freed=scene.block(b, "ALTER TABLE acct DROP x"))

    lock = "SELECT pg_advisory_lock(-2)"
    c.execute(lock)
    cure(freed=scene.block(b, lock))


def test_a_stale_remedy_does_nothing_without_track_activities(scene):
    a, b = scene.idle("BEGIN", READ, track_activities=False), scene.waiter(ALTER)
    remedy = scene.blocker().remedy
    a.execute("COMMIT; BEGIN")
    b.pending.result()
    assert scene.observer.rows(remedy) == []


def test_a_stale_remedy_spares_a_session_that_has_unlocked(scene):
    a, b = scene.idle("SELECT pg_advisory_lock(1)"), scene.waiter("SELECT pg_advisory_lock(1)")
    remedy = scene.blocker().remedy
    a.execute("SELECT pg_advisory_unlock(1), pg_advisory_lock(2)")
    b.pending.result()
    assert scene.observer.rows(remedy) == []


def test_a_root_that_has_moved_on_is_not_blamed(scene, db):
    """Under a stream of short transactions, a root often ends between snapshot and activity."""
    script = f"BEGIN;\n{update(1)};\nCOMMIT;"
    seen = []
    with ThreadPoolExecutor() as pool:
        while len(seen) < 100:
            load = pool.submit(db.pgbench, "--client=8", "--transactions=100", script=script)
            while not load.done():
                seen += scene.rows("blockers")
                scene.rows("wait_chains")
            load.result()
    for blocker in seen:
        assert blocker.kind != "idle"
        assert blocker.remedy is None or "xact_start" in blocker.remedy


def test_a_remedy_ignores_the_sessions_settings(scene):
    scene.observer.execute("""
        CREATE FUNCTION pg_cancel_backend(int) RETURNS bool LANGUAGE sql RETURN false;
        CREATE FUNCTION pg_stat_get_activity(int) RETURNS int LANGUAGE sql RETURN 0;
        CREATE FUNCTION never(timestamptz, timestamptz) RETURNS bool LANGUAGE sql RETURN false;
        CREATE OPERATOR = (LEFTARG = timestamptz, RIGHTARG = timestamptz, FUNCTION = never)""")
    _, _, c = ddl_queue(scene)
    odd = scene.idle(
        search_path="public, pg_catalog", DateStyle="SQL, DMY", TimeZone="Asia/Kathmandu"
    )
    assert odd.column(odd.value("SELECT remedy FROM pglockext.blockers")) == [True]
    c.pending.result()


def test_queries_follow_the_privileges_of_pg_stat_activity(scene):
    scene.observer.execute("CREATE ROLE plain LOGIN; CREATE ROLE watcher LOGIN IN ROLE pg_monitor")
    scene.idle("BEGIN", f"{READ} AS secret")
    scene.waiter(f"{ALTER} -- secret")

    plain, watcher = scene.connect("plain"), scene.connect("watcher")
    has(plain.row("TABLE pglockext.blockers"), query=HIDDEN, lock_query=HIDDEN, lock_queryid=None)
    for view in "blockers", "wait_chains", "wait_tree":
        assert "secret" not in str(plain.rows(f"TABLE pglockext.{view}"))
        assert "secret" in str(watcher.rows(f"TABLE pglockext.{view}"))


def test_a_password_is_not_shown(scene):
    scene.observer.execute("CREATE ROLE app")
    scene.idle("BEGIN", "ALTER ROLE app PASSWORD 'secret'")
    scene.waiter("ALTER ROLE app PASSWORD 'secret'")
    for view in "blockers", "wait_chains", "wait_tree":
        rows = str(scene.rows(view))
        assert "ALTER ROLE" in rows and "secret" not in rows


def test_another_databases_pile_up_is_named(scene, server, db):
    ddl_queue(scene)
    blocker = server.connect().row("TABLE pglockext.blockers")
    has(blocker, datname=db.name, relation_name="public.acct", lock_query=READ)


def test_no_view_joins_the_queue(scene):
    ddl_queue(scene)
    monitor = scene.idle(lock_timeout="1ms")
    for view in LIVE_VIEWS:
        assert monitor.rows(f"TABLE pglockext.{view}")


@pytest.mark.parametrize("catalog", ["pg_authid", "pg_database", "pg_namespace", "pg_auth_members"])
def test_a_locked_catalog_costs_only_names(scene, catalog):
    scene.observer.execute("CREATE ROLE newcomer SUPERUSER LOGIN")
    monitor = scene.idle(lock_timeout="1s")
    for view in LIVE_VIEWS:
        monitor.rows(f"TABLE pglockext.{view}")
    a, _, _ = ddl_queue(scene, user="newcomer")
    scene.idle("BEGIN", f"LOCK {catalog}")

    for view in LIVE_VIEWS:
        assert monitor.rows(f"TABLE pglockext.{view}")
    blocker = next(it for it in monitor.rows("TABLE pglockext.blockers") if it.pid == a.pid)
    has(blocker, waiters=2, usename=None if catalog == "pg_authid" else "newcomer")


def test_a_full_lock_table(new_cluster):
    scene = Scene(
        new_cluster({"max_connections": 10, "max_worker_processes": 2, "autovacuum": False})
    )
    a = scene.idle("SELECT pg_advisory_lock(0)")
    b = scene.waiter("SELECT pg_advisory_lock_shared(0)")
    error = a.error("SELECT pg_advisory_lock(key) FROM generate_series(1, 1000000) key")
    assert error.diag.message_primary == "out of shared memory"
    assert scene.observer.error("TABLE pg_stat_activity").sqlstate == error.sqlstate

    for view in LIVE_VIEWS:
        assert scene.rows(view)
    has(scene.blocker(), pid=a.pid, object="advisory key 0")
    assert scene.observer.column(scene.blocker().remedy) == [True]
    b.pending.result()


def test_without_preloading(new_cluster):
    cluster = new_cluster(preload=[])
    cluster.psql("CREATE EXTENSION pglockext")
    scene = Scene(cluster)
    a, b = scene.idle("BEGIN", update(1)), scene.waiter(update(1))

    has(scene.chain(b), wait_reason="row", row_mode="FOR NO KEY UPDATE", more_blockers=None)
    has(scene.blocker(), object="row (0,1) of public.acct", lock_query=None, lock_query_exact=None)
    for view in LIVE_VIEWS:
        assert scene.rows(view)
    scene.cure(terminated=[a], freed=[b])
