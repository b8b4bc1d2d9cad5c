"""Full tables keep what matters, and statistics survive a clean restart."""

import os
import re
from pathlib import Path

import pytest
from counting import statement, sums

SMALL = {"pglockext.max_statements": 100, "pglockext.max_relations": 200, "autovacuum": False}
FILE = "pg_stat/pglockext.stat"


def make_trouble(cluster):
    """One statement that times out on `waited`, and one that misses the fast path on `missed`."""
    session, holder = cluster.connect(), cluster.connect()
    session.execute("CREATE TABLE waited (k int PRIMARY KEY); CREATE TABLE missed ()")
    holder.execute("BEGIN; LOCK missed IN SHARE MODE; INSERT INTO waited VALUES (1)")
    session.execute("SELECT 'sneaky' FROM missed")
    cluster.connect(lock_timeout=1).error("INSERT INTO waited VALUES (1), (2)")
    holder.execute("ROLLBACK")
    return session


def test_floods_do_not_push_out_trouble(new_cluster):
    session = make_trouble(new_cluster(SMALL))
    for width in range(1, 500):
        session.execute(f"SELECT {', '.join(['1'] * width)}")
        session.execute(f"CREATE TEMP TABLE scratch_{width} () ON COMMIT DROP")
    session.execute(";".join(f"CREATE TABLE flood_{n} ()" for n in range(400)))

    assert statement(session, "INSERT INTO waited VALUES ($1), ($2)").timeouts == 1
    assert statement(session, "%$1 FROM missed").missed_strong_lock == 1
    relations = {row.relation_name: row for row in session.rows("TABLE pglockext.stat_relations")}
    assert relations["public.waited_pkey"].root_relation_name == "public.waited"
    assert relations["public.missed"].missed_strong_lock == 1
    assert len(relations) <= 200
    assert session.value("SELECT count(*) FROM pglockext.stat_statements") <= 100
    info = session.row("TABLE pglockext.info")
    assert info.evicted > 1000
    assert info.dropped > 0


def test_dropped_databases_and_tables_make_room_before_anything_else(new_cluster):
    cluster = new_cluster(SMALL | {"pglockext.max_relations": 1500})
    make_trouble(cluster).execute("DROP TABLE waited; CREATE TABLE quiet (); CREATE TABLE kept ()")
    cluster.psql("BEGIN; SAVEPOINT s; DROP TABLE kept; ROLLBACK TO s; COMMIT; TABLE kept")
    cluster.psql("SELECT 'calm' FROM quiet")
    counted = """SELECT count(*) FROM pglockext.stat_relations r JOIN pg_database d ON d.oid = dbid
                 WHERE d.datname = 'brief' AND relation_name LIKE 'public.t%' AND acquired = 2"""
    for turn in range(8):
        # Each table misses the fast path, and so would outrank `quiet`.
        tables = "".join(f"CREATE TABLE t{n} (); TABLE t{n};" for n in range(200))
        cluster.psql(f"BEGIN; {tables} COMMIT; DROP TABLE {','.join(f't{n}' for n in range(200))}")
        cluster.create_database("brief").psql(f"BEGIN; {tables} COMMIT")
        assert cluster.connect().value(counted) == 200
        cluster.psql("DROP DATABASE brief (FORCE)")
        if turn == 2:
            cluster.restart()

    session = cluster.connect()
    relations = session.column("SELECT relation_name FROM pglockext.stat_relations")
    assert {"public.quiet", "public.kept", "public.waited_pkey"} <= set(relations)
    assert session.value("SELECT evicted FROM pglockext.info") > 2000


def test_a_dropped_database_s_statements_go_first(new_cluster):
    cluster = new_cluster(SMALL)
    cluster.psql("SELECT 'calm', true")
    for _ in range(8):
        often = "".join(f"SELECT {', '.join(['1'] * width)};\n" * 5 for width in range(1, 30))
        cluster.create_database("brief", extension=False).psql(often)
        cluster.psql("DROP DATABASE brief (FORCE)")
    session = cluster.connect()
    assert session.value("SELECT evicted FROM pglockext.info") > 100
    assert statement(session, "SELECT $1, true%").executions == 1


