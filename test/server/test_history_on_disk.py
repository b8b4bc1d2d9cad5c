"""The history outlives restarts and crashes, within its limits, and only on its own server."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from load_runs import load
from on_disk import (
    HISTORY,
    NORMALIZED,
    QUICK,
    RUNS,
    SECRET,
    Trouble,
    files,
    folder,
    history,
    info,
    lock_time,
    now,
    secret_run,
    stored_bytes,
    wait_ids,
    wait_until_saved,
    wait_until_seconds_saved,
)
from scene import has

from harness import wait_until
from harness.system import run

COMPARE = "SELECT * FROM pglockext.compare(%s, now()) WHERE wait_event = 'transactionid'"


def troubled(cluster, database="postgres"):
    return Trouble(cluster.database(database))


def between(what, since, until="now"):
    return f"SELECT * FROM pglockext.{what}_between('{since}', '{until}')"


def without_text(rows):
    return [{k: v for k, v in row.items() if not k.endswith("query")} for row in rows]


def test_a_restart_keeps_everything_but_the_constants(new_cluster):
    # Without the statistics file, only the history's files have the names.
    cluster = new_cluster(QUICK | {"pglockext.save": False, "max_locks_per_transaction": 70})
    cluster.create_database("shop")
    trouble = troubled(cluster, "shop")
    trouble.deadlock()
    wait, session = trouble.wait(200), cluster.connect()
    first_run = secret_run(session)
    cluster.close_sessions()
    session = cluster.connect()
    session.execute("DROP DATABASE shop")
    before, waited = history(session), lock_time(session, trouble.since)
    assert SECRET in wait.query and SECRET in first_run.first_error and waited > 100

    cluster.restart({"max_locks_per_transaction": 90})

    session = cluster.connect()
    assert SECRET.encode() not in stored_bytes(cluster)
    for view, rows in history(session).items():
        assert rows and without_text(rows) == without_text(before[view])
    has(history(session)["wait_history"][0], query=NORMALIZED, root_lock_query=NORMALIZED)
    assert lock_time(session, trouble.since) == waited
    has(session.row(COMPARE, [trouble.since]), datname="shop", example_query=NORMALIZED)

    assert troubled(cluster).wait().wait_id == wait.wait_id + 1
    assert len({row.incident_id for row in history(session)["incidents"]}) > len(
        before["incidents"]
    )
    load(session, "script", script="SELECT 1")
    new, old = session.rows(RUNS)
    assert old == first_run | {"params": old.params, "first_error": "22P02: <not saved>"}
    assert old.params["settings"] == {"app.key": "<not saved>", "lock_timeout": "3s"}
    assert new.run_id == old.run_id + 1
    assert [it.server_settings["max_locks_per_transaction"] for it in (old, new)] == [70, 90]

    session.execute("CREATE ROLE plain LOGIN")
    seen = history(cluster.connect("plain"))["wait_history"][-1]
    has(seen, queryid=None, query="<insufficient privilege>", relation_name=None)


def test_the_outage_that_a_restart_or_a_crash_ends_is_on_record(new_cluster):
    cluster = new_cluster(QUICK)
    holder, waiter = troubled(cluster).pile_up()
    # A prepared transaction stays in the way during the shutdown.
    holder.execute("PREPARE TRANSACTION 'stuck'")
    cluster.restart()
    trouble = Trouble(cluster.database("postgres"), None)
    session = trouble.observer
    has(session.row("TABLE pglockext.wait_history"), pid=waiter.pid, outcome="terminated")
    assert all(incident.ended_at for incident in session.rows("TABLE pglockext.incidents"))
    session.execute("ROLLBACK PREPARED 'stuck'")

    holder, _ = trouble.pile_up(300)
    wait_until_seconds_saved(session)
    lasting = session.rows("TABLE pglockext.incidents")[0]
    cluster.crash()

    session = cluster.connect()
    own = "SELECT * FROM pglockext.incidents WHERE root_pid = %s"
    incident = session.row(own, [holder.pid])
    has(incident, incident_id=lasting.incident_id, root_lock_query=NORMALIZED)
    assert incident.ended_at and 300 < incident.total_wait_time
    assert lock_time(session, trouble.since) > 200
    wait_until_saved(session)
    cluster.restart(mode="immediate")
    assert cluster.connect().row(own, [holder.pid]) == incident


def test_without_a_writer_ids_rise_and_a_shutdown_saves(new_cluster):
    # The launcher and the sampler take these.
    cluster = new_cluster(QUICK | {"max_worker_processes": 2})
    assert "no worker slot for its history writer" in cluster.log()
    troubled(cluster)
    ids = []
    for end in (cluster.crash, cluster.crash, cluster.restart):
        trouble = Trouble(cluster.database("postgres"), None)
        trouble.deadlock()
        wait = trouble.wait()
        has(info(trouble.observer), history_writer_pid=None, history_saved_at=None)
        deadlock = trouble.observer.value("SELECT max(deadlock_id) FROM pglockext.deadlocks")
        ids.append((wait.wait_id, wait.incident_id, deadlock))
        end()
    assert all(first < second < third for first, second, third in zip(*ids, strict=True))
    assert wait_ids(cluster.connect())[0] == ids[-1][0]


def test_how_much_text_is_stored_and_how_it_is_erased(new_cluster):
    cluster = new_cluster(QUICK | {"pglockext.save_query_text": "off"})
    trouble = troubled(cluster)
    trouble.deadlock()
    wait, session = trouble.wait(200), trouble.observer
    secret_run(session)
    assert session.value("SELECT count(example_query) FROM pglockext.stat_statements") == 0
    assert "UPDATE acct" not in session.value("SELECT pglockext.report('json')")
    cluster.restart({"pglockext.save_query_text": "full"})
    assert not [it for it in (b"UPDATE", b"SELECT", SECRET.encode()) if it in stored_bytes(cluster)]
    trouble = Trouble(cluster.database("postgres"), None)
    has(history(trouble.observer)["wait_history"][0], queryid=wait.queryid, query=None)

    wait = trouble.wait(200)
    cluster.restart()
    session = cluster.connect()
    assert history(session)["wait_history"][0] == wait and lock_time(session, trouble.since) > 0

    session.execute("SELECT pglockext.reset('history')")
    assert SECRET.encode() not in stored_bytes(cluster)
    cluster.crash()
    session = cluster.connect()
    assert history(session) == {view: [] for view in HISTORY}
    assert lock_time(session, trouble.since) == 0 and session.rows(RUNS)

    cluster.reload({"pglockext.history_disk_size": 0})
    wait_until(lambda: not files(cluster), "the files to go")
    assert session.rows(RUNS) == []


def test_size_and_retention_are_kept(new_cluster):
    limits = {"pglockext.history_disk_size": "128kB", "pglockext.history_size": 200}
    cluster = new_cluster(QUICK | limits)
    trouble = troubled(cluster)
    wait, session = trouble.wait(), trouble.observer
    until = now(session)
    for _ in range(4):
        trouble.timeouts(150)
        wait_until_saved(session)
    cluster.restart()

    session = cluster.connect()
    assert 32 << 10 < sum(file.stat().st_size for file in files(cluster, "*.v1")) <= 128 << 10
    stored = [row.wait_id for row in session.rows(between("waits", trouble.since))]
    assert len(stored) > 200 and stored == list(range(stored[0], stored[-1] - 1, -1))
    assert wait.wait_id not in stored and wait_ids(session) == stored[:200]
    # The flood of waits has pushed out no other series.
    (incident,) = session.rows(between("incidents", trouble.since, until))
    assert incident.incident_id == wait.incident_id

    cluster.reload({"pglockext.history_retention": "1s"})
    wait_until(lambda: wait_until_saved(session) or not files(cluster, "waits.*"), "their expiry")
    assert wait_ids(session) == []


def test_a_standby_has_its_own_past_also_once_promoted(new_cluster):
    primary = new_cluster(QUICK | {"wal_log_hints": True, "wal_keep_size": "64MB"})
    trouble = troubled(primary)
    trouble.wait()
    wait_until_saved(trouble.observer)
    standby = primary.standby()
    observer, reader = standby.connect(), standby.connect()
    assert history(observer) == {view: [] for view in HISTORY}
    assert lock_time(observer, trouble.since) == 0

    locker = trouble.idle("BEGIN; LOCK acct")
    primary.catch_up(standby)
    reading = reader.send_blocked("TABLE acct", observer)
    observer.wait_for("SELECT total_wait_time > 40 FROM pglockext.incidents")
    locker.execute("COMMIT")
    reading.result()
    wait = observer.wait_for("TABLE pglockext.wait_history")
    wait_until_saved(observer)
    standby.promote()
    standby.restart(mode="immediate")

    assert standby.connect().row("TABLE pglockext.wait_history") == wait

    primary.psql("CREATE TABLE diverged ()")
    primary.stop()
    standby.stop()
    folders = ("--target-pgdata", primary.data_dir, "--source-pgdata", standby.data_dir)
    primary.run("pg_rewind", "--no-sync", *folders, as_server=True)
    assert files(primary) == [] and files(standby, "waits.*")


def test_a_copy_with_the_files_discards_them(new_cluster):
    source = new_cluster(QUICK, initdb=["--data-checksums"])
    trouble = troubled(source)
    trouble.wait()
    wait_until_saved(trouble.observer)
    backup, other = source.folder / "backup", new_cluster()
    source.run("pg_basebackup", "--checkpoint=fast", "--no-sync", "-D", backup, as_server=True)
    source.stop()
    source.run("pg_checksums", source.data_dir)
    other.stop()
    # Tools that read the data directory themselves take the files along.
    copy = new_cluster(start=False)
    harness = (copy.data_dir / "harness.conf").read_text()
    shutil.rmtree(copy.data_dir)
    backup.rename(copy.data_dir)
    (copy.data_dir / "harness.conf").write_text(harness)

    for cluster in (copy, other):
        run("cp", "-a", folder(source).parent, cluster.data_dir)
        assert wait_ids(cluster.start().connect()) == []
        assert "discards a history that was copied from another server" in cluster.log()
    assert wait_ids(source.start().connect())


@pytest.mark.postgres(max=14)
def test_a_crash_during_an_exclusive_backup_is_no_copy(new_cluster):
    cluster = new_cluster(QUICK)
    trouble = troubled(cluster)
    wait = trouble.wait()
    wait_until_saved(trouble.observer)
    trouble.observer.execute("SELECT pg_start_backup('nightly', true)")
    cluster.crash()
    assert wait_ids(cluster.connect()) == [wait.wait_id]


def test_an_idle_server_writes_nothing(new_cluster):
    cluster = new_cluster(QUICK)
    with cluster.connect() as session:
        writer = session.wait_for("SELECT history_writer_pid AS pid FROM pglockext.info").pid

    def sleeps():
        status = Path(f"/proc/{writer}/status").read_text()
        return int(status.split("voluntary_ctxt_switches:")[1].split()[0])

    def is_quiet_for_rounds():
        before, until = [file.stat() for file in files(cluster)], sleeps() + 10
        wait_until(lambda: os.kill(writer, signal.SIGHUP) or sleeps() > until)
        return before == [file.stat() for file in files(cluster)]

    wait_until(is_quiet_for_rounds)
