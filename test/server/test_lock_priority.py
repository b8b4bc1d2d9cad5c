"""lock_priority = low, against pg_locks, the server log and pgbench. The specs have its rules."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from scene import ALTER, READ, has

LOW = {"pglockext.lock_priority": "low"}


def yielder(scene, *statements, **settings):
    session = scene.waiter(*statements, **(LOW | settings))
    until_yielding(scene, session)
    return session


def until_yielding(scene, session):
    query = "SELECT yielding FROM pglockext.wait_chains WHERE pid = %s"
    scene.observer.wait_for(query, [session.pid])


def waited_longer_than(scene, session, interval):
    query = """SELECT clock_timestamp() - waitstart > %s::interval FROM pg_locks
               WHERE pid = %s AND NOT granted"""
    scene.observer.wait_for(query, [interval, session.pid])


def test_the_views_show_a_wait_that_yields(scene):
    reader = scene.idle("BEGIN", READ)
    alter = yielder(scene, ALTER)
    assert scene.observer.value("SELECT pg_blocking_pids(%s)", [alter.pid]) == [reader.pid]
    has(scene.chain(reader), yielding=False, waiters=1)
    assert f"Nobody is queued behind pid {alter.pid}" in scene.blocker().explanation
    reader.execute("COMMIT")
    alter.pending.result()
    has(
        scene.observer.wait_for(
            "SELECT true, * FROM pglockext.stat_relations WHERE relid = 'acct'::regclass AND waits > 0"
        ),
        waits=1,
    )


def test_those_who_pass_miss_the_fast_path_because_of_a_strong_lock(scene):
    scene.idle("BEGIN", READ)
    yielder(scene, ALTER)
    scene.idle(READ, READ)
    counts = scene.observer.row(
        "SELECT * FROM pglockext.stat_relations WHERE relid = 'acct'::regclass"
    )
    assert counts.missed_strong_lock >= 2 and counts.missed_collision == 0


def test_it_is_off_by_default_and_again_after_a_reset(scene):
    scene.idle("BEGIN", READ)
    alter = scene.waiter("SET pglockext.lock_priority = low", READ, "RESET ALL", ALTER)
    behind = scene.waiter(READ)
    waited_longer_than(scene, behind, "100ms")
    has(scene.chain(alter), yielding=False, waiters=1)


def test_it_holds_others_back_for_its_budget(scene):
    reader = scene.idle("BEGIN", READ)
    alter = scene.waiter(ALTER, **LOW, **{"pglockext.lock_priority_budget": "1h"})
    behind = scene.waiter(READ)
    waited_longer_than(scene, behind, "100ms")
    has(scene.chain(alter), yielding=False)
    reader.execute("COMMIT")
    alter.pending.result()
    behind.pending.result()


def test_it_gets_its_lock_although_the_table_is_never_free(scene, db):
    reader = scene.idle("BEGIN", READ)
    alter = yielder(scene, ALTER, **{"pglockext.lock_priority_budget": "100ms"})
    scene.observer.execute("CREATE TABLE finish ()")
    # Each client stops, by an error, once it sees the row.
    script = f"BEGIN; {READ}; SELECT pg_sleep(0.01), 1 / (1 - count(*)) FROM finish; COMMIT;"
    with ThreadPoolExecutor() as pool:
        pool.submit(db.pgbench, "-c8", "-T600", script=script, check=False)
        try:
            scene.observer.wait_for(
                "SELECT count(*) > 5 FROM pg_locks WHERE relation = 'acct'::regclass AND granted"
            )
            assert not alter.pending.done()
            reader.execute("COMMIT")
            alter.pending.result()
        finally:
            scene.observer.execute("INSERT INTO finish DEFAULT VALUES")


def test_a_waiter_behind_it_is_woken_when_its_own_blocker_leaves(scene):
    scene.idle("BEGIN", READ)
    builder = scene.idle("BEGIN", "LOCK acct IN SHARE MODE")
    alter = yielder(scene, ALTER)
    writer = scene.waiter("UPDATE acct SET bal = 1")
    builder.execute("COMMIT")
    writer.pending.result()
    assert not alter.pending.done()


def test_a_long_wait_is_logged_once_and_goes_on_yielding(scene, server):
    logged = len(server.log())
    reader = scene.idle("BEGIN", READ)
    alter = yielder(scene, ALTER, deadlock_timeout="20ms", log_lock_waits=True)
    waited_longer_than(scene, alter, "300ms")
    scene.idle(READ, lock_timeout="1min")
    assert server.log()[logged:].count(f"process {alter.pid} still waiting") == 1
    reader.execute("COMMIT")
    alter.pending.result()


def test_it_needs_no_sampler(scene):
    sampler = scene.observer.wait_for("SELECT sampler_pid FROM pglockext.info").sampler_pid
    with scene.observer.freezing(sampler):
        reader = scene.idle("BEGIN", READ)
        alter = yielder(scene, ALTER)
        scene.idle(READ)
        reader.execute("COMMIT")
        alter.pending.result()


def test_it_outlasts_a_prepared_transaction(scene):
    scene.idle("BEGIN", READ, "PREPARE TRANSACTION 'slow'")
    alter = yielder(scene, ALTER)
    scene.idle(READ, "COMMIT PREPARED 'slow'")
    alter.pending.result()


@pytest.mark.parametrize("how", ["cancel", "terminate"])
def test_a_normal_waiter_for_the_same_mode_is_woken_after_it_has_left(scene, how):
    reader = scene.idle("BEGIN", READ)
    low = yielder(scene, ALTER)
    normal = scene.waiter("TRUNCATE acct CASCADE")
    scene.observer.execute(f"SELECT pg_{how}_backend({low.pid})")
    low.pending.error()
    reader.execute("COMMIT")
    normal.pending.result()


def test_an_autovacuum_that_passes_is_evicted(scene, server):
    server.psql("ALTER SYSTEM SET autovacuum_naptime = 1")
    server.reload()
    scene.observer.execute(
        """CREATE TABLE slow (id int, pad text DEFAULT repeat('x', 1000))
           WITH (autovacuum_vacuum_cost_limit = 1, autovacuum_vacuum_cost_delay = 100)"""
    )
    reader, logged = scene.idle("BEGIN", "TABLE slow"), len(server.log())
    alter = yielder(scene, "ALTER TABLE slow ADD x int", deadlock_timeout="10ms")
    scene.idle("INSERT INTO slow SELECT generate_series(1, 5000)").close()
    server.wait_for_log("canceling autovacuum task", logged)
    reader.execute("COMMIT")
    alter.pending.result()


def test_the_load_generator_shows_the_difference(session):
    def longest_queue(settings):
        session.execute("SELECT pglockext.reset('history')")
        call = "SELECT * FROM pglockext.load_ddl_queue('1s', duration => '1s', settings => %s)"
        run = session.row(call, [settings])
        assert run.state == "done"
        queued = """SELECT count(*) FROM pglockext.wait_history
                    WHERE mode = 'AccessShareLock' AND wait_time > 400"""
        return session.value(queued), run.errors

    queued, errors = longest_queue("{}")
    assert queued > 0 and errors == 0
    assert longest_queue('{"pglockext.lock_priority": "low"}') == (0, 0)
    queued, errors = longest_queue('{"pglockext.blocking_timeout": "20ms"}')
    assert queued == 0 and errors > 0
