"""check_migration()'s verdicts and safer forms, against what the statements really do."""

import pytest
from migrating import ROWS, TABLES, VERDICTS, check, definitions, verdicts, worst

ODD = '"Odd ""one"" too"'
MODES = "AccessShare RowShare RowExclusive ShareUpdateExclusive Share ShareRowExclusive Exclusive AccessExclusive"
STRENGTH = [f"{mode}Lock" for mode in MODES.split()]

# These have a safer form.
AVOIDABLE = [
    "CREATE INDEX ON acct (bal)",
    "create unique index if not exists u on acct using btree (lower(name)) where bal > 0",
    "CREATE INDEX ON ev (who)",
    "REINDEX INDEX acct_name",
    "REINDEX TABLE acct",
    "REFRESH MATERIALIZED VIEW totals",
    "ALTER TABLE acct ALTER bal SET NOT NULL",
    "ALTER TABLE ev ALTER who SET NOT NULL",
    "ALTER TABLE acct ADD CHECK (bal < 5000)",
    "ALTER TABLE ONLY public.acct ADD CONSTRAINT one UNIQUE (name, bal) DEFERRABLE",
    "ALTER TABLE entry ADD PRIMARY KEY (id)",
    "ALTER TABLE entry ADD FOREIGN KEY (acct_id) REFERENCES acct ON DELETE CASCADE",
    "ALTER TABLE acct ADD x float NOT NULL DEFAULT random()",
    "ALTER TABLE acct ADD COLUMN x uuid DEFAULT gen_random_uuid()",
    "ALTER TABLE acct ADD x int UNIQUE",
    "ALTER TABLE acct ADD x int CHECK (x > 0)",
    "ALTER TABLE entry ADD x int DEFAULT 1 REFERENCES acct",
    "ALTER TABLE ev ATTACH PARTITION ev2 FOR VALUES FROM (5000) TO (9000)",
    "ALTER TABLE region ATTACH PARTITION north FOR VALUES IN ('n', 'nw')",
    f'ALTER TABLE {ODD} ADD PRIMARY KEY ("a b", "select")',
]
LONG = [
    "ALTER TABLE acct ALTER n TYPE bigint",
    "ALTER TABLE acct ALTER name TYPE varchar(10)",
    'ALTER TABLE acct ALTER name TYPE text COLLATE "POSIX"',
    "ALTER TABLE ev ALTER who TYPE text",
    "ALTER TABLE acct ADD x bigserial",
    "ALTER TABLE acct ADD x int GENERATED ALWAYS AS IDENTITY",
    "ALTER TABLE acct ADD x int GENERATED ALWAYS AS (bal * 2) STORED",
    "ALTER TABLE acct ADD x positive",
    "ALTER TABLE acct ADD EXCLUDE (bal WITH =)",
    "ALTER TABLE entry ADD PRIMARY KEY USING INDEX entry_id",
    "ALTER TABLE entry SET UNLOGGED",
    "ALTER DOMAIN code ADD CHECK (VALUE > 0)",
    "CLUSTER acct USING acct_pkey",
    "DO $$BEGIN IF to_regclass('i') IS NULL THEN CREATE INDEX i ON entry (kind); END IF; END$$",
]
BRIEF = [
    "ALTER TABLE acct ADD x text",
    "ALTER TABLE acct ADD x timestamptz NOT NULL DEFAULT now()",
    "ALTER TABLE entry ADD x int REFERENCES acct",
    "ALTER TABLE acct ALTER name TYPE text",
    "ALTER TABLE acct ALTER seen TYPE timestamptz",
    "ALTER TABLE acct ALTER n SET NOT NULL",
    "ALTER TABLE acct ALTER bal SET DEFAULT random()",
    "ALTER TABLE acct ADD CHECK (bal < 9) NOT VALID",
    "ALTER TABLE entry ADD FOREIGN KEY (acct_id) REFERENCES acct NOT VALID",
    "ALTER TABLE entry ADD UNIQUE USING INDEX entry_id",
    "ALTER TABLE acct DROP name",
    "ALTER TABLE acct RENAME bal TO balance",
    "ALTER TABLE acct RENAME TO account",
    "ALTER TABLE ev DETACH PARTITION ev1",
    "CREATE TABLE ev3 PARTITION OF ev FOR VALUES FROM (9000) TO (9999)",
    "CREATE TABLE t (id serial PRIMARY KEY, a int REFERENCES acct, note text)",
    "CREATE TRIGGER t BEFORE UPDATE ON acct FOR EACH ROW EXECUTE FUNCTION noop()",
    "CREATE OR REPLACE VIEW rich AS SELECT id FROM acct",
    "DROP INDEX acct_name",
    "DROP TABLE entry",
    "TRUNCATE acct",
    "LOCK acct IN SHARE MODE",
]
SAFE = [
    "ALTER TABLE acct VALIDATE CONSTRAINT solvent",
    "ALTER TABLE acct SET (fillfactor = 70)",
    "ALTER INDEX acct_name RENAME TO by_name",
    "ALTER TYPE mood ADD VALUE 'cross'",
    "COMMENT ON TABLE acct IS 'x'",
    "CREATE TABLE t (id int PRIMARY KEY)",
    "UPDATE acct SET bal = 0",
    "DELETE FROM entry WHERE id = 7",
    "SELECT count(*) FROM entry",
]


