"""Who queues for a row, and in what order. test/specs/ compares outcomes with stock's."""

import pytest
from queue_line import BUMP, PATIENT, Line


def test_it_is_off_by_default(chain, connect):
    holder, first, second = chain.hold(), connect(), connect(settings=PATIENT)
    chain.block(member=first)
    chain.block(member=second)
    holder.execute("COMMIT")
    chain.finish(first, second)


def test_early_release_turns_it_on_unless_told_otherwise(chain, connect):
    early = PATIENT | {"pglockext.early_lock_release": "on"}
    holder, first = chain.hold(), chain.block()
    queued = chain.queue(member=connect(settings=early))
    unqueued = chain.block(member=connect(settings=early | {"pglockext.row_queue": "off"}))
    holder.execute("COMMIT")
    chain.finish(first, queued, unqueued)


def test_an_unknown_method_is_refused(session):
    error = session.error("SET pglockext.row_queue = fifo")
    assert error.sqlstate == "22023"
    assert "off, key_lock, chain" in error.diag.message_hint


@pytest.mark.parametrize("end", ["COMMIT", "ROLLBACK"])
def test_the_row_goes_round_in_order_of_arrival(line, end):
    sign = "UPDATE t SET log = log || '{}' WHERE k = 1".format
    holder = line.hold()
    members = [line.block(sign("a")), *(line.queue(sign(letter)) for letter in "bcdef")]
    waiting = line.observer.column("SELECT pid FROM pg_locks WHERE NOT granted")
    assert waiting == [members[0].pid]
    holder.execute(end)
    line.finish(*members)
    assert line.observer.value("SELECT log FROM t WHERE k = 1") == "abcdef"


def test_a_long_queue_keeps_its_order_while_the_watch_changes_hands(line):
    sign = "UPDATE t SET log = log || '{},' WHERE k = 1".format
    holder = line.hold()
    members = [line.block(sign(0)), *(line.queue(sign(n)) for n in range(1, 24))]
    for gone in [*members[1:17], members[-1]]:
        line.observer.execute(f"SELECT pg_cancel_backend({gone.pid})")
        gone.pending.error()
    holder.execute("COMMIT")
    line.finish(members[0], *members[17:-1])
    assert line.observer.value("SELECT log FROM t WHERE k = 1") == "0,17,18,19,20,21,22,"


def test_the_wait_event(chain, major):
    chain.hold()
    chain.block()
    event = "SELECT wait_event FROM pg_stat_activity WHERE pid = %s"
    name = chain.observer.wait_for(event, [chain.queue().pid]).wait_event
    assert name == ("RowQueue" if major >= 17 else "Extension")


@pytest.mark.parametrize(
    "statement",
    [
        BUMP,
        f"{BUMP} RETURNING v",
        "SELECT v FROM t WHERE k = 1 FOR UPDATE LIMIT 1",
        "DECLARE c CURSOR FOR SELECT v FROM t WHERE k = 1 FOR UPDATE; FETCH c",
    ],
    ids=["update", "returning", "limit", "cursor"],
)
def test_when_each_method_passes_the_turn(line, method, statement):
    holder = line.hold()
    first, second = line.block(f"BEGIN; {statement}"), line.queue(f"BEGIN; {statement}")
    holder.execute("COMMIT")
    line.finish(first)
    if method == "chain":
        line.observer.wait_until_blocked(second)
    else:
        assert line.is_queued(second)
    first.execute("COMMIT")
    line.finish(second)


