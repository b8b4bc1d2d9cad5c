"""Measuring, seeds, the queue, progress, deadlines and the caller's snapshot."""

from datetime import timedelta

import pytest
from load_runs import (
    FOREVER,
    call,
    cancel,
    load,
    load_some,
    load_until,
    run_of,
    scratch_databases,
    start,
    wait_until_measuring,
)

from harness import wait_until

WRITE = "UPDATE t SET n = n + 1"


def test_a_finished_run_fills_every_column(session):
    run = load_some(session, "indexes", indexes=3, seed=7)
    assert [name for name, value in run.items() if value is None] == ["first_error"]
    assert run == run_of(session, run.run_id)
    assert run.params.items() >= {"indexes": 3, "prepared": False, "seed": 7}.items()
    assert run.elapsed >= run.params["duration"]
    assert run.tps == pytest.approx(1000 * run.transactions / run.elapsed)
    assert 0 < run.latency_p50 <= run.latency_p99 <= run.latency_max
    assert 0 < run.plan_time < run.latency_avg <= run.clients * run.elapsed / run.transactions
    assert {"CPU", "LWLock:LockManager"} <= run.wait_events.keys()
    assert sum(run.wait_events.values()) == pytest.approx(1, abs=0.01)


def test_percentiles_tell_the_common_from_the_rare(session):
    script = "\\set n :n + 1\n\\if :n % 10 = 0\n\\sleep 30 ms\n\\endif"
    arguments = {"script": script, "variables": {"n": 0}, "clients": 1}
    run = load_until(session, lambda run: run.transactions >= 40, "script", **arguments)
    assert run.latency_p50 < 30 <= run.latency_p99
    assert run.wait_events["Timeout:PgSleep"] > 0.5


def test_a_seed_repeats_the_choices_of_each_client(session):
    session.execute("CREATE TABLE log (id serial, client int, choice bigint, at timestamptz)")
    script = (
        "\\set n random(1, 1000000000)\nINSERT INTO log VALUES (DEFAULT, :client_id, :n, now())"
    )

    def choices(**seed):
        session.execute("TRUNCATE log")
        run_id = start(session, "script", script=script, **seed)
        session.wait_for(
            "SELECT count(*) = 2 FROM (SELECT FROM log GROUP BY client HAVING count(*) > 30) c"
        )
        run = cancel(session, run_id)
        measured = """SELECT (array_agg(choice ORDER BY id))[1:20] FROM log WHERE at >= %s
                      GROUP BY client ORDER BY client"""
        return run.params["seed"], session.column(measured, [run.started_at])

    seed, first = choices()
    assert first[0] != first[1]
    assert choices(seed=seed) == (seed, first)
    assert choices(seed=seed + 1)[1] != first


def test_clients_start_together_after_a_warm_up_that_is_not_counted(session):
    session.execute("CREATE TABLE log (client int, at timestamptz)")
    script = "INSERT INTO log VALUES (:client_id, now())"
    run = load(session, "script", script=script, clients=4)
    counts = "SELECT count(DISTINCT client) FILTER (WHERE at < %(start)s) AS warm, count(*) FILTER (WHERE at >= %(start)s) AS measured FROM log"
    assert session.row(counts, {"start": run.started_at}) == {
        "warm": 4,
        "measured": run.transactions,
    }


def test_runs_take_turns(session):
    first = start(session, "script", script="\\sleep 1 ms")
    second, third, fourth = (start(session, "indexes", duration="50ms") for _ in range(3))
    wait_until_measuring(session, transactions=1)
    assert [run_of(session, each).state for each in (second, third, fourth)] == ["queued"] * 3
    assert (cancel(session, third).state, run_of(session, first).state) == ("canceled", "running")
    cancel(session, first)
    session.execute("CALL pglockext.load_wait()")
    runs = [run_of(session, each) for each in (first, second, fourth)]
    assert [run.state for run in runs] == ["canceled", "done", "done"]
    for earlier, later in zip(runs, runs[1:], strict=False):
        assert earlier.started_at + timedelta(milliseconds=earlier.elapsed) < later.started_at
    assert run_of(session, third).started_at is None
    assert session.value("SELECT pglockext.load_cancel(%s)", [first]) is False


