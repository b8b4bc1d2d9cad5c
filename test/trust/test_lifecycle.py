"""The extension outlives what happens to servers, databases and itself."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Installation
from harness.catalog import read_everything, read_views, views
from harness.system import run
from scenes import DdlQueue, assert_everything_works

SAMPLER = "SELECT sampler_pid FROM pglockext.info"


def test_a_crash_during_a_pile_up_leaves_nothing_that_lasts(new_cluster):
    cluster = new_cluster()
    cluster.psql("CREATE TABLE t (k int)")
    queue = DdlQueue.stage(cluster.connect, cluster.connect(), "t")

    cluster.crash(queue.locker.pid)

    contents = read_views(cluster.connect())
    assert contents["wait_chains"] == contents["strong_locks"] == []
    assert all(incident.ended_at for incident in contents["incidents"])
    assert queue.holder.pid not in [row.pid for row in contents["stat_backends"]]
    assert_everything_works(cluster.database("postgres"))


def test_an_immediate_shutdown_is_survived(new_cluster):
    cluster = new_cluster()
    assert_everything_works(cluster.database("postgres"))
    cluster.restart(mode="immediate")
    assert_everything_works(cluster.database("postgres"))


def test_a_terminated_sampler_returns_and_closes_the_open_incident(db, session):
    session.execute("CREATE TABLE t (k int)")
    queue = DdlQueue.stage(db.connect, session, "t")
    old = session.wait_for(SAMPLER).sampler_pid

    assert session.value("SELECT pg_terminate_backend(%s)", [old])
    session.wait_for("SELECT sampler_pid <> %s FROM pglockext.info", [old])

    assert queue.end().root_pid == queue.holder.pid
    session.wait_for("SELECT count(*) = 0 FROM pglockext.incidents WHERE ended_at IS NULL")


def test_a_killed_sampler_returns_with_the_server(new_cluster):
    cluster = new_cluster()
    cluster.crash(cluster.connect().wait_for(SAMPLER).sampler_pid)
    assert_everything_works(cluster.database("postgres"))


def test_a_standby_answers_before_and_after_its_promotion(new_cluster):
    primary = new_cluster()
    primary.psql("CREATE TABLE t (k int)")
    standby = primary.standby()
    observer, reader = standby.connect(), standby.connect()
    observer.wait_for(SAMPLER)
    primary.connect().execute("BEGIN; LOCK t")
    primary.catch_up(standby)
    reading = reader.send_blocked("TABLE t", observer)
    assert observer.column("SELECT kind FROM pglockext.blockers") == ["recovery"]
    assert "public.t" in read_everything(observer)["report text"]

    standby.promote()

    assert reading.result() == []
    observer.wait_for("SELECT waits = 1 FROM pglockext.stat_backends WHERE pid = %s", [reader.pid])
    assert_everything_works(standby.database("postgres"))


def test_names_outlive_their_database(server, session):
    doomed = server.create_database("doomed", extension=False)
    doomed.psql("CREATE TABLE t (k int)")
    dbid = session.value("SELECT oid FROM pg_database WHERE datname = 'doomed'")
    DdlQueue.stage(doomed.connect, session, "t").end()

    session.execute("DROP DATABASE doomed (FORCE)")

    read_everything(session)
    for view in ("stat_relations", "wait_history"):
        names = f"SELECT DISTINCT datname, relation_name FROM pglockext.{view} WHERE dbid = %s"
        assert {"datname": "doomed", "relation_name": "public.t"} in session.rows(names, [dbid])


def test_drop_and_create_extension_under_load(db, session):
    db.pgbench("--initialize")
    commits = "SELECT count(*) FROM pgbench_history"
    rounds = 0
    with ThreadPoolExecutor() as pool:
        load = pool.submit(db.pgbench, "--no-vacuum", "--client=4", "--transactions=300")
        session.wait_for(f"SELECT ({commits}) > 0")
        while rounds < 2 or not load.done():
            session.execute("DROP EXTENSION pglockext")
            session.execute("CREATE EXTENSION pglockext")
            read_views(session)
            rounds += 1
    assert load.result().transactions == session.value(commits) == 1200
    # Counting went on while the SQL objects were away.
    session.wait_for(
        """SELECT executions = 1200 FROM pglockext.stat_statements
           WHERE datname = current_database() AND example_query LIKE 'INSERT INTO pgbench_history%'"""
    )


def test_dump_and_restore_keep_grants_and_dependent_views(server, db, session):
    session.execute(
        """CREATE ROLE tester LOGIN;
           GRANT EXECUTE ON FUNCTION pglockext.load_indexes TO tester;
           CREATE VIEW waiting AS SELECT waiting FROM pglockext.summary"""
    )
    dump = server.folder / "dump"
    db.run("pg_dump", "--format=custom", "--file", dump)
    copy = server.create_database("copy", extension=False)

    assert copy.run("pg_restore", "--exit-on-error", "--dbname=copy", dump).stderr == ""

    may = "SELECT has_function_privilege(%s::regproc, 'EXECUTE')"
    tester = copy.connect("tester")
    assert tester.value(may, ["pglockext.load_indexes"])
    assert not tester.value(may, ["pglockext.reset"])
    assert views(tester) == views(session)
    assert copy.connect().value("TABLE waiting") == 0
    assert_everything_works(copy)


@pytest.fixture
def old_installation():
    """UPGRADE_FROM is the pg_config of an older server. Without it, the same version serves."""
    current = Installation.current()
    older = os.environ.get("UPGRADE_FROM")
    return (
        Installation(older, os.environ.get("UPGRADE_PROFILE", current.profile))
        if older
        else current
    )


def test_pg_upgrade(new_cluster, old_installation):
    # The default changed in 18, and both sides must agree.
    old = new_cluster(installation=old_installation, initdb=["--data-checksums"])
    assert_everything_works(old.database("postgres"))
    old.psql("CREATE VIEW waiting AS SELECT waiting FROM pglockext.summary")
    old.stop()
    new = new_cluster(start=False, initdb=["--data-checksums"])

    run(
        new.installation.program("pg_upgrade"),
        *("--old-bindir", old.installation.bindir, "--old-datadir", old.data_dir),
        *("--new-bindir", new.installation.bindir, "--new-datadir", new.data_dir),
        *("--username=postgres", "--socketdir", new.socket_dir),
        as_server=True,
        cwd=new.folder,
    )

    assert new.start().connect().value("TABLE waiting") == 0
    # The history stays with the old cluster, whose relations it names.
    assert new.connect().rows("TABLE pglockext.wait_history") == []
    assert old.start().connect().rows("TABLE pglockext.wait_history")
    assert_everything_works(new.database("postgres"))
