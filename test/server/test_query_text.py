"""What is kept of a statement's text, and which statement is named for a lock."""

import pytest
from counting import by_relation, statement
from scene import has


@pytest.mark.parametrize(
    "query",
    [
        "SELECT bal - 1, -2.5e3 FROM acct WHERE id = 7 ORDER BY 1 LIMIT 3",
        "SELECT /* why */ E'a\\'b', $x$ ' $x$, 'c'\n'd', 'e'::varchar(9) FROM acct",
        "UPDATE entry SET note = NULL WHERE (id > 0) = true",
    ],
)
def test_an_example_is_normalized_as_in_pg_stat_statements(scene, query):
    session = scene.idle("CREATE EXTENSION pg_stat_statements", query)
    both = session.row(
        """SELECT query, example_query FROM pg_stat_statements
           JOIN pglockext.stat_statements USING (userid, dbid, queryid, toplevel)
           WHERE datname = current_database() AND query ~ '^(SELECT .* FROM acct|UPDATE)'"""
    )
    assert both.example_query == both.query != query


def test_constants_are_kept_only_on_request(session, connect):
    session.execute("SELECT 'first', 1")
    full = connect(settings={"pglockext.save_query_text": "full"})
    full.execute("SELECT 'second', 1, 2")
    assert statement(full, "SELECT $1, $2") and statement(full, "SELECT 'second', 1, 2")
    assert statement(session, "SELECT $1, $2, $3")


def test_an_example_has_no_statement_of_another_role(scene):
    scene.idle("CREATE ROLE low LOGIN; GRANT SELECT ON acct TO low", "BEGIN; LOCK acct")
    message = "SELECT 1 AS private; SET ROLE low; TABLE acct"
    assert scene.connect(lock_timeout=10).error(message).sqlstate == "55P03"
    own = "SELECT * FROM pglockext.stat_statements WHERE usename = 'low' AND timeouts > 0"
    assert "private" not in str(scene.connect("low").row(own))


def test_a_long_select_list_does_not_push_out_the_table(scene):
    scene.idle(f"SELECT {', '.join(['acct.bal'] * 300)} FROM acct WHERE id = 1")
    assert statement(scene.observer, "SELECT acct.bal, % ... FROM acct WHERE id = $1")


def test_words_in_a_string_are_no_command(scene):
    harmless = "UPDATE acct SET bal = length('create user') WHERE id = 1"
    scene.idle("BEGIN", harmless)
    scene.waiter(harmless)
    has(scene.blocker(), query=harmless, lock_query=harmless)


@pytest.mark.parametrize("ending", ["SELECT 1", "PREPARE TRANSACTION 'g'"])
def test_a_catalog_row_names_the_statement_that_wrote_that_catalog(scene, ending):
    replace = "CREATE OR REPLACE FUNCTION f() RETURNS int LANGUAGE sql AS 'SELECT {}'".format
    scene.observer.execute(replace(1))
    undone = ["SAVEPOINT s", replace(2), "ROLLBACK TO s"]
    holder = scene.idle("BEGIN", "COMMENT ON TABLE acct IS 'x'", *undone)
    holder.error(replace(3).replace("RETURNS int", "RETURNS text"))
    for step in ["ROLLBACK TO s", replace(3), ending]:
        holder.execute(step)
    scene.waiter(replace(4))
    has(scene.blocker(), lock_query=replace(3), lock_query_exact=True)


def test_a_migration_of_many_tables_names_each_statement_or_says_that_it_cannot(scene):
    scene.observer.execute(";".join(f"CREATE TABLE t{n} ()" for n in range(300)))
    alter = "ALTER TABLE t{} ADD COLUMN created_at timestamptz".format
    scene.idle("BEGIN", *map(alter, range(300)))
    early = scene.waiter("TABLE t150")
    has(scene.blocker(), lock_query=alter(150))
    early.cancel(), early.pending.error()
    scene.waiter("TABLE t280")
    has(scene.blocker(), lock_query=None)
    assert "locked by an unknown statement; its latest is ALTER TABLE t299" in scene.tree()[0]


def test_skipped_rows_count_for_their_table(scene):
    scene.idle("BEGIN; SELECT FROM acct FOR UPDATE")
    with by_relation(scene.observer, "acct") as counted:
        scene.idle("SELECT FROM acct FOR UPDATE SKIP LOCKED")
        scene.connect().error("SELECT FROM acct FOR SHARE NOWAIT")
    assert statement(scene.observer, "%SKIP LOCKED").nowait_failures == 100
    assert counted.nowait_failures == 101


@pytest.mark.postgres(min=17)
def test_a_transaction_timeout_is_told_from_a_statement_timeout(scene):
    scene.idle("BEGIN; LOCK acct")
    waiter = scene.connect(transaction_timeout="300ms")
    assert waiter.error("TABLE acct").sqlstate == "25P04"
    outcome = "SELECT outcome FROM pglockext.wait_history WHERE pid = %s"
    assert scene.observer.wait_for(outcome, [waiter.pid]).outcome == "transaction_timeout"


def test_reset_takes_its_target_in_any_case(session):
    before = session.value("SELECT stats_reset FROM pglockext.info")
    session.execute("SELECT pglockext.reset('ALL')")
    assert session.value("SELECT stats_reset FROM pglockext.info") > before
