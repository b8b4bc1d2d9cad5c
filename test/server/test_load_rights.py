"""Workers have the rights of their caller, and a run that cannot work is refused at once."""

import pytest
from load_runs import call, cancel, load, load_some, run_of, scratch_databases, start

HIDDEN = "<insufficient privilege>"


@pytest.fixture
def alice(session, connect):
    session.execute(
        """CREATE ROLE alice LOGIN; CREATE ROLE bob LOGIN;
           GRANT EXECUTE ON ALL ROUTINES IN SCHEMA pglockext TO alice, bob;
           CREATE TABLE secret (); CREATE TABLE log (who text); GRANT ALL ON log TO PUBLIC"""
    )
    return connect("alice")


def refusal(session, scenario, **arguments):
    """The error of a call that made neither a run nor a database."""
    latest = "SELECT max(run_id) FROM pglockext.load_runs"
    before = session.value(latest)
    error = session.error(call(session, scenario, **arguments))
    assert session.value(latest) == before
    assert scratch_databases(session) == []
    return error


def test_a_script_runs_as_the_current_role_and_cannot_leave_it(session, alice):
    script = "RESET ROLE; RESET SESSION AUTHORIZATION; INSERT INTO log VALUES (current_user);"
    session.execute("SET ROLE alice")
    for caller in (alice, session):
        load_some(caller, "script", script=script)
        for forbidden in ("TABLE secret", "SET ROLE postgres"):
            assert caller.error(call(caller, "script", script=forbidden)).sqlstate == "42501"
    assert session.column("SELECT DISTINCT who FROM log") == ["alice"]


def test_a_built_in_workload_needs_createdb(session, alice):
    assert "CREATEDB" in refusal(alice, "indexes").diag.message_hint
    session.execute("ALTER ROLE alice CREATEDB")
    assert load_some(alice, "strong_locks").errors == 0
    assert scratch_databases(session) == []


def test_settings_are_those_that_the_caller_could_set(alice):
    script = "INSERT INTO log VALUES (current_setting('work_mem'))"
    load_some(alice, "script", script=script, settings={"work_mem": "77kB"})
    assert alice.column("SELECT DISTINCT who FROM log") == ["77kB"]
    assert alice.value("SHOW work_mem") == "4MB"
    for name, value in [
        ("pglockext.malloc_top_pad", "1MB"),
        ("session_replication_role", "replica"),
        ("role", "postgres"),
        ("session_authorization", "postgres"),
    ]:
        assert refusal(alice, "script", script=script, settings={name: value}).sqlstate == "42501"


@pytest.mark.postgres(min=15)
def test_a_granted_setting_is_allowed(session, alice):
    session.execute("GRANT SET ON PARAMETER deadlock_timeout TO alice")
    assert load(alice, "script", script="SELECT", settings={"deadlock_timeout": 5}).state == "done"


def test_a_role_without_login(session, alice, major):
    session.execute("ALTER ROLE alice NOLOGIN")
    if major >= 17:
        assert load(alice, "script", script="SELECT").state == "done"
    else:
        assert "LOGIN" in refusal(alice, "script", script="SELECT").diag.message_hint


def test_a_role_without_connect(db, session, alice):
    session.execute(f"REVOKE CONNECT ON DATABASE {db.name} FROM PUBLIC")
    assert "CONNECT" in refusal(alice, "script", script="SELECT").diag.message_hint


def test_the_run_of_another_role_is_private(session, alice, connect):
    bob = connect("bob")
    run_id = start(alice, "script", script="SELECT 'code'::int", variables={"pin": 1})
    session.wait_for("SELECT started_at FROM pglockext.load_runs WHERE run_id = %s", [run_id])
    assert bob.error(f"SELECT pglockext.load_cancel({run_id})").sqlstate == "42501"
    own = cancel(alice, run_id)
    assert (own.params["script"], own.params["variables"]) == ("SELECT 'code'::int", {"pin": 1})
    failed = alice.error(call(alice, "script", script="TABLE secret"))
    assert "secret" in str(failed) and "secret" in run_of(alice, run_id + 1).first_error
    seen = run_of(bob, run_id)
    assert seen.params["script"] == seen.params["variables"] == HIDDEN
    assert run_of(bob, run_id + 1).first_error == HIDDEN


def test_a_script_with_a_credential_is_kept_as_its_command_tag(session, alice):
    run = load(session, "script", script="ALTER ROLE bob PASSWORD 'hunter2'", clients=1)
    assert run.params["script"] == "ALTER ROLE"


def test_a_server_that_is_too_small_or_a_standby(new_cluster):
    small = {"max_worker_processes": 8, "max_connections": 10, "max_locks_per_transaction": 10}
    primary = new_cluster(small)
    session = primary.connect()
    others = """SELECT count(*) FROM pg_stat_activity
                WHERE backend_type ~ '^(logical replication launcher|pglockext (sampler|history))'"""
    session.wait_for(f"SELECT ({others}) = 3")

    error = refusal(session, "indexes", clients=5)
    assert error.sqlstate == "53400"
    assert error.diag.message_hint == (
        "Raise max_worker_processes to at least 9 and restart the server, or set clients to at most 4."
    )
    assert load(session, "indexes", clients=4).state == "done"
    for scenario in ("strong_locks", "ddl_queue"):
        by_default = f"SELECT state FROM pglockext.load_{scenario}(duration => '150ms')"
        assert session.value(by_default) == "done"

    error = refusal(session, "partitions", partitions=300)
    assert error.sqlstate == "53400"
    needed = error.diag.message_hint.removeprefix("Raise max_locks_per_transaction to at least ")
    primary.restart({"max_locks_per_transaction": needed.split()[0]})
    run = load(primary.connect(), "partitions", partitions=300)
    assert (run.state, run.errors) == ("done", 0)

    assert refusal(primary.standby().connect(), "indexes").sqlstate == "25006"


def test_without_preload_the_error_names_the_fix(new_cluster):
    session = new_cluster(preload=[]).connect()
    session.execute("CREATE EXTENSION pglockext")
    for statement in (call(session, "indexes"), "CALL pglockext.load_wait()"):
        assert "shared_preload_libraries" in session.error(statement).diag.message_hint
