"""The views locks, predicate_locks and lock_table, against pg_locks."""

from collections import Counter

import pytest

LIVE_VIEWS = [
    "fastpath_groups",
    "fastpath_backends",
    "strong_locks",
    "locks",
    "lock_table",
    "predicate_locks",
]
ACCT = """CREATE TABLE acct (id int PRIMARY KEY, bal int DEFAULT 0) WITH (fillfactor = 50);
          INSERT INTO acct SELECT generate_series(1, 1000);"""


def objects_of(session, backend, locktype):
    query = "SELECT object FROM pglockext.locks WHERE pid = %s AND locktype = %s"
    return set(session.column(query, [backend.pid, locktype]))


def read_every_view(session):
    return {view: session.rows(f"TABLE pglockext.{view}") for view in LIVE_VIEWS}


def test_rows_equal_those_of_pg_locks(session, connect):
    session.execute(ACCT)
    holder, first, second, prepared = (connect() for _ in range(4))
    prepared.execute("BEGIN ISOLATION LEVEL SERIALIZABLE; UPDATE acct SET bal = 1 WHERE id = 9")
    prepared.execute("PREPARE TRANSACTION 'lost-1'")
    holder.execute(
        "BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT pg_advisory_lock(1), * FROM pg_roles"
    )
    holder.execute("SELECT FROM acct WHERE id = 5; UPDATE acct SET bal = 1 WHERE id = 1")
    holder.execute("CREATE TABLE made ()")
    for waiter in (first, second):
        waiter.send_blocked("UPDATE acct SET bal = 2 WHERE id = 1", session)

    common = "pid, virtualtransaction, locktype, mode, granted, fastpath, waitstart"
    own = "locktype <> 'transactionid'"
    theirs = f"SELECT {common}, database, relation FROM pg_locks"
    ours = f"""SELECT {common}, CASE WHEN {own} THEN dbid END d, CASE WHEN {own} THEN relid END r
               FROM pglockext.locks"""
    where = " WHERE pid IS NULL OR pid = ANY (%s)"
    pids = [holder.pid, first.pid, second.pid]
    expected, found = (
        Counter(tuple(row.values()) for row in session.rows(query + where, [pids]))
        for query in (theirs, ours)
    )
    assert found == expected
    types = {"relation", "page", "tuple", "transactionid", "virtualxid", "object", "advisory"}
    assert {row[2] for row in found} == types

    rows = session.rows("TABLE pglockext.locks")
    assert [(row.pid, row.granted) for row in rows[:2]] == [(first.pid, False), (second.pid, False)]
    assert {row.pid for row in rows[2:4]} == {holder.pid, first.pid}
    assert rows[1].object == "row (0,1) of public.acct"
    assert {row.gid for row in rows if row.pid is None} == {"lost-1"}
    assert {row.gid for row in rows if row.pid is not None} == {None}


def test_each_lock_has_the_statement_that_took_it(session, connect):
    session.execute(ACCT + "CREATE TABLE t (); CREATE ROLE alice LOGIN")
    holder, waiter, prepared = connect(), connect(), connect()
    advisory, read = "SELECT pg_advisory_lock(-2)", "SELECT count(*) FROM t"
    write, queued = (f"UPDATE acct SET bal = {n} WHERE id = 1" for n in (1, 2))
    for statement in (advisory, "BEGIN", read, write, "SELECT 42"):
        holder.execute(statement)
    for statement in ("BEGIN", "LOCK t IN SHARE MODE", "PREPARE TRANSACTION 'kept'", "SELECT 43"):
        prepared.execute(statement)
    waiter.send_blocked(queued, session)

    rows = session.rows("TABLE pglockext.locks")
    took = {(row.gid or row.pid, row.object, row.granted): row.lock_query for row in rows}
    assert took[holder.pid, "advisory key -2", True] == advisory
    assert took[holder.pid, "relation public.t", True] == read
    assert took[holder.pid, "relation public.acct", True] == write
    assert took["kept", "relation public.t", True] == "LOCK t IN SHARE MODE"
    assert took[waiter.pid, "row (0,1) of public.acct", False] == queued
    queryid = session.value("SELECT query_id FROM pg_stat_activity WHERE pid = %s", [waiter.pid])
    assert (rows[0].locktype, rows[0].lock_queryid) == ("transactionid", queryid)

    others = "SELECT lock_queryid, lock_query FROM pglockext.locks WHERE pid = %s"
    seen = {tuple(row.values()) for row in connect("alice").rows(others, [holder.pid])}
    assert seen == {(None, "<insufficient privilege>"), (None, None)}