def test_sums_do_not_fall_when_rows_are_evicted(new_cluster):
    cluster = new_cluster(SMALL)
    session = make_trouble(cluster)
    session.execute("CREATE TABLE ev (d int) PARTITION BY LIST (d)")
    of_ev = "SELECT sum(acquired) FROM pglockext.stat_relations WHERE root_relid = 'ev'::regclass"
    seen = []
    for day in range(300):
        session.execute(f"CREATE TABLE ev{day} PARTITION OF ev DEFAULT")
        session.execute(f"TABLE ev; DROP TABLE ev{day}")
        seen.append(session.value(of_ev))
    assert seen == sorted(seen) and session.value("SELECT evicted FROM pglockext.info") > 100

    # Each database gets a row for each of these modes, and there is room for about 2,000 rows.
    modes = "ACCESS SHARE,ROW SHARE,ROW EXCLUSIVE,SHARE UPDATE EXCLUSIVE,SHARE,SHARE ROW EXCLUSIVE"
    work = "CREATE TABLE t (); SELECT pg_advisory_lock(1), pg_advisory_lock_shared(2);"
    work += "".join(f"LOCK t IN {mode} MODE;" for mode in f"{modes},EXCLUSIVE".split(","))
    advisory = "SELECT sum(acquired) FROM pglockext.stat_locks WHERE locktype = 'advisory'"
    evicted = "SELECT FROM pglockext.stat_locks WHERE dbid IS NULL AND locktype = 'advisory'"
    databases = 0
    while not session.rows(evicted):
        with cluster.create_database("brief", extension=False).connect() as there:
            there.execute(work)
        session.execute("DROP DATABASE brief (FORCE)")
        databases += 1
        assert session.value(advisory) == 2 * databases
    cluster.restart()
    assert cluster.connect().value(advisory) == 2 * databases


def test_a_statement_that_was_evicted_while_it_waited_is_counted(new_cluster):
    cluster = new_cluster(SMALL)
    session, holder = cluster.connect(), cluster.connect()
    holder.execute("SELECT pg_advisory_lock(1)")
    pending = cluster.connect().send_blocked("SELECT pg_advisory_lock_shared(1)", session)
    for width in range(1, 400):
        session.execute(f"SELECT {', '.join(['1'] * width)};" * 3)
    holder.close()
    pending.result()
    assert statement(session, "%lock_shared($1)").waits == 1


def test_more_relations_than_a_backend_caches(new_cluster):
    cluster = new_cluster({"autovacuum": False})
    session, worker = cluster.connect(), cluster.connect()
    session.execute("CREATE TABLE parent ()")
    session.execute(";".join(f"CREATE TABLE child_{n} () INHERITS (parent)" for n in range(1500)))
    session.execute("SELECT pglockext.reset()")
    for _ in range(3):
        worker.execute("BEGIN; LOCK parent IN ACCESS SHARE MODE; COMMIT")
    worker.execute("BEGIN; LOCK parent IN ACCESS SHARE MODE; SELECT 1")

    counts = (
        "SELECT acquired FROM pglockext.stat_relations WHERE relation_name LIKE 'public.child%'"
    )
    assert session.column(counts) == [4] * 1500
    taken = "SELECT DISTINCT lock_query FROM pglockext.locks WHERE pid = %s AND relid IS NOT NULL"
    assert session.column(taken, [worker.pid]) == ["LOCK parent IN ACCESS SHARE MODE"]


def test_a_repeated_statement_counts_on_after_a_reset_and_after_its_cache_is_emptied(new_cluster):
    cluster = new_cluster({"autovacuum": False})
    session, worker = cluster.connect(), cluster.connect()
    worker.execute("CREATE TABLE hot (); TABLE hot; TABLE hot; TABLE hot")
    session.execute("SELECT pglockext.reset()")
    worker.execute("TABLE hot")
    for width in range(1, 300):
        worker.execute(f"SELECT {', '.join(['1'] * width)}")
    worker.execute("TABLE hot")

    assert sums(session, "stat_relations", "relation_name = 'public.hot'").acquired == 2
    assert statement(session, "TABLE hot").executions == 2