STATEMENTS = {
    "delete": "DELETE FROM t WHERE k = 1",
    "no_key_update": "SELECT v FROM t WHERE k = 1 FOR NO KEY UPDATE",
    "many_rows": "UPDATE t SET v = v + 1 WHERE k % 7 = 1",
    "join": "UPDATE t SET v = t.v + 1 FROM t other WHERE other.k = 2 AND t.k = other.k - 1",
    "locking_join": "SELECT 1 FROM t a, t b WHERE a.k = 1 AND b.k = 2 FOR UPDATE",
    "cte": f"WITH changed AS ({BUMP} RETURNING v) SELECT v FROM changed",
    "unread_cte": f"WITH changed AS ({BUMP}) SELECT 1",
    "subquery": "UPDATE t SET v = v + 1 WHERE k = (SELECT k FROM t WHERE k = 1 FOR UPDATE)",
    "plpgsql": f"DO $$ BEGIN {BUMP}; END $$",
    "prepared": f"PREPARE p AS {BUMP}; EXECUTE p",
    "explain": f"EXPLAIN ANALYZE {BUMP}",
}


@pytest.mark.parametrize("statement", STATEMENTS.values(), ids=STATEMENTS)
def test_statements_that_queue(chain, statement):
    holder = chain.hold()
    members = chain.block(statement), chain.queue(statement), chain.queue(statement)
    holder.execute("COMMIT")
    chain.finish(*members)


def test_explain_analyze_still_counts_every_node(chain):
    plan = chain.member().value("EXPLAIN (ANALYZE, FORMAT JSON) UPDATE t SET v = 1 RETURNING k")
    update = plan[0]["Plan"]
    assert (update["Actual Rows"], update["Plans"][0]["Actual Rows"]) == (40, 40)


AS_STOCK = {
    "share": "SELECT v FROM t WHERE k = 1 FOR SHARE",
    "do_nothing": "INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING",
    "repeatable_read": f"BEGIN ISOLATION LEVEL REPEATABLE READ; {BUMP}; COMMIT",
    "serializable": f"BEGIN ISOLATION LEVEL SERIALIZABLE; {BUMP}; COMMIT",
    "join_with_nowait": "SELECT 1 FROM t a, t b WHERE a.k = 1 AND b.k = 2 "
    "FOR NO KEY UPDATE OF a FOR UPDATE OF b NOWAIT",
}


@pytest.mark.parametrize("statement", AS_STOCK.values(), ids=AS_STOCK)
def test_statements_that_do_not_queue(chain, statement):
    holder = chain.hold()
    members = chain.block(), chain.block(statement), chain.block(statement)
    holder.execute("ROLLBACK")
    for member in members[1:]:
        chain.observer.execute("SELECT pg_terminate_backend(%s)", [member.pid])
    chain.finish(members[0])


def test_a_join_takes_no_turn_for_its_second_row(line):
    """With that turn, the join would wait for row 2 while that row's holder slept behind it."""
    holder, first = line.hold(), line.block()
    join = line.block("SELECT 1 FROM t a, t b WHERE a.k = 2 AND b.k = 1 FOR NO KEY UPDATE")
    in_order = line.block(f"UPDATE t SET v = 1 WHERE k = 2; {BUMP}")
    assert line.observer.value("SELECT pg_blocking_pids(%s)", [in_order.pid]) == [join.pid]
    holder.execute("COMMIT")
    line.finish(first, join, in_order)


MERGE = """MERGE INTO t USING (VALUES (1)) s (k) ON t.k = s.k
           WHEN MATCHED AND v < {} THEN UPDATE SET v = v + 1
           WHEN MATCHED THEN UPDATE SET log = log || '.'""".format


@pytest.mark.postgres(min=15)
@pytest.mark.parametrize("limit", [3, 12, 99])
def test_merges_queue_and_each_sees_the_latest_version(chain, limit):
    holder = chain.hold()
    members = [chain.block(MERGE(limit)), *(chain.queue(MERGE(limit)) for _ in range(14))]
    holder.execute("COMMIT")
    chain.finish(*members)
    row = chain.observer.row("SELECT v, length(log) AS dots FROM t WHERE k = 1")
    assert row == {"v": min(limit, 16), "dots": max(16 - limit, 0)}


