"""explain_locks(), against what pg_locks shows when the statement really runs."""

import pytest

SCHEMA = """
    CREATE TABLE acct (id int PRIMARY KEY, bal int DEFAULT 0);
    CREATE TABLE entry (id int PRIMARY KEY, acct_id int REFERENCES acct, note int);
    CREATE TABLE late (acct_id int REFERENCES acct DEFERRABLE INITIALLY DEFERRED);
    INSERT INTO acct SELECT generate_series(1, 100);
    CREATE VIEW rich AS SELECT * FROM acct WHERE bal > 9;
    CREATE TABLE ev (d int, who int) PARTITION BY LIST (d);
    CREATE INDEX ON ev (who);
""" + "".join(f"CREATE TABLE ev_{n} PARTITION OF ev FOR VALUES IN ({n});" for n in range(40))
EXPLAIN = "SELECT * FROM pglockext.explain_locks(%s, %s, %s)"
HELD = """SELECT relation, mode, fastpath FROM pg_lock_status()
          WHERE pid = %s AND locktype = 'relation'"""


@pytest.fixture
def session(db):
    session = db.connect()
    session.execute(SCHEMA)
    return session


def explain(session, statement, run=False, lock_timeout="1min"):
    return session.rows(EXPLAIN, [statement, run, lock_timeout])


def on_relations(rows, *columns):
    rows = [row for row in rows if row.locktype == "relation"]
    return [tuple(row[column] for column in ("relation_name", *columns)) for row in rows]


@pytest.mark.parametrize(
    ("statement", "run"),
    [
        ("SELECT * FROM rich JOIN entry USING (id)", False),
        ("SELECT * FROM ev WHERE who = 1", False),
        ("SELECT * FROM ev WHERE d = 1", False),
        ("UPDATE acct SET bal = 1 WHERE id = 1", False),
        ("SELECT FROM acct FOR UPDATE; DELETE FROM ev", False),
        ("SELECT FROM pg_class, pg_database", False),
        ("INSERT INTO entry VALUES (1, 1)", True),
        ("INSERT INTO ev VALUES (3, 1)", True),
        ("ALTER TABLE acct ADD x int; UPDATE acct SET x = 1", True),
        ("DROP TABLE entry", True),
        ("DO $$BEGIN PERFORM FROM ev; END$$", True),
    ],
)
def test_the_locks_are_those_that_the_statement_really_keeps(session, connect, statement, run):
    rows = explain(session, statement, run)
    assert [row.seq for row in rows] == list(range(1, len(rows) + 1))
    kept = [row for row in rows if row.locktype == "relation" and row.until_commit]

    real = connect()
    real.execute(f"BEGIN; {statement}")
    held = [tuple(row.values()) for row in session.rows(HELD, [real.pid])]
    assert held
    assert sorted((row.relid, row.mode) for row in kept) == sorted(row[:2] for row in held)
    # A later strong lock moves an earlier fast-path lock, and pg_locks shows where it ends up.
    if not any(row.blocks in ("writes", "reads and writes") for row in kept):
        assert {(row.relid, row.mode, row.path == "fastpath") for row in kept} == set(held)


def test_order_and_phases(session):
    rows = explain(session, "SELECT * FROM rich; INSERT INTO entry VALUES (1, 1)")
    assert on_relations(rows, "statement_no", "phase", "mode", "until_commit") == [
        ("public.rich", 1, "parse", "AccessShareLock", True),
        ("public.acct", 1, "parse", "AccessShareLock", True),
        ("public.acct_pkey", 1, "plan", "AccessShareLock", True),
        ("public.entry", 2, "parse", "RowExclusiveLock", True),
        ("public.entry_pkey", 2, "execute", "RowExclusiveLock", False),
    ]
    groups = "SELECT pglockext.fastpath_group(r) FROM unnest(%s::oid[]) r"
    assert [row.group_no for row in rows] == session.column(groups, [[row.relid for row in rows]])


