"""Each built-in workload shows its study's effect in its counts."""

import pytest
from load_runs import (
    cancel,
    load,
    load_some,
    load_until,
    scratch_databases,
    start,
    wait_until_measuring,
)

from harness import Cluster


@pytest.fixture(scope="module")
def sixteen_slots():
    # Autovacuum's invalidations would make a client read the catalogs now and then.
    with Cluster({"max_locks_per_transaction": 16, "autovacuum": False}) as cluster:
        yield cluster.connect()
        assert not cluster.crashes()


def paths(run):
    """Fast and overflowed locks per transaction. A fraction shows a miscount."""
    return run.via_fastpath / run.transactions, run.missed_group_full / run.transactions


@pytest.mark.parametrize(("indexes", "missed"), [(14, 0), (15, 1), (20, 6)])
def test_the_fifteenth_index_spills(sixteen_slots, indexes, missed):
    assert paths(load_some(sixteen_slots, "indexes", indexes=indexes)) == (16, missed)


def test_a_prepared_statement_locks_only_the_index_that_it_uses(sixteen_slots):
    assert paths(load_some(sixteen_slots, "indexes", indexes=20, prepared=True)) == (2, 0)


@pytest.mark.postgres(min=18)
def test_the_default_slots_of_18_hold_twenty_indexes(session):
    run = load_some(session, "indexes", indexes=20)
    assert run.missed_group_full == 0
    assert run.via_fastpath >= 22 * run.transactions


def test_a_join_locks_every_partition_and_its_two_indexes(sixteen_slots):
    run = load_some(sixteen_slots, "partitions")
    assert run.params["partitions"] == 10
    assert paths(run) == (16, 1 + 3 * 10 + 2 - 16)


def test_the_top_pad_ends_the_page_faults_of_the_count_query(sixteen_slots):
    def faults_with(pad):
        count = {"query": "count", "prepared": True, "settings": {"pglockext.malloc_top_pad": pad}}
        run = load_until(sixteen_slots, lambda run: run.transactions >= 100, "partitions", **count)
        assert paths(run) == (16, 1 + 2 * 100 - 16)
        return run.page_faults / run.transactions

    assert faults_with("64MB") < 10
    # Left alone, glibc adapts to the heap's layout, which on some servers happens to spare this query.
    assert faults_with("0") > 15


@pytest.mark.parametrize(("dimensions", "missed"), [(7, 0), (8, 2)])
def test_the_eighth_dimension_spills(sixteen_slots, dimensions, missed):
    assert paths(load_some(sixteen_slots, "starjoin", dimensions=dimensions)) == (16, missed)


@pytest.mark.parametrize("collide", [True, False])
def test_a_strong_lock_on_another_table_closes_the_fast_path(sixteen_slots, collide):
    run = load_some(sixteen_slots, "strong_locks", collide=collide)
    expected = (0, run.transactions) if collide else (run.transactions, 0)
    assert (run.via_fastpath, run.missed_collision) == expected
    assert run.waits == run.missed_strong_lock == 0


def test_zipfian_keys_make_rows_hot(sixteen_slots):
    def waits_per_update(zipf):
        arguments = {"clients": 6, "rows": 10_000, "update_percent": 100, "think_time": "1ms"}
        run = load_until(
            sixteen_slots, lambda run: run.transactions >= 100, "hot_rows", zipf=zipf, **arguments
        )
        return run.waits / run.transactions

    assert waits_per_update(0) < 0.1
    assert waits_per_update(5) > 0.5


def test_readers_of_a_hot_row_never_wait(sixteen_slots):
    run = load_some(sixteen_slots, "hot_rows", rows=1, update_percent=0)
    assert run.waits == run.ineligible == 0


def test_readers_queue_behind_the_alter_behind_the_long_reader(session):
    run_id = start(session, "ddl_queue", clients=3, hold_time="2s")
    chain = session.wait_for(
        """SELECT count(*) = 2 FROM pg_locks reader, pg_stat_activity ddl, pg_stat_activity root
           WHERE reader.mode = 'AccessShareLock' AND NOT reader.granted
             AND pg_blocking_pids(reader.pid) = ARRAY[ddl.pid] AND ddl.query LIKE 'ALTER TABLE%'
             AND pg_blocking_pids(ddl.pid) = ARRAY[root.pid] AND root.state = 'idle in transaction'"""
    )
    assert chain and cancel(session, run_id).waits >= 3


def test_a_lock_timeout_breaks_the_ddl_queue(session):
    cure = {"hold_time": "1h", "settings": {"lock_timeout": "5ms"}}
    run = load_until(session, lambda run: run.timeouts > 0, "ddl_queue", **cure)
    # A timeout that fires as the lock is granted is an error, but no failed request.
    assert run.timeouts <= run.errors
    assert run.first_error.startswith("55P03")
    assert run.transactions > 0


@pytest.mark.parametrize("cycle", [2, 3])
def test_a_ring_deadlocks_again_and_again(session, cycle):
    ring = {"cycle": cycle, "clients": cycle, "settings": {"deadlock_timeout": "10ms"}}
    run = load_until(session, lambda run: run.deadlocks >= 2, "deadlocks", **ring)
    assert run.transactions > 0
    assert (run.errors, run.first_error) == (0, None)


def test_every_vacuum_takes_the_frozenid_lock(sixteen_slots):
    frozenid = """SELECT coalesce(sum(acquired), 0) AS locks, coalesce(sum(total_hold_time), 0) AS held
                  FROM pglockext.stat_locks WHERE locktype = 'frozenid' AND dbid = %s"""
    run_id = start(sixteen_slots, "frozenid", tables=20)
    seen = wait_until_measuring(sixteen_slots, transactions=50)
    counted = sixteen_slots.row(frozenid, [scratch_databases(sixteen_slots)[0].oid])
    run = cancel(sixteen_slots, run_id)
    assert counted.locks >= seen.transactions and counted.held > 0
    assert run.total_hold_time > 0


def test_only_serializable_transactions_conflict(session):
    table = {"rows": 2000, "update_percent": 100, "clients": 4}
    run = load_until(session, lambda run: run.serialization_failures > 0, "ssi", **table)
    assert run.errors == 0
    assert load(session, "ssi", isolation="READ COMMITTED", **table).serialization_failures == 0


def test_a_serializable_scan_is_promoted_to_a_lock_on_the_table(session):
    run_id = start(session, "ssi", rows=20_000)
    session.wait_for("SELECT true FROM pg_locks WHERE mode = 'SIReadLock' AND page IS NULL")
    assert cancel(session, run_id).state == "canceled"
