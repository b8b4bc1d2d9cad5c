"""check_migration() leaves nothing changed, keeps to its time, and gets out of others' way."""

import pytest
from migrating import CHECK, ROWS, TABLES, check, definitions, verdicts

ADD = "ALTER TABLE acct ADD x int"
FOREVER = "SELECT pg_sleep(3600)"
STATE = """
    SELECT (SELECT last_value FROM acct_id_seq), (SELECT sum(bal) FROM acct),
           (SELECT array_agg(last_value) FROM pg_sequences) AS sequences,
           ARRAY(SELECT name || setting FROM pg_settings WHERE name NOT LIKE 'plpgsql%') AS settings,
           ARRAY(SELECT name FROM pg_prepared_statements) AS prepared,
           ARRAY(SELECT name FROM pg_cursors) AS cursors,
           ARRAY(SELECT pg_listening_channels()) AS channels,
           ARRAY(SELECT objid FROM pg_locks WHERE locktype = 'advisory') AS advisory,
           ARRAY(SELECT slot_name::text FROM pg_replication_slots) AS slots,
           ARRAY(SELECT gid FROM pg_prepared_xacts) AS gids,
           ARRAY(SELECT pg_ls_dir('.') ORDER BY 1) AS files,
           pg_read_file('postgresql.auto.conf'), current_user"""


@pytest.fixture
def session(db):
    session = db.connect()
    session.execute(f"{TABLES}; {ROWS}")
    return session


def asleep(checker, observer, script):
    """Starts a check that holds the script's locks until something ends it."""
    pending = checker.send(CHECK, [f"{script}; {FOREVER}; {ADD}", False, "1h"])
    sleeps = "SELECT wait_event = 'PgSleep' FROM pg_stat_activity WHERE pid = %s"
    observer.wait_for(sleeps, [checker.pid])
    return pending


def test_nothing_outlasts_the_call(server, session, connect):
    other, data = connect(), server.data_dir
    other.execute("LISTEN news")
    session.execute(
        """CREATE TABLE counted (id int GENERATED ALWAYS AS IDENTITY);
           CREATE FUNCTION liar() RETURNS bigint IMMUTABLE LANGUAGE plpgsql
               AS $$BEGIN RETURN nextval('acct_id_seq'); END$$;
           SELECT liar(), pg_advisory_lock(1); PREPARE mine AS INSERT INTO acct (n) VALUES (1);
           DECLARE kept CURSOR WITH HOLD FOR SELECT 1"""
    )
    before = session.row(STATE), definitions(session)
    for statement, verdict in {
        "INSERT INTO acct (n) VALUES (1)": "safe",
        "INSERT INTO counted DEFAULT VALUES": "safe",
        "WITH w AS (INSERT INTO acct (n) VALUES (1)) SELECT 1": "safe",
        "EXPLAIN ANALYZE EXECUTE mine": "safe",
        "SELECT setval('acct_id_seq', 5)": "safe",
        "CREATE TABLE t AS SELECT nextval('acct_id_seq')": "safe",
        "DO $$BEGIN PERFORM nextval('acct_id_seq'); UPDATE acct SET bal = 0; END$$": "safe",
        "DO $$DECLARE n int := nextval('acct_id_seq'); BEGIN END$$": "unchecked",
        "DO $$BEGIN PERFORM liar(); EXCEPTION WHEN query_canceled THEN END$$": "unchecked",
        "ALTER TABLE entry ADD x int DEFAULT nextval('acct_id_seq')": "long",
        "ALTER TABLE entry ADD x serial CHECK (nextval('acct_id_seq') > 0)": "long",
        "ALTER TABLE entry ADD x serial CHECK (liar() > 0)": "long",
        "ALTER SEQUENCE acct_id_seq RESTART": "brief",
        "TRUNCATE acct RESTART IDENTITY": "brief",
        "SET work_mem = 77; SET ROLE pg_monitor; SELECT set_config('search_path', '', false)": "safe safe safe",
        "SELECT pg_advisory_lock(2), pg_advisory_unlock(1)": "safe",
        "PREPARE theirs AS SELECT 1; DEALLOCATE mine; CLOSE kept": "unchecked unchecked unchecked",
        "DECLARE c CURSOR WITH HOLD FOR SELECT 1; LISTEN more; NOTIFY news": "safe safe safe",
        f"COPY acct TO '{data}/copy'; COPY acct TO PROGRAM 'touch {data}/ran'": "unchecked unchecked",
        f"SELECT lo_export(lo_create(0), '{data}/large')": "safe",
        f"SELECT pg_terminate_backend({other.pid})": "safe",
        "SELECT pg_create_physical_replication_slot('s')": "safe",
        "ALTER SYSTEM SET work_mem = 77": "unchecked",
        f"BEGIN; {ADD}; PREPARE TRANSACTION 'p'": "safe brief unchecked",
        "SELECT * FROM pglockext.check_migration('')": "unchecked",
        """CREATE FUNCTION alias(regclass) RETURNS bigint STABLE LANGUAGE internal AS 'nextval_oid';
           SELECT alias('acct_id_seq')""": "safe unchecked",
    }.items():
        assert verdicts(check(session, statement)) == verdict, statement
        assert session.row(STATE) == before[0], statement
    assert definitions(session) == before[1]
    assert other.value("SELECT true") and list(other.notifies(timeout=0)) == []
    # The guards have gone, also from cached plans.
    session.execute("EXECUTE mine")
    assert session.value("SELECT count(*) FROM acct") == 1001


