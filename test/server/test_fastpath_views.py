"""fastpath_groups, fastpath_backends and the strong-lock counters, against pg_locks."""

import pytest

RELATION_LOCKS = """
    SELECT relation FROM pg_locks
    WHERE pid = %s AND locktype = 'relation' AND fastpath = %s ORDER BY 1"""


def groups_of(session, backend):
    return session.rows("SELECT * FROM pglockext.fastpath_groups WHERE pid = %s", [backend.pid])


def assert_agrees_with_pg_locks(session, backend):
    fast, slow = (session.column(RELATION_LOCKS, [backend.pid, each]) for each in (True, False))
    groups = groups_of(session, backend)
    assert [group.group_no for group in groups] == list(range(len(groups)))
    in_group = """SELECT coalesce(array_agg(r), '{}') FROM unnest(%s::oid[]) r
                  WHERE pglockext.fastpath_group(r) = %s"""
    for group in groups:
        assert group.relids == session.value(in_group, [fast, group.group_no])
        assert (group.slots, group.used) == (16, len(group.relids))
        assert group.overflowed == len(session.value(in_group, [slow, group.group_no]))
    total = session.row("SELECT * FROM pglockext.fastpath_backends WHERE pid = %s", [backend.pid])
    assert (total.used, total.overflowed) == (len(fast), len(slow))
    assert (total.groups, total.slots) == (len(groups), 16 * len(groups))
    assert total.full_groups == sum(group.used == 16 for group in groups)
    return total


def test_too_many_indexes(session, connect, db, major):
    session.execute("CREATE TABLE wide (id int PRIMARY KEY, v int)")
    session.execute("CREATE INDEX ON wide (v);" * 20)
    reader = connect()
    reader.execute("BEGIN; SELECT * FROM wide WHERE id = 1")

    total = assert_agrees_with_pg_locks(session, reader)
    assert (total.used, total.overflowed) == ((22, 0) if major >= 18 else (16, 6))
    assert (total.state, total.datname) == ("idle in transaction", db.name)
    assert "FROM wide" in total.query
    names = [name for group in groups_of(session, reader) for name in group.relation_names]
    assert {"public.wide", "public.wide_pkey"} < set(names)
    assert session.value("SELECT count(*) FROM pglockext.locks WHERE NOT granted") == 0


def test_unpruned_partitions(new_cluster, major):
    # An automatic ANALYZE can draw OIDs, which would break the stride of the partitions.
    connect = new_cluster({"autovacuum": False}).connect
    session = connect()
    session.execute("CREATE TABLE ev (d int, who int) PARTITION BY LIST (d)")
    session.execute("CREATE INDEX ON ev (who)")
    for n in range(40):
        session.execute(f"CREATE TABLE ev_{n} PARTITION OF ev FOR VALUES IN ({n})")
    reader = connect()
    reader.execute("BEGIN; SELECT * FROM ev WHERE who = 1")

    total = assert_agrees_with_pg_locks(session, reader)
    # Before 16 the planner does not look at a partitioned table's own indexes.
    assert total.used + total.overflowed == (82 if major >= 16 else 81)
    used = sorted(group.used for group in groups_of(session, reader))
    assert used == ([0, 0, 16, 16] if major >= 18 else [16])
    assert session.column("SELECT pid FROM pglockext.fastpath_backends")[0] == reader.pid


def test_only_holders_of_eligible_locks_appear(session, connect):
    session.execute("CREATE TABLE t ()")
    other = connect()
    other.execute("BEGIN; LOCK t IN SHARE UPDATE EXCLUSIVE MODE; SELECT FROM pg_database")
    other.execute("SELECT pg_advisory_lock(1)")
    assert groups_of(session, other) == []
    other.execute("LOCK t IN ROW SHARE MODE; LOCK t IN ACCESS SHARE MODE")
    assert [name for g in groups_of(session, other) for name in g.relation_names] == ["public.t"]


def test_a_strong_locker_moves_a_lock_out_of_its_slot(session, connect):
    session.execute("CREATE TABLE t ()")
    reader, locker = connect(), connect()
    reader.execute("BEGIN; SELECT FROM t")
    assert assert_agrees_with_pg_locks(session, reader).used == 1
    locker.execute("BEGIN; LOCK t IN SHARE MODE")
    total = assert_agrees_with_pg_locks(session, reader)
    assert (total.used, total.overflowed) == (0, 1)


