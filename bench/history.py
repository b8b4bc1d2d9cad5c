"""What the sampler costs under contention, and how complete and exact the history is."""

from pathlib import Path

import figures
from harness import Cluster, Session
from harness.system import allow_many_connections

SECONDS = 10
UPDATE = "UPDATE t SET v = v + 1 WHERE k = 1;"
HELD = f"BEGIN;\n{UPDATE}\n\\sleep {{}} ms\nCOMMIT;"
# Each with its clients, its pgbench script (none for a pile-up that stands still), and settings.
WORKLOADS: dict[str, tuple[int, str, dict[str, object]]] = {
    "Nobody waits": (2, "SELECT v FROM t WHERE k = 1;", {}),
    "Hot row": (8, UPDATE, {}),
    "Hot row, many clients": (400, UPDATE, {}),
    "Hot row, held 150 ms": (8, HELD.format(150), {}),
    "Row queue, held 10 ms": (32, HELD.format(10), {"pglockext.row_queue": "key_lock"}),
    "Row held throughout": (900, "", {}),
}
FIGURES = """
    SELECT (SELECT count(*) FROM pglockext.wait_history) AS waits,
           (SELECT count(root_pid) FROM pglockext.wait_history) AS with_root,
           (SELECT count(*) FROM pglockext.incidents) AS incidents,
           (SELECT sum(blocking_time) / nullif(sum(total_wait_time), 0)
            FROM pglockext.stat_statements) AS blamed"""


def processor_seconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def stand_still(cluster: Cluster, session: Session, clients: int) -> None:
    for _ in range(clients + 1):
        cluster.connect().send(f"BEGIN; {UPDATE}")
    session.wait_for(f"SELECT count(*) = {clients} FROM pg_locks WHERE NOT granted")


def measure(cluster: Cluster, name: str) -> list[object]:
    clients, script, settings = WORKLOADS[name]
    session = cluster.connect()
    sampler = session.wait_for("SELECT sampler_pid FROM pglockext.info").sampler_pid
    session.execute("SELECT pglockext.reset()")
    if not script:
        stand_still(cluster, session, clients)
    clock = "SELECT date_part('epoch', clock_timestamp()), samples FROM pglockext.info"
    (start, samples), used = session.row(clock).values(), processor_seconds(sampler)
    if script:
        cluster.pgbench("-c", clients, "-T", SECONDS, script=script, settings=settings)
    else:
        session.execute(f"SELECT pg_sleep({SECONDS})")
    (end, last_sample), used = session.row(clock).values(), processor_seconds(sampler) - used
    session.execute("SELECT pg_cancel_backend(pid) FROM pg_locks WHERE NOT granted")
    session.wait_for("SELECT count(*) = 1 FROM pg_stat_activity WHERE state = 'active'")
    session.wait_for("SELECT count(*) = count(ended_at) FROM pglockext.incidents")
    it = session.row(FIGURES)
    cluster.close_sessions()
    cost = f"{used / (end - start):.1%}", f"{(last_sample - samples) / (end - start):.0f}"
    blamed = "" if it.blamed is None else f"{it.blamed:.2f}"
    return [name, clients, *cost, it.waits, it.with_root, it.incidents, blamed]


def main() -> None:
    allow_many_connections()
    with Cluster({"max_connections": 950, "deadlock_timeout": "1h"}) as cluster:
        cluster.psql("CREATE TABLE t (k int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 0)")
        machine = figures.machine(cluster)
        rows = [measure(cluster, name) for name in WORKLOADS]
    heading = ["Workload", "Clients", "Sampler, share of a core", "Samples a second"]
    heading += ["Rows of history", "With a root", "Incidents", "Share of wait time blamed"]
    table = figures.table(heading, rows)
    figures.rewrite({"sampler": f"{table}\n\n{machine}"})


if __name__ == "__main__":
    main()