def test_the_queue_is_bounded_and_the_view_keeps_the_latest_thousand(session):
    quick = call(session, "script", script="SELECT 1", wait=False)
    first = start(session, "script", script="\\sleep 1 s")
    queued = [session.row(quick).run_id for _ in range(63)]
    assert session.error(quick).sqlstate == "53400"
    session.rows("SELECT pglockext.load_cancel(id) FROM unnest(%s::bigint[]) id", [queued])
    churn = f"SELECT pglockext.load_cancel(run_id) FROM ({quick}) run"
    session.execute(";".join([churn] * (1000 - 64)))
    # One more would overwrite the run in progress.
    assert session.error(quick).sqlstate == "53400"
    cancel(session, first)
    last = load(session, "script", script="SELECT 1").run_id
    assert session.column("SELECT run_id FROM pglockext.load_runs") == list(range(last, first, -1))


def test_a_long_run_reports_progress(session, connect):
    caller = connect()
    pending = caller.send(call(caller, "script", script="\\sleep 1 ms", duration=FOREVER))
    early = wait_until_measuring(session, transactions=1)
    later = wait_until_measuring(session, transactions=early.transactions + 1)
    assert later.elapsed > early.elapsed and later.tps > 0
    wait_until(lambda: not pending.done() and caller.notices, "a notice")
    assert "of 3600.0 s" in caller.notices[0] and "tps" in caller.notices[0]
    cancel(session, early.run_id)
    (row,) = pending.result()
    assert row.state == "canceled" and row.latency_avg >= 1


def test_the_duration_ends_a_wait_for_the_caller(session):
    session.execute("CREATE TABLE t (n int)")
    session.execute("BEGIN; LOCK t")
    run = load(session, "script", script="TABLE t")
    assert (run.state, run.transactions, run.errors, run.latency_avg) == ("done", 0, 0, None)
    assert run.canceled == run.waits == run.clients


@pytest.mark.parametrize("has_xid", [False, True])
def test_only_an_xid_of_the_caller_stops_pruning_in_a_sweep(server, session, connect, has_xid):
    caller = connect()
    caller.execute("BEGIN; SELECT txid_current()" if has_xid else "BEGIN")
    pending = caller.send(
        """SELECT horizon_held FROM generate_series(1, 1) n,
           pglockext.load_hot_rows(rows => n, update_percent => 100, clients => 1, duration => '1h')"""
    )
    run = wait_until_measuring(session, transactions=3000)
    folder = server.data_dir / "base" / str(scratch_databases(session)[0].oid)
    ours = [path for path in folder.iterdir() if path.name.isdigit() and int(path.name) >= 16384]
    pages = max(path.stat().st_size for path in ours) // 8192
    cancel(session, run.run_id)
    # A page holds 226 versions of the row.
    assert (pages >= 3000 // 226) == has_xid
    assert pending.result() == [{"horizon_held": has_xid}]


def test_a_script_that_writes_under_the_snapshot_of_its_caller_is_flagged(session):
    session.execute("CREATE TABLE t AS SELECT 0 AS n")
    assert not load_some(session, "script", script="TABLE t").horizon_held
    assert session.notices == []
    assert load_some(session, "script", script=WRITE).horizon_held
    assert session.notices[0].startswith("WARNING: the caller of load run")


def test_load_wait_holds_no_snapshot(session, connect):
    session.execute("CREATE TABLE t AS SELECT 0 AS n")
    caller = connect()
    run_id = start(caller, "script", script=WRITE)
    pending = caller.send(f"CALL pglockext.load_wait({run_id})")
    session.wait_for(
        "SELECT backend_xmin IS NULL FROM pg_stat_activity WHERE pid = %s AND wait_event = 'Extension'",
        [caller.pid],
    )
    wait_until_measuring(session, transactions=1000)
    assert not pending.done()
    assert cancel(session, run_id).horizon_held is False
    pending.result()