def troubles(session):
    queries = [
        "SELECT * FROM pglockext.stat_statements WHERE waits + missed_strong_lock > 0",
        "SELECT * FROM pglockext.stat_relations WHERE relation_name LIKE 'public.%' ORDER BY relid",
        "SELECT * FROM pglockext.stat_locks WHERE waits > 0",
        "SELECT stats_reset FROM pglockext.info",
    ]
    rows = [session.rows(query) for query in queries]
    # The sampler may still be charging the first, and text is never saved.
    unsure = {"example_query": None, "blocking_time": 0, "root_blocking_time": 0}
    return [sorted((row | unsure for row in each), key=str) for each in rows]


def test_statistics_survive_a_clean_restart_without_their_text(new_cluster):
    cluster = new_cluster({"autovacuum": False})
    before = troubles(make_trouble(cluster))
    assert all(before)
    cluster.stop()
    assert b"sneaky" not in (cluster.data_dir / FILE).read_bytes()

    session = cluster.start().connect()

    assert troubles(session) == before
    assert not (cluster.data_dir / FILE).exists()
    session.execute("SELECT 'again' FROM missed")
    assert statement(session, "%$1 FROM missed").executions == 2


@pytest.mark.skipif(bool(os.environ.get("VALGRIND")), reason="memcheck has its own heap")
def test_restoring_leaves_the_heap_that_backends_inherit_as_it_was(new_cluster):
    def heap_kb():
        memory = Path(f"/proc/{cluster.pid}/smaps_rollup").read_text()
        return int(re.findall(r"Anonymous:\s+(\d+)", memory)[0])

    cluster = new_cluster({"autovacuum": False})
    fresh = heap_kb()
    cluster.psql("SELECT format('CREATE TABLE t%s ()', generate_series(1, 4000)) \\gexec")
    cluster.restart()
    assert cluster.connect().value("SELECT count(*) FROM pglockext.stat_relations") > 4000
    assert heap_kb() - fresh < 100


def test_a_drop_needs_no_catalog_to_make_room(new_cluster):
    """pg_amproc is among those that naming a relation reads, and a warm DROP TABLE does not."""
    cluster = new_cluster(SMALL)
    session, holder = cluster.connect(), cluster.connect()
    session.execute("CREATE TABLE quiet (); CREATE TABLE warm (); DROP TABLE warm")
    for turn in range(6):
        names = [f"t{turn}_{n}" for n in range(40)]
        session.execute("".join(f"CREATE TABLE {name} (); TABLE {name};" for name in names))
        session.execute(f"BEGIN; DROP TABLE {','.join(names)}")
        holder.execute("BEGIN; LOCK pg_amproc")
        session.execute("COMMIT")
        holder.execute("ROLLBACK")
    assert session.value("SELECT evicted FROM pglockext.info") > 0
    assert "public.quiet" in session.column("SELECT relation_name FROM pglockext.stat_relations")


@pytest.mark.parametrize(
    ("settings", "mode"), [({"pglockext.save": False}, "fast"), ({}, "immediate")]
)
def test_otherwise_they_start_from_zero(new_cluster, settings, mode):
    cluster = new_cluster(settings)
    make_trouble(cluster)
    cluster.restart(mode=mode)
    assert sums(cluster.connect(), "stat_locks", "true").timeouts == 0


def test_a_bad_file_is_set_aside(new_cluster):
    cluster, stranger = new_cluster(), new_cluster(initdb=["--auth=trust", "--no-instructions"])
    make_trouble(cluster)
    cluster.stop()
    stranger.stop()
    file = cluster.data_dir / FILE
    good = file.read_bytes()
    for content, reason in [
        (good[: len(good) // 2], "truncated or corrupt"),
        (good[:-1] + bytes([good[-1] ^ 1]), "truncated or corrupt"),
        (b"", "truncated or corrupt"),
        (b"not statistics", "not a pglockext statistics file"),
        (good[:8] + b"\x63" + good[9:], "format version 99"),
        ((stranger.data_dir / FILE).read_bytes(), "another cluster"),
    ]:
        file.write_bytes(content)
        logged = len(cluster.log())
        session = cluster.start().connect()
        cluster.wait_for_log(f'pglockext ignores file "{FILE}": .*{reason}', logged)
        assert file.with_suffix(".stat.bad").read_bytes() == content
        assert sums(session, "stat_locks", "true").timeouts == 0
        cluster.stop()
