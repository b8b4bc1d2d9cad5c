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


def test_a_rename_in_a_prepared_transaction_shows_at_its_commit(session, connect, named):
    session.execute("CREATE SCHEMA s; CREATE TABLE s.t ()")
    table = oid(session, "s.t")
    for change, name in [("TABLE s.t RENAME TO u", "s.u"), ("SCHEMA s RENAME TO z", "z.u")]:
        before = named(table)
        session.execute(f"BEGIN; ALTER {change}; PREPARE TRANSACTION 'g'")
        assert named(table) == before
        connect().execute("COMMIT PREPARED 'g'")
        assert named(table) == (name, name)


def test_a_standby_learns_a_rename_when_the_table_is_next_used(new_cluster):
    primary = new_cluster()
    shop = primary.create_database("shop").connect()
    table = oid(shop, shop.value("CREATE TABLE t0 (); SELECT 't0'"))
    standby = primary.standby()
    old_session = standby.database("shop").connect()
    name = "SELECT relation_name FROM pglockext.stat_relations WHERE relid = %s"
    for number in range(1, 4):
        shop.execute(f"ALTER TABLE t{number - 1} RENAME TO t{number}")
        primary.catch_up(standby)
        (old_session if number < 3 else standby.database("shop").connect()).execute(
            f"TABLE t{number}"
        )
        assert standby.connect().value(name, [table]) == f"public.t{number}"


def test_a_rename_that_was_a_table_s_first_use_does_not_outlive_its_rollback(new_cluster):
    cluster = new_cluster({"pglockext.save": False})
    cluster.psql("CREATE TABLE t ()")
    cluster.restart()
    session = cluster.connect()
    for statement in ["BEGIN", "ALTER TABLE t RENAME TO never", "ROLLBACK", "SELECT 1"]:
        session.execute(statement)
    names = "SELECT relation_name FROM pglockext.stat_relations WHERE relid >= 16384"
    assert "public.t" in session.column(names) and "public.never" not in session.column(names)


def test_a_rewrite_counts_for_its_table_and_a_rebuilt_index_has_its_name(db, session, named):
    session.execute(
        "CREATE TABLE t (k int PRIMARY KEY, v text); CREATE MATERIALIZED VIEW m AS TABLE t"
    )
    for rewrite in [
        "VACUUM FULL t",
        "CLUSTER t USING t_pkey",
        "REFRESH MATERIALIZED VIEW m",
        "DROP MATERIALIZED VIEW m; ALTER TABLE t ALTER k TYPE bigint",
        "REINDEX INDEX CONCURRENTLY t_pkey",
    ]:
        session.execute(rewrite)
    roots = (
        "SELECT root_relation_name FROM pglockext.stat_relations WHERE datname = %s AND relid > %s"
    )
    assert set(session.column(roots, [db.name, oid(session, "t")])) == {"public.t", "public.m"}
    assert named(oid(session, "t_pkey")) == ("public.t_pkey", "public.t")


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
