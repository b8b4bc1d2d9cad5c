"""Each view's time and memory at a usual size and at ten times that, beside its output's size."""

import re
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import figures
from harness import Cluster, Session
from harness.catalog import views
from harness.system import allow_many_connections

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


def grows_too_fast(before: Cost, after: Cost) -> bool:
    allowed = 2 * max(after.rows / max(before.rows, 1), GROWTH)
    return max(after.ms / max(before.ms, LEAST_MS), after.mb / max(before.mb, LEAST_MB)) > allowed


def main() -> None:
    allow_many_connections()
    with Cluster() as cluster:
        machine = figures.machine(cluster)
    usual, large = costs(1), costs(GROWTH)
    pairs = {view: (usual[view], large[view]) for view in usual}
    rows = [
        [
            f"`{view}`",
            f"{before.rows:,} → {after.rows:,}",
            f"{before.ms:.1f} → {after.ms:.1f}",
            f"{before.mb:.1f} → {after.mb:.1f}",
        ]
        for view, (before, after) in pairs.items()
    ]
    table = figures.table(["View", "Rows", "Time, ms", "Memory, MB"], rows)
    figures.rewrite({"views": f"{table}\n\n{machine}"})
    misses = [f"{view} grows too fast" for view, pair in pairs.items() if grows_too_fast(*pair)]
    sys.exit("\n".join(misses) or 0)


if __name__ == "__main__":
    main()