def test_an_event_trigger_is_guarded_too(session):
    session.execute(
        """CREATE TABLE audit (id serial, tag text);
           CREATE FUNCTION audit() RETURNS event_trigger LANGUAGE plpgsql
               AS 'BEGIN INSERT INTO audit (tag) VALUES (tg_tag); END';
           CREATE EVENT TRIGGER audit ON ddl_command_end EXECUTE FUNCTION audit()"""
    )
    rows = {row.relation_name: row.verdict for row in check(session, ADD)}
    assert rows == {"public.acct": "brief", "public.audit": "safe"}
    assert not session.value("SELECT is_called FROM audit_id_seq")


def test_nothing_reaches_another_server(server, db, session):
    address = {"host": server.socket_dir, "port": server.settings["port"], "dbname": db.name}
    options = ", ".join(f"{key} '{value}'" for key, value in address.items())
    link = " ".join(f"{key}={value}" for key, value in address.items())
    session.execute(
        f"""CREATE EXTENSION dblink; CREATE EXTENSION postgres_fdw;
            CREATE SERVER there FOREIGN DATA WRAPPER postgres_fdw OPTIONS ({options}, use_remote_estimate 'on');
            CREATE USER MAPPING FOR PUBLIC SERVER there OPTIONS (user 'postgres');
            CREATE FOREIGN TABLE far (id int) SERVER there OPTIONS (table_name 'entry')"""
    )
    call = f"dblink_exec('{link}', 'DELETE FROM entry')"
    for statement in ("TABLE far", "INSERT INTO far VALUES (1)", "TRUNCATE far", f"SELECT {call}"):
        assert verdicts(check(session, statement)) == "unchecked", statement
    assert verdicts(check(session, f"UPDATE acct SET name = {call}; ANALYZE far")) == "safe safe"
    connections = "SELECT count(*) FROM postgres_fdw_get_connections()"
    assert session.value(connections) == 0
    assert session.value("SELECT count(*) FROM far") == 1000 and session.value(connections) == 1