@pytest.fixture(scope="module")
def databases(shared_cluster):
    """Sessions on full tables, on empty ones, and on ones that a test may change."""
    names = ("full_tables", "empty_tables", "scratch")
    sessions = [shared_cluster.create_database(name).connect(timezone="UTC") for name in names]
    sessions[0].execute(f"{TABLES}; {ROWS}")
    sessions[1].execute(TABLES)
    yield sessions
    assert not shared_cluster.crashes()


def really(session, statement):
    """Each table's strongest lock and its work, from pg_locks, its files and its scan counter."""
    relations = """
        SELECT c.oid, coalesce(indrelid, c.oid) AS owner, relkind, relfilenode,
               pg_relation_size(c.oid) AS size, pg_stat_get_xact_numscans(c.oid) AS scans
        FROM pg_class c LEFT JOIN pg_index ON indexrelid = c.oid
        WHERE relnamespace = 'public'::regnamespace AND relkind <> 'S'"""
    # The savepoint gives back the locks of the first look.
    session.execute("BEGIN; SAVEPOINT look")
    before = {row.oid: row for row in session.rows(relations)}
    session.execute(f"ROLLBACK TO look; {statement}")
    locks = session.rows("SELECT relation, mode FROM pg_locks WHERE pid = pg_backend_pid()")
    after = {row.oid: row for row in session.rows(relations)}
    session.execute("ROLLBACK")

    old_files = {row.relfilenode for row in before.values()}
    new = [row for row in after.values() if row.relfilenode not in old_files and row.size]

    def work(table):
        if table not in after or not after[table].size:
            return "none"
        if after[table] in new:
            return "rewrite"
        if after[table].scans == before[table].scans:
            return "none"
        return "index_build" if any(row.owner == table for row in new) else "scan"

    held = sorted(
        (it for it in locks if it.relation in before), key=lambda it: STRENGTH.index(it.mode)
    )
    modes = {before[lock.relation].owner: lock.mode for lock in held}
    # A partitioned table has no files, and stands for its partitions.
    return {
        table: (mode, None if before[table].relkind == "p" else work(table))
        for table, mode in modes.items()
    }


def without_sizes(rows):
    return [{**row, "relid": None, "size": None} for row in rows]


@pytest.mark.parametrize(
    ("statement", "verdict"),
    [(it, "long") for it in AVOIDABLE + LONG]
    + [(it, "brief") for it in BRIEF]
    + [(it, "safe") for it in SAFE],
)
def test_locks_and_work_are_the_servers_at_any_size(databases, statement, verdict):
    full, empty, _ = databases
    rows = check(full, statement)
    assert worst(rows) == verdict, rows
    assert without_sizes(rows) == without_sizes(check(empty, statement))

    parents = full.column("SELECT partrelid FROM pg_partitioned_table")
    found = {
        it.relid: (it.mode, None if it.relid in parents else it.work) for it in rows if it.relid
    }
    assert found == really(full, statement)


@pytest.mark.parametrize(
    "statement", [*AVOIDABLE, "DROP INDEX acct_name", "ALTER TABLE ev DETACH PARTITION ev1"]
)
def test_a_safer_form_reaches_the_same_schema_with_a_better_verdict(databases, statement):
    session = databases[2]
    session.execute(f"DROP SCHEMA public CASCADE; CREATE SCHEMA public; {TABLES}")
    first = next(row for row in check(session, statement) if row.safer)
    session.execute(f"BEGIN; {statement}")
    wanted = definitions(session)
    session.execute("ROLLBACK")

    rows = check(session, first.safer, autocommit=True)
    assert worst(rows) in ("brief", "safe"), rows
    better = worst(row for row in rows if row.relid == first.relid)
    assert VERDICTS.index(better) > VERDICTS.index(first.verdict)

    for step in first.safer.split(";\n"):
        session.execute(step)
    # Before 18, a concurrent detach leaves the bounds behind as a constraint.
    session.execute("ALTER TABLE ev1 DROP CONSTRAINT IF EXISTS ev1_d_check")
    assert definitions(session) == wanted


ADD = "ALTER TABLE acct ADD x int"
VALIDATE = "ALTER TABLE acct VALIDATE CONSTRAINT solvent"
CONCURRENT = "CREATE UNIQUE INDEX CONCURRENTLY u ON acct (bal)"


