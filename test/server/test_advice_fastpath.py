"""Advice about missing the fast path: each rule fires, and its remedy ends the misses."""

import re

import pytest
from advising import counted, create_indexed, create_partitioned, findings, only, repeat, reset

from harness import wait_until


def assert_cured(session, workload):
    reset(session)
    workload()
    assert counted(session, "via_fastpath") > 0
    assert counted(session, "missed_group_full + missed_collision") == 0
    assert findings(session) == []


def test_pgbench_and_a_look_at_the_catalogs_get_no_advice(db, session):
    reset(session)
    db.pgbench("--initialize", "--init-steps=dtGp")
    db.pgbench("--select-only", "--client=4", "--transactions=300")
    db.pgbench("--transactions=100")
    db.psql("\\d+ pgbench_accounts\n" * 25)
    db.run("pg_dump", "--schema-only")
    repeat(session, "SELECT count(*) FROM information_schema.columns WHERE table_name = 'x'", 110)
    repeat(session, "SELECT pglockext.report('json')", 3)
    assert session.rows("TABLE pglockext.advice") == []


def test_too_many_indexes_names_the_unused(db, session, connect, major):
    indexes = 70 if major >= 18 else 20
    create_indexed(session, '"Wide ""T"""', indexes)
    query = 'SELECT * FROM "Wide ""T""" WHERE used = 1'
    reader = connect(enable_seqscan=False)
    repeat(reader, query)
    reader.close()
    session.wait_for(
        "SELECT idx_scan > 0 FROM pg_stat_user_indexes WHERE indexrelname LIKE '%_used_idx'"
    )

    row = only(session, "too_many_indexes")
    assert row.subject == 'public."Wide ""T"""'
    assert f"{indexes + 1} indexes" in row.evidence and query[:-1] in row.evidence
    assert ("max_locks_per_transaction" in row.remedy) == (major >= 18)
    assert "DROP" not in (row.remedy_sql or "")
    since, names = re.search(r"no scan since (.+?), .* for: (.+)", row.remedy).groups()
    assert session.value("SELECT %s::timestamptz <= now()", [since])

    session.execute(f"DROP INDEX {names}")
    left = session.column("SELECT indexrelname FROM pg_stat_user_indexes ORDER BY 1")
    assert left == ['Wide "T"_pkey', 'Wide "T"_used_idx']
    assert findings(session) == [], "it goes with its cause, without a reset"
    assert_cured(session, lambda: repeat(session, query))


def test_a_finding_goes_when_its_counters_stop_and_old_counts_do_not_revive_it(new_cluster):
    session = new_cluster({"pglockext.advice_window": "2s"}).connect()
    create_indexed(session, "t", 70)
    wait_until(lambda: repeat(session, "TABLE t") or findings(session), "a finding")
    wait_until(lambda: not findings(session), "the finding to go")
    session.execute("TABLE t")
    assert counted(session, "missed_group_full") > 100 and findings(session) == []


def test_a_statement_that_comes_through_a_function_or_view_is_cited(session):
    create_indexed(session, "t", 70)
    session.execute("CREATE VIEW v AS TABLE t; CREATE TABLE other (t int)")
    repeat(session, "SELECT t FROM other", 60)
    repeat(session, "SELECT id FROM v")
    assert only(session, "too_many_indexes").evidence.endswith("Statement: SELECT id FROM v")


def test_a_finished_load_run_gets_no_advice(session):
    session.execute(
        "SELECT pglockext.load_indexes(indexes => 70, clients => 1, duration => '300ms')"
    )
    missed = "SELECT sum(missed_group_full) FROM pglockext.stat_relations WHERE datname ~ '_load_'"
    assert session.value(missed) > 100
    assert session.rows("SELECT * FROM pglockext.advice WHERE datname ~ '_load_'") == []


@pytest.mark.postgres(min=18)
@pytest.mark.parametrize("between", [" UNION ALL ", "; "])
def test_one_size_is_advised_and_it_fits_the_whole_transaction(new_cluster, between):
    cluster = new_cluster({"autovacuum": False})
    session = cluster.connect()
    for table in ["a", "b"]:
        create_partitioned(session, 60, table)
    transaction = f"BEGIN; {between.join(f'SELECT d FROM {t} WHERE who = 1' for t in 'ab')}; COMMIT"
    repeat(session, transaction)
    assert {row.subject for row in findings(session)} == {"public.a", "public.b"}
    [remedy] = {row.remedy_sql for row in findings(session)}

    session.execute(remedy)
    cluster.restart()
    session = cluster.connect()
    missed = counted(session, "missed_group_full")
    repeat(session, transaction)
    assert counted(session, "missed_group_full") == missed > 0
    assert findings(session) == []


def test_one_execution_counts_only_while_it_holds_its_locks(session, connect):
    create_indexed(session, "t", 70)
    reader = connect()
    reader.execute("BEGIN; SELECT * FROM t WHERE id = 1")
    assert only(session, "too_many_indexes").severity == "notice"
    reader.execute("COMMIT")
    assert findings(session) == []


