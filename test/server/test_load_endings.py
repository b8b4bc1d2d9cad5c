"""A run that is held up or cut short says why, and leaves no lock."""

import pytest
from load_runs import OUR_WORKERS, call, cancel, load, start, wait_until_measuring, wait_until_over

from harness import Cluster

TWO_PHASE = """BEGIN; UPDATE t SET n = n + 1; PREPARE TRANSACTION 'g:client_id';
    \\sleep {}
    COMMIT PREPARED 'g:client_id';"""
GIDS = "SELECT gid FROM pg_prepared_xacts"


@pytest.fixture(scope="module")
def cluster():
    with Cluster({"max_prepared_transactions": 10, "autovacuum": False}) as cluster:
        cluster.psql("CREATE TABLE t AS SELECT 0 AS n")
        yield cluster


@pytest.fixture
def session(cluster):
    session = cluster.connect()
    session.details = details = []
    session.add_notice_handler(lambda it: details.append(it.message_detail or ""))
    yield session
    cluster.close_sessions()


@pytest.mark.parametrize("ending", ["cancel", "terminate", "crash"])
def test_only_the_runs_own_prepared_transactions_go(cluster, session, ending):
    session.execute("BEGIN; PREPARE TRANSACTION 'g1'")
    run_id = start(session, "script", script=TWO_PHASE.format("60 s"), clients=1, duration="1h")
    session.wait_for(f"{GIDS} WHERE gid = 'g0'")
    if ending == "cancel":
        cancel(session, run_id)
    elif ending == "terminate":
        session.execute(f"SELECT pg_terminate_backend(pid) {OUR_WORKERS} AND backend_type ~ 'cli'")
        assert "administrator command" in wait_until_over(session, run_id).first_error
    else:
        cluster.restart(mode="immediate")
        session = cluster.connect()
        session.wait_for("SELECT count(*) = 1 FROM pg_prepared_xacts")
    assert session.column(GIDS) == ["g1"]
    session.execute("ROLLBACK PREPARED 'g1'")


def test_a_script_that_never_commits_is_rolled_back(session):
    script = "\\set g random(1, 1000000000)\nBEGIN; LOCK t; PREPARE TRANSACTION ':g'"
    assert load(session, "script", script=script, clients=1).state == "done"
    assert session.column(GIDS) == []
    assert any("they were rolled back" in notice for notice in session.notices)
    assert any("behind the prepared transaction with ID" in detail for detail in session.details)


def test_a_run_that_gets_nothing_done_names_its_blocker(cluster, session):
    holder = cluster.connect()
    holder.execute("BEGIN; LOCK t")
    run = load(
        session, "script", script="TABLE t", settings={"lock_timeout": "30ms"}, duration="1s"
    )
    assert f"WARNING: no transaction of load run {run.run_id} finished" in session.notices
    behind = f"AccessShareLock on relation public.t, behind process {holder.info.backend_pid}."
    assert any(behind in detail for detail in session.details)


def test_a_clean_up_that_waits_names_its_blocker(cluster, session):
    holder, logged = cluster.connect(), len(cluster.log())
    run_id = start(session, "indexes", indexes=0)
    wait_until_measuring(holder)
    name = holder.value("SELECT datname FROM pg_database WHERE datname ~ '^pglockext_load'")
    holder.execute(f"BEGIN; COMMENT ON DATABASE {name} IS 'held'")
    canceling = session.send(f"SELECT pglockext.load_cancel({run_id})")
    cluster.wait_for_log(f"clean-up waits for a lock of process {holder.info.backend_pid}", logged)
    holder.execute("ROLLBACK")
    canceling.result()
    assert not holder.rows("SELECT FROM pg_database WHERE datname = %s", [name])


def test_a_set_up_behind_its_own_caller_ends(session):
    statement = call(session, "indexes")
    session.execute("BEGIN; LOCK pg_class")
    error = session.error(statement)
    assert error.sqlstate == "55P03"
    assert "pg_catalog.pg_class, behind this session" in error.diag.message_detail


def test_a_cancel_of_the_runner_cancels_the_run(session):
    run_id = start(session, "script", script="SELECT 1")
    wait_until_measuring(session)
    session.execute(f"SELECT pg_cancel_backend(pid) {OUR_WORKERS} AND backend_type ~ 'runner'")
    assert wait_until_over(session, run_id).state == "canceled"


def test_a_fatal_error_is_reported_as_itself(session, major):
    script, settings, sqlstate = "SELECT pg_sleep(9)", {"transaction_timeout": "100ms"}, "25P04"
    if major < 17:
        script, settings, sqlstate = "SELECT pg_terminate_backend(pg_backend_pid())", {}, "57P01"
    error = session.error(call(session, "script", script=script, settings=settings))
    assert (error.sqlstate, error.diag.message_primary[:11]) == (sqlstate, "terminating")


def test_a_setting_applies_or_is_refused(session):
    def attempt(script, **settings):
        return session.error(call(session, "script", script=script, settings=settings))

    assert attempt("UPDATE t SET n = 1", Transaction_Read_Only=True).sqlstate == "25006"
    assert attempt("SELECT 1", idle_in_transaction_session_timeout="1s").sqlstate == "0A000"
    script = "SELECT 1 / (current_setting('transaction_isolation') = 'serializable')::int"
    run = load(session, "script", script=script, settings={"transaction_isolation": "serializable"})
    assert run.errors == 0


def test_an_error_has_its_place_and_a_hint_that_fits(session):
    error = session.error(call(session, "script", script="\ufeffSELECT 1;\r\n\r\nSELECT $1"))
    assert error.diag.message_primary.startswith("statement 2, line 3: ")
    assert ":name" in error.diag.message_hint
    error = session.error(call(session, "script", script="SELECT 1", duration="100 years"))
    assert error.diag.message_primary.endswith(": 100 years")