def test_every_path(session, connect):
    paths = [row.path for row in explain(session, "SELECT FROM ev")]
    assert (paths[0], paths[-1]) == ("fastpath", "group_full")

    session.execute("".join(f"CREATE VIEW v{n} AS SELECT;" for n in range(200)))
    views = session.value("""SELECT array_agg(relname::text) FROM pg_class WHERE relname ~ '^v\\d'
        GROUP BY pglockext.strong_counter(oid) ORDER BY count(*) DESC LIMIT 1""")
    connect().execute(f"BEGIN; LOCK {views[0]} IN SHARE MODE")
    rows = explain(session, f"SELECT FROM {views[0]}, {views[1]}, pg_tablespace")
    assert [row.path for row in rows[:3]] == ["strong_lock", "collision", "ineligible"]


def test_blocks_is_what_other_sessions_find(session, connect):
    holder, other = connect(), connect(lock_timeout="1ms")
    attempts = {
        "reads and writes": "SELECT FROM late",
        "writes": "DELETE FROM late",
        "ddl": "ALTER TABLE late ADD x int",
    }

    def is_blocked(attempt):
        return other.value(f"""CREATE OR REPLACE FUNCTION pg_temp.blocked() RETURNS bool AS $$
            BEGIN {attempt.replace("SELECT", "PERFORM")}; RETURN false;
            EXCEPTION WHEN lock_not_available THEN RETURN true; END$$ LANGUAGE plpgsql;
            SELECT pg_temp.blocked()""")

    for mode in [
        "ACCESS SHARE",
        "ROW SHARE",
        "ROW EXCLUSIVE",
        "SHARE UPDATE EXCLUSIVE",
        "SHARE",
        "SHARE ROW EXCLUSIVE",
        "EXCLUSIVE",
        "ACCESS EXCLUSIVE",
    ]:
        statement = f"LOCK late IN {mode} MODE"
        predicted = on_relations(explain(session, statement, run=True), "blocks")
        holder.execute(f"BEGIN; {statement}")
        worst = next(name for name, attempt in attempts.items() if is_blocked(attempt))
        holder.execute("ROLLBACK")
        assert predicted == [("public.late", worst)], mode


def test_a_migration(session):
    migration = """BEGIN;
        CREATE TABLE note (acct_id int REFERENCES acct);
        ALTER TABLE entry RENAME TO posting;
        CREATE INDEX by_note ON posting (note);
        DROP VIEW rich;
        COMMIT;"""
    rows = explain(session, migration, run=True)
    assert set(on_relations(rows, "statement_no", "mode", "blocks")) >= {
        ("public.note", 2, "AccessExclusiveLock", "nothing"),
        ("public.acct", 2, "ShareRowExclusiveLock", "writes"),
        ("public.entry", 3, "AccessExclusiveLock", "reads and writes"),
        ("public.entry", 4, "ShareLock", "writes"),
        ("public.by_note", 4, "AccessExclusiveLock", "nothing"),
        ("public.rich", 5, "AccessExclusiveLock", "reads and writes"),
    }
    assert [row.locktype for row in rows].count("transactionid") == 1
    assert "type public.rich" in {row.object for row in rows}
    exists = "SELECT to_regclass(n) IS NOT NULL FROM unnest('{note,posting,rich}'::text[]) n"
    assert session.column(exists) == [False, False, True]


@pytest.mark.parametrize("insert", ["entry VALUES (1, 1)", "late VALUES (1)"])
def test_triggers_need_run_and_deferred_ones_fire_too(session, insert):
    check = ("public.acct", "RowShareLock", "execute")
    assert check not in on_relations(explain(session, f"INSERT INTO {insert}"), "mode", "phase")
    assert check in on_relations(explain(session, f"INSERT INTO {insert}", True), "mode", "phase")
    assert session.value("SELECT count(*) FROM entry FULL JOIN late ON true") == 0


def test_predicate_locks(session):
    session.execute("BEGIN ISOLATION LEVEL SERIALIZABLE; SET enable_seqscan = off")
    rows = explain(session, "SELECT * FROM acct WHERE id = 1; TABLE late", run=True)
    assert {(row.object, row.blocks) for row in rows if row.mode == "SIReadLock"} == {
        ("row (0,1) of public.acct", "nothing"),
        ("page 1 of public.acct_pkey", "nothing"),
        ("relation public.late", "nothing"),
    }


