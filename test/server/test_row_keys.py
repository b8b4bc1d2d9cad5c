"""The key of an awaited row reads as the server's own errors write it, for those who may select it."""

import re

import pytest
from past import Past
from scene import Scene, has, update

VALUES = {
    "bool": "true",
    '"char"': "x",
    "int2": "-2",
    "int4": "-40000",
    "int8": "-9000000000",
    "oid": "4000000000",
    "float4": "-1.5",
    "float8": "1e300",
    "numeric": "-12345678901234567890.125",
    "money": "12.5",
    "text": "it's, (é)",
    "varchar(200)": "x" * 150,
    "char(5)": "ab",
    "name": "someone",
    "bytea": r"\x00ff",
    "uuid": "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11",
    "date": "1999-12-31",
    "time": "01:02:03",
    "timetz": "01:02:03+04",
    "timestamp": "1970-01-01 00:00:01",
    "timestamptz": "2026-01-01 00:00:01+00",
    "interval": "1 mon 2 days",
    "inet": "::1",
    "cidr": "10.0.0.0/8",
    "macaddr": "08:00:2b:01:02:03",
    "macaddr8": "08:00:2b:01:02:03:04:05",
    "bit(3)": "101",
    "varbit": "10",
    "pg_lsn": "1/2",
    "xid8": "12",
    "tid": "(1,2)",
    "jsonb": '{"a": [1]}',
    "tsvector": "a:1 b",
    "tsquery": "a & b",
    "int4[]": "{1,NULL}",
    "int4range": "[1,5)",
    "int8multirange": "{[1,5),[7,9)}",
    "mood": "sad",
    "positive": "3",
    "positive[]": "{3}",
}
TYPES = "CREATE TYPE mood AS ENUM ('ok', 'sad'); CREATE DOMAIN positive AS int CHECK (VALUE > 0)"


def servers_words(session, table):
    detail = session.error(f"INSERT INTO {table} TABLE {table}").diag.message_detail
    return re.fullmatch(r"Key (.*) already exists\.", detail)[1]


def key_while(scene, holding, waiting):
    """The row_key that the waiter, the next in line and the root all show."""
    root, first = scene.idle("BEGIN", holding), scene.waiter("BEGIN", waiting)
    key = scene.chain(first).row_key
    assert scene.blocker().row_key == key
    root.execute("ROLLBACK")
    first.pending.result()
    root.close(), first.execute("ROLLBACK"), first.close()
    return key


def test_every_built_in_type(scene):
    scene.observer.execute(TYPES)
    for number, (kind, value) in enumerate(VALUES.items()):
        # What comes before the key moves it about.
        table = f"t{number}"
        scene.observer.execute(
            f"CREATE TABLE {table} (a text, b int8, c bool, k {kind} PRIMARY KEY)"
        )
        scene.observer.execute(
            f"INSERT INTO {table} VALUES ('ab', NULL, true, '{value.replace(chr(39), chr(39) * 2)}')"
        )
        change = f"UPDATE {table} SET c = false"
        assert key_while(scene, change, change) == servers_words(scene.observer, table), kind


@pytest.mark.parametrize(
    "waiting",
    [
        "UPDATE t SET v = 1",
        "DELETE FROM t",
        "SELECT FROM t FOR UPDATE",
        "SELECT FROM t FOR KEY SHARE",
        'INSERT INTO t TABLE t ON CONFLICT (a, "B") DO UPDATE SET v = 1',
        "INSERT INTO child VALUES ('x', 2)",
        "WITH gone AS (DELETE FROM t) SELECT",
    ],
)
def test_a_compound_key_in_a_partition(scene, waiting):
    scene.observer.execute(
        """CREATE TABLE t (a int, v int, "B" text, PRIMARY KEY ("B", a)) PARTITION BY LIST (a);
           CREATE TABLE t2 (gone int, "B" text NOT NULL, v int, a int NOT NULL);
           INSERT INTO t2 VALUES (1, 'x', 0, 2); ALTER TABLE t2 DROP gone;
           ALTER TABLE t ATTACH PARTITION t2 FOR VALUES IN (2);
           CREATE TABLE child (b text, a int, FOREIGN KEY (b, a) REFERENCES t)"""
    )
    assert key_while(scene, "SELECT FROM t FOR UPDATE", waiting) == '("B", a)=(x, 2)'


