"""blocking_timeout, against clients' errors, the server log and pg_locks."""

import re

import pytest
from scene import ALTER, QUERY_CANCELED, READ, Scene, update

TERMINATED = "57P01"
TIMEOUT = "pglockext.blocking_timeout"
LIMITED = {TIMEOUT: "30ms"}
LOW = {"pglockext.lock_priority": "low"}
LOGGED = "has reached its blocking timeout"


def assert_canceled(error):
    assert error.sqlstate == QUERY_CANCELED
    assert error.diag.message_primary == "canceling statement due to blocking timeout"


def assert_ended(scene, session, server):
    scene.observer.wait_until_gone(session)
    fatal = rf"\[{session.pid}\].*FATAL:  terminating connection due to blocking timeout\n(.*)"
    return re.search(fatal, server.log())[1]


def outlast(scene, statement):
    """Waits behind whoever is in the way for many times the timeout, and must not get through."""
    assert scene.idle(lock_timeout="400ms").error(statement).sqlstate == "55P03"


@pytest.mark.parametrize(
    ("holding", "wanting", "named"),
    [
        ("LOCK acct", READ, "AccessShareLock on relation public.acct"),
        (update(1), update(1), r"row \(0,1\) of public.acct"),
        (
            "SELECT pg_advisory_xact_lock(7)",
            "SELECT pg_advisory_xact_lock(7)",
            "ExclusiveLock on .*7",
        ),
    ],
)
def test_a_running_statement_is_canceled(scene, holding, wanting, named):
    blocker = scene.active("BEGIN", holding, **{TIMEOUT: "200ms"})
    waiter = scene.idle(wanting)
    error = blocker.pending.error()
    assert_canceled(error)
    detail = rf"Process {waiter.pid} has waited (\d+) ms behind process {blocker.pid} for {named}\."
    assert int(re.fullmatch(detail, error.diag.message_detail)[1]) >= 200
    assert blocker.value("ROLLBACK; SELECT 1") == 1
    ended = "SELECT true, * FROM pglockext.incidents WHERE root_pid = %s AND ended_at IS NOT NULL"
    assert scene.observer.wait_for(ended, [blocker.pid]).ended_by == "blocking_timeout"


@pytest.mark.parametrize(
    ("holding", "wanting"),
    [
        (f"BEGIN; {READ}", ALTER),
        ("SELECT pg_advisory_lock(7)", "SELECT pg_advisory_lock(7)"),
        (f"BEGIN; {update(1)}", "CREATE INDEX CONCURRENTLY ON acct (bal)"),
    ],
)
def test_an_idle_session_is_ended(scene, server, holding, wanting):
    blocker = scene.idle(holding, **LIMITED)
    waiter = scene.idle(wanting)
    assert f"DETAIL:  Process {waiter.pid} has waited" in assert_ended(scene, blocker, server)
    error = blocker.error("SELECT 1")
    assert error.sqlstate in (TERMINATED, None)


def test_the_message_is_right_after_an_earlier_error(scene):
    blocker = scene.idle("SELECT pg_advisory_lock(7), pg_sleep(0)", **{TIMEOUT: "1s"})
    blocker.error("SELECT 1 / 0")
    pending = blocker.send("SELECT pg_sleep(600)")
    scene.wait_for_event(blocker, "PgSleep")
    scene.idle().send("SELECT pg_advisory_lock(7)")
    assert_canceled(pending.error())


def test_one_that_still_blocks_after_the_cancel_is_ended(scene, server):
    blocker = scene.active("BEGIN", "LOCK acct", "SAVEPOINT s", **{TIMEOUT: "200ms"})
    scene.idle(READ)
    assert_canceled(blocker.pending.error())
    assert_ended(scene, blocker, server)


def test_one_that_catches_the_cancel_is_ended(scene, server):
    blocker = scene.idle("BEGIN", "LOCK acct", **LIMITED)
    blocker.send(
        """DO $$ BEGIN LOOP
               BEGIN PERFORM pg_sleep(600); EXCEPTION WHEN query_canceled THEN NULL; END;
           END LOOP; END $$"""
    )
    scene.wait_for_event(blocker, "PgSleep")
    scene.idle(READ)
    assert_ended(scene, blocker, server)


def test_one_whose_client_has_stopped_reading_is_ended(scene, server):
    blocker = scene.idle(**LIMITED)
    blocker.send("COPY (SELECT repeat('x', 1000) FROM acct, generate_series(1, 1000)) TO STDOUT")
    scene.wait_for_event(blocker, "ClientWrite")
    scene.idle(ALTER)
    assert_ended(scene, blocker, server)