def test_parameters_get_the_generic_plan(session, connect):
    statement = "SELECT * FROM ev WHERE d = $1 AND who = $2"
    real = connect(plan_cache_mode="force_generic_plan")
    real.execute(f"PREPARE q AS {statement}; BEGIN; EXECUTE q (1, 1)")
    relids = [row.relid for row in explain(session, statement)]
    assert len(relids) > 80
    assert sorted(relids) == sorted(session.column(HELD, [real.pid]))
    assert session.error(EXPLAIN, [statement, True, "1s"]).sqlstate == "42P02"


def test_locks_that_the_caller_holds_already_are_listed_and_kept(session):
    session.execute("BEGIN; SELECT FROM acct, entry")
    before = session.rows(HELD, [session.pid])
    rows = explain(session, "SELECT FROM acct, late")
    assert set(on_relations(rows, "phase", "path")) == {
        ("public.acct", "parse", "fastpath"),
        ("public.late", "parse", "fastpath"),
        ("public.acct_pkey", "plan", "fastpath"),
    }
    assert session.rows(HELD, [session.pid]) == before


@pytest.mark.parametrize("ending", ["", "; SELECT 1 / 0"])
def test_everything_is_undone_but_the_callers_own_work(session, ending):
    session.execute("BEGIN; UPDATE acct SET bal = 5 WHERE id = 1; SELECT pg_advisory_lock(1)")
    statement = "DELETE FROM acct; SET work_mem = 777; SELECT pg_advisory_lock(n) FROM"
    statement += " unnest('{1,2,2}'::int[]) n; NOTIFY news; CREATE TABLE t ()" + ending
    session.execute(f"""DO $do$BEGIN PERFORM pglockext.explain_locks($${statement}$$, true);
                        EXCEPTION WHEN division_by_zero THEN END$do$""")
    state = session.row("""SELECT sum(bal), count(*), to_regclass('t') AS t,
        current_setting('work_mem') AS work_mem, current_setting('lock_timeout') AS timeout,
        pg_advisory_unlock(1) AS own FROM acct""")
    assert tuple(state.values()) == (5, 100, None, "4MB", "0", True)
    advisory = "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = %s"
    assert session.value(advisory, [session.pid]) == 0


def test_the_lock_timeout_names_the_holders(session, connect):
    holder = connect()
    holder.execute("BEGIN; SELECT FROM acct; PREPARE TRANSACTION 'lost-1'")
    holder.execute("BEGIN; UPDATE acct SET bal = 1 WHERE id = 1")
    # The statement's own setting must not lift the limit.
    error = session.error(
        EXPLAIN, ["SET lock_timeout = 0; ALTER TABLE acct ADD x int", True, "5ms"]
    )
    assert error.sqlstate == "55P03"
    assert error.diag.message_detail.splitlines() == [
        "The statement needs AccessExclusiveLock on relation public.acct.",
        "Prepared transaction 'lost-1' holds AccessShareLock on it.",
        f"Process {holder.pid} (idle in transaction) holds RowExclusiveLock on it.",
    ]
    assert "lock_timeout" in error.diag.message_hint

    error = session.error(EXPLAIN, ["DELETE FROM acct WHERE id = 1", True, "5ms"])
    assert f"Process {holder.pid} " in error.diag.message_detail

    queued = connect()
    queued.send_blocked("BEGIN; LOCK acct", session)
    error = session.error("SELECT pglockext.explain_locks('TABLE acct')")
    assert f"Process {queued.pid} (active) is waiting for" in error.diag.message_detail


def test_a_cancel_ends_it_and_the_next_call_works(session, connect):
    connect().execute("BEGIN; LOCK late")
    caller = connect()
    pending = caller.send(EXPLAIN, ["TABLE acct; TABLE late", False, "1h"])
    session.wait_until_blocked(caller)
    session.execute("SELECT pg_cancel_backend(%s)", [caller.pid])
    with pytest.raises(Exception, match="user request"):
        pending.result()
    assert on_relations(explain(caller, "TABLE acct")) == [("public.acct",), ("public.acct_pkey",)]


