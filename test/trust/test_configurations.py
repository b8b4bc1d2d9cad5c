"""Every setting at its limits, other extensions beside us, and no preloading at all."""

from pathlib import Path

import psycopg
import pytest

from harness import Installation, wait_until
from harness.catalog import read_everything, views
from harness.peers import build_wait_sampling
from scenes import assert_everything_works

OURS = "SELECT * FROM pg_settings WHERE name LIKE 'pglockext.%'"


def extremes(setting):
    if setting.vartype == "bool":
        return ["off", "on"]
    return setting.enumvals or [setting.min_val, setting.max_val]


def exercise(cluster):
    """Contention, and more statements and tables than the smallest sizes hold."""
    session = cluster.connect()
    session.execute("CREATE TABLE IF NOT EXISTS hot AS SELECT 1 AS k, 0 AS v")
    before = session.value("SELECT v FROM hot")
    cluster.pgbench("--client=4", "--transactions=25", script="UPDATE hot SET v = v + 1")
    assert session.value("SELECT v FROM hot") == before + 100
    for n in range(150):
        session.execute(f"CREATE TABLE t{n} (); TABLE t{n}; DROP TABLE t{n}")
    read_everything(session)
    session.execute("SELECT pglockext.reset()")


@pytest.mark.parametrize("end", [0, -1], ids=["lowest", "highest"])
def test_all_settings_at_one_end(new_cluster, session, end):
    settings = {s.name: extremes(s)[end] for s in session.rows(OURS) if s.vartype != "string"}
    # With nothing tracked, the smallest sizes would not be tried.
    cluster = new_cluster(settings | {"pglockext.track": "all"})
    actual = {s.name: s.setting for s in cluster.connect().rows(OURS) if s.name in settings}
    assert actual == settings | {"pglockext.track": "all"}
    exercise(cluster)
    cluster.restart()
    exercise(cluster)
    assert "WARNING" not in cluster.log()


def test_each_choice_of_each_setting(new_cluster):
    cluster = new_cluster()
    for setting in cluster.connect().rows(OURS):
        for value in setting.enumvals or []:
            if value != setting.boot_val:
                cluster.reload({setting.name: value})
                assert cluster.connect().value(f"SHOW {setting.name}") == value
                exercise(cluster)
        cluster.configure({setting.name: None})


def test_values_beyond_the_limits_are_refused(session):
    numbers = [setting for setting in session.rows(OURS) if setting.vartype == "integer"]
    assert numbers
    for setting in numbers:
        for value in (int(setting.min_val) - 1, int(setting.max_val) + 1):
            assert session.error(f"ALTER SYSTEM SET {setting.name} = '{value}'").sqlstate == "22023"


def test_the_smallest_server(new_cluster):
    cluster = new_cluster(
        {
            "max_connections": 12,
            "max_locks_per_transaction": 10,
            "max_prepared_transactions": 0,
            "max_worker_processes": 0,
            "max_wal_senders": 0,
            "shared_buffers": "1MB",
            "track_activities": False,
            "track_activity_query_size": 100,
            "compute_query_id": False,
        },
        preload=["pglockext"],
    )
    exercise(cluster)
    assert cluster.connect().value("SELECT sampler_pid FROM pglockext.info") is None


@pytest.mark.parametrize("first", [True, False], ids=["before us", "after us"])
def test_beside_auto_explain(new_cluster, first):
    settings = {f"auto_explain.log_{name}": True for name in ("analyze", "nested_statements")}
    cluster = new_cluster(
        settings | {"auto_explain.log_min_duration": 0}, preload=beside("auto_explain", first)
    )
    assert_everything_works(cluster.database("postgres"))
    assert "Seq Scan on probe" in cluster.log()


@pytest.fixture
def pg_wait_sampling():
    if reason := build_wait_sampling(Installation.current()):
        pytest.skip(reason)


@pytest.mark.parametrize("first", [True, False], ids=["before us", "after us"])
def test_beside_pg_wait_sampling(new_cluster, pg_wait_sampling, first):
    cluster = new_cluster(preload=beside("pg_wait_sampling", first))
    cluster.psql("CREATE EXTENSION pg_wait_sampling")
    assert_everything_works(cluster.database("postgres"))
    cluster.connect().wait_for("SELECT true FROM pg_wait_sampling_profile WHERE event = 'relation'")


def beside(library, first):
    return ["pg_stat_statements", *([library, "pglockext"] if first else ["pglockext", library])]


def test_without_preloading_each_view_answers_or_names_the_fix(new_cluster):
    session = new_cluster(preload=[]).connect()
    session.execute("CREATE EXTENSION pglockext")
    refused = set()
    for view in views(session):
        try:
            session.execute(f"TABLE pglockext.{view}")
        except psycopg.errors.ObjectNotInPrerequisiteState as error:
            assert "shared_preload_libraries" in str(error), view
            refused.add(view)
    assert {"stat_locks", "stat_statements", "wait_history"} <= refused
    assert refused.isdisjoint({"wait_chains", "blockers", "locks", "fastpath_groups"})


def test_every_setting_can_be_reloaded_in_processes_without_shared_memory(new_cluster):
    """Those are the logger and, on 14, the statistics collector."""
    cluster = new_cluster({"logging_collector": True, "log_filename": "own.log"})
    session = cluster.connect()
    changes = session.rows(
        """SELECT name, CASE vartype WHEN 'bool' THEN (NOT setting::bool)::text
                            WHEN 'enum' THEN (array_remove(enumvals, setting))[1]
                            ELSE (setting::int + 1)::text END AS value
           FROM pg_settings WHERE name LIKE 'pglockext.%' AND context <> 'postmaster'"""
    )
    children = Path(f"/proc/{cluster.pid}/task/{cluster.pid}/children").read_text().split()
    [logger] = [it for it in children if b"logger" in Path(f"/proc/{it}/cmdline").read_bytes()]
    # The logger opens the new file once it has assigned all settings.
    cluster.reload({it.name: it.value for it in changes} | {"log_filename": "next.log"})
    wait_until((cluster.data_dir / "log/next.log").exists, "the next log")
    assert len(changes) > 10 and b"logger" in Path(f"/proc/{logger}/cmdline").read_bytes()
    assert not any("by signal" in it.read_text() for it in cluster.data_dir.glob("log/*"))
