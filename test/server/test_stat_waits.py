"""stat_waits, hot_pages and stat_schemas, against pg_stat_activity and workloads with one answer."""

from collections import Counter

import pytest
from scene import READ, has, update

from harness.crowds import APPEND, APPENDED, LOCK_ON_PAGE, PAGED, crowd, partitioned


@pytest.fixture(autouse=True)
def quick_samples(server):
    if "pglockext.sample_interval" not in server.settings:
        server.reload({"pglockext.sample_interval": "5ms"})


def waits(session, condition="true"):
    query = "SELECT * FROM pglockext.stat_waits WHERE datname = current_database()"
    return session.rows(f"{query} AND {condition}")


def await_samples(session, condition, samples=1):
    query = f"""SELECT sum(samples) >= {samples} FROM pglockext.stat_waits
                WHERE datname = current_database() AND {condition}"""
    session.wait_for(query)
    return waits(session, condition)


def queryid(session, statement):
    return session.value(f"EXPLAIN (VERBOSE, FORMAT JSON) {statement}")[0]["Query Identifier"]


def share(rows, is_wanted):
    return sum(it.samples for it in rows if is_wanted(it)) / sum(it.samples for it in rows)


def test_a_running_statement_shows_with_its_event_and_its_time(scene):
    observer = scene.observer
    began = observer.value("SELECT clock_timestamp()")
    sleeper = scene.active()
    scene.idle("BEGIN", READ)
    (row,) = await_samples(observer, "wait_event = 'PgSleep'", 20)
    seen = observer.row("SELECT * FROM pg_stat_activity WHERE pid = %s", [sleeper.pid])
    has(row, wait_event_type=seen.wait_event_type, queryid=seen.query_id, userid=seen.usesysid)
    has(row, relid=None, example_query="SELECT pg_sleep($1)")
    assert 0 < row.wait_time <= (row.last_seen - began).total_seconds() * 1000 + 20
    assert waits(observer, "wait_event = 'ClientRead'") == [], "an idle session spends nothing"


def test_a_session_that_waits_for_nothing_is_on_the_cpu(scene):
    busy = "SELECT count(*) FROM generate_series(1, 1000) a, generate_series(1, 1000) b"
    scene.idle().send(f"{busy}, generate_series(1, 1000) c, generate_series(1, 1000) d")
    (row,) = await_samples(scene.observer, "example_query LIKE '%generate_series%' AND samples > 5")
    has(row, wait_event_type="CPU", wait_event="CPU")
    scene.observer.execute(
        "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE query_id = %s", [row.queryid]
    )


@pytest.mark.parametrize("samples", [1, 50])
def test_a_wait_in_parse_analysis_goes_to_its_own_statement(scene, samples):
    observer, waiter = scene.observer, scene.idle("SELECT 'the statement before'")
    own = queryid(observer, READ)
    holder = scene.idle("BEGIN", "LOCK acct")
    scene.block(waiter, READ)
    (row,) = await_samples(observer, "wait_event = 'relation'", samples)
    has(row, queryid=None, relation_name="public.acct")
    holder.execute("COMMIT")
    waiter.pending.result()
    waiter.execute("SELECT 'the statement after'")
    await_samples(observer, f"wait_event = 'relation' AND queryid = {own}", row.samples)
    assert [it.queryid for it in waits(observer, "wait_event = 'relation'")] == [own]


def test_a_row_wait_names_its_table(scene):
    scene.idle("BEGIN", update(1))
    scene.waiter(update(1))
    scene.waiter(update(1))
    for event in ("transactionid", "tuple"):
        (row,) = await_samples(scene.observer, f"wait_event = '{event}'")
        has(row, relation_name="public.acct", queryid=queryid(scene.observer, update(1)))


def test_lock_manager_waits_name_the_root_table_of_each_statement(db, session):
    session.execute(f"{partitioned('a')}; {partitioned('b')}")
    counts = {f"public.{name}": f"SELECT count(*) FROM {name} WHERE v = 1" for name in "ab"}
    tables = {queryid(session, count): name for name, count in counts.items()}
    with crowd(db, ";\n".join(counts.values()), "--protocol=prepared"):
        # Until a first statement has been planned, nobody has said which root a partition has.
        session.wait_for(
            "SELECT count(*) = 2 FROM pglockext.stat_statements WHERE queryid = ANY (%s) AND executions > 50",
            [list(tables)],
        )
        session.execute("SELECT pglockext.reset('statistics')")
        # Clients that are still planning their first statements do wait for catalogs.
        not_catalog = "coalesce(relation_name, '') !~ '^pg_catalog'"
        rows = await_samples(session, f"wait_event = 'LockManager' AND {not_catalog}", 1000)
    assert share(rows, lambda it: it.relation_name == tables.get(it.queryid, "")) >= 0.9


