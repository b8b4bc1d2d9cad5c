"""Pile-ups in which a subscription's workers take part. Replication must go on after each remedy."""

import pytest
from past import Past
from scene import READ, Scene, has, update


@pytest.fixture
def pair(new_cluster, major):
    """A publisher and its subscriber, as two databases of one cluster."""
    cluster = new_cluster(
        {
            "wal_level": "logical",
            "wal_retrieve_retry_interval": "50ms",
            "logical_decoding_work_mem": "64kB",
            "autovacuum": False,
        }
    )
    publisher, subscriber = Scene(cluster.create_database("source")), Past(cluster)
    publisher.observer.execute("CREATE PUBLICATION p FOR TABLE acct, entry")
    publisher.observer.execute("SELECT pg_create_logical_replication_slot('s', 'pgoutput')")
    options = "create_slot = off, copy_data = off"
    options += ", disable_on_error" * (major >= 15) + ", streaming = parallel" * (major >= 16)
    subscriber.observer.execute(
        f"CREATE SUBSCRIPTION s CONNECTION 'host={cluster.socket_dir} port=5432 dbname=source"
        f" user=postgres' PUBLICATION p WITH ({options})"
    )
    goes_on(publisher, subscriber, 1000)
    return publisher, subscriber


def goes_on(publisher, subscriber, key=1001):
    publisher.observer.execute(f"INSERT INTO acct VALUES ({key})")
    subscriber.observer.wait_for(f"SELECT id FROM acct WHERE id = {key}")


def blocked_worker(scene):
    return scene.observer.wait_for("SELECT pid FROM pg_locks WHERE NOT granted").pid


def test_a_worker_in_the_queue_is_named_and_spared(pair):
    publisher, scene = pair
    a = scene.idle("BEGIN", READ)
    publisher.observer.execute("TRUNCATE acct, entry")
    worker = blocked_worker(scene)
    c = scene.waiter(READ)

    assert f"pid {worker} [logical replication " in scene.tree()[1]
    assert "worker of subscription s] waits" in scene.tree()[1]
    assert "would only queue again" in scene.blocker().explanation
    scene.cure(terminated=[a], freed=[c])
    goes_on(*pair)


def test_a_worker_waits_for_a_row(pair):
    publisher, scene = pair
    a = scene.idle("BEGIN", update(1))
    publisher.observer.execute(update(1))
    worker = blocked_worker(scene)

    chain = scene.observer.row("SELECT * FROM pglockext.wait_chains WHERE pid = %s", [worker])
    has(chain, wait_reason="row", relation_name="public.acct")
    has(scene.blocker(), lock_query=update(1))
    scene.cure(terminated=[a])
    goes_on(*pair)


def test_a_worker_as_the_root_is_restarted(pair):
    publisher, scene = pair
    scene.observer.execute("""
        CREATE SEQUENCE tries;
        CREATE FUNCTION dawdle() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            PERFORM pg_sleep(600) WHERE nextval('public.tries') = 1; RETURN NEW;
        END $$;
        CREATE TRIGGER dawdle AFTER UPDATE ON acct FOR EACH ROW EXECUTE FUNCTION dawdle();
        ALTER TABLE acct ENABLE REPLICA TRIGGER dawdle""")
    publisher.observer.execute(update(1))
    worker = scene.observer.wait_for(
        "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'"
    )
    b = scene.waiter("DELETE FROM acct WHERE id = 1")

    blocker = scene.blocker()
    has(blocker, pid=worker.pid, remedy_pids=[worker.pid])
    assert "subscription s" in blocker.explanation
    assert "replication goes on" in blocker.remedy_risk
    assert scene.observer.column(blocker.remedy) == [True]
    b.pending.result()
    goes_on(*pair)


@pytest.mark.postgres(min=16)
def test_a_parallel_worker_idles_but_can_be_a_root(pair):
    publisher, scene = pair
    big = publisher.idle("BEGIN", update(1), "INSERT INTO acct SELECT generate_series(2000, 9000)")
    publisher.observer.execute("SELECT pg_logical_emit_message(true, 'flush', '')")
    idle = """SELECT pid FROM pg_locks WHERE locktype = 'applytransaction' AND NOT granted
              AND waitstart < clock_timestamp() - interval '300ms'"""
    worker = scene.observer.wait_for(idle).pid

    assert scene.rows("blockers") == scene.rows("wait_chains") == []
    has(scene.rows("summary")[0], waiting=0, max_wait_time=0)
    assert scene.rows("incidents") == []

    b = scene.waiter("SELECT FROM acct WHERE id = 1 FOR UPDATE")
    blocker = scene.blocker()
    leader = scene.observer.value(
        "SELECT leader_pid FROM pg_stat_subscription WHERE pid = %s", [worker]
    )
    has(blocker, pid=worker, waiters=1, remedy_pids=[leader])
    assert scene.observer.column(blocker.remedy) == [True]
    b.pending.result()
    big.execute("COMMIT")
    goes_on(*pair)
    assert scene.observer.value("SELECT bal FROM acct WHERE id = 1") == 1
    assert worker not in [it.pid for it in scene.rows("wait_history")]
