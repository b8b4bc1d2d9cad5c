"""A hostile search_path or object name changes nothing."""

from html.parser import HTMLParser
from pathlib import Path

import pytest

from harness.catalog import read_everything, views
from scenes import DdlQueue

NASTY = "x'\"; DROP TABLE canary; --\n\\! */ $$ <script>"


@pytest.fixture
def misled(db):
    """A superuser's session in which every unqualified name of pg_catalog leads to a trap."""
    db.psql(Path(__file__).with_name("shadows.sql").read_text())
    session = db.connect(search_path="shadow,pg_catalog")
    for trap in ("SELECT 1 = 1", "SELECT pg_cancel_backend(0)", "TABLE pg_stat_activity"):
        assert "reached the twin" in str(session.error(trap))
    return session


def test_views_and_remedy_ignore_search_path(db, session, misled):
    session.execute("CREATE TABLE t (k int)")
    queue = DdlQueue.stage(db.connect, session, "t")

    assert "public.t" in read_everything(misled, views(session))["report text"]
    stable = "SELECT pid, kind, relation_name, object, lock_query, remedy FROM pglockext.blockers"
    assert misled.row(stable) == session.row(stable)

    misled.execute(misled.row(stable).remedy)
    assert queue.reading.result() == []


def test_functions_and_the_install_script_ignore_search_path(session, misled):
    session.execute("CREATE TABLE t (k int PRIMARY KEY)")
    relid = session.value("SELECT 't'::regclass::oid")
    counter = session.value(f"SELECT pglockext.strong_counter({relid})")
    misled.execute("DROP EXTENSION pglockext; CREATE EXTENSION pglockext")

    for call in (
        f"fastpath_group({relid})",
        f"strong_counter({relid})",
        f"counter_relations({counter})",
        f"fastpath_fit('{{{relid}}}'::pg_catalog.oid[])",
        "fastpath_fit('TABLE public.t'::pg_catalog.text)",
    ):
        query = f"SELECT * FROM pglockext.{call}"
        assert misled.rows(query) == session.rows(query) != [], call
    explain = "SELECT relation_name FROM pglockext.explain_locks('TABLE public.t', run => true)"
    assert "public.t" in misled.column(explain)
    run = misled.row("SELECT * FROM pglockext.load_indexes(clients => 1, duration => '0.1s')")
    assert (run.state, run.errors) == ("done", 0)


def test_names_stay_data_in_the_remedy_and_the_report(server, session):
    quoted = session.value("SELECT quote_ident(%s)", [NASTY])
    session.execute(f"CREATE ROLE {quoted} LOGIN SUPERUSER")
    database = server.create_database(NASTY)
    admin = database.connect()
    admin.execute(f"CREATE TABLE canary (); CREATE TABLE {quoted} (k int)")
    queue = DdlQueue.stage(lambda: database.connect(NASTY, application_name=NASTY), admin, quoted)

    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, _: tags.append(tag)
    parser.feed(page := read_everything(admin)["report html"])
    assert "DROP TABLE canary" in page and "script" not in tags

    # Through psql, as it would be pasted, where a backslash could start a command.
    database.psql(admin.value("SELECT remedy FROM pglockext.blockers"))
    assert queue.reading.result() == []
    assert admin.rows("TABLE canary") == []