LONG_TEXT = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 70) n)"
TABLES = {
    "text": ("(a text PRIMARY KEY, v int)", "'one'", "'two'"),
    "long_text": ("(a text PRIMARY KEY, v int)", f"{LONG_TEXT} || 1", f"{LONG_TEXT} || 2"),
    "uuid": ("(a uuid PRIMARY KEY, v int)", "md5('1')::uuid", "md5('2')::uuid"),
    "numeric": ("(a numeric PRIMARY KEY, v int)", "1.5", "2.5"),
    "array": ("(a int[] PRIMARY KEY, v int)", "'{1,2}'", "'{1,3}'"),
    "without_hash_function": ("(a bit(3) PRIMARY KEY, v int)", "B'001'", "B'010'"),
    "compound": ("(v int, b text DEFAULT 'x', a int8, PRIMARY KEY (b, a) INCLUDE (v))", "1", "2"),
    "deferrable": ("(a int PRIMARY KEY DEFERRABLE, v int)", "1", "2"),
    "only_unique": ("(a int UNIQUE, v int, w serial)", "1", "2"),
    "no_key": ("(a int, v int)", "1", "2"),
    "added_column": (
        "(gone int, a int, v int); ALTER TABLE u DROP gone, ADD b int DEFAULT 7, "
        "ADD PRIMARY KEY (a, b)",
        "1",
        "2",
    ),
    "partitions": (
        "(a int PRIMARY KEY, v int) PARTITION BY LIST (a); CREATE TABLE u1 (v int, a int NOT NULL);"
        "ALTER TABLE u ATTACH PARTITION u1 FOR VALUES IN (1);"
        "CREATE TABLE u2 PARTITION OF u DEFAULT",
        "1",
        "2",
    ),
}


@pytest.mark.parametrize(("definition", "one", "two"), TABLES.values(), ids=TABLES)
def test_a_row_has_one_queue_in_all_its_versions(session, connect, definition, one, two):
    line = Line(session, connect, "key_lock")
    session.execute(f"CREATE TABLE u {definition}; INSERT INTO u (a, v) VALUES ({one}, 0)")
    session.execute(f"INSERT INTO u (a, v) VALUES ({two}, 0)")
    # The OR keeps every partition in the plan.
    bump = "UPDATE u SET v = v + 1 WHERE a = {} OR v < 0".format
    lock = "SELECT 1 FROM u WHERE a = {} OR v < 0 FOR NO KEY UPDATE".format
    holder = line.hold("UPDATE u SET v = v + 1")
    owner = line.block(f"BEGIN; {bump(one)}")
    other_row = line.block(bump(two))
    holder.execute("COMMIT")
    line.finish(owner, other_row)
    # A locking SELECT cannot tell which columns of a keyless table will stay.
    is_named = "PRIMARY KEY" in definition or "UNIQUE" in definition
    later = line.queue(bump(one)), (line.queue if is_named else line.block)(lock(one))
    owner.execute("COMMIT")
    line.finish(*later)
    assert session.column("SELECT v FROM u ORDER BY v") == [2, 3]


def test_rows_whose_only_unique_column_is_set_have_a_queue_each(chain):
    chain.observer.execute(
        "CREATE TABLE u (a int, v int UNIQUE); INSERT INTO u VALUES (1, 1), (2, 10)"
    )
    bump = "UPDATE u SET v = v + 1 WHERE a = {}".format
    holder = chain.hold("UPDATE u SET v = v + 1")
    members = chain.block(bump(1)), chain.block(bump(2)), chain.queue(bump(2))
    holder.execute("COMMIT")
    chain.finish(*members)


def test_it_can_be_set_for_a_role_or_a_function(chain, connect):
    chain.observer.execute(f"""
        CREATE ROLE teller LOGIN SUPERUSER;
        ALTER ROLE teller SET pglockext.row_queue = key_lock;
        CREATE FUNCTION bump() RETURNS void LANGUAGE sql
            SET pglockext.row_queue = chain AS '{BUMP}'""")
    holder, first = chain.hold(), chain.block()
    by_role = chain.queue(member=connect("teller", PATIENT))
    by_function = chain.queue("SELECT bump()", connect(settings=PATIENT))
    holder.execute("COMMIT")
    chain.finish(first, by_role, by_function)
    assert chain.value() == 4
