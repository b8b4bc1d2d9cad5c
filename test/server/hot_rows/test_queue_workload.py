"""Seeded random transfers among a few hot rows, under cancels and terminations.

Each transfer writes a ledger row in the same (sub)transaction, so the balances must equal the
ledger, and the ledger must hold what clients were told had committed and nothing they undid.
"""

import os
import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psycopg
import pytest
from queue_line import Line

SEED = int(os.environ.get("SEED", "1"))
CLIENTS, TRANSACTIONS, ROWS = 12, int(os.environ.get("TRANSACTIONS", "60")), 3
CANCELED = psycopg.errors.QueryCanceled
CHANGES = [
    "UPDATE t SET v = v + {amount} WHERE k = {k}",
    "SELECT 1 FROM t WHERE k = {k} FOR UPDATE; UPDATE t SET v = v + {amount} WHERE k = {k}",
    "UPDATE t SET v = v + {amount} WHERE k = (SELECT k FROM t WHERE k = {k} FOR NO KEY UPDATE)",
    "INSERT INTO t VALUES ({k}) ON CONFLICT (k) DO UPDATE SET v = t.v + {amount}",
]
ENDS = ["COMMIT"] * 5 + ["ROLLBACK", "SELECT 1 / 0", "PREPARE"]


class Client:
    """Locks rows in the order of their keys, so a deadlock could only be the queue's doing."""

    def __init__(self, connect, number, methods):
        self.random = random.Random(f"{SEED} {number}")
        self.number = number
        self.method = methods[number % len(methods)]
        self.connect = connect
        self.coordinator = connect()
        self.session = None
        self.committed, self.in_doubt = set(), set()
        self.outcomes = Counter()

    def run(self):
        for serial in range(TRANSACTIONS):
            name = f"{self.number}.{serial}"
            statements, entries = self.plan(name)
            end = self.random.choice(ENDS)
            try:
                self.transact(name, statements, entries, end)
                self.outcomes[end] += 1
            except (CANCELED, psycopg.errors.DivisionByZero) as error:
                self.outcomes[type(error).__name__] += 1
                self.recover()
            except psycopg.OperationalError as error:
                assert error.sqlstate in (None, "57P01"), error
                self.outcomes["terminated"] += 1
                self.session = None

    def plan(self, name):
        """The statements of a transaction, and the ledger entries that they leave."""
        statements, entries = ["BEGIN"], set()
        for k in sorted(self.random.sample(range(1, ROWS + 1), self.random.randint(1, 2))):
            amount, entry = self.random.randint(-99, 99), f"{name}.{k}"
            change = self.random.choice(CHANGES).format(k=k, amount=amount)
            change += f"; INSERT INTO ledger VALUES ('{entry}', {k}, {amount})"
            undone = self.random.random() < 0.2
            statements += ["SAVEPOINT s", change, "ROLLBACK TO s"] if undone else [change]
            entries |= set() if undone else {entry}
        return statements, entries

    def transact(self, name, statements, entries, end):
        if self.session is None:
            settings = {
                "pglockext.row_queue": self.method,
                "pglockext.early_lock_release": self.method == "auto",
                "application_name": "client",
            }
            self.session = self.connect(settings=settings)
        for statement in statements:
            self.session.execute(statement)
        if end not in ("COMMIT", "PREPARE"):
            self.session.execute(end)
            return
        self.in_doubt |= entries
        if end == "PREPARE":
            self.commit_in_two_phases(name)
        else:
            self.session.execute("COMMIT")
        self.committed |= entries

    def commit_in_two_phases(self, name):
        """The second phase is in a session that nobody disturbs, so that the rows are freed."""
        try:
            self.session.execute(f"PREPARE TRANSACTION '{name}'")
        except psycopg.OperationalError as error:
            if not isinstance(error, CANCELED):
                self.coordinator.wait_until_gone(self.session)
            with suppress(psycopg.errors.UndefinedObject):
                self.coordinator.execute(f"ROLLBACK PREPARED '{name}'")
            raise
        self.coordinator.execute(f"COMMIT PREPARED '{name}'")

    def recover(self):
        try:
            self.session.execute("ROLLBACK")
        except psycopg.OperationalError:
            self.session.close()
            self.session = None


def disturb(session, stop):
    """Cancels and terminates clients, and returns how many of them were in a queue."""
    chance, queued = random.Random(SEED), 0
    clients = """SELECT pid, wait_event_type = 'Extension' AS queued FROM pg_stat_activity
                 WHERE application_name = 'client' AND state <> 'starting' ORDER BY pid"""
    while not stop.wait(0.015):
        if found := session.rows(clients):
            victim, signal = chance.choice(found), chance.choice(["cancel", "cancel", "terminate"])
            session.execute(f"SELECT pg_{signal}_backend({victim.pid})")
            queued += bool(victim.queued)
    return queued


@pytest.mark.parametrize(
    "methods", [["auto"], ["chain"], ["key_lock", "chain", "off", "auto"]], ids="+".join
)
def test_the_sums_are_exact(session, connect, methods):
    line = Line(session, connect, "chain")
    session.execute("CREATE TABLE ledger (entry text, k int, amount int)")
    clients, stop = [Client(connect, n, methods) for n in range(CLIENTS)], threading.Event()
    with ThreadPoolExecutor(CLIENTS + 1) as pool:
        disturber = pool.submit(disturb, session, stop)
        try:
            list(pool.map(Client.run, clients))
        finally:
            stop.set()
    print(f"SEED={SEED}", sum((client.outcomes for client in clients), Counter()))
    assert disturber.result() > 0, "nobody was disturbed inside a queue"

    wrong = "SELECT k FROM t WHERE v <> (SELECT coalesce(sum(amount), 0) FROM ledger WHERE k = t.k)"
    assert session.column(wrong) == []
    ledger = set(session.column("SELECT entry FROM ledger"))
    committed = set().union(*(client.committed for client in clients))
    assert committed
    assert committed <= ledger <= set().union(*(client.in_doubt for client in clients))

    # A turn that was left behind would put these to sleep.
    line.hold(f"UPDATE t SET v = 0 WHERE k <= {ROWS}")
    for k in range(1, ROWS + 1):
        line.block(f"UPDATE t SET v = 0 WHERE k = {k}")
        line.block(f"DELETE FROM t WHERE k = {k}")