def test_ddl_that_others_queue_behind_is_canceled(scene):
    reader = scene.idle("BEGIN", READ)
    alter = scene.waiter(ALTER, **{TIMEOUT: "200ms"})
    scene.idle(READ)
    assert_canceled(alter.pending.error())
    ended = "SELECT true, * FROM pglockext.incidents WHERE root_pid = %s AND ended_at IS NOT NULL"
    assert scene.observer.wait_for(ended, [reader.pid]).ended_by == "blocking_timeout"


def test_an_incident_that_ends_otherwise_names_nothing(scene):
    blocker = scene.idle("BEGIN", "LOCK acct", **{TIMEOUT: "1h"})
    outlast(scene, READ)
    ended = "SELECT true, * FROM pglockext.incidents WHERE root_pid = %s AND ended_at IS NOT NULL"
    assert scene.observer.wait_for(ended, [blocker.pid]).ended_by is None


def test_it_is_a_policy_of_a_role_a_database_or_the_server(scene, server, db):
    scene.observer.execute("CREATE ROLE analyst LOGIN; GRANT SELECT ON acct TO analyst")
    for target in ("ROLE analyst", f"DATABASE {db.name}", "SYSTEM"):
        scene.observer.execute(f"ALTER {target} SET {TIMEOUT} = 30")
        server.reload()
        blocker = db.connect("analyst")
        blocker.execute(f"BEGIN; {READ}")
        scene.idle("BEGIN; LOCK acct; COMMIT")
        assert_ended(scene, blocker, server)
        scene.observer.execute(f"ALTER {target} RESET {TIMEOUT}")
    server.reload()


def test_only_the_blockers_own_setting_counts(scene):
    unlimited = scene.idle("BEGIN", READ)
    lifted = scene.idle("BEGIN", READ, f"SET LOCAL {TIMEOUT} = 0", **LIMITED)
    bystander = scene.idle("BEGIN", "TABLE entry", **LIMITED)
    assert scene.idle(lock_timeout="400ms", **LIMITED).error(ALTER).sqlstate == "55P03"
    for session in (unlimited, lifted, bystander):
        session.execute("COMMIT")


def test_a_later_cancel_keeps_its_own_message(scene):
    blocker = scene.active("BEGIN", "LOCK acct", **{TIMEOUT: "200ms"})
    scene.idle(READ)
    assert_canceled(blocker.pending.error())
    pending = blocker.send("ROLLBACK; SELECT pg_sleep(600)")
    scene.wait_for_event(blocker, "PgSleep")
    scene.observer.execute("SELECT pg_cancel_backend(%s)", [blocker.pid])
    assert "user request" in pending.error().diag.message_primary


def test_log_writes_the_same_line_once_and_stops_nobody(scene, server):
    lines = []
    for action in ("log", "end"):
        logged = len(server.log())
        settings = LIMITED | {"pglockext.blocking_action": action, "application_name": "report"}
        blocker = scene.idle("BEGIN", "LOCK acct", **settings)
        first = scene.idle().send(READ)
        if action == "log":
            outlast(scene, READ)
            blocker.execute("COMMIT")
        first.result()
        (line,) = re.findall(rf"LOG: (.*{LOGGED}.*)\n.*(DETAIL: .*)", server.log()[logged:])
        lines.append(re.sub(r"\d+", "N", " ".join(line)))
    assert lines[0] == lines[1] and '(application "report")' in lines[0]


def test_a_complaint_that_comes_late_is_dropped(scene, server):
    """The blocker is frozen until the sampler has complained, and the wait is over."""
    logged = len(server.log())
    blocker = scene.idle("BEGIN", "LOCK acct", **LIMITED)
    with scene.observer.freezing(blocker):
        waiter = scene.waiter(READ)
        server.wait_for_log(LOGGED, logged)
        scene.observer.execute("SELECT pg_cancel_backend(%s)", [waiter.pid])
        waiter.pending.error()
    blocker.execute("COMMIT")


def test_one_that_could_not_run_for_several_timeouts_is_only_canceled(scene):
    scene.idle("BEGIN", READ)
    alter = scene.waiter(ALTER, **{TIMEOUT: "100ms"})
    with scene.observer.freezing(alter):
        reader = scene.waiter(READ)
        outlast(scene, READ)
    assert_canceled(alter.pending.error())
    reader.pending.result()
    assert alter.value("SELECT true")


def test_a_prepared_transaction_and_its_former_session_are_left_alone(scene):
    blocker = scene.active("BEGIN", "LOCK acct", "PREPARE TRANSACTION 'kept'", **LIMITED)
    outlast(scene, READ)
    assert not blocker.pending.done()


