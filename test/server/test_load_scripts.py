"""load_script runs pgbench's language as pgbench would."""

import pytest
from load_runs import call, load, load_some, load_until

MODES = pytest.mark.parametrize("prepared", [False, True])


def built_in(db, name):
    shown = db.run("pgbench", f"--show-script={name}")
    return shown.stdout + shown.stderr


def test_the_scripts_of_pgbench_run_unchanged(db, session):
    db.pgbench("--initialize")
    for prepared in (False, True):
        session.execute("TRUNCATE pgbench_history; UPDATE pgbench_branches SET bbalance = 0")
        run = load_some(session, "script", script=built_in(db, "tpcb-like"), prepared=prepared)
        history = session.row("SELECT count(*), sum(delta) FROM pgbench_history")
        assert run.errors == 0
        assert run.transactions < history.count <= run.transactions + 10 * run.clients
        assert history.sum == session.value("SELECT sum(bbalance) FROM pgbench_branches")
        for name in ("simple-update", "select-only"):
            assert load_some(session, "script", script=built_in(db, name)).errors == 0


@MODES
def test_workers_take_the_locks_that_pgbench_takes(server, db, session, prepared):
    session.execute("ALTER SYSTEM SET autovacuum = off")
    server.reload()
    session.execute(
        """CREATE TABLE doc (id int PRIMARY KEY, n int, body text); CREATE INDEX ON doc (body) WHERE id < 0;
           ALTER TABLE doc ALTER body SET STORAGE EXTERNAL;
           INSERT INTO doc VALUES (1, 0, repeat('x', 10000)); CREATE TABLE log (n int)"""
    )
    # The body is in the TOAST table, which is locked only if somebody takes the value.
    script = """\\set id 1
        SELECT body FROM doc WHERE id = :id;
        BEGIN; UPDATE doc SET n = n + 1 WHERE id = :id; LOCK log; INSERT INTO log VALUES (:id); END;"""
    columns = ("acquired", "via_fastpath", "ineligible")
    totals = f"""SELECT {", ".join(f"sum({each}) AS {each}" for each in columns)}
                 FROM pglockext.stat_locks WHERE dbid = %s"""
    dbid = session.value("SELECT oid FROM pg_database WHERE datname = current_database()")
    observer = server.connect()

    def locks_of_pgbench(transactions):
        before = observer.row(totals, [dbid])
        mode = "prepared" if prepared else "simple"
        db.pgbench("--transactions", transactions, "--protocol", mode, script=script)
        observer.wait_for(
            "SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'pgbench'"
        )
        return [observer.row(totals, [dbid])[each] - before[each] for each in columns]

    _, few, many = map(locks_of_pgbench, (20, 20, 120))
    arguments = {"script": script, "prepared": prepared, "clients": 1}
    run = load_until(session, lambda run: run.transactions >= 100, "script", **arguments)
    theirs = [float(more - less) / 100 for less, more in zip(few, many, strict=True)]
    # Now and then a table grows, which takes one more lock.
    assert [run[each] / run.transactions for each in columns] == pytest.approx(theirs, abs=0.15)


@MODES
def test_variables_branches_and_quoting(session, prepared):
    session.execute("CREATE TABLE log (n int, word text, missing text)")
    script = (
        "\ufeff-- it's a comment; with :nothing in it\r\n\r\n"
        "SELECT :base::int + 1 AS n, NULL AS missing \\gset\r\n"
        "\\if :n = 42\r\n"
        "INSERT INTO log VALUES (:n, 'é; 12:30', :missing);\r\n"
        "\\else\r\n"
        "SELECT 1 / 0;\r\n"
        "\\endif\r\n"
        "\\sleep 100 us\r\n"
    )
    run = load_some(session, "script", script=script, variables={"base": 41}, prepared=prepared)
    assert run.errors == 0
    assert session.row("SELECT DISTINCT * FROM log") == {
        "n": 42,
        "word": "é; 12:30",
        "missing": None,
    }


@MODES
def test_joined_statements_share_a_transaction(session, prepared):
    session.execute("CREATE TABLE log (n int)")
    script = "INSERT INTO log VALUES (1) \\; INSERT INTO log VALUES (1 / :divisor);"
    failing = {"script": script, "variables": {"divisor": 0}, "prepared": prepared}
    load_until(session, lambda run: run.errors > 0, "script", **failing)
    assert session.value("SELECT count(*) FROM log") == 0
    load_some(session, "script", **failing | {"variables": {"divisor": 1}})
    assert session.column("SELECT DISTINCT count(*) FROM log GROUP BY xmin::text") == [2]


