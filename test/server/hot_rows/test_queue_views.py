"""Backends in the row queue appear in the chains and the statistics."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from queue_line import BUMP


def test_chains_lead_from_a_sleeper_to_the_holder(line):
    holder, first, sleepers = line.hold(), line.block(), [line.queue(), line.queue()]
    chains = {row.pid: row for row in line.observer.rows("TABLE pglockext.wait_chains")}
    for sleeper in sleepers:
        row = chains[sleeper.pid]
        assert (row.parent_pid, row.root_pids, row.depth) == (first.pid, [holder.pid], 2)
        assert (row.wait_reason, row.object) == ("row_queue", "row (0,1) of public.t")
        assert 0 < row.wait_time < chains[first.pid].wait_time
    root = line.observer.row("TABLE pglockext.blockers")
    assert (root.pid, root.waiters) == (holder.pid, 3)
    holder.execute("COMMIT")
    line.finish(first, *sleepers)
    assert line.observer.rows("TABLE pglockext.wait_chains") == []


def test_a_moving_queue_stays_behind_one_backend(db, line, method):
    script = f"SET pglockext.row_queue = {method};\nBEGIN;\n{BUMP};\nSELECT 1;\nCOMMIT;"
    sleepers = """SELECT count(*) AS sleepers, count(DISTINCT root_pids) AS roots
                  FROM pglockext.wait_chains WHERE wait_reason = 'row_queue'"""
    seen = []
    with ThreadPoolExecutor() as pool:
        while len(seen) < 300:
            load = pool.submit(db.pgbench, "--client=24", "--transactions=100", script=script)
            while not load.done():
                seen += [it.roots for it in line.observer.rows(sleepers) if it.sleepers > 1]
            load.result()
    assert set(seen) == {1}


def test_the_remedy_frees_a_queue_whose_turn_is_idle(line):
    holder, owner = line.hold(), line.block(f"BEGIN; {BUMP}")
    sleepers = line.queue(), line.queue()
    holder.execute("COMMIT")
    line.finish(owner)
    root = line.observer.wait_for(
        "SELECT pid, kind, remedy FROM pglockext.blockers WHERE pid = %s AND waiters = 2",
        [owner.pid],
    )
    assert root.kind == "idle_in_transaction"
    line.observer.execute(root.remedy)
    line.finish(*sleepers)


@pytest.mark.parametrize("canceled", [0, 1])
def test_statistics_count_a_stay_as_a_wait(session, chain, canceled):
    statement = "UPDATE t SET log = 'counted' WHERE k = 1"
    # The row is deleted, so that the sleeper has no other wait.
    holder, first, sleeper = chain.hold("DELETE FROM t"), chain.block(), chain.queue(statement)
    if canceled:
        session.execute(f"SELECT pg_cancel_backend({sleeper.pid})")
        sleeper.pending.error()
    holder.execute("COMMIT")
    chain.finish(first, *([] if canceled else [sleeper]))

    counts = "SELECT waits, canceled FROM pglockext."
    here = "datname = current_database()"
    expected = {"waits": 1, "canceled": canceled}
    assert session.row(f"{counts}stat_backends WHERE pid = {sleeper.pid}") == expected
    assert (
        session.row(f"{counts}stat_locks WHERE {here} AND locktype = 'tuple' AND waits > 0")
        == expected
    )
    assert (
        session.row(f"{counts}stat_statements WHERE {here} AND example_query ~ '^UPDATE t SET log'")
        == expected
    )
    table = session.row(f"{counts}stat_relations WHERE {here} AND relation_name = 'public.t'")
    assert table == expected | {"waits": 2}