@pytest.mark.parametrize("rewrite", ["", "VACUUM FULL paged"])
def test_buffer_content_waits_name_the_page(db, session, rewrite):
    session.execute(PAGED)
    session.execute(rewrite)
    with crowd(db, LOCK_ON_PAGE):
        await_samples(session, "relation_name = 'public.paged'")
        session.execute("SELECT pglockext.reset('statistics')")
        rows = await_samples(session, "wait_event = 'BufferContent'", 500)
    assert share(rows, lambda it: it.relation_name == "public.paged") >= 0.8
    page = session.rows("SELECT * FROM pglockext.hot_pages WHERE datname = current_database()")[0]
    file = session.value("SELECT pg_relation_filenode('paged')")
    has(page, relation_name="public.paged", fork="main", blkno=5, relfilenode=file)


def test_appends_wait_for_the_end_of_the_index(db, session):
    session.execute(APPENDED)
    with crowd(db, APPEND):
        rows = await_samples(session, "wait_event = 'BufferContent'", 1000)
    by_relation = Counter()
    for row in rows:
        by_relation[row.relation_name] += row.samples
    assert by_relation.keys() <= {"public.log_pkey", "public.log", "public.log_id_seq", None}
    assert by_relation["public.log_pkey"] > 0


def test_a_held_pin_names_the_page(scene):
    observer = scene.observer
    observer.execute(PAGED)
    observer.execute("VACUUM FULL paged")
    observer.execute("DELETE FROM paged WHERE id % 2 = 0")
    cursor = scene.idle("BEGIN", "DECLARE c CURSOR FOR TABLE paged", "MOVE 120 IN c")
    block = int(cursor.value("SELECT (ctid::text::point)[0] FROM paged WHERE id = 239"))
    vacuum = scene.idle().send("VACUUM FREEZE paged")
    await_samples(observer, "wait_event = 'BufferPin' AND relation_name = 'public.paged'")
    page = observer.row("SELECT * FROM pglockext.hot_pages WHERE datname = current_database()")
    has(page, relation_name="public.paged", blkno=block)
    cursor.execute("COMMIT")
    vacuum.result()


def test_schemas_add_up_their_relations_and_waits(scene):
    observer = scene.observer
    observer.execute(
        """CREATE SCHEMA "Tenant 1"; CREATE TABLE "Tenant 1".doc (id int PRIMARY KEY, body text);
           INSERT INTO "Tenant 1".doc SELECT 1, string_agg(md5(n::text), '') FROM generate_series(1, 500) n"""
    )
    write = 'UPDATE "Tenant 1".doc SET id = 1'
    holder, waiter = scene.idle("BEGIN", write), scene.waiter(write)
    await_samples(observer, "wait_event = 'transactionid'", 5)
    holder.execute("COMMIT")
    waiter.pending.result()
    tenant = "SELECT * FROM pglockext.stat_schemas WHERE datname = current_database() LIMIT 1"
    sums = """
        SELECT 'Tenant 1' AS schema_name, sum(acquired) AS acquired, 1 AS row_waits,
               (SELECT sum(samples) FROM pglockext.stat_waits WHERE relid = '"Tenant 1".doc'::regclass)
                   AS samples
        FROM pglockext.stat_relations WHERE root_relid = '"Tenant 1".doc'::regclass"""
    has(observer.row(tenant), **observer.row(sums))


def test_others_statements_are_hidden(scene, db):
    scene.observer.execute("CREATE ROLE guest LOGIN")
    scene.active()
    await_samples(scene.observer, "wait_event = 'PgSleep'")
    (row,) = waits(db.connect("guest"), "wait_event = 'PgSleep'")
    has(row, queryid=None, example_query="<insufficient privilege>")


def test_a_reset_empties_it(scene):
    sleeper = scene.active()
    await_samples(scene.observer, "wait_event = 'PgSleep'", 3)
    scene.observer.execute("SELECT pg_terminate_backend(%s, 60000)", [sleeper.pid])
    other = scene.idle("BEGIN", "LOCK acct")
    scene.waiter("BEGIN", "LOCK acct")
    await_samples(scene.observer, "wait_event = 'relation'", 3)
    scene.observer.execute("SELECT pglockext.reset('statistics')")
    other.close()
    assert waits(scene.observer, "wait_event = 'PgSleep'") == []