def test_a_dropped_table_gets_no_advice(session):
    create_indexed(session, "t", 70)
    repeat(session, "TABLE t")
    only(session, "too_many_indexes")
    session.execute("DROP TABLE t")
    assert findings(session) == []


def test_unpruned_partitions_are_found_among_pruned_statements(session, major):
    create_partitioned(session, 40)
    pruned = "SELECT * FROM ev WHERE d = 3 AND who = 1"
    repeat(session, pruned, 400)
    repeat(session, "SELECT * FROM ev WHERE who = 1")

    row = only(session, "unpruned_partitions")
    assert row.subject == "public.ev"
    assert "40 partitions" in row.evidence and row.evidence.endswith("FROM ev WHERE who = $1")
    assert "partition key (d)" in row.remedy
    assert (row.remedy_sql is not None) == (major >= 18)
    assert {row.finding for row in findings(session)} <= {"unpruned_partitions", "group_skew"}
    assert_cured(session, lambda: repeat(session, pruned))


@pytest.mark.parametrize("protocol", ["extended", "execute"])
def test_a_generic_plan_is_told_from_a_statement_that_cannot_prune(session, connect, protocol):
    create_partitioned(session, 70)
    client = connect(plan_cache_mode="force_generic_plan")
    for column in ["d", "who"]:
        client.execute(f"PREPARE by_{column} (int) AS SELECT * FROM ev WHERE {column} = $1")

    def workload(column="d"):
        for _ in range(30):
            if protocol == "execute":
                client.execute(f"EXECUTE by_{column} (3)")
            else:
                client.execute(f"SELECT * FROM ev WHERE {column} = %s", [3], prepare=True)

    workload("who")
    assert only(session, "unpruned_partitions") and not findings(session, "generic_plan")

    reset(session)
    workload()
    row = only(session, "generic_plan")
    assert row.subject == "public.ev" and not findings(session, "unpruned_partitions")
    client.execute(row.remedy_sql)
    assert_cured(session, workload)


@pytest.mark.postgres(min=18)
def test_group_skew_gives_the_smallest_size_that_fits(new_cluster):
    cluster = new_cluster({"autovacuum": False})
    session = cluster.connect()
    create_partitioned(session, 40)
    query = "SELECT * FROM ev WHERE who = 1"
    repeat(session, query)

    row = only(session, "group_skew")
    session.execute(f"BEGIN; {query}")
    in_slots = "SELECT count(*) FROM pg_lock_status() WHERE fastpath AND relation >= 16384"
    assert f"only {session.value(in_slots)} of the 64 slots" in row.evidence
    size = int(re.search(r"= (\d+);", row.remedy_sql)[1])

    cluster.restart({"max_locks_per_transaction": size // 2})
    session = cluster.connect()
    reset(session)
    session.execute(query)
    assert counted(session, "missed_group_full") > 0

    session.execute(row.remedy_sql)
    cluster.restart()
    session = cluster.connect()
    assert_cured(session, lambda: repeat(session, query))


def test_a_wide_statement_is_blamed_when_no_table_is(session, major):
    tables = [f"dimension_{number}" for number in range(14 if major >= 18 else 5)]
    for table in tables:
        create_indexed(session, table, 3)
    query = " UNION ALL ".join(f"SELECT id FROM {table}" for table in tables)
    repeat(session, query, 100)

    [row] = findings(session)
    assert row.finding == "too_many_relations" and query.startswith(row.subject.removesuffix("..."))
    assert row.remedy.startswith("Prepare it")
    session.execute(f"PREPARE wide AS {query}; EXECUTE wide")
    assert_cured(session, lambda: repeat(session, "EXECUTE wide", 100))


def test_a_collision_names_both_tables(session, connect):
    pair = """SELECT min(relname) AS victim, max(relname) AS culprit FROM pg_class
              WHERE relnamespace = 'public'::regnamespace
              GROUP BY pglockext.strong_counter(oid) HAVING count(*) > 1"""
    made = 0
    while not (pairs := session.rows(pair)):
        session.execute(f"CREATE TABLE t{(made := made + 1)} ()")
    victim, culprit = pairs[0].values()
    holder = connect()
    holder.execute(f"BEGIN; LOCK {culprit}")
    repeat(session, f"TABLE {victim}", 100)

    def about_victim():
        [row] = [row for row in findings(session) if row.subject == f"public.{victim}"]
        assert row.finding == "strong_lock_collision"
        return row

    assert (
        f"pid {holder.pid} holds AccessExclusiveLock on public.{culprit}" in about_victim().evidence
    )
    holder.execute("COMMIT")
    assert f"The likeliest is public.{culprit}" in about_victim().evidence
    assert_cured(session, lambda: repeat(session, f"TABLE {victim}", 100))
