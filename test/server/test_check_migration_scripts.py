"""check_migration() reads scripts as people save them, and refuses bad arguments."""

import re

import pytest
from migrating import CHECK, ROWS, TABLES, check, verdicts

from harness import ROOT
from harness.system import run

BOOKKEEPING = """
    CREATE TABLE schema_migrations (version varchar PRIMARY KEY);
    CREATE TABLE databasechangeloglock (id int PRIMARY KEY, locked bool, lockedby text)"""


@pytest.fixture
def session(db):
    session = db.connect()
    session.execute(f"{TABLES}; {BOOKKEEPING}")
    return session


def lines(rows):
    return list({row.seq: row.line_no for row in rows}.values())


@pytest.mark.parametrize(
    ("name", "expected", "starts"),
    [
        ("rails", "safe brief long safe safe", [1, 2, 3, 4, 5]),
        ("django", "safe brief safe long safe", [1, 5, 5, 10, 11]),
        ("flyway", "safe safe safe brief brief", [2, 4, 11, 16, 17]),
        ("liquibase", "safe brief safe", [2, 5, 8]),
        ("prisma", "safe safe safe brief", [2, 5, 14, 17]),
    ],
)
def test_what_frameworks_write(session, name, expected, starts):
    script = (ROOT / f"test/server/migrations/{name}.sql").read_text()
    for saved in (
        script,
        "\ufeff" + script.replace("\n", "\r\n"),
        script.replace("\n", "\r"),
        script.rstrip(";\n") + " -- the end",
    ):
        rows = check(session, saved)
        assert (verdicts(rows), lines(rows)) == (expected, starts), rows


def test_what_pg_dump_writes(server, db, session):
    session.execute(ROWS)
    dump = db.run("pg_dump", "--table=acct", "--table=ev*").stdout
    rows = check(server.create_database("restored").connect(), dump)
    assert all(
        dump.split("\n")[row.line_no - 1].startswith(row.statement.split("\n")[0]) for row in rows
    )
    untried = [row for row in rows if row.statement.startswith(("\\", "COPY"))]
    assert {row.verdict for row in untried} == {"unchecked"}
    assert {row.verdict for row in rows if row not in untried} == {"safe"}
    assert sum(row.statement.startswith("CREATE TABLE") for row in rows) == 4


def test_a_bad_line_gets_a_row_and_hides_no_other(session):
    rows = check(
        session,
        """\\set ON_ERROR_STOP on
           CREATE TABLE t (a int,
                           b int int);
           CREATE INDEX ON acct (bal;
           DROP TABLE missing;;
           \\i more.sql
           DROP TABLE made_there;
           LOCK entry;
           SELECT 'never closed; LOCK acct""",
    )
    assert verdicts(rows) == "unchecked error error error unchecked unchecked brief error"
    assert lines(rows) == [1, 2, 4, 5, 6, 7, 8, 9]
    assert "psql" in rows[0].why and "42601, line 3" in rows[1].why and "42P01" in rows[3].why
    assert (rows[1].relid, rows[1].mode, rows[1].work, rows[1].safer) == (None,) * 4
    assert check(session, " -- nothing\n;") == []


@pytest.mark.parametrize(
    ("arguments", "sqlstate", "hint"),
    [
        ("repeat(' ', 8 * 1024 * 1024 + 1)", "54000", "8388608 bytes"),
        ("repeat('x;', 50001)", "54000", "50000 statements"),
        ("NULL", "22004", "script"),
        ("'', NULL", "22004", "autocommit"),
        ("'', time_limit => '0'", "22023", "positive"),
    ],
)
def test_bad_arguments(connect, arguments, sqlstate, hint):
    error = connect().error(f"SELECT * FROM pglockext.check_migration({arguments})")
    assert error.sqlstate == sqlstate and hint in error.diag.message_hint


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("ALTER TABLE acct ADD x text DEFAULT 'it''s';\r\n", None),
        ("CREATE INDEX ON acct (n)", "CONCURRENTLY"),
        ("DROP TABLE missing", "42P01"),
        ("\\i other.sql", "backslash"),
        ("", ""),
    ],
)
def test_the_guides_ci_step(server, db, session, tmp_path, script, complaint):
    (step,) = re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "docs/check-migration.md").read_text())
    (tmp_path / "migration.sql").write_text(script)
    folder = server.installation.program("psql").parent
    done = run("sh", "-c", f"cd {tmp_path}; PATH={folder}:$PATH; {step}", env=db.env, check=False)
    assert (done.returncode == 0) == (complaint is None)
    assert ("(0 rows)" if complaint is None else complaint) in done.stdout


def test_it_needs_the_scripts_rights(session, connect):
    session.execute("CREATE ROLE alice LOGIN; ALTER TABLE entry OWNER TO alice")
    alice = connect("alice")
    for statement in (
        "ALTER TABLE {} ADD x int",
        "TABLE {}",
        "DELETE FROM {}",
        "REINDEX TABLE CONCURRENTLY {}",
        "VACUUM FULL {}",
    ):
        assert "42501" in alice.row(CHECK, [statement.format("acct"), False, "1min"]).why
        assert verdicts(check(alice, statement.format("entry"))) in ("safe", "brief", "long")
    for statement in (
        "CREATE INDEX CONCURRENTLY ON acct (n)",
        "SET ROLE postgres",
        "SET track_counts = off",
    ):
        assert "42501" in check(alice, statement)[0].why