@pytest.mark.parametrize(
    ("statement", "run"),
    [("TABLE acct", False), ("DELETE FROM acct", True), ("DROP VIEW rich", True)],
)
def test_it_has_the_callers_rights(session, connect, statement, run):
    session.execute("CREATE ROLE alice LOGIN; GRANT SELECT ON late TO alice")
    alice = connect("alice")
    assert alice.error(EXPLAIN, [statement, run, "1s"]).sqlstate == "42501"
    assert on_relations(explain(alice, "TABLE late", run)) == [("public.late",)]


def test_lasting_locks_are_found_among_too_many_events(session):
    statement = """DO $$BEGIN
        PERFORM pg_advisory_lock(1), pg_advisory_unlock(1) FROM generate_series(1, 530000);
        LOCK late; END$$"""
    rows = explain(session, statement, run=True)
    assert [row.object for row in rows if not row.until_commit] == ["advisory key 1"]
    assert on_relations(rows, "mode") == [("public.late", "AccessExclusiveLock")]
    assert "too many lock requests" in session.notices[-1]


def test_errors_keep_their_fields(session):
    statement = "INSERT INTO acct VALUES (1)"
    ours, real = session.error(EXPLAIN, [statement, True, "1s"]).diag, session.error(statement).diag
    fields = ["sqlstate", "message_primary", "message_detail", "constraint_name", "table_name"]
    assert [getattr(ours, field) for field in fields] == [getattr(real, field) for field in fields]


def test_without_preload(new_cluster):
    cluster = new_cluster(preload=[])
    session = cluster.connect()
    session.execute("CREATE EXTENSION pglockext;" + SCHEMA)
    error = session.error(EXPLAIN, ["TABLE acct", False, "1s"])
    assert "shared_preload_libraries" in error.diag.message_hint
    fit = session.rows("SELECT * FROM pglockext.fastpath_fit('TABLE rich')")
    assert {(row.relations, row.overflowed) for row in fit} == {(3, 0)}


def test_a_migration_without_statements_takes_no_locks(session):
    assert explain(session, "BEGIN;\n--\n-- Alter field\n--\nCOMMIT;\n", run=True) == []


def test_what_a_migration_creates_blocks_nothing(session):
    migration = """CREATE TYPE mood AS ENUM ('ok'); CREATE SCHEMA s;
        CREATE TABLE s.t (m mood CHECK (m = 'ok'), k int PRIMARY KEY); DROP TABLE s.t"""
    rows = [row for row in explain(session, migration, run=True) if row.locktype == "object"]
    assert {row.object for row in rows if row.blocks != "nothing"} <= {"schema public"}
    assert {"schema", "constraint", "type"} <= {row.object.split()[0] for row in rows}


def test_a_rebuilt_index_is_one_object(session):
    rows = explain(session, "ALTER TABLE entry ALTER id TYPE bigint", run=True)
    index = [row for row in rows if row.relation_name == "public.entry_pkey"]
    assert {row.relid for row in index} == {session.value("SELECT 'entry_pkey'::regclass::oid")}
    assert "reads and writes" in {row.blocks for row in index}


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("bad", ["SELECT 1 / 0", "SELEC 1", "TABLE nope"])
def test_an_error_has_its_statement_and_line(session, newline, bad):
    script = f"\ufeffSELECT 'éééééééééééé;';\n\n-- next\n{bad};\nTABLE acct".replace("\n", newline)
    error = session.error(EXPLAIN, [script, True, "1min"])
    assert error.diag.context.endswith("statement 2, line 4 of the script")


def test_relids_need_no_cast(session):
    fit = "SELECT * FROM pglockext.fastpath_fit('{16384, 16385}'%s)"
    assert session.rows(fit % "") == session.rows(fit % "::oid[]")


@pytest.mark.parametrize("run", [False, True])
def test_a_concurrent_index_has_the_lock_of_its_real_build(session, connect, run):
    statement = "CREATE INDEX CONCURRENTLY ON acct (bal)"
    writer, builder = connect(), connect()
    writer.execute("BEGIN; UPDATE acct SET bal = 1")
    (row,) = [row for row in explain(session, statement, run) if row.relid]
    assert (row.relation_name, row.blocks) == ("public.acct", "ddl")
    builder.send_blocked(statement, session)
    held = session.rows(HELD, [builder.pid])
    assert [(it.relation, it.mode) for it in held] == [(row.relid, row.mode)]