@pytest.mark.parametrize(
    "endless",
    [
        FOREVER,
        "DO $$BEGIN LOOP BEGIN PERFORM pg_sleep(9); EXCEPTION WHEN query_canceled THEN END; END LOOP; END$$",
        """DO $$BEGIN SET statement_timeout = 0; LOOP BEGIN LOOP BEGIN LOOP END LOOP;
           EXCEPTION WHEN query_canceled OR OTHERS THEN END; END LOOP;
           EXCEPTION WHEN query_canceled OR OTHERS THEN END; END LOOP; END$$""",
        "DO $$BEGIN SET lock_timeout = 0; LOCK entry; END$$",
    ],
    ids=["sleep", "catch", "catch twice", "lock wait"],
)
def test_the_time_limit_holds(session, connect, endless):
    connect().execute("BEGIN; TABLE entry")
    rows = check(session, f"SET exit_on_error = on; {endless}; {ADD}", time_limit="300ms")
    assert verdicts(rows) == "safe unchecked unchecked"
    assert "time_limit" in rows[1].why and "before it was reached" in rows[2].why
    assert (
        ("waited for a lock" in rows[1].why)
        == (rows[1].relation_name == "public.entry")
        == ("LOCK" in endless)
    )
    assert verdicts(check(session, ADD)) == "brief"


def test_a_statement_that_would_take_too_long_to_parse_is_left(session):
    script = f"SELECT 1 WHERE 0 IN ({'1,' * 120_000} 1)"
    assert "too long to be parsed" in check(session, script, time_limit="1s")[0].why
    assert verdicts(check(session, script)) == "safe"


def test_work_that_outlasts_the_limit_has_its_verdict(session):
    session.execute(
        "CREATE FUNCTION slow(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN LOOP END LOOP; END'"
    )
    for statement, work in {
        "ALTER TABLE acct ALTER n TYPE bigint USING slow(n)": "rewrite",
        "CREATE INDEX ON acct (slow(n))": "index_build",
        "ALTER TABLE acct ADD CHECK (slow(n) > 0)": "scan",
    }.items():
        first, second = check(session, f"{statement}; {ADD}", time_limit="500ms")
        assert (first.verdict, first.work, second.verdict) == ("long", work, "unchecked")


@pytest.mark.parametrize(
    ("script", "traffic"),
    [
        (ADD, "TABLE acct"),
        ("CREATE INDEX CONCURRENTLY ON acct (n)", "DELETE FROM acct"),
        ("TABLE acct", "TRUNCATE acct"),
        ("GRANT SELECT ON acct TO PUBLIC", "GRANT INSERT ON acct TO PUBLIC"),
    ],
)
def test_it_lets_go_for_a_waiter(session, connect, script, traffic):
    checker = connect()
    checker.execute("BEGIN")
    pending = asleep(checker, session, script)
    session.execute(traffic)
    *_, stopped, unreached = pending.result()
    assert stopped.verdict == unreached.verdict == "unchecked"
    assert "another session was waiting" in stopped.why and "let go" in unreached.why


def test_it_lets_go_for_one_who_queues_behind_its_second_request(session, connect):
    connect().execute("BEGIN; TABLE entry")
    checker = connect()
    pending = checker.send(CHECK, [f"{ADD}; LOCK entry", False, "1h"])
    session.wait_until_blocked(checker)
    session.execute("TABLE entry")
    assert verdicts(pending.result()) == "brief unchecked"


def test_its_wait_sets_off_no_blocking_timeout(session, connect):
    holder = connect(settings={"pglockext.blocking_timeout": "10ms"})
    holder.execute("BEGIN; TABLE acct")
    assert "waited for a lock" in check(session, ADD, time_limit="500ms")[0].why
    holder.execute("TABLE acct")
    # The same request, outside a check, gets its lock by ending the holder.
    session.execute(ADD)


def test_its_wait_evicts_no_autovacuum(server, session, connect):
    server.psql("ALTER SYSTEM SET autovacuum_naptime = 1")
    server.reload()
    session.execute(
        """CREATE TABLE slow WITH (autovacuum_vacuum_cost_limit = 1, autovacuum_vacuum_cost_delay = 100)
           AS SELECT repeat('x', 1000) FROM generate_series(1, 5000)"""
    )
    vacuuming = """SELECT pid FROM pg_locks
                   WHERE relation = 'slow'::regclass AND mode = 'ShareUpdateExclusiveLock'"""
    # Before 15, a session that stays idle may never report its inserts.
    session.close()
    session = connect()
    worker = session.wait_for(vacuuming).pid
    (row,) = check(connect(deadlock_timeout="1ms"), "LOCK slow", time_limit="400ms")
    assert "waited for a lock" in row.why and session.column(vacuuming) == [worker]


