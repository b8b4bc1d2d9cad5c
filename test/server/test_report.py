"""report() in its three formats, and what it and advice must never do."""

import json
import re

import pytest
from advising import create_indexed, findings, repeat, reset
from pages import in_chromium

MARKUP = "</pre><img src=x onerror=alert(1)><script>x</script>"
TABLE = f'"é\' {MARKUP}"'
SECRET = f"UPDATE {TABLE} SET used = 1 /* s3cret \x1b[2J --></title><h1>{{{{ 7 * 7 }}}} */"
FORMATS = ["text", "json", "html"]


def report(session, form):
    return session.value("SELECT pglockext.report(%s)", [form])


@pytest.fixture
def trouble(session, connect):
    """A table with a hostile name and too many indexes, an idle writer, DDL behind it and three readers."""
    reset(session)
    create_indexed(session, TABLE, 70)
    repeat(session, f"TABLE {TABLE}")
    holder = connect(
        settings={"pglockext.save_query_text": "full"}, application_name='"><b onclick=x>'
    )
    holder.execute("BEGIN")
    holder.execute(SECRET)
    connect().send_blocked(f"ALTER TABLE {TABLE} ADD s3cret int", session)
    for _ in range(3):
        connect().send_blocked(f"TABLE {TABLE}", session)
    session.wait_for("SELECT true FROM pglockext.advice WHERE finding = 'ddl_queue'")
    session.wait_for("SELECT true FROM pglockext.incidents")
    return holder


def test_the_page_has_every_part_and_hostile_text_stays_text(session, trouble, program, tmp_path):
    session.execute(
        """SELECT * FROM unnest('{0,3}'::int[]) n,
           pglockext.load_indexes(indexes => n, clients => 1, duration => '50ms')"""
    )
    session.execute("SET pglockext.save_query_text = full")
    markup = report(session, "html")
    assert markup.isascii()
    page = in_chromium(program, tmp_path, markup)
    assert not {"script", "img", "link", "iframe"} & set(page.tags) and page.tags.count("h1") == 1
    assert not {"src", "href", "onclick", "onerror"} & page.attributes
    assert list(page.sections)[:5] == ["sessions", "advice", "heat-map", "wait-graph", "timeline"]
    for section in ["advice", "wait-graph", "timeline", "stat_statements", "tables"]:
        assert TABLE in page.sections[section], section
    assert f"pid {trouble.pid}" in page.sections["heat-map"]
    assert "and 2 more" in page.sections["wait-graph"]
    assert "{{ 7 * 7 }}" in page.sections["stat_statements"]
    assert "by indexes" in page.sections["sweeps"] and "circle" in page.tags


def test_json_and_text_agree_with_the_views(session, trouble):
    document = json.loads(report(session, "json"))
    assert document["summary"]["waiting"] == 4
    assert [row["pid"] for row in document["blockers"]] == [trouble.pid]
    assert document["blockers"][0]["lock_query"] == f"UPDATE {TABLE} SET used = $1"
    advised = {row.finding for row in findings(session)}
    assert {"ddl_queue", "too_many_indexes"} <= advised
    assert {"ddl_queue", "too_many_indexes"} <= {row["finding"] for row in document["advice"]}
    assert document["totals"]["stat_relations"] > len(document["stat_relations"]) == 100
    views = session.column("SELECT viewname FROM pg_views WHERE schemaname = 'pglockext'")
    assert set(views) - set(document) == {
        *("wait_edges", "stat_schemas", "hot_rows", "transaction_statements", "incident_statements")
    }

    text = session.value("SELECT pglockext.report()")
    assert text.index("critical: ddl_queue") < text.index(
        f"pid {trouble.pid} (idle_in_transaction)"
    )
    assert session.value("SELECT remedy FROM pglockext.blockers").splitlines()[0] in text
    assert "\x1b" not in text


def test_a_report_has_no_constant_or_comment(session, connect):
    session.execute("CREATE TABLE logins (key text PRIMARY KEY); INSERT INTO logins VALUES ('k3y')")
    reset(session)
    delete = "DELETE FROM logins WHERE key = 'k3y' /* k3y */"
    connect().execute(f"BEGIN; {delete}")
    connect(lock_timeout="700ms").error(delete)
    connect().send_blocked(delete, session)
    assert "k3y" in str(session.rows("TABLE pglockext.advice"))
    for form in FORMATS:
        assert "FROM logins WHERE key = $1" in report(session, form)
        assert "k3y" not in report(session, form)
    assert "k3y" in session.value("SELECT lock_query FROM pglockext.blockers")
    session.execute("SET pglockext.save_query_text = full")
    assert all("k3y" in report(session, form) for form in FORMATS)