def test_rows_whose_key_cannot_be_had(scene):
    scene.observer.execute(
        """CREATE TABLE keyless AS SELECT 1 v; CREATE TABLE wide (k text PRIMARY KEY, v int);
           INSERT INTO wide SELECT string_agg(md5(n::text), '') FROM generate_series(1, 20) n;
           SELECT pglockext.reset()"""
    )
    for table in ("keyless", "wide"):
        assert key_while(scene, *[f"UPDATE {table} SET v = 2"] * 2) is None
    shown = {(it.relation_name, it.row_key, it.row_ctid) for it in scene.rows("hot_rows")}
    assert shown == {("public.keyless", None, "(0,1)"), ("public.wide", None, "(0,1)")}


def test_a_line_its_history_and_a_deadlock(db):
    past = Past(db)
    root, line = past.idle("BEGIN", update(42)), [past.waiter(update(42)) for _ in range(3)]
    assert [past.chain(it).row_key for it in (root, *line)] == [None, *["(id)=(42)"] * 3]
    past.release(root, *line, by="COMMIT")
    assert [past.waits(it)[0].row_key for it in line] == ["(id)=(42)"] * 3
    one, other = past.idle("BEGIN", update(1)), past.idle("BEGIN", update(2), deadlock_timeout=20)
    past.block(one, update(2))
    assert other.error(update(1)).sqlstate == "40P01"
    past.observer.wait_for("SELECT true FROM pglockext.deadlocks")
    keys = {it.pid: it.row_key for it in past.rows("deadlocks")}
    assert keys == {other.pid: "(id)=(1)", one.pid: "(id)=(2)"}


def test_hot_rows_follow_a_row_through_its_versions(scene, db):
    scene.observer.execute("SELECT pglockext.reset()")
    script = f"\\set id random(1, 10)\nBEGIN;\n{update('CASE WHEN :id > 2 THEN 7 ELSE 8 END')};\nSELECT pg_sleep(0.001);\nEND;"
    db.pgbench("-n", "-c", 8, "-t", 100, "-M", "prepared", script=script)
    rows = scene.rows("hot_rows")
    has(rows[0], relation_name="public.acct", row_key="(id)=(7)")
    assert {it.row_key for it in rows} <= {"(id)=(7)", "(id)=(8)", None}
    waited = "SELECT sum(total_wait_time) FROM pglockext.stat_locks WHERE locktype IN ('tuple', 'transactionid')"
    keyed = sum(it.total_wait_time for it in rows if it.row_key)
    assert keyed == pytest.approx(float(scene.observer.value(waited)), rel=0.05)
    scene.observer.execute("SELECT pglockext.reset()")
    assert scene.rows("hot_rows") == []