@pytest.mark.parametrize(
    ("script", "together", "apart"),
    [
        (f"{ADD}; {VALIDATE}", "brief long", "brief safe"),
        (f"{ADD}; UPDATE acct SET x = 1", "brief long", "brief safe"),
        (f"{ADD}; UPDATE acct SET x = 1 WHERE id = 1", "brief brief", "brief safe"),
        (f"{ADD}; UPDATE entry SET kind = 1", "brief long", "brief safe"),
        (f"{ADD}; COMMIT; {VALIDATE}", "brief safe safe", None),
        (f"{ADD}; {VALIDATE}; COMMIT", "brief long safe", "brief safe safe"),
        (f"BEGIN; {ADD}; {VALIDATE}; END", "safe brief long safe", None),
        (f"BEGIN; COMMIT; {ADD}; {VALIDATE}", "safe safe brief safe", None),
        (f"BEGIN; {ADD}; ROLLBACK; {ADD}", "safe brief safe brief", None),
        (
            f"BEGIN; CREATE TABLE t (); SAVEPOINT s; {ADD}; ROLLBACK TO s; {VALIDATE}; DROP TABLE t",
            "safe safe safe brief safe safe safe",
            None,
        ),
        (f"{ADD}; {ADD}; {VALIDATE}", "brief error long", "brief error safe"),
        (
            "CREATE TABLE t (a int); CREATE INDEX ON t (a); ALTER TABLE t ADD FOREIGN KEY (a) REFERENCES acct",
            "safe safe brief",
            None,
        ),
        (
            f"CREATE TABLE t AS TABLE entry; {ADD}; CREATE INDEX ON t (id)",
            "safe brief long",
            "safe brief safe",
        ),
        (f"{CONCURRENT}; ALTER TABLE acct ADD UNIQUE USING INDEX u", "safe brief", None),
        ("DROP INDEX CONCURRENTLY acct_name; CREATE TABLE acct_name ()", "safe safe", None),
        (f"BEGIN; {CONCURRENT}; VACUUM acct", "safe error error", None),
        (
            "CREATE INDEX CONCURRENTLY ON ev (d); CREATE INDEX CONCURRENTLY ON acct (no)",
            "error error",
            None,
        ),
        ("VACUUM acct; VACUUM FULL acct; ANALYZE; VACUUM (FULL off)", "safe long safe safe", None),
        ("REINDEX TABLE CONCURRENTLY acct; REINDEX SCHEMA public", "safe long", None),
        ("ALTER TYPE mood ADD VALUE 'x'; SELECT 'x'::mood", "safe error", "safe unchecked"),
        (
            "DO $$BEGIN COMMIT; END$$; DO $$BEGIN RAISE query_canceled; END$$",
            "unchecked unchecked",
            None,
        ),
    ],
)
def test_a_lock_lasts_as_long_as_its_transaction(databases, script, together, apart):
    for session in databases[:2]:
        assert verdicts(check(session, script)) == together
        assert verdicts(check(session, script, autocommit=True)) == (apart or together)


def test_work_under_an_earlier_lock_is_told_to_commit_first(databases):
    first, held, scanned = check(databases[0], f"{ADD};\n\nUPDATE entry SET kind = 1")
    assert (held.seq, held.line_no, held.statement) == (2, 3, "UPDATE entry SET kind = 1")
    assert (held.relation_name, held.mode, held.work) == ("public.acct", first.mode, "none")
    assert (held.blocks, held.verdict) == ("reads and writes", "long")
    assert "earlier statement" in held.why and "scans public.entry" in held.why
    assert (scanned.blocks, scanned.work, scanned.verdict) == ("ddl", "scan", "safe")
    assert worst(check(databases[0], f"{ADD}; {held.safer}")) == "brief"


def test_size_counts_partitions_and_indexes(databases):
    full = databases[0]
    sizes = {row.relation_name: row.size for row in check(full, "LOCK ONLY ev, acct")}
    total = "SELECT pg_total_relation_size(%s)"
    assert sizes == {
        "public.ev": full.value(total, ["ev1"]),
        "public.acct": full.value(total, ["acct"]),
    }


def test_a_failure_that_a_query_might_have_prevented_is_no_error(databases):
    require = "ALTER TABLE acct ALTER seen SET NOT NULL"
    assert verdicts(check(databases[0], require)) == "error"
    _, row = check(databases[0], f"UPDATE acct SET seen = now(); {require}")
    assert row.verdict == "unchecked" and "a query before it was not run" in row.why


def test_a_move_to_another_tablespace_is_a_rewrite(shared_cluster, databases):
    folder, full = shared_cluster.data_dir.parent / "space", databases[0]
    full.execute(f"COPY (SELECT WHERE false) TO PROGRAM 'mkdir {folder}'")
    full.execute(f"CREATE TABLESPACE other LOCATION '{folder}'")
    moves = (
        "TABLE acct SET TABLESPACE other",
        "INDEX acct_name SET TABLESPACE other",
        "TABLE acct SET TABLESPACE pg_default",
    )
    assert [check(full, f"ALTER {it}")[0].work for it in moves] == ["rewrite", "rewrite", "none"]
