"""INSERT ... ON CONFLICT DO UPDATE in the row queue."""

import pytest
from queue_line import BUMP

SIGN = "INSERT INTO t VALUES ({}, 0, '') ON CONFLICT (k) DO UPDATE SET log = t.log || '{}'".format


def open_queue(line, statement):
    """An upsert that had to wait for its row opens the queue. This returns it, with the turn."""
    holder = line.hold(statement)
    owner = line.block(f"BEGIN; {statement}")
    holder.execute("COMMIT")
    line.finish(owner)
    return owner


@pytest.mark.parametrize("end", ["COMMIT", "ROLLBACK"])
def test_upserts_go_in_order_of_arrival(line, end):
    owner = open_queue(line, SIGN(1, "a"))
    members = [line.queue(SIGN(1, letter)) for letter in "bcdef"]
    line.member().execute(SIGN(2, "other row"))
    assert line.observer.column("SELECT pid FROM pg_locks WHERE NOT granted") == []
    chain = line.observer.row(f"SELECT * FROM pglockext.wait_chains WHERE pid = {members[0].pid}")
    assert (chain.root_pids, chain.object) == ([owner.pid], "a row of public.t")
    owner.execute(end)
    line.finish(*members)
    log = line.observer.value("SELECT log FROM t WHERE k = 1")
    assert log == ("aabcdef" if end == "COMMIT" else "abcdef")
    here = "SELECT row_ctid FROM pglockext.hot_rows WHERE datname = current_database()"
    assert "(0,0)" not in line.observer.column(here)


TABLES = {
    "text": ("(a text UNIQUE, v int)", "(a)", "'one'", "'two'"),
    "constraint": ("(v int, a int CONSTRAINT c UNIQUE)", "ON CONSTRAINT c", "1", "2"),
    "compound": ("(b text DEFAULT 'x', v int, a int8, PRIMARY KEY (a, b))", "(a, b)", "1", "2"),
    "dropped_column": ("(gone int, v int, a int UNIQUE); ALTER TABLE u DROP gone", "(a)", "1", "2"),
    "partitions": (
        "(a int PRIMARY KEY, v int) PARTITION BY LIST (a); CREATE TABLE u1 (v int, a int NOT NULL);"
        "ALTER TABLE u ATTACH PARTITION u1 DEFAULT",
        "(a)",
        "1",
        "2",
    ),
}
UNNAMED = {
    "expression": ("(a int, v int); CREATE UNIQUE INDEX ON u (abs(a))", "(abs(a))", "1", "2"),
    "generated": ("(a int, v int, g int UNIQUE GENERATED ALWAYS AS (a) STORED)", "(g)", "1", "2"),
}


@pytest.mark.parametrize("name", TABLES | UNNAMED)
def test_only_upserts_of_one_key_share_a_queue(chain, name):
    definition, target, one, two = (TABLES | UNNAMED)[name]
    chain.observer.execute(f"CREATE TABLE u {definition}")
    upsert = f"INSERT INTO u (a, v) VALUES ({{}}, 1) ON CONFLICT {target} DO UPDATE SET v = u.v + 1"
    owner = open_queue(chain, upsert.format(one))
    later = (chain.queue if name in TABLES else chain.block)(f"{upsert.format(one)} RETURNING v")
    chain.member().execute(upsert.format(two))
    owner.execute("COMMIT")
    assert later.pending.result() == [{"v": 3}]


def test_a_trigger_may_replace_the_proposed_row(chain):
    """The server frees the new row before we run again. One this large is unmapped then."""
    chain.observer.execute("""
        CREATE TABLE u (a text PRIMARY KEY, v int, pad text) PARTITION BY HASH (a);
        CREATE TABLE u0 PARTITION OF u FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        CREATE FUNCTION touch() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.v := 1; RETURN NEW; END';
        CREATE TRIGGER touch BEFORE INSERT ON u FOR EACH ROW EXECUTE FUNCTION touch();
        INSERT INTO u VALUES ('one')""")
    upsert = """INSERT INTO u VALUES ('one', 0, repeat('x', {}))
                ON CONFLICT (a) DO UPDATE SET v = u.v + 1""".format
    owner = open_queue(chain, upsert(40_000_000))
    later = chain.queue(f"{upsert(1)} RETURNING v")
    owner.execute("COMMIT")
    assert later.pending.result() == [{"v": 4}]


def stall_an_owner(chain):
    """A trigger keeps it from the free row until advisory lock 1 is released. Its turn is overdue."""
    chain.observer.execute("""
        CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN PERFORM pg_advisory_xact_lock_shared(1) WHERE NEW.v = 7; RETURN NEW; END';
        CREATE TRIGGER gate BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION gate();
        SELECT pg_advisory_lock(1)""")
    first = open_queue(chain, SIGN(1, "a"))
    owner = chain.queue(SIGN(1, "c").replace("0", "7"))
    first.execute("COMMIT")
    first.execute("SELECT pg_sleep(0.02)")
    return owner


def test_an_overdue_turn_is_not_overtaken(chain):
    owner = stall_an_owner(chain)
    later = chain.queue(SIGN(1, "d"))
    chain.observer.execute("SELECT pg_advisory_unlock(1)")
    chain.finish(owner, later)
    assert chain.observer.value("SELECT log FROM t WHERE k = 1") == "aacd"


def test_the_holder_of_the_row_does_not_queue_for_it(chain):
    owner = stall_an_owner(chain)
    # An UPDATE has a queue of its own, so that turn does not stop it.
    holder = chain.hold(BUMP)
    chain.observer.execute("SELECT pg_advisory_unlock(1)")
    awaits = (
        "SELECT true FROM pg_locks WHERE pid = %s AND locktype = 'transactionid' AND NOT granted"
    )
    chain.observer.wait_for(awaits, [owner.pid])
    holder.execute(f"{SIGN(1, 'b')}; COMMIT")
    chain.finish(owner)
    assert chain.observer.value("SELECT log FROM t WHERE k = 1") == "aabc"


def test_a_deadlock_through_a_queued_upsert_is_found(chain, connect):
    owner = open_queue(chain, SIGN(1, "a"))
    other = connect(settings={"pglockext.row_queue": "chain", "deadlock_timeout": "100ms"})
    other.execute(f"BEGIN; {SIGN(2, 'b')}")
    pending = owner.send_blocked(SIGN(2, "a"), chain.observer)
    assert other.error(SIGN(1, "b")).sqlstate == "40P01"
    pending.result()
