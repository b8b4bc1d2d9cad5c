"""stat_relations names each relation and its root, from any database and after any change."""

import pytest


@pytest.fixture
def named(server, db):
    """Reads (name, root's name) of a relation from another database, so without its catalog."""
    elsewhere = server.create_database(f"{db.name}_elsewhere").connect()

    def read(relid):
        row = elsewhere.row(
            "SELECT * FROM pglockext.stat_relations WHERE datname = %s AND relid = %s",
            [db.name, relid],
        )
        return row.relation_name, row.root_relation_name

    return read


def oid(session, name):
    return session.value("SELECT %s::regclass::oid", [name])


def test_indexes_toast_tables_and_partitions_roll_up(session, named):
    session.execute(
        """CREATE TABLE top (k int PRIMARY KEY, body text) PARTITION BY RANGE (k);
           CREATE TABLE middle PARTITION OF top FOR VALUES FROM (0) TO (9) PARTITION BY LIST (k);
           CREATE TABLE leaf PARTITION OF middle DEFAULT"""
    )
    toast = session.value(
        "SELECT reltoastrelid::regclass::text FROM pg_class WHERE relname = 'leaf'"
    )
    members = [
        "public.top",
        "public.middle",
        "public.leaf",
        "public.leaf_pkey",
        toast,
        f"{toast}_index",
    ]
    assert [named(oid(session, name)) for name in members] == [
        (name, "public.top") for name in members
    ]

    session.execute("ALTER TABLE top DETACH PARTITION middle")
    assert named(oid(session, "leaf_pkey")) == ("public.leaf_pkey", "public.middle")
    session.execute("ALTER TABLE top ATTACH PARTITION middle DEFAULT")
    assert named(oid(session, toast)) == (toast, "public.top")


def test_names_follow_changes_and_outlive_a_drop(session, named):
    session.execute("CREATE TABLE t (k int PRIMARY KEY); CREATE SCHEMA s")
    table, index = oid(session, "t"), oid(session, "t_pkey")
    session.execute("BEGIN; ALTER TABLE t RENAME TO never; ROLLBACK")
    assert named(table) == ("public.t", "public.t")
    session.execute('ALTER TABLE t RENAME TO "Select"')
    assert named(index) == ("public.t_pkey", 'public."Select"')
    session.execute('ALTER TABLE "Select" SET SCHEMA s')
    session.execute('ALTER SCHEMA s RENAME TO "order"')
    assert named(index) == ('"order".t_pkey', '"order"."Select"')
    session.execute('DROP SCHEMA "order" CASCADE')
    assert named(table) == ('"order"."Select"', '"order"."Select"')


def test_a_relation_that_one_statement_makes_and_drops(session):
    session.execute("DO $$BEGIN CREATE TABLE brief (); DROP TABLE brief; END$$")
    assert session.rows("SELECT FROM pglockext.stat_relations WHERE relation_name = 'public.brief'")


def test_a_database_keeps_its_name_after_a_rename_and_a_drop(server, session):
    other = server.create_database("before")
    with other.connect() as there:
        there.execute("CREATE TABLE kept ()")
    session.execute("ALTER DATABASE before RENAME TO after")
    session.execute("DROP DATABASE after")
    found = "SELECT datname FROM pglockext.stat_relations WHERE relation_name = 'public.kept'"
    assert session.value(found) == "after"


def test_temporary_relations_share_one_row(db, session):
    first = session.value("CREATE TABLE marker (); SELECT 'marker'::regclass::oid")
    for _ in range(5):
        session.execute(
            "CREATE TEMP TABLE scratch (k serial PRIMARY KEY, v text) ON COMMIT DROP; TABLE scratch"
        )
    session.execute("DO $$BEGIN CREATE TEMP TABLE a AS SELECT 1; DROP TABLE a; END$$")
    session.execute("BEGIN; CREATE TEMP TABLE b (); ROLLBACK")
    session.error("CREATE TEMP TABLE c AS SELECT 1 / (random() * 0)::int")
    rows = session.rows(
        "SELECT * FROM pglockext.stat_relations WHERE datname = %s AND (relid IS NULL OR relid > %s)",
        [db.name, first],
    )
    assert [(row.relid, row.relation_name) for row in rows] == [(None, "pg_temp.*")]
    assert rows[0].acquired > 20


def test_a_monitor_does_not_remember_the_tables_that_it_could_not_find(session, connect):
    owner = connect()
    cache = "SELECT used_bytes FROM pg_backend_memory_contexts WHERE name = 'CacheMemoryContext'"

    def look_at_uncommitted_tables():
        owner.execute("BEGIN;" + "".join(f"CREATE TABLE t{n} ();" for n in range(500)))
        assert len(session.rows("SELECT relation_name FROM pglockext.locks")) > 500
        owner.execute("ROLLBACK")
        return session.value(cache)

    sizes = [look_at_uncommitted_tables() for _ in range(4)]
    # The server's note of a miss takes over 80 bytes.
    assert sizes[3] - sizes[1] < 20_000
