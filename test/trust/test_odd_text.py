"""Names and queries of any encoding, spelling and length come through unharmed."""

import json

import pytest

from harness.catalog import read_everything
from scenes import DdlQueue, stage_deadlock

NAMING_VIEWS = ["locks", "wait_chains", "blockers", "strong_locks", "wait_tree", "incidents"]


def database_in(server, encoding):
    return server.create_database(encoding.lower(), f"TEMPLATE template0 ENCODING {encoding}")


@pytest.mark.parametrize(("writer", "reader"), [("LATIN1", "UTF8"), ("UTF8", "LATIN1")])
def test_text_is_converted_between_databases(server, writer, reader):
    there, observer = database_in(server, writer), database_in(server, reader).connect()
    there.connect().execute("CREATE TABLE größe (k int)")
    queue = DdlQueue.stage(there.connect, observer, "größe", alias="maß")

    blocker = observer.row("TABLE pglockext.blockers")
    assert blocker.relation_name == 'public."größe"'
    assert blocker.lock_query == "SELECT count(*) AS maß FROM größe"
    texts = read_everything(observer)
    assert [view for view in [*NAMING_VIEWS, "report text"] if "größe" not in texts[view]] == []
    assert queue.end().query == "SELECT 1 AS maß FROM größe"


@pytest.mark.parametrize(("writer", "reader"), [("LATIN1", "UTF8"), ("UTF8", "LATIN1")])
def test_the_latest_query_is_converted_between_databases(server, writer, reader):
    holder, observer = database_in(server, writer).connect(), database_in(server, reader).connect()
    holder.execute("BEGIN")
    holder.execute(query := "SELECT count(*) AS maß FROM pg_am")
    latest = "SELECT query FROM pglockext.fastpath_backends WHERE pid = %s"
    assert observer.value(latest, [holder.pid]) == query


@pytest.mark.parametrize("writer", ["UTF8", "SQL_ASCII"])
def test_text_that_cannot_be_converted_breaks_no_view(server, writer):
    # In SQL_ASCII the name is stored as the client's bytes, which are not valid UTF-8.
    name, client = ("表é", "UTF8") if writer == "UTF8" else ("é", "LATIN1")
    databases = {each: database_in(server, each) for each in ("UTF8", "LATIN1", "SQL_ASCII")}
    observer = databases["UTF8"].connect()

    def connect():
        return databases[writer].connect(client_encoding=client)

    connect().execute(f"CREATE TABLE odd_{name} (k int)")
    stage_deadlock(connect, observer, alias=name)
    DdlQueue.stage(connect, observer, f"odd_{name}", alias=name).end()
    DdlQueue.stage(connect, observer, f"odd_{name}", alias=name)

    for encoding, database in databases.items():
        # A UTF-8 client makes the server check every byte that it sends.
        reader = database.connect(client_encoding="LATIN1" if encoding == "SQL_ASCII" else "UTF8")
        texts = read_everything(reader)
        assert [view for view in NAMING_VIEWS if "odd_" not in texts[view]] == [], encoding
        json.loads(texts["report json"])


@pytest.mark.parametrize(
    "name",
    ["Mixed Case", "select", 'a"b', "a.b", "x" * 63, '"' * 63, "é" * 31 + "x"],
    ids=["case", "keyword", "quote", "dot", "63 bytes", "63 quotes", "63 bytes of UTF-8"],
)
def test_names_are_quoted_as_the_server_does(db, session, name):
    quoted = session.value("SELECT quote_ident(%s)", [name])
    table = f"{quoted}.{quoted}"
    session.execute(f"CREATE SCHEMA {quoted}; CREATE TABLE {table} (k int)")
    relid = session.value("SELECT %s::regclass::oid", [table])
    queue = DdlQueue.stage(db.connect, session, table)

    def names_in(view):
        query = f"SELECT DISTINCT relation_name FROM pglockext.{view} WHERE relid = %s"
        return session.column(query, [relid])

    for view in ("locks", "wait_chains", "blockers", "strong_locks", "incidents"):
        assert names_in(view) == [table], view
    queue.end()
    for view in ("wait_history", "stat_relations"):
        assert names_in(view) == [table], view


def test_a_query_of_10_mb_is_cut_between_characters(db, session):
    session.execute("CREATE TABLE t (k int)")
    # Three-byte characters at each of three offsets: some cut falls inside one.
    for offset in range(3):
        start = f"SELECT length('{'x' * offset}"
        query = f"{start}{'€' * 3_500_000}'), {', '.join('k' * (offset + 1))} FROM t"
        holder, waiter = db.connect(), db.connect()
        holder.execute("BEGIN")
        holder.execute(query)
        locking = waiter.send_blocked("BEGIN; LOCK t; COMMIT", session)

        blocker = session.row("TABLE pglockext.blockers")
        for text in (blocker.query, blocker.lock_query):
            assert text.startswith(start + "€€€") and "\ufffd" not in text and len(text) < 10_000
        assert max(text.count("€") for text in read_everything(session).values()) < 30_000
        holder.close()
        locking.result()