def test_a_prepared_statement_that_runs_again_keeps_its_own_text(session, connect):
    session.execute("CREATE TABLE t (k int); INSERT INTO t VALUES (1)")
    session.execute("SELECT pg_advisory_lock(1)")
    client = connect()
    taken = "SELECT lock_query FROM pglockext.locks WHERE pid = %s AND relation_name = 'public.t'"
    # All have one query id.
    queries = [f"SELECT pg_advisory_xact_lock($1::int), {n} FROM t".encode() for n in range(2)]
    for query in queries:
        client.pgconn.prepare(query, query)
    for query in queries * 2:
        for _ in range(8):
            assert not client.pgconn.exec_prepared(query, [b"2"]).error_message
        client.pgconn.send_query_prepared(query, [b"1"])
        session.wait_until_blocked(client)
        assert session.column(taken, [client.pid]) == [query.decode()]
        session.execute("SELECT pg_advisory_unlock(1); SELECT pg_advisory_lock(1)")
        while client.pgconn.get_result():
            pass


def test_set_role_does_not_show_a_statement_to_that_role(session, connect):
    session.execute("CREATE ROLE shared LOGIN; CREATE ROLE gate LOGIN NOINHERIT IN ROLE shared")
    holder, took = connect("gate"), "SELECT pg_advisory_lock(1)"
    holder.execute("SET ROLE shared")
    holder.execute(took)

    both = """SELECT query, lock_query FROM pg_stat_activity JOIN pglockext.locks USING (pid)
              WHERE pid = %s AND locktype = 'advisory'"""
    for role, expected in [("gate", took), ("shared", "<insufficient privilege>")]:
        seen = connect(role).row(both, [holder.pid])
        assert seen.lock_query == seen.query == expected


def test_hundreds_of_relations_are_all_named(session, connect):
    session.execute(";".join(f"CREATE TABLE many_{n} ()" for n in range(600)))
    expected = {f"public.many_{n}" for n in range(600)}
    lock = f"LOCK {', '.join(expected)}"
    listed = "SELECT relation_name FROM pglockext.explain_locks(%s, run => true) WHERE relid > 0"
    assert set(session.column(listed, [lock])) == expected

    holder = connect()
    holder.execute(f"BEGIN; {lock}")
    for view in ("locks", "strong_locks"):
        named = f"""SELECT relation_name FROM pglockext.{view}
                    WHERE pid = %s AND relation_name::regclass = relid"""
        assert set(session.column(named, [holder.pid])) == expected


def test_places_in_the_lock_manager(session, connect):
    session.execute("CREATE TABLE t ()")
    other = connect()
    other.execute("BEGIN; SELECT FROM t, pg_database; LOCK t")
    query = """SELECT group_no, counter, partition_no FROM pglockext.locks
               WHERE pid = %s AND relid = %s::regclass AND mode = %s"""
    weak, strong, shared = (
        session.row(query, [other.pid, *lock])
        for lock in [
            ("t", "AccessShareLock"),
            ("t", "AccessExclusiveLock"),
            ("pg_database", "AccessShareLock"),
        ]
    )
    t = session.row("""SELECT pglockext.fastpath_group('t'::regclass) AS group_no,
                              pglockext.strong_counter('t'::regclass) AS counter""")
    # Both numbers are low bits of one hash.
    assert weak == {**t, "partition_no": t.counter % 16}
    assert strong == {**weak, "group_no": None}
    assert (shared.group_no, shared.counter) == (None, None)


def test_objects_are_named(session, connect, db):
    session.execute("""CREATE SCHEMA "Odd name"; CREATE TYPE "Odd name".mood AS ENUM ();
        CREATE FUNCTION f() RETURNS int RETURN 1; CREATE ROLE alice;
        CREATE TABLE t (k int CONSTRAINT positive CHECK (k > 0))""")
    other = connect()
    other.execute(f"""BEGIN; ALTER TYPE "Odd name".mood ADD VALUE 'ok'; DROP FUNCTION f;
        COMMENT ON SCHEMA "Odd name" IS ''; COMMENT ON ROLE alice IS '';
        COMMENT ON DATABASE {db.name} IS ''; ALTER TABLE t DROP CONSTRAINT positive;
        SELECT pg_advisory_lock(-2), pg_advisory_lock(5, -7), pg_advisory_lock(1::int8 << 40)""")
    assert objects_of(session, other, "object") >= {
        'type "Odd name".mood',
        "function public.f",
        'schema "Odd name"',
        "role alice",
        f"database {db.name}",
        "constraint public.positive",
    }
    keys = {"advisory key -2", "advisory key (5, -7)", f"advisory key {1 << 40}"}
    assert objects_of(session, other, "advisory") == keys
    xid = other.value("SELECT pg_current_xact_id()::xid::text")
    assert objects_of(session, other, "transactionid") == {f"transaction {xid}"}
    vxid = other.value(
        "SELECT virtualxid FROM pg_locks WHERE virtualxid <> '' AND pid = %s", [other.pid]
    )
    assert objects_of(session, other, "virtualxid") == {f"virtual transaction {vxid}"}