def test_strong_locks_show_the_servers_counter(session, connect):
    session.execute("CREATE TABLE t ()")
    holder, waiter = connect(), connect()
    holder.execute("BEGIN; LOCK t IN SHARE MODE; PREPARE TRANSACTION 'kept'")
    holder.execute("BEGIN; LOCK t IN SHARE MODE; LOCK t IN ROW SHARE MODE")
    waiter.send_blocked("BEGIN; LOCK t", session)

    rows = session.rows("SELECT * FROM pglockext.strong_locks WHERE relation_name = 'public.t'")
    assert [(row.pid, row.gid, row.mode, row.granted) for row in rows] == [
        (None, "kept", "ShareLock", True),
        (holder.pid, None, "ShareLock", True),
        (waiter.pid, None, "AccessExclusiveLock", False),
    ]
    counter = session.value("SELECT pglockext.strong_counter('t'::regclass)")
    assert {(row.counter, row.counter_value) for row in rows} == {(counter, 3)}


def test_counter_relations_are_exactly_those_that_lose_the_fast_path(session, connect):
    session.execute("".join(f"CREATE VIEW v{n} AS SELECT;" for n in range(200)))
    session.execute("""CREATE VIEW counters AS
        SELECT oid, relname, pglockext.strong_counter(oid) AS counter
        FROM pg_class WHERE relname ~ '^v\\d+$'""")
    pair = session.rows("""SELECT a.relname, a.counter FROM counters a JOIN counters b
                           ON a.counter = b.counter AND a.oid <> b.oid""")[0]
    locker, reader = connect(), connect()
    locker.execute(f"BEGIN; LOCK {pair.relname} IN SHARE MODE")

    slow = set()
    for n in range(200):
        is_fast = reader.value(f"""SELECT FROM v{n}; SELECT fastpath FROM pg_lock_status()
            WHERE pid = pg_backend_pid() AND relation = 'v{n}'::regclass""")
        slow |= set() if is_fast else {f"public.v{n}"}
    listed = "SELECT relation_name FROM pglockext.counter_relations(%s) WHERE relation_name ~ %s"
    assert len(slow) >= 2
    assert slow == set(session.column(listed, [pair.counter, r"^public\.v\d+$"]))


@pytest.mark.parametrize("view", ["fastpath_groups", "strong_locks", "locks"])
def test_names_are_not_looked_up_in_the_wrong_database(session, server, db, view):
    session.execute("CREATE TABLE here (); CREATE TABLE also_here ()")
    session.close()
    twin = server.create_database("twin", f"TEMPLATE {db.name}", extension=False).connect()
    twin.execute("ALTER TABLE here RENAME TO there; ALTER TABLE also_here RENAME TO also_there")
    twin.execute("BEGIN; LOCK there; SELECT FROM also_there")
    query = f"SELECT datname, v::text AS all FROM pglockext.{view} v WHERE pid = %s AND dbid > 0"
    rows = db.connect().rows(query, [twin.pid])
    assert {row.datname for row in rows} == {"twin"}
    assert not any("public.here" in row.all or "also_here" in row.all for row in rows)


def test_a_standby_shows_replayed_strong_locks(new_cluster):
    primary = new_cluster()
    locker = primary.connect()
    locker.execute("CREATE TABLE t (); CREATE TABLE free ()")
    standby = primary.standby()
    locker.execute("BEGIN; LOCK t")
    primary.catch_up(standby)

    session = standby.connect()
    startup = session.value("SELECT pid FROM pg_stat_activity WHERE backend_type = 'startup'")
    row = session.row("SELECT * FROM pglockext.strong_locks WHERE relation_name = 'public.t'")
    assert (row.pid, row.gid, row.granted, row.counter_value) == (startup, None, True, 1)
    error = session.error("SELECT pglockext.explain_locks('TABLE t')")
    assert f"Process {startup} holds AccessExclusiveLock" in error.diag.message_detail
    objects = session.column("SELECT object FROM pglockext.explain_locks('TABLE free', true)")
    assert objects == ["relation public.free"]
