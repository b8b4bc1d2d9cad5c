"""However a run ends, it leaves no worker, database, lock, file or shared memory."""

import pytest
from load_runs import (
    FOREVER,
    OUR_WORKERS,
    call,
    cancel,
    load,
    run_of,
    scratch_databases,
    start,
    wait_until_measuring,
    wait_until_no_workers,
    wait_until_over,
)

from harness import Cluster, wait_until


@pytest.fixture(scope="module")
def own_cluster():
    # With mmap, each dynamic shared memory segment is a file in the data directory.
    with Cluster({"dynamic_shared_memory_type": "mmap", "autovacuum": False}) as cluster:
        yield cluster


def belongings(cluster):
    with cluster.connect() as session:
        return {
            "databases": session.column("SELECT datname FROM pg_database ORDER BY 1"),
            "workers": session.value(f"SELECT count(*) {OUR_WORKERS}"),
            "locks": session.value("SELECT count(*) FROM pg_locks WHERE mode ~ 'AccessExcl'"),
            "folders": len(list((cluster.data_dir / "base").iterdir())),
            "markers": (cluster.data_dir / "pglockext_scratch").exists(),
            "boards": [
                path.name
                for path in (cluster.data_dir / "pg_dynshmem").iterdir()
                if b'"program":' in read_if_there(path)
            ],
        }


def read_if_there(path):
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


@pytest.fixture
def cluster(own_cluster):
    before = belongings(own_cluster)
    yield own_cluster
    own_cluster.close_sessions()
    wait_until(lambda: belongings(own_cluster) == before, f"a return to {before}")
    assert not own_cluster.crashes()


def pid_of(session, kind):
    return session.value(f"SELECT min(pid) {OUR_WORKERS} AND backend_type LIKE '%{kind}'")


def test_a_run_has_all_that_the_other_tests_look_for(cluster):
    before, session = belongings(cluster), cluster.connect()
    run_id = start(session, "strong_locks")
    wait_until_measuring(session)
    during = belongings(cluster)
    assert [name for name in before if before[name] == during[name]] == []
    assert cancel(session, run_id).state == "canceled"
    assert scratch_databases(session) == []


def test_canceled_during_set_up_and_in_the_queue(cluster):
    session = cluster.connect()
    building, queued = start(session, "frozenid", tables=50_000), start(session, "indexes")
    session.wait_for(f"SELECT true {OUR_WORKERS} AND query LIKE 'CREATE TABLE%'")
    for run_id in (queued, building):
        run = cancel(session, run_id)
        assert (run.state, run.started_at) == ("canceled", None)


@pytest.mark.parametrize(("signal", "sqlstate"), [("cancel", "57014"), ("terminate", "57P01")])
def test_the_run_ends_with_the_statement_of_its_caller(cluster, signal, sqlstate):
    session, caller = cluster.connect(), cluster.connect()
    pending = caller.send(call(caller, "strong_locks", duration=FOREVER))
    run_id = wait_until_measuring(session).run_id
    session.execute(f"SELECT pg_{signal}_backend({caller.pid})")
    assert pending.error().sqlstate == sqlstate
    assert wait_until_over(session, run_id).state == "canceled"


def test_a_run_that_nobody_waits_for_outlives_its_caller(cluster):
    session, caller = cluster.connect(), cluster.connect()
    run_id = start(caller, "indexes")
    caller.execute("SET statement_timeout = '50ms'")
    assert caller.error("CALL pglockext.load_wait()").sqlstate == "57014"
    caller.close()
    session.wait_until_gone(caller)
    wait_until_measuring(session, transactions=(run_of(session, run_id).transactions or 0) + 1000)
    cancel(session, run_id)


@pytest.mark.parametrize("kind", ["client", "holder", "runner"])
def test_a_terminated_worker_fails_the_run_and_the_next_one_goes_on(cluster, kind):
    session, caller = cluster.connect(), cluster.connect()
    pending = caller.send(call(caller, "strong_locks", duration=FOREVER))
    wait_until_measuring(session)
    following = start(session, "script", script="SELECT 1", duration="10ms")
    session.execute(f"SELECT pg_terminate_backend({pid_of(session, kind)})")
    (run,) = pending.result()
    assert run.state == "failed" and "terminat" in run.first_error
    assert "terminat" in caller.notices[-1]
    assert wait_until_over(session, following).state == "done"


def test_a_client_that_swallows_cancels_is_terminated(cluster):
    session = cluster.connect()
    script = """DO 'BEGIN LOOP BEGIN PERFORM pg_sleep(3600);
                    EXCEPTION WHEN query_canceled THEN NULL; END; END LOOP; END'"""
    run_id = start(session, "script", script=script, clients=1)
    session.wait_for(f"SELECT true {OUR_WORKERS} AND wait_event = 'PgSleep'")
    assert cancel(session, run_id).state == "canceled"


@pytest.mark.parametrize("end", ["fast", "immediate", "killed worker"])
def test_the_database_is_dropped_when_the_server_is_back(cluster, end):
    session = cluster.connect()
    start(session, "strong_locks")
    start(session, "indexes")
    wait_until_measuring(session)
    if end == "killed worker":
        cluster.crash(pid_of(session, "client"))
    else:
        cluster.restart(mode=end)


def test_the_database_is_dropped_although_that_of_the_caller_is_gone(cluster):
    caller, session = cluster.create_database("gone").connect(), cluster.connect()
    run_id = start(caller, "indexes")
    wait_until_measuring(session)
    session.execute("DROP DATABASE gone (FORCE)")
    cancel(session, run_id)
    assert scratch_databases(session) == []


def test_a_database_that_we_did_not_create_stays(cluster):
    session = cluster.connect()
    lookalike, usurper = "pglockext_load_0123456789abcdef", "pglockext_load_00000000000000ff"
    for name in (lookalike, usurper):
        session.execute(f"CREATE DATABASE {name}")
    # As if ours had been dropped by hand while the server's clean-up was due, and its name reused.
    folder = cluster.data_dir / "pglockext_scratch"
    run_id = start(session, "indexes")
    wait_until_measuring(session)
    (folder / usurper).write_text(next(folder.iterdir()).read_text())
    cancel(session, run_id)
    load(session, "indexes")
    wait_until_no_workers(session)
    assert {each.datname for each in scratch_databases(session)} == {lookalike, usurper}
    for name in (lookalike, usurper):
        session.execute(f"DROP DATABASE {name}")