def test_predicate_promotion(session, connect):
    session.execute(ACCT)
    settings = {"enable_seqscan": "off", "enable_bitmapscan": "off"}
    a, b = connect(**settings), connect(**settings)
    query = """SELECT relation_name, relkind, tuple_locks, page_locks, whole_relation, committed
               FROM pglockext.predicate_locks WHERE pid = %s ORDER BY 1"""

    def reads(backend):
        return [tuple(row.values()) for row in session.rows(query, [backend.pid])]

    index = ("public.acct_pkey", "i", 0, 1, False, False)
    a.execute("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT * FROM acct WHERE id BETWEEN 1 AND 2")
    assert reads(a) == [("public.acct", "r", 2, 0, False, False), index]
    a.execute("SELECT * FROM acct WHERE id = 3")
    b.execute("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT * FROM acct WHERE id BETWEEN 4 AND 6")
    assert reads(a) == reads(b) == [("public.acct", "r", 0, 1, False, False), index]

    a.execute("UPDATE acct SET bal = 1 WHERE id = 1")
    b.execute("UPDATE acct SET bal = 1 WHERE id = 4")
    a.execute("COMMIT")
    assert {row[-1] for row in reads(a)} == {True}
    assert b.error("COMMIT").sqlstate == "40001"


def test_a_sequential_scan_locks_the_whole_relation(session, connect):
    session.execute(ACCT)
    connect().execute("""BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT sum(bal) FROM acct;
                         PREPARE TRANSACTION 'reader'""")
    row = session.row("TABLE pglockext.predicate_locks")
    assert (row.pid, row.gid, row.relation_name) == (None, "reader", "public.acct")
    assert (row.tuple_locks, row.page_locks, row.whole_relation) == (0, 0, True)


@pytest.mark.parametrize("preload", [["pglockext"], []], ids=["preloaded", "not_preloaded"])
def test_full_lock_table(new_cluster, preload):
    cluster = new_cluster({"autovacuum": False, "max_connections": 10}, preload=preload)
    cluster.psql("CREATE EXTENSION IF NOT EXISTS pglockext")
    monitor, hog = cluster.connect(), cluster.connect()
    quiet = cluster.connect().row("TABLE pglockext.lock_table")
    assert (quiet.used, quiet.top_pid, quiet.top_gid, quiet.top_count) == (0, None, None, 0)

    error = hog.error("SELECT count(pg_advisory_lock(n)) FROM generate_series(1, 1000000) n")
    assert "out of shared memory" in str(error)
    (table,) = (views := read_every_view(monitor))["lock_table"]
    held = monitor.value("SELECT count(*) FROM pg_lock_status() WHERE locktype = 'advisory'")
    assert (table.top_pid, table.top_count, table.used) == (hog.pid, held, held)
    assert table.used > table.nominal_capacity and table.used_percent > 100
    assert sum(row.locktype == "advisory" for row in views["locks"]) == held


def test_a_prepared_transaction_can_fill_the_lock_table(session, connect):
    connect().execute("""BEGIN; SELECT pg_advisory_xact_lock(n) FROM generate_series(1, 500) n;
                         PREPARE TRANSACTION 'hog'""")
    table = session.row("TABLE pglockext.lock_table")
    # One more for its transaction ID.
    assert (table.top_pid, table.top_gid, table.top_count) == (None, "hog", 501)


@pytest.mark.parametrize(
    "locked", ["acct", "pg_namespace", "pg_authid", "pg_database", "pg_ts_dict"]
)
def test_no_view_waits_for_a_name(session, connect, locked):
    session.execute(ACCT + "CREATE TEXT SEARCH DICTIONARY words (TEMPLATE = simple)")
    monitor, reader, locker = connect(lock_timeout="20s"), connect(), connect()
    reader.execute("""BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT FROM acct;
                      COMMENT ON TEXT SEARCH DICTIONARY words IS ''""")
    strong = "SELECT true FROM pg_lock_status() WHERE mode = 'AccessExclusiveLock' AND pid = %s"
    # The server itself needs some of these catalogs to plan a query for the first time.
    monitor.execute(strong, [locker.pid])
    for view in LIVE_VIEWS:
        monitor.execute(f"SELECT * FROM pglockext.{view} LIMIT 0")
    locker.send(f"BEGIN; LOCK {locked}")
    monitor.wait_for(strong, [locker.pid])

    views = read_every_view(monitor)
    assert locker.pid in {row.pid for row in views["locks"]}
    assert reader.pid in {row.pid for row in views["predicate_locks"]}
    reader.execute("ROLLBACK")
    locker.close()
