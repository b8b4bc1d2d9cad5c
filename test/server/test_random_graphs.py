"""Random lock graphs on a real server, against pg_blocking_pids and a naive solver."""

import os
import random
from contextlib import suppress

import psycopg
import pytest

from harness import wait_until

# GRAPH_SEEDS=1000 gives a longer run.
SEEDS = range(int(os.environ.get("GRAPH_SEEDS", 24)))
BATCHES = 2
SESSIONS = 8
STEPS = 22
PREPARED = 0
TABLES = ("t0", "t1", "t2")
MODES = (
    *("ACCESS SHARE", "ROW SHARE", "ROW EXCLUSIVE", "SHARE UPDATE EXCLUSIVE", "SHARE"),
    *("SHARE ROW EXCLUSIVE", "EXCLUSIVE", "ACCESS EXCLUSIVE"),
)


def random_request(rng):
    table, key = rng.choice(TABLES), rng.randrange(2)
    strength = rng.choice(["KEY SHARE", "SHARE", "NO KEY UPDATE", "UPDATE"])
    return rng.choice(
        [
            f"LOCK {table} IN {rng.choice(MODES)} MODE",
            f"LOCK {table} IN {rng.choice(MODES)} MODE",
            f"SELECT FROM {table} WHERE k = {key} FOR {strength}",
            f"UPDATE {table} SET v = 1 WHERE k = {key}",
            f"SELECT pg_advisory_xact_lock{rng.choice(['', '_shared'])}({key})",
        ]
    )


class Crowd:
    """Sessions in open transactions, some of them blocked."""

    def __init__(self, connect, observer):
        self.observer = observer
        self.sessions = {
            it.pid: it for it in (connect(deadlock_timeout="1h") for _ in range(SESSIONS))
        }
        self.pending = {}

    def free(self):
        return [pid for pid in self.sessions if pid not in self.pending]

    def send(self, pid, statement):
        session = self.sessions[pid]
        if session.info.transaction_status.name != "INTRANS":
            session.execute("ROLLBACK; BEGIN")
        self.pending[pid] = session.send(statement)
        self.settle()

    def settle(self):
        """Wait until every statement has ended or is blocked, so that nothing moves."""

        def is_still():
            self.pending = {pid: it for pid, it in self.pending.items() if not it.done()}
            waiting = self.observer.column("SELECT pid FROM pg_lock_status() WHERE NOT granted")
            return set(self.pending) <= set(waiting)

        wait_until(is_still, "the sessions to settle")

    def apply(self, blocker):
        assert all(self.observer.column(blocker.remedy))
        for pid in blocker.remedy_pids:
            if pid in self.pending:
                with suppress(psycopg.Error):
                    self.pending.pop(pid).result()
            if (
                f"pg_terminate_backend(pid) FROM pg_catalog.pg_stat_get_activity({pid})"
                in blocker.remedy
            ):
                self.close(pid)
        self.settle()

    def close(self, *pids):
        for pid in pids:
            self.sessions.pop(pid).close()
        self.observer.wait_for(
            "SELECT count(*) = 0 FROM pg_locks WHERE pid = ANY(%s)", [list(pids)]
        )


def reachable(edges, start):
    found, todo = set(), [start]
    while todo:
        new = edges.get(todo.pop(), set()) - found
        found |= new
        todo += new
    return found


def check(observer, pids):
    """Compare the views with the oracle, and return the kinds of blocker that there are."""
    query = "SELECT pid, pg_blocking_pids(pid) AS blockers FROM unnest(%s::int[]) pid"
    edges = {it.pid: set(it.blockers) for it in observer.rows(query, [pids]) if it.blockers}
    reach = {pid: reachable(edges, pid) for pid in set(edges).union(*edges.values())}
    roots = {pid for pid in reach if pid not in edges}
    cycles = {frozenset(it for it in reach[pid] if pid in reach[it]) for pid in reach} - {
        frozenset()
    }

    pairs = [
        (it.pid, it.blocker_pid or PREPARED) for it in observer.rows("TABLE pglockext.wait_edges")
    ]
    assert sorted(pairs) == sorted((pid, blocker) for pid in edges for blocker in edges[pid])

    blockers = {it.pid or PREPARED: it for it in observer.rows("TABLE pglockext.blockers")}
    victims = {pid for pid, row in blockers.items() if row.kind == "cycle"}
    assert set(blockers) - victims == roots
    assert [len(cycle & victims) for cycle in cycles] == [1] * len(victims)
    for pid, row in blockers.items():
        assert row.waiters == sum(pid in reached for reached in reach.values())

    chains = {it.pid or PREPARED: it for it in observer.rows("TABLE pglockext.wait_chains")}
    assert set(chains) == set(reach)
    for pid, row in chains.items():
        assert row.in_cycle == (pid in reach[pid])
        assert row.root_pids == sorted((reach[pid] | {pid}) & set(blockers))
        assert pid in roots or (row.parent_pid or PREPARED) in edges[pid]
    assert bool(observer.rows("TABLE pglockext.wait_tree")) == bool(edges)
    return {row.kind for row in blockers.values()}


def run(seed, connect, observer):
    rng = random.Random(seed)
    crowd = Crowd(connect, observer)
    if rng.random() < 0.25:
        crowd.send(crowd.free()[0], f"{random_request(rng)}; PREPARE TRANSACTION 'random'")
    for _ in range(STEPS):
        if crowd.free():
            crowd.send(rng.choice(crowd.free()), random_request(rng))

    # Every remedy ends a transaction, so this many must leave nobody waiting.
    kinds = set()
    for _ in range(SESSIONS + 1):
        kinds |= check(observer, list(crowd.sessions))
        if not crowd.pending:
            break
        if curable := observer.rows("SELECT * FROM pglockext.blockers WHERE remedy IS NOT NULL"):
            crowd.apply(curable[0])
        else:
            observer.execute("ROLLBACK PREPARED 'random'")
            crowd.settle()
    assert not crowd.pending
    crowd.close(*crowd.sessions)
    if observer.rows("TABLE pg_prepared_xacts"):
        observer.execute("ROLLBACK PREPARED 'random'")
    return kinds


@pytest.mark.parametrize("batch", range(BATCHES))
def test_random_graphs(session, connect, batch):
    for table in TABLES:
        session.execute(f"CREATE TABLE {table} (k int, v int) WITH (autovacuum_enabled = off)")
        session.execute(f"INSERT INTO {table} VALUES (0), (1)")
    kinds = set()
    for seed in SEEDS[batch::BATCHES]:
        print("seed", seed)
        kinds |= run(seed, connect, session)
    assert kinds == {"idle_in_transaction", "prepared_transaction", "cycle"}
