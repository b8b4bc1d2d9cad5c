"""Whether sampled time agrees with pg_wait_sampling's and names the right place, and what it costs."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import figures
from harness import Cluster, Session
from harness.crowds import APPEND, APPENDED, LOCK_ON_PAGE, PAGED, crowd, partitioned
from harness.installation import Installation
from harness.peers import build_wait_sampling
from harness.system import allow_many_connections
from history import processor_seconds

# Sessions wait in convoys, so a look is one observation however many there are.
SECONDS = 25
COUNTS = "SELECT count(*) FROM a WHERE v = 1;\nSELECT count(*) FROM b WHERE v = 1;"
SETUP = f"""{partitioned("a")}; {partitioned("b")}; {APPENDED}; {PAGED};
            CREATE TABLE t (k int PRIMARY KEY, v int); INSERT INTO t SELECT generate_series(0, 99), 0"""
RIGHT_TABLE = """
    SELECT sum(samples) FILTER (WHERE example_query LIKE '%FROM ' || substr(relation_name, 8) || ' %')
           / sum(samples)
    FROM pglockext.stat_waits WHERE wait_event = 'LockManager'"""
RIGHT_PAGE = """
    SELECT (SELECT sum(samples) FROM pglockext.hot_pages WHERE relid = 'paged'::regclass AND blkno = 5)
           / sum(samples)
    FROM pglockext.stat_waits WHERE wait_event = 'BufferContent'"""
SOME_PAGE = """SELECT sum(samples) FILTER (WHERE relid IS NOT NULL) / sum(samples)
               FROM pglockext.stat_waits WHERE wait_event = 'BufferContent'"""
# Each with its script, the events that it is about, and a query for the share that is placed rightly.
WORKLOADS = {
    "Counts over two tables of 100 partitions": (COUNTS, ["LockManager"], RIGHT_TABLE),
    "Row locks on one page": (LOCK_ON_PAGE, ["BufferContent"], RIGHT_PAGE),
    "Appends": (APPEND, ["BufferContent"], SOME_PAGE),
    "Updates of a row each": ("UPDATE t SET v = 1 WHERE k = :client_id;", ["WALWrite"], ""),
    "Updates of one row": ("UPDATE t SET v = 1 WHERE k = 1;", ["transactionid", "tuple"], ""),
}
OURS = """SELECT coalesce(sum(wait_time), 0) / 1000
          FROM pglockext.stat_waits WHERE wait_event = ANY (%s)"""
THEIRS = """SELECT coalesce(sum(count) FILTER (WHERE event = ANY (%s)), 0)::float / sum(count)
            FROM pg_wait_sampling_profile JOIN pg_stat_activity USING (pid)
            WHERE application_name = 'pgbench'"""
CLIENTS = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'"
TOLERANCE = 0.05


def compare(cluster: Cluster, session: Session, name: str) -> tuple[list[object], float]:
    """A line of the table, and how far the shares are apart."""
    script, events, placed = WORKLOADS[name]
    with crowd(cluster.database("postgres"), script, "--protocol=prepared"):
        time.sleep(3 if script == COUNTS else 1)
        session.execute("SELECT pglockext.reset(), pg_wait_sampling_reset_profile()")
        start = time.monotonic()
        time.sleep(SECONDS)
        ours = session.value(OURS, [events]) / (time.monotonic() - start) / session.value(CLIENTS)
        theirs = session.value(THEIRS, [events])
        right = f"{session.value(placed):.0%}" if placed else ""
    waits = ", ".join(f"`{it}`" for it in events)
    return [name, waits, f"{ours:.1%}", f"{theirs:.1%}", right], abs(ours - theirs)


def agreement() -> None:
    preload = ["pg_stat_statements", "pg_wait_sampling", "pglockext"]
    with Cluster({"fsync": True, "pg_wait_sampling.sample_cpu": True}, preload) as cluster:
        machine, session = figures.machine(cluster), cluster.connect()
        session.execute(f"CREATE EXTENSION pg_wait_sampling; {SETUP}")
        rows, gaps = zip(*(compare(cluster, session, name) for name in WORKLOADS), strict=True)
    heading = ["32 clients", "Wait", "Our share", "pg_wait_sampling's", "Placed"]
    figures.rewrite({"wait-shares": f"{figures.table(heading, rows)}\n\n{machine}"})
    if max(gaps) > TOLERANCE:
        sys.exit(f"The shares differ by up to {100 * max(gaps):.1f} points.")


@contextmanager
def sleepers(cluster: Cluster, count: int) -> Iterator[None]:
    for _ in range(count):
        cluster.connect().send("SELECT pg_sleep(600)")
    yield
    cluster.psql("SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'PgSleep'")


def sampler_share(cluster: Cluster, during: Callable[[], object]) -> str:
    pid = cluster.connect().wait_for("SELECT sampler_pid FROM pglockext.info").sampler_pid
    start, used = time.monotonic(), processor_seconds(pid)
    during()
    return f"{(processor_seconds(pid) - used) / (time.monotonic() - start):.2%}"


def cost(buffers: str) -> list[object]:
    """Of the active sessions, 32 append to one table, so that each look searches the buffers."""
    with Cluster({"max_connections": 1020, "shared_buffers": buffers}) as cluster:
        cluster.psql(APPENDED)
        shares = [sampler_share(cluster, lambda: time.sleep(3))]
        for sessions in (100, 1000):
            cluster.restart()
            with sleepers(cluster, sessions - 32), crowd(cluster.database("postgres"), APPEND):
                shares.append(sampler_share(cluster, lambda: time.sleep(5)))
                placed = cluster.connect().value(SOME_PAGE)
        return [buffers, *shares, f"{placed:.0%}"]


def main() -> None:
    allow_many_connections()
    heading = ["`shared_buffers`", "Idle", "100 active", "1,000 active", "`BufferContent` placed"]
    costs = figures.table(heading, [cost(buffers) for buffers in ("128MB", "16GB")])
    figures.rewrite({"wait-cost": costs})
    if reason := build_wait_sampling(Installation.current()):
        print(f"The comparison is left out: {reason}. Try PG=17.")
    else:
        agreement()


if __name__ == "__main__":
    main()