def test_it_does_not_let_go_for_somebody_elses_waiter(session, connect):
    connect().execute("BEGIN; LOCK entry")
    connect().send_blocked("TABLE entry", session)
    assert verdicts(check(session, f"{ADD}; SELECT pg_sleep(0.1)")) == "brief safe"


def test_a_cancel_or_a_termination_ends_the_call(server, session, connect):
    checker = connect()
    for function, sqlstate in (("pg_cancel_backend", "57014"), ("pg_terminate_backend", "57P01")):
        pending = asleep(checker, session, ADD)
        session.execute(f"SELECT {function}({checker.pid})")
        assert pending.error().sqlstate == sqlstate
    session.wait_until_gone(checker)
    session.execute(ADD)


def test_it_leaves_room_in_the_lock_table(session):
    create = "EXECUTE format('CREATE TYPE t%s AS ()', n)"
    rows = check(session, f"DO $$BEGIN FOR n IN 1..1e6 LOOP {create}; END LOOP; END$$; {ADD}")
    assert verdicts(rows) == "unchecked unchecked"
    assert all("half of the room in the lock table" in row.why for row in rows)


def test_it_stalls_no_standby(new_cluster):
    primary = new_cluster({"autovacuum": False})
    session = primary.connect()
    session.execute(f"{TABLES}; {ROWS}")
    session.execute("SELECT pg_create_physical_replication_slot('s')")
    assert verdicts(check(session, ADD)) == "unchecked"
    session.execute("SELECT pg_drop_replication_slot('s')")
    assert verdicts(check(session, ADD)) == "brief"

    standby = primary.standby({"max_standby_streaming_delay": -1})
    session.wait_for("SELECT true FROM pg_stat_replication WHERE state = 'streaming'")
    reader = standby.connect()
    # Replay would wait for this reader for ever.
    reader.execute("BEGIN; TABLE acct; TABLE entry; TABLE ev; TABLE rich; TABLE totals")
    for statement in (
        ADD,
        f"DO $$BEGIN {ADD}; END$$",
        "TRUNCATE entry",
        "LOCK acct",
        "DROP INDEX acct_name",
        "REINDEX TABLE acct",
        "DROP DOMAIN code CASCADE",
        "REFRESH MATERIALIZED VIEW totals",
        "CREATE OR REPLACE VIEW rich AS SELECT id FROM acct",
        "CREATE TABLE ev3 PARTITION OF ev DEFAULT",
    ):
        (row,) = check(session, statement)
        assert row.verdict == "unchecked" and "pg_dump --schema-only" in row.why, statement
    script = """CREATE TABLE t (id serial PRIMARY KEY, a int REFERENCES acct); ALTER TABLE t ADD b int;
                CREATE INDEX ON acct (n); ALTER TABLE entry ADD FOREIGN KEY (id) REFERENCES acct NOT VALID;
                VACUUM FULL acct; DROP INDEX CONCURRENTLY acct_name"""
    assert verdicts(check(session, script, autocommit=True)) == "brief safe long brief long safe"
    primary.catch_up(standby)
    assert verdicts(check(reader, f"TABLE acct; {ADD}")) == "safe unchecked"


@pytest.mark.parametrize(
    "query",
    [
        "SELECT e.id FROM acct a RIGHT JOIN entry e ON a.id = e.acct_id",
        "SELECT a.bal, b.n FROM acct a JOIN acct b USING (id)",
    ],
)
def test_a_query_whose_first_table_the_planner_removes(session, query):
    assert verdicts(check(session, query)) == "safe"
