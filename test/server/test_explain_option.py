"""EXPLAIN (LOCKS), against explain_locks() and pg_locks."""

from collections import Counter
from xml.etree import ElementTree

import pytest

pytestmark = pytest.mark.postgres(min=18)

SCHEMA = """
    CREATE TABLE acct (id int PRIMARY KEY); INSERT INTO acct VALUES (1);
    CREATE TABLE entry (acct_id int REFERENCES acct);
    CREATE VIEW everyone AS TABLE acct;
    CREATE TABLE ev (d int, who int) PARTITION BY LIST (d); CREATE INDEX ON ev (who);
""" + "".join(f"CREATE TABLE ev_{n} PARTITION OF ev FOR VALUES IN ({n});" for n in range(40))
LABELS = {
    "fastpath": "Fast Path",
    "group_full": "Group Full",
    "strong_lock": "Strong Lock",
    "collision": "Collision",
    "ineligible": "Ineligible",
}


def summary(session, statement, options=""):
    return session.value(f"EXPLAIN (LOCKS, VERBOSE, FORMAT JSON {options}) {statement}")[0]["Locks"]


@pytest.mark.parametrize(
    "statement",
    ["SELECT FROM ev WHERE who = 1", "SELECT FROM everyone, pg_database", "DELETE FROM acct"],
)
def test_it_agrees_with_explain_locks(session, connect, statement):
    session.execute(SCHEMA)
    connect().execute("BEGIN; LOCK everyone IN ROW SHARE MODE; LOCK ev_0 IN SHARE MODE")
    rows = session.rows("SELECT * FROM pglockext.explain_locks(%s)", [statement])
    found = summary(session, statement)
    assert {(each["Mode"], each["Object"], each["Path"]) for each in found["Held"]} == {
        (row.mode, row.object, row.path) for row in rows
    }
    counts = Counter(row.path for row in rows)
    assert [found[label] for label in LABELS.values()] == [counts[path] for path in LABELS]
    assert (found["Total"], found["Blocks"]) == (len(rows), "ddl")


def test_text(new_cluster):
    # An automatic ANALYZE can draw OIDs, which would break the stride of the partitions.
    session = new_cluster({"autovacuum": False}).connect()
    session.execute(SCHEMA)
    assert session.column("EXPLAIN (LOCKS) SELECT * FROM ev WHERE who = 1")[-3:] == [
        "Locks: total=82 fastpath=32 group_full=50",
        "  Slots: 32 of 64 used, 2 of 4 groups full",
        "  Blocks: ddl",
    ]
    group = session.value("SELECT pglockext.fastpath_group('entry'::regclass)")
    verbose = session.column("EXPLAIN (LOCKS, VERBOSE) TABLE entry")
    assert f"  AccessShareLock: relation public.entry (fastpath, group {group})" in verbose
    assert session.column("EXPLAIN (LOCKS off) TABLE acct") == session.column("EXPLAIN TABLE acct")
    assert session.error("EXPLAIN (LOCKS maybe) TABLE acct").sqlstate == "42601"


def test_xml_is_well_formed(session):
    session.execute(SCHEMA)
    tree = ElementTree.fromstring(session.value("EXPLAIN (LOCKS, VERBOSE, FORMAT XML) TABLE acct"))
    assert len(tree.findall(".//{*}Locks/{*}Held/{*}Lock")) == 2


def test_earlier_statements_add_no_lock_and_hide_none(session):
    session.execute(SCHEMA)
    session.execute("BEGIN; SELECT FROM acct, entry")
    found = summary(session, "TABLE acct")
    objects = [each["Object"] for each in found["Held"]]
    assert (objects, found["Slots Used"]) == (
        ["relation public.acct", "relation public.acct_pkey"],
        3,
    )


def test_analyze_adds_the_locks_of_triggers(session):
    session.execute(SCHEMA)
    check = {"Mode": "RowShareLock", "Object": "relation public.acct"}.items()
    for options, expected in [("", False), (", ANALYZE", True)]:
        held = summary(session, "INSERT INTO entry VALUES (1)", options)["Held"]
        assert any(check <= each.items() for each in held) == expected


def test_a_cached_plan(session, connect):
    session.execute(SCHEMA)
    backend = connect(plan_cache_mode="force_generic_plan")
    backend.execute("PREPARE q AS SELECT FROM ev WHERE d = $1; EXECUTE q (1)")
    backend.execute("BEGIN")
    found = summary(backend, "EXECUTE q (1)")
    held = "SELECT fastpath FROM pg_locks WHERE pid = %s AND locktype = 'relation'"
    fast = session.column(held, [backend.pid])
    assert (found["Total"], found["Fast Path"]) == (len(fast), sum(fast))
    assert found["Total"] >= 41


@pytest.mark.parametrize(
    "statement",
    [
        "EXPLAIN (LOCKS, ANALYZE) SELECT 1 / (id - 1) FROM acct",
        "EXPLAIN (LOCKS, nonsense) TABLE acct",
    ],
)
def test_an_error_leaves_no_trace_running(session, statement):
    session.execute(SCHEMA)
    count = "SELECT count(*) FROM pglockext.explain_locks('TABLE acct')"
    session.error(statement)
    assert session.value(count) == 2
    caught = f"DO $$BEGIN EXECUTE '{statement}'; EXCEPTION WHEN others THEN END$$"
    assert session.value(f"{caught}; {count}") == 2


def test_load_is_enough(new_cluster):
    session = new_cluster(preload=[]).connect()
    session.execute("LOAD 'pglockext'; CREATE TABLE t ()")
    assert summary(session, "TABLE t")["Fast Path"] == 1
