"""Each view's time and memory at a usual size and at ten times that, beside its output's size.

The larger server has 1,000 connections, 10,000 partitions and 50,000 statements. A tenth of the
connections wait, in pairs with their blockers. Memory is the rise of a new backend's peak private
memory over reading nothing. A view is flagged if a cost grew over twice as much as its output,
or as the server where the output is of a fixed size.
"""

import re
import resource
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from harness import Cluster, Session
from harness.catalog import views

GROWTH = 10
CONNECTIONS, PARTITIONS, STATEMENTS = 100, 1_000, 5_000
# Below these, a ratio is noise.
LEAST_MS, LEAST_MB = 1.0, 1.0


@dataclass(frozen=True)
class Cost:
    rows: int
    ms: float
    mb: float


def populate(cluster: Cluster, scale: int) -> None:
    session = cluster.connect()
    session.execute("CREATE TABLE parts (k int) PARTITION BY LIST (k)")
    for n in range(PARTITIONS * scale):
        session.execute(f"CREATE TABLE p{n} PARTITION OF parts FOR VALUES IN ({n})")
    for n in range(STATEMENTS * scale):
        # The table and the number of columns make each query id new.
        columns, table = divmod(n, PARTITIONS * scale)
        session.execute(f"SELECT {'k, ' * columns}k FROM p{table}")
    cluster.connect().execute("BEGIN; SELECT count(*) FROM parts")
    waiters = []
    for n in range(CONNECTIONS * scale):
        client = cluster.connect()
        client.execute(f"BEGIN; TABLE p{n}; SELECT pg_advisory_xact_lock({n})")
        if n % 10 == 1:
            client.send(f"SELECT pg_advisory_xact_lock({n - 1})")
            waiters.append(client)
    session.wait_until_blocked(*waiters)


def peak_private_mb(session: Session) -> float:
    status = Path(f"/proc/{session.pid}/status").read_text()
    kb = {name: int(size) for name, size in re.findall(r"(\w+):\s+(\d+) kB", status)}
    return (kb["VmHWM"] - kb["RssShmem"] - kb["RssFile"]) / 1024


def measure(cluster: Cluster, view: str) -> Cost:
    # With room to keep every row in memory, none is hidden in a temporary file.
    with cluster.connect(work_mem="1GB") as session:
        session.execute("SELECT FROM pg_class LIMIT 0")
        before, times = peak_private_mb(session), []
        for _ in range(5):
            start = time.perf_counter()
            rows = session.value(f"SELECT count(*) FROM pglockext.{view}")
            times.append((time.perf_counter() - start) * 1000)
        return Cost(rows, statistics.median(times), max(peak_private_mb(session) - before, 0))


def costs(scale: int) -> dict[str, Cost]:
    settings = {
        "max_connections": CONNECTIONS * scale + 20,
        "autovacuum": False,
        "pglockext.max_statements": STATEMENTS * scale,
        "pglockext.max_relations": 2 * PARTITIONS * scale,
    }
    with Cluster(settings, preload=["pglockext"]) as cluster:
        populate(cluster, scale)
        return {view: measure(cluster, view) for view in views(cluster.connect())}


def main() -> None:
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    usual, large = costs(1), costs(GROWTH)
    print("| View | Rows | Time, ms | Memory, MB | |\n| --- | --- | --- | --- | --- |")
    for view, before in usual.items():
        after = large[view]
        allowed = 2 * max(after.rows / max(before.rows, 1), GROWTH)
        worst = max(after.ms / max(before.ms, LEAST_MS), after.mb / max(before.mb, LEAST_MB))
        print(
            f"| `{view}` | {before.rows:,} → {after.rows:,} | {before.ms:.1f} → {after.ms:.1f} "
            f"| {before.mb:.1f} → {after.mb:.1f} | {'grows too fast' if worst > allowed else ''} |"
        )


if __name__ == "__main__":
    main()