@MODES
def test_statements_are_top_level(session, prepared):
    session.execute(
        """CREATE TABLE t (n int);
           CREATE PROCEDURE twice() LANGUAGE plpgsql AS 'BEGIN COMMIT; INSERT INTO t VALUES (1); END'"""
    )
    script = """VACUUM (SKIP_LOCKED) t; CALL twice(); SHOW work_mem; EXPLAIN TABLE t;
        BEGIN ISOLATION LEVEL REPEATABLE READ; SAVEPOINT s; INSERT INTO t VALUES (2); ROLLBACK TO s;
        DECLARE c CURSOR FOR SELECT 1; FETCH c; COMMIT;"""
    assert load_some(session, "script", script=script, prepared=prepared, clients=1).errors == 0
    assert session.column("SELECT DISTINCT n FROM t") == [1]


def test_names_follow_the_search_path_of_the_caller(session):
    session.execute("CREATE SCHEMA shop; CREATE TABLE shop.item (); SET search_path = shop")
    assert load_some(session, "script", script="TABLE item").errors == 0


def test_an_error_is_rolled_back_counted_and_survived(session):
    session.execute("CREATE TABLE log (n int)")
    script = """\\set n random(0, 1)
        BEGIN; INSERT INTO log VALUES (:n);
        SELECT 1 / :n;
        COMMIT;"""
    run = load_until(
        session, lambda run: min(run.errors, run.transactions) > 5, "script", script=script
    )
    assert run.first_error == "22012: statement 3, line 3: division by zero"
    assert session.column("SELECT DISTINCT n FROM log") == [1]


def test_statement_timeout_applies(session):
    limited = {"script": "SELECT pg_sleep(3600)", "settings": {"statement_timeout": "20ms"}}
    run = load_until(session, lambda run: run.errors > 0, "script", **limited)
    assert (
        run.first_error
        == "57014: statement 1, line 1: canceling statement due to statement timeout"
    )


def test_deadlocks_equal_the_count_of_the_server(session):
    session.execute("CREATE SEQUENCE passes")
    # The first twenty passes are the warm-up of the two clients, whose deadlocks would not count.
    script = """SELECT nextval('passes') AS pass \\gset
        \\if :pass > 20
        BEGIN; SELECT pg_advisory_xact_lock(:client_id);
        \\sleep 10 ms
        SELECT pg_advisory_xact_lock(1 - :client_id); COMMIT;
        \\endif"""
    settings = {"deadlock_timeout": "10ms"}
    run = load(session, "script", script=script, settings=settings, duration="1s")
    session.wait_for(
        "SELECT deadlocks = %s FROM pg_stat_database WHERE datname = current_database()",
        [run.deadlocks],
    )
    assert run.deadlocks > 0 and run.errors == 0


@pytest.mark.parametrize(
    ("script", "sqlstate", "message"),
    [
        (
            "SELECT 1;\nTABLE nowhere;",
            "42P01",
            'statement 2, line 2: relation "nowhere" does not exist',
        ),
        ("\n\nSELEC 1;", "42601", 'statement 1, line 3: syntax error at or near "SELEC"'),
        ("SELECT 1 AS n WHERE false \\gset", "21000", "line 1: query returned 0 rows to \\gset"),
        ("BEGIN; SELECT 1;", "25001", "the script ends inside a transaction"),
    ],
)
def test_a_hopeless_script_is_an_error_before_the_start(session, script, sqlstate, message):
    error = session.error(call(session, "script", script=script))
    assert (error.sqlstate, error.diag.message_primary) == (sqlstate, message)
    failed = session.row("SELECT * FROM pglockext.load_runs LIMIT 1")
    assert (failed.state, failed.started_at) == ("failed", None)
    assert failed.first_error == f"{sqlstate}: {message}"


def test_text_survives_in_a_latin1_database(server):
    session = server.create_database("latin", "TEMPLATE template0 ENCODING LATIN1").connect()
    session.execute("CREATE TABLE café (word text)")
    script = "SELECT 'né' AS word \\gset\nINSERT INTO café VALUES (:word);"
    load_some(session, "script", script=script, prepared=True)
    assert session.column("SELECT DISTINCT word FROM café") == ["né"]
    assert '"thé"' in str(session.error(call(session, "script", script="TABLE thé")))
