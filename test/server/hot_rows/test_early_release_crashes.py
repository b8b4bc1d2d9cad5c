"""Kills the server under load, and looks for every commit that a client was told of.

SEED chooses what the clients do and when they are cut off, and KILLS how often.
"""

import itertools
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import psycopg
import pytest

from harness import wait_until
from harness.system import give_to_server

SEED, KILLS = int(os.environ.get("SEED", "1")), int(os.environ.get("KILLS", "5"))
CLIENTS = 8
# The WAL writer would otherwise make up for a missing flush.
SETTINGS = {"wal_writer_delay": "10s", "autovacuum": False, "shared_buffers": "16MB"}
SETUP = """CREATE TABLE counter (k int PRIMARY KEY, v int); INSERT INTO counter VALUES (1, 0);
           CREATE TABLE orders (id int PRIMARY KEY)"""


class Clients:
    """What they were told: `counts` that the counter has reached, and `orders` that exist."""

    def __init__(self):
        self.random = Random(SEED)
        self.counts, self.orders = [0], set()
        self.serials, self.lock = itertools.count(), threading.Lock()

    def answers(self):
        return len(self.counts) + len(self.orders)

    def release(self, session, random):
        if random.random() < 0.5:
            self.counts.append(session.value("UPDATE counter SET v = v + 1 RETURNING v"))
        else:
            order = next(self.serials) // 3
            session.execute("INSERT INTO orders VALUES (%s) ON CONFLICT DO NOTHING", [order])
            self.note(order)

    def depend(self, session, random):
        """Writes nothing, and asks for no durability of its own."""
        latest = "SELECT max(id) FROM orders"
        match random.choice(["row", "advisory", "upsert"]):
            case "row":
                self.counts.append(session.value("SELECT v FROM counter FOR UPDATE"))
            case "advisory":
                self.counts.append(session.value("SELECT v, pg_advisory_xact_lock(1) FROM counter"))
            case "upsert" if (order := session.value(latest)) is not None:
                session.execute("INSERT INTO orders VALUES (%s) ON CONFLICT DO NOTHING", [order])
                self.note(order)

    def note(self, order):
        with self.lock:
            self.orders.add(order)

    def run(self, session, act, random):
        with pytest.raises(psycopg.OperationalError):
            while True:
                act(session, random)

    def until_killed(self, cluster, kill):
        releasers = [{"pglockext.early_lock_release": "on"}] * (CLIENTS - 2)
        dependants = [{"synchronous_commit": "off"}, {"synchronous_commit": "local"}]
        acts = [self.release] * len(releasers) + [self.depend] * len(dependants)
        sessions = [cluster.connect(settings=it) for it in releasers + dependants]
        enough = self.answers() + self.random.randint(20, 200)
        with ThreadPoolExecutor(CLIENTS) as pool:
            randoms = [Random(self.random.random()) for _ in sessions]
            running = pool.map(self.run, sessions, acts, randoms)
            try:
                wait_until(lambda: self.answers() > enough, "commits")
            finally:
                kill(self.random.choice(sessions).pid)
            list(running)

    def losses(self, cluster):
        session = cluster.connect()
        counts = max(0, max(self.counts) - session.value("SELECT v FROM counter"))
        return counts + len(self.orders - set(session.column("SELECT id FROM orders")))


def crashes(cluster):
    """Yields the number of lost commits after each crash."""
    clients = Clients()
    cluster.psql(SETUP)
    while True:
        logged = len(cluster.log())
        clients.until_killed(cluster, lambda pid: os.kill(pid, signal.SIGKILL))
        cluster.wait_for_log(r"(?s)reinitializing.*ready to accept", logged)
        cluster.close_sessions()
        yield clients.losses(cluster)


def failovers(primary):
    """The same on a standby that is promoted, and gets a standby in turn."""
    clients = Clients()
    primary.psql(SETUP)
    primary.reload({"restart_after_crash": False})
    while True:
        standby = primary.standby({"synchronous_standby_names": None})
        primary.demand_absent_standby()
        primary.reload({"synchronous_standby_names": "*"})
        observer = primary.connect()
        observer.wait_for("SELECT pid FROM pg_stat_replication WHERE sync_state = 'sync'")

        def cut_off(pid, observer=observer, standby=standby):
            """First the standby falls behind, until all clients hang or it is clear that they don't."""
            try:
                standby.psql("ALTER SYSTEM SET primary_conninfo = ''")
                standby.reload()
                observer.wait_for("SELECT count(*) = 0 FROM pg_stat_replication")
                hanging = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
                many = clients.answers() + 10 * CLIENTS
                wait_until(
                    lambda: observer.value(hanging) == CLIENTS or clients.answers() > many, "a hang"
                )
            finally:
                os.kill(pid, signal.SIGKILL)

        clients.until_killed(primary, cut_off)
        standby.promote()
        primary = standby
        yield clients.losses(primary)


@pytest.mark.parametrize("disaster", [crashes, failovers])
def test_no_acknowledged_commit_is_lost(new_cluster, disaster):
    losses = list(itertools.islice(disaster(new_cluster(SETTINGS)), KILLS))
    assert losses == [0] * KILLS, f"SEED={SEED}"


@pytest.mark.parametrize(
    ("disaster", "wait"), [(crashes, b"XLogFlush"), (failovers, b"SyncRepWaitForLSN")]
)
def test_a_library_without_the_wait_loses_commits(new_cluster, disaster, wait):
    """Links a copy of the library to a harmless function of the server instead."""
    cluster = new_cluster(SETTINGS, preload=[], start=False)
    original = Path(cluster.installation.pkglibdir, "pglockext.so").read_bytes()
    assert wait + b"\0" in original
    mutant = cluster.folder / "mutant.so"
    mutant.write_bytes(original.replace(wait + b"\0", b"GetUserId".ljust(len(wait) + 1, b"\0")))
    cluster.configure({"shared_preload_libraries": give_to_server(mutant)})
    assert any(itertools.islice(disaster(cluster.start()), 20))
