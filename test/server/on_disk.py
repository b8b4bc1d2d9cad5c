"""What the tests of the timeline and of the history on disk share."""

import struct
import zlib
from datetime import timedelta

from load_runs import load
from scene import Scene

from harness.history import wait_until_kept

QUICK = {
    "pglockext.sample_interval": "10ms",
    "pglockext.history_min_wait": "20ms",
    "deadlock_timeout": "20ms",
    "autovacuum": False,
}
SECRET = "hunter2"
LOCKING = f"UPDATE acct SET bal = length('{SECRET}') /* {SECRET} */ WHERE id = 1"
NORMALIZED = "UPDATE acct SET bal = length($1) WHERE id = $2"
SCRIPT = f"SELECT '{SECRET}' || :word /* {SECRET} */;\nSELECT ('{SECRET}' || random())::int;"
RUNS = "TABLE pglockext.load_runs"
# Magic, checksum, length, id, start, end and weight.
HEAD = struct.Struct("<4sIIQqqQ")
HISTORY = ("wait_history", "incidents", "deadlocks")


def now(session):
    return session.value("SELECT clock_timestamp()")


def folder(cluster):
    return cluster.data_dir / "pglockext/pgsql_tmp_history"


def files(cluster, pattern="*"):
    return sorted(folder(cluster).glob(pattern))


def info(session):
    return session.row("TABLE pglockext.info")


def wait_until_saved(session, after=None):
    """A reload makes the writer start its next round at once."""
    saved = "SELECT history_saved_at > %s, pg_reload_conf() FROM pglockext.info"
    session.wait_for(saved, [after or now(session)])


def wait_until_seconds_saved(session):
    """The timeline's last second stays open a little longer."""
    after = now(session).replace(microsecond=0) + timedelta(seconds=1.5)
    session.wait_for("SELECT clock_timestamp() > %s", [after])
    wait_until_saved(session)


def history(session):
    return {view: session.rows(f"TABLE pglockext.{view}") for view in HISTORY}


def secret_run(session):
    settings = {"app.key": SECRET, "lock_timeout": "3s"}
    variables = {"word": f"'{SECRET}'"}
    return load(session, "script", script=SCRIPT, variables=variables, settings=settings)


def lock_time(session, since):
    """Milliseconds of waiting for locks on acct."""
    query = """SELECT coalesce(sum(wait_time), 0) FROM pglockext.timeline(%s)
               WHERE wait_event_type = 'Lock' AND relation_name = 'public.acct'"""
    return session.value(query, [since])


class Trouble(Scene):
    """Leaves records of each kind."""

    def __init__(self, database, *tables):
        super().__init__(database, *tables)
        self.observer.wait_for("SELECT sampler_pid FROM pglockext.info")
        self.since = now(self.observer)

    def pile_up(self, millis=40):
        """Returns the holder and the waiter, once the incident has lasted so long, and will be kept."""
        holder, waiter = self.idle("BEGIN", LOCKING), self.waiter(LOCKING)
        lasted = """SELECT total_wait_time > %s FROM pglockext.incidents
                    WHERE root_pid = %s AND ended_at IS NULL"""
        self.observer.wait_for(lasted, [millis, holder.pid])
        wait_until_kept(self.observer, waiter)
        return holder, waiter

    def wait(self, millis=40):
        """Returns its row of wait_history, once its incident has ended."""
        holder, waiter = self.pile_up(millis)
        holder.execute("COMMIT")
        waiter.pending.result()
        self.observer.wait_for("SELECT count(*) = count(ended_at) FROM pglockext.incidents")
        own = "SELECT * FROM pglockext.wait_history WHERE pid = %s"
        return self.observer.wait_for(own, [waiter.pid])

    def deadlock(self):
        share = f"LOCK /* {SECRET} */ acct IN SHARE MODE"
        first, second = self.idle("BEGIN", share), self.idle("BEGIN", share)
        self.block(first, LOCKING)
        assert second.error(LOCKING).sqlstate == "40P01"
        first.pending.result()
        first.execute("ROLLBACK")
        second.execute("ROLLBACK")
        self.observer.wait_for("SELECT true FROM pglockext.deadlocks WHERE pid = %s", [second.pid])

    def timeouts(self, count):
        """So many short rows of wait_history, from one statement."""
        holder = self.idle("SELECT pg_advisory_lock(7)")
        self.idle(
            f"""DO $$ BEGIN FOR i IN 1..{count} LOOP BEGIN PERFORM pg_advisory_lock(7);
                EXCEPTION WHEN lock_not_available THEN END; END LOOP; END $$""",
            "SELECT 1",
            settings={"lock_timeout": 1, "pglockext.history_min_wait": 0},
        )
        holder.execute("SELECT pg_advisory_unlock(7)")


def records(file):
    """The byte range and the id of each record, read as docs/internals describes the format."""
    data, at, found = file.read_bytes(), 0, []
    while at < len(data):
        magic, checksum, length, record_id, *_ = HEAD.unpack_from(data, at)
        end = at + HEAD.size + length
        assert (magic, checksum) == (b"\xff\xc0LX", zlib.crc32(data[at + 8 : end]))
        found.append((range(at, end), record_id))
        at = end
    return found


def stored_bytes(cluster):
    return b"".join(file.read_bytes() for file in files(cluster))


def wait_ids(session):
    return session.column("SELECT wait_id FROM pglockext.wait_history")