def test_a_key_is_for_those_who_could_select_it_now(db, server):
    past = Past(db)
    past.observer.execute(
        """CREATE ROLE app LOGIN IN ROLE pg_monitor; GRANT INSERT ON entry TO app;
           SELECT pglockext.reset()"""
    )
    app, elsewhere = db.connect("app"), server.create_database("elsewhere").connect()
    # The check of a foreign key waits as the table's owner.
    root, waiter = past.idle("BEGIN", "DELETE FROM acct WHERE id = 5"), db.connect("app")
    past.block(waiter, "INSERT INTO entry VALUES (1, 5)")
    past.release(root, waiter)
    root.execute("BEGIN; SELECT FROM acct WHERE id = 5 FOR UPDATE")
    past.block(waiter, "INSERT INTO entry VALUES (2, 5)")

    def seen(session):
        views = ("blockers", "wait_chains", "wait_history", "hot_rows")
        found = {session.value(f"SELECT max(row_key) FROM pglockext.{it}") for it in views}
        in_why = "(id)=(5)" in str(session.column("SELECT * FROM pglockext.why()"))
        assert found == {"(id)=(5)" if in_why else None}
        return in_why

    assert seen(past.observer) and not seen(app) and not seen(elsewhere)
    assert "(id)=(5)" not in past.observer.value("SELECT pglockext.report('json')")
    for change, is_seen in [
        ("GRANT SELECT (bal) ON acct TO app", False),
        ("GRANT SELECT (id) ON acct TO app", True),
        ("REVOKE USAGE ON SCHEMA public FROM PUBLIC", False),
        ("GRANT USAGE ON SCHEMA public TO app", True),
        ("UPDATE pg_class SET relrowsecurity = true WHERE relname = 'acct'", False),
        ("ALTER ROLE app BYPASSRLS", True),
    ]:
        past.observer.execute(change)
        assert seen(app) == is_seen, change


def test_a_key_does_not_outlive_its_column(db):
    scene = Scene(db, "CREATE TABLE t (k int PRIMARY KEY, v int); INSERT INTO t VALUES (1)")
    scene.observer.execute("SELECT pglockext.reset()")
    assert key_while(scene, *["UPDATE t SET v = 1"] * 2) == "(k)=(1)"
    for change, key in [
        ("RENAME k TO id", "(id)=(1)"),
        ("ALTER id TYPE text", None),
        ("DROP id", None),
    ]:
        scene.observer.execute(f"ALTER TABLE t {change}")
        assert [it.row_key for it in scene.rows("hot_rows")] == [key]


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("pair", "(2147483644)"),
        ("pair[]", "{(2147483644)}"),
        ("wrapped", "(2147483644)"),
        ("pair_range", '["(2147483644)",)'),
        ("pair_multirange", '{["(2147483644)",)}'),
    ],
)
def test_a_key_is_not_read_by_a_composite_type_that_has_changed(db, kind, value):
    scene = Scene(
        db,
        f"""CREATE TYPE pair AS (a int); CREATE DOMAIN wrapped AS pair;
            CREATE TYPE pair_range AS RANGE (subtype = pair);
            CREATE TABLE t (k {kind} PRIMARY KEY, v int); INSERT INTO t VALUES ('{value}');
            SELECT pglockext.reset()""",
    )
    key_while(scene, *["UPDATE t SET v = 1"] * 2)
    # The number would now be taken for the length of a string.
    scene.observer.execute(
        f"""ALTER TABLE t ALTER k TYPE text; ALTER TYPE pair ALTER ATTRIBUTE a TYPE text;
            ALTER TABLE t ALTER k TYPE {kind} USING k::{kind}"""
    )
    assert [it.row_key for it in scene.rows("hot_rows")] == [None]


@pytest.mark.parametrize(
    ("kind", "value", "catalog"),
    [
        ("regconfig", "english", "pg_ts_config"),
        ("regoperator[]", '{"+(int,int)"}', "pg_operator"),
        ("span", "[1,2)", "pg_language"),
    ],
)
def test_writing_a_key_waits_for_no_catalog(db, kind, value, catalog):
    scene = Scene(
        db,
        f"""CREATE FUNCTION gap(a money, b money) RETURNS float8 IMMUTABLE LANGUAGE plpgsql
                AS 'BEGIN RETURN (a - b)::numeric; END';
            CREATE TYPE span AS RANGE (subtype = money, subtype_diff = gap);
            CREATE TABLE t (k {kind} PRIMARY KEY, v int); INSERT INTO t VALUES ('{value}');
            SELECT pglockext.reset()""",
    )
    key_while(scene, *["UPDATE t SET v = 1"] * 2)
    reader = db.connect(lock_timeout="5s")
    scene.idle("BEGIN", f"LOCK {catalog}")
    assert [it.row_key for it in reader.rows("SELECT row_key FROM pglockext.hot_rows")] == [None]
