"""The time that the wait views take in a large pile-up, beside a read of pg_locks."""

import os
import re
import statistics
import sys
from collections.abc import Callable
from pathlib import Path

import figures
from harness import Cluster, Session
from harness.system import allow_many_connections

SIZES = (100, 300, 900)
VIEWS = ("wait_chains", "blockers", "wait_tree", "summary")
ROUNDS = 21
SCREEN = 24
UPDATE = "BEGIN; UPDATE acct SET bal = bal + 1 WHERE id = 1"
READ = "BEGIN; SELECT count(*) FROM acct"

# The most that wait_chains and blockers may take, in reads of pg_locks.
MAX_RATIO = 5
# The most that the time per waiter may grow from the smallest size to the largest.
MAX_GROWTH = 1.5


def queue(cluster: Cluster, observer: Session, statement: str, count: int) -> None:
    waiting = "SELECT count(*) FROM pg_locks WHERE NOT granted"
    before = observer.value(waiting)
    for _ in range(count):
        cluster.connect().send(statement)
    observer.wait_for(f"SELECT ({waiting}) = {before + count}")


def hot_row(cluster: Cluster, observer: Session, waiters: int) -> None:
    """One waits for the holder's transaction, and the rest queue for the tuple lock."""
    cluster.connect().execute(UPDATE)
    queue(cluster, observer, UPDATE, waiters)


def hot_row_after_commit(cluster: Cluster, observer: Session, waiters: int) -> None:
    """The row has a new version, and all wait for the transaction that won it."""
    holder = cluster.connect()
    holder.execute(UPDATE)
    queue(cluster, observer, UPDATE, waiters + 1)
    holder.execute("COMMIT")
    observer.wait_for(
        f"SELECT count(*) = {waiters} FROM pg_locks WHERE NOT granted AND locktype <> 'tuple'"
    )


def ddl_queue(cluster: Cluster, observer: Session, waiters: int) -> None:
    """Twenty readers hold up an ALTER TABLE, so that each waiter has twenty roots."""
    for _ in range(20):
        cluster.connect().execute(READ)
    queue(cluster, observer, "ALTER TABLE acct ADD x int", 1)
    queue(cluster, observer, READ, waiters - 1)


SHAPES: dict[str, Callable[[Cluster, Session, int], None]] = {
    "one row": hot_row,
    "one row, after a commit": hot_row_after_commit,
    "DDL behind 20 readers": ddl_queue,
}


def cpu_time(session: Session) -> float:
    """The milliseconds that its backend has run, which other work on the machine hardly changes."""
    process = Path(f"/proc/{session.pid}")
    # The kernel brings the figure up to date as the backend goes to sleep.
    while (process / "stat").read_text().rpartition(") ")[2].startswith("R"):
        os.sched_yield()
    return int((process / "schedstat").read_text().split()[0]) / 1e6


def read_time(session: Session, relation: str) -> float:
    """The server's time to send every row and column."""
    start = cpu_time(session)
    result = session.pgconn.exec_(f"TABLE {relation}".encode())
    if result.ntuples == 0:
        raise RuntimeError(f"{relation} gave no row: {result.error_message!r}")
    return cpu_time(session) - start


def median_times(observer: Session) -> dict[str, float]:
    """Interleaved, so that a change in the machine's load strikes all alike."""
    relations = {"pg_locks": "pg_locks"} | {view: f"pglockext.{view}" for view in VIEWS}
    rounds = [{k: read_time(observer, v) for k, v in relations.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(times[name] for times in rounds) for name in relations}


def partitions_held(cluster: Cluster) -> float:
    """Microseconds, as the views report them at level DEBUG1."""
    session = cluster.connect(client_min_messages="debug1")
    for _ in range(ROUNDS):
        session.execute("TABLE pglockext.blockers")
    held = re.findall(r"held the lock partitions for (\d+) ns", " ".join(session.notices))
    return statistics.median(map(int, held)) / 1000


def measure(
    cluster: Cluster, shape: str, waiters: int, rows: list[list[object]]
) -> tuple[dict[str, float], int]:
    """Add a row to the table, and return the times and the height of the tree."""
    observer = cluster.connect()
    SHAPES[shape](cluster, observer, waiters)
    times = median_times(observer)
    lines = len(observer.rows("TABLE pglockext.wait_tree"))
    story = observer.column("SELECT pglockext.why()")
    assert len(story) <= SCREEN and max(map(len, story)) < 80 and "unblock(" in story[-1], story
    cells = [f"{times[view]:.2f} ms ({times[view] / times['pg_locks']:.2f}x)" for view in VIEWS]
    held = f"{partitions_held(cluster):.0f} µs"
    rows.append([shape, waiters, f"{times['pg_locks']:.2f} ms", *cells, held, lines])
    cluster.restart()
    return times, lines


def misses(cluster: Cluster, shape: str, rows: list[list[object]]) -> list[str]:
    (few, _), *_, (many, lines) = [measure(cluster, shape, size, rows) for size in SIZES]
    found = [f"{shape}: wait_tree has {lines} lines"] if lines > SCREEN else []
    for view in "wait_chains", "blockers":
        if many[view] > MAX_RATIO * many["pg_locks"]:
            found.append(f"{shape}: {view} takes over {MAX_RATIO} times pg_locks")
        if many[view] / SIZES[-1] > MAX_GROWTH * few[view] / SIZES[0]:
            found.append(f"{shape}: {view} grows faster than the waiters")
    return found


def main() -> None:
    allow_many_connections()
    settings = {"max_connections": SIZES[-1] + 50, "deadlock_timeout": "1h", "autovacuum": False}
    with Cluster(settings) as cluster:
        cluster.psql(
            "CREATE TABLE acct (id int PRIMARY KEY, bal int); INSERT INTO acct VALUES (1, 0)"
        )
        machine = figures.machine(cluster)
        rows: list[list[object]] = []
        missed = [miss for shape in SHAPES for miss in misses(cluster, shape, rows)]
    views = (f"`{view}`" for view in ("pg_locks", *VIEWS))
    table = figures.table(["Pile-up", "Waiters", *views, "Partitions held", "Tree lines"], rows)
    figures.rewrite({"wait-graph": f"{table}\n\n{machine}"})
    if missed:
        sys.exit("\n".join(["Targets missed:", *missed]))


if __name__ == "__main__":
    main()