def test_a_commit_that_runs_deferred_triggers_is_left_alone(scene):
    scene.observer.execute(
        """CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql
               AS 'BEGIN PERFORM pg_advisory_xact_lock(7); RETURN NULL; END';
           CREATE CONSTRAINT TRIGGER pause AFTER UPDATE ON acct INITIALLY DEFERRED
               FOR EACH ROW EXECUTE FUNCTION pause()"""
    )
    gate = scene.idle("SELECT pg_advisory_lock(7)")
    blocker = scene.waiter("BEGIN", update(1), "COMMIT", **LIMITED)
    outlast(scene, update(1))
    gate.close()
    blocker.pending.result()


@pytest.mark.parametrize("commit", ["autocommit", "COMMIT", "COMMIT PREPARED"])
def test_a_commit_that_waits_for_a_standby_is_left_alone(scene, server, commit):
    blocker = scene.idle("SELECT pg_advisory_lock(7)", **LIMITED)
    statement = update(1) if commit == "autocommit" else commit
    if commit == "COMMIT":
        blocker.execute(f"BEGIN; {update(1)}")
    elif commit == "COMMIT PREPARED":
        blocker.execute(f"BEGIN; {update(1)}; PREPARE TRANSACTION 'x'")
        statement += " 'x'"
    logged = len(server.log())
    try:
        server.demand_absent_standby()
        pending = blocker.send(statement)
        scene.wait_for_event(blocker, "SyncRep")
        outlast(scene, update(1))
        outlast(scene, "SELECT pg_advisory_lock(7)")
        assert not pending.done()
    finally:
        server.reload({"synchronous_standby_names": None})
    pending.result()
    assert blocker.notices == [] and LOGGED not in server.log()[logged:]


def test_a_low_priority_waiter_sets_it_off_but_not_against_those_who_have_just_passed(scene):
    reader = scene.idle("BEGIN", READ)
    alter = scene.waiter(ALTER, **LOW)
    scene.observer.wait_for(
        "SELECT wait_time > 1000 FROM pglockext.wait_chains WHERE pid = %s", [alter.pid]
    )
    passer = scene.idle(**{TIMEOUT: "1s"})
    for _ in range(3):
        passer.execute(f"{READ}; SELECT pg_sleep(0.1)")
    error = passer.error(f"{READ}; SELECT pg_sleep(600)")
    assert_canceled(error)
    assert f"Process {alter.pid} has waited" in error.diag.message_detail
    reader.execute("COMMIT")
    alter.pending.result()


def test_a_request_that_yields_is_in_nobodys_way(scene):
    scene.idle("BEGIN", "LOCK acct IN SHARE MODE")
    alter = scene.waiter(ALTER, **LOW, **{TIMEOUT: "100ms"})
    outlast(scene, update(1))
    assert not alter.pending.done()


def test_a_parallel_query_is_canceled_through_its_leader(scene):
    scene.observer.execute("ALTER TABLE acct SET (parallel_workers = 2)")
    in_worker = {"parallel_setup_cost": 0, "parallel_leader_participation": False}
    blocker = scene.idle(parallel_tuple_cost=0, **in_worker, **{TIMEOUT: "200ms"})
    pending = blocker.send("SELECT count(*) FROM acct WHERE pg_sleep(600 + id) IS NULL")
    scene.observer.wait_for(
        "SELECT true FROM pg_stat_activity WHERE leader_pid = %s AND wait_event = 'PgSleep'",
        [blocker.pid],
    )
    scene.idle(ALTER)
    assert_canceled(pending.error())


def test_autovacuum_is_no_client(new_cluster):
    cluster = new_cluster(LIMITED | {"autovacuum_naptime": 1})
    scene = Scene(cluster.database("postgres"), "")
    scene.idle(
        """CREATE TABLE slow (id int, pad text DEFAULT repeat('x', 1000))
           WITH (autovacuum_vacuum_cost_limit = 1, autovacuum_vacuum_cost_delay = 100);
           INSERT INTO slow SELECT generate_series(1, 5000)"""
    ).close()
    scene.observer.wait_for(
        "SELECT true FROM pg_stat_progress_vacuum WHERE relid = 'slow'::regclass"
    )
    outlast(scene, "ALTER TABLE slow ADD x int")


def test_it_does_not_wait_for_the_next_sample(new_cluster):
    cluster = new_cluster({"pglockext.sample_interval": "1min"})
    scene = Scene(cluster.database("postgres"))
    blocker = scene.idle("BEGIN", "LOCK acct", **LIMITED)
    scene.idle(READ, lock_timeout="30s")
    assert_ended(scene, blocker, cluster)


def test_replay_on_a_standby_sets_it_off(new_cluster):
    primary = new_cluster()
    Scene(primary.database("postgres"))
    standby = primary.standby({"max_standby_streaming_delay": -1})
    scene = Scene(standby.database("postgres"), "")
    blocker = scene.active("BEGIN", READ, **{TIMEOUT: "200ms"})
    primary.psql(ALTER)
    assert_canceled(blocker.pending.error())
    primary.catch_up(standby)
