"""Lock trouble that several tests stage."""

from dataclasses import dataclass

import psycopg

from harness import Pending, Session, wait_until
from harness.catalog import read_everything
from harness.history import wait_until_kept

# Short, so that a test soon finds its wait in the history.
QUICK_HISTORY = {"pglockext.sample_interval": "10ms", "pglockext.history_min_wait": "20ms"}


@dataclass
class DdlQueue:
    """An idle reader, a LOCK that waits for it, and a reader that waits behind the LOCK."""

    observer: Session
    holder: Session
    locker: Session
    reader: Session
    locking: Pending
    reading: Pending

    @classmethod
    def stage(cls, connect, observer, table, alias="n"):
        """Returns once the sampler has seen it. `alias` appears in all three statements."""
        holder, locker, reader = connect(), connect(), connect()
        holder.execute("BEGIN")
        holder.execute(f"SELECT count(*) AS {alias} FROM {table}")
        locker.execute("BEGIN")
        locking = locker.send_blocked(f"LOCK /* {alias} */ {table}", observer)
        reading = reader.send_blocked(f"SELECT 1 AS {alias} FROM {table}", observer)
        observer.wait_for(
            """SELECT true FROM pglockext.incidents
               WHERE root_pid = %s AND ended_at IS NULL AND peak_waiters = 2""",
            [holder.pid],
        )
        wait_until_kept(observer, reader)
        return cls(observer, holder, locker, reader, locking, reading)

    def end(self):
        """Let everyone through, and return the reader's row of wait_history."""
        self.holder.execute("COMMIT")
        self.locking.result()
        self.locker.execute("COMMIT")
        self.reading.result()
        return self.observer.wait_for(
            "SELECT true, * FROM pglockext.wait_history WHERE pid = %s", [self.reader.pid]
        )


def stage_deadlock(connect, observer, alias="n"):
    first, second = connect(), connect()
    for key, session in enumerate((first, second), 101):
        session.execute(f"SELECT pg_advisory_lock({key}) AS {alias}")
    pending = {first: first.send_blocked(f"SELECT pg_advisory_lock(102) AS {alias}", observer)}
    pending[second] = second.send(f"SELECT pg_advisory_lock(101) AS {alias}")
    victim = wait_until(lambda: next((s for s, p in pending.items() if p.done()), None))
    assert isinstance(pending.pop(victim).error(), psycopg.errors.DeadlockDetected)
    victim.close()
    for survivor, statement in pending.items():
        statement.result()
        survivor.close()
    observer.wait_for("SELECT victim FROM pglockext.deadlocks WHERE pid = %s", [victim.pid])


def assert_everything_works(database):
    """The hook counts, the graph finds the root, and the sampler records it."""
    observer = database.connect()
    observer.execute("CREATE TABLE probe (k int)")
    queue = DdlQueue.stage(database.connect, observer, "probe")
    assert observer.column("SELECT pid FROM pglockext.blockers") == [queue.holder.pid]
    assert "public.probe" in read_everything(observer)["report text"]
    assert queue.end().root_pid == queue.holder.pid
    observer.wait_for(
        "SELECT waits = 2 FROM pglockext.stat_relations WHERE relid = 'probe'::regclass"
    )
    observer.execute("DROP TABLE probe")