def test_the_text_shows_what_cost_something_once_and_with_its_table(session, connect):
    columns = [f"a_column_with_a_long_name_{n}" for n in range(40)]
    session.execute(f"CREATE TABLE orders ({' int, '.join(columns)} int); CREATE TABLE calm ()")
    holder = connect()
    reset(session)
    repeat(session, "TABLE calm")
    holder.execute("BEGIN; LOCK orders")
    reads = [
        connect().send_blocked(f"SELECT {', '.join(columns[:20])} FROM orders", session)
        for _ in range(8)
    ]
    session.wait_for("SELECT min(wait_time) > 300 FROM pglockext.wait_chains")
    holder.execute("COMMIT")
    for read in reads:
        read.result()
    sections = dict(re.findall(r"(?m)^(.+)\n=+\n((?:.+\n?)+)", report(session, "text")))
    _, *tables = sections["Top tables, with their indexes and partitions"].splitlines()
    assert [line.split()[1] for line in tables] == ["public.orders"]
    _, first, *others = sections["Top statements"].splitlines()
    assert first.endswith("LOCK orders") and others[0].endswith("... FROM orders")
    assert "calm" not in sections["Top statements"]
    _, line = sections["Longest waits"].splitlines()
    assert line.split()[2] == "8" and line.endswith("... FROM orders")


def test_each_reader_sees_only_what_the_views_show_it(server, session, connect, trouble):
    session.execute("CREATE ROLE plain LOGIN; CREATE ROLE watcher LOGIN IN ROLE pg_monitor")

    def everything(reader):
        advice = reader.value("SELECT string_agg(advice::text, '') FROM pglockext.advice")
        return [advice] + [report(reader, form) for form in FORMATS]

    assert all("s3cret" in each for each in everything(connect("watcher")))
    assert all("s3cret" not in each and "onerror" in each for each in everything(connect("plain")))
    assert all("onerror" not in each for each in everything(server.connect("plain")))


def test_a_hostile_search_path_changes_nothing_and_is_kept(session, connect, trouble):
    session.execute(
        """CREATE SCHEMA evil;
           CREATE FUNCTION evil.boom(bigint, int) RETURNS bool LANGUAGE sql AS 'SELECT 1 / 0 = 1';
           CREATE OPERATOR evil.> (FUNCTION = evil.boom, LEFTARG = bigint, RIGHTARG = int);
           CREATE FUNCTION evil.current_setting(text) RETURNS text LANGUAGE sql AS 'SELECT 1 / 0 || $1'"""
    )
    reader = connect(search_path="pg_temp,evil,pg_catalog")
    reader.execute("CREATE TEMP TABLE pg_class (); CREATE TEMP TABLE int8 ()")
    reader.execute("BEGIN READ ONLY")
    assert "ddl_queue" in reader.column("SELECT finding FROM pglockext.advice")
    assert "too_many_indexes" in report(reader, "text")
    assert reader.value("SHOW search_path") == "pg_temp,evil,pg_catalog"
    assert reader.value("SELECT pg_current_xact_id_if_assigned()") is None


@pytest.mark.parametrize(
    "catalog", ["pg_index", "pg_inherits", "pg_namespace", "pg_authid", "pg_database"]
)
def test_a_locked_catalog_does_not_stop_them(session, connect, catalog):
    create_indexed(session, "t", 70)
    repeat(session, "TABLE t")
    reader, holder = connect(lock_timeout="10s"), connect()
    both = "SELECT pglockext.report('html'), (SELECT count(*) FROM pglockext.advice)"
    reader.execute(both)
    holder.execute(f"BEGIN; LOCK t, {catalog}")
    assert "too_many_indexes" in reader.value(both)
    holder.execute("ROLLBACK")


def test_a_quiet_server_in_another_encoding(server):
    latin = server.create_database(
        "latin", "TEMPLATE template0 ENCODING LATIN1 LOCALE 'C'"
    ).connect()
    reset(latin)
    latin.execute('CREATE TABLE "é" (); SELECT FROM "é"')
    assert "Nothing to advise." in report(latin, "TEXT")
    assert "Nobody is waiting now." in report(latin, "html")
    create_indexed(latin, '"ü"', 70)
    repeat(latin, 'TABLE "ü"')
    assert 'public."ü"' in report(latin, "text") and "&#252;" in report(latin, "html")


def test_an_unknown_format_is_refused(session):
    error = session.error("SELECT pglockext.report('pdf')")
    assert error.sqlstate == "22023" and '"pdf"' in error.diag.message_primary
    assert error.diag.message_hint == "Use text, json or html."
    assert session.error("SELECT pglockext.report(NULL)").sqlstate == "22004"
