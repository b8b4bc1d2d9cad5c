"""The load engine beside pgbench, at 1,000 clients, and with malloc_top_pad."""

import statistics
import sys
import time
from collections.abc import Callable, Sequence

from figures import machine, rewrite, table
from harness import Cluster, Row

ROUNDS = 5
SECONDS = 2
MIN_OVER_PGBENCH = 2
MIN_WITH_PAD = 3
CROWD = 1000

Check = tuple[str, bool]


def interleaved(*measures: Callable[[], float]) -> list[float]:
    rounds = [[measure() for measure in measures] for _ in range(ROUNDS)]
    return [statistics.median(each) for each in zip(*rounds, strict=True)]


def run(cluster: Cluster, call: str, params: Sequence[object] = ()) -> Row:
    with cluster.connect() as session:
        return session.row(f"SELECT * FROM pglockext.{call}", params)


def beside_pgbench(cluster: Cluster, clients: int) -> tuple[list[object], Check]:
    shown = cluster.run("pgbench", "--show-script=select-only")
    call = f"load_script(%s, prepared => true, clients => {clients}, duration => '{SECONDS}s')"
    options = ("--select-only", "--protocol=prepared", "--no-vacuum", "--jobs=2")
    theirs, ours = interleaved(
        lambda: cluster.pgbench(*options, "--client", clients, "--time", SECONDS).tps,
        lambda: run(cluster, call, [shown.stdout + shown.stderr]).tps,
    )
    cells: list[object] = [clients, f"{theirs:,.0f}", f"{ours:,.0f}", f"{ours / theirs:.1f}"]
    goal = f"{MIN_OVER_PGBENCH} times pgbench at {clients} clients"
    return cells, (goal, ours >= MIN_OVER_PGBENCH * theirs)


def top_pad(cluster: Cluster) -> tuple[str, Check]:
    faults: dict[str, float] = {}

    def tps(pad: str) -> float:
        count = f"query => 'count', prepared => true, clients => 2, duration => '{SECONDS}s'"
        settings = f'{{"pglockext.malloc_top_pad": "{pad}"}}'
        row = run(cluster, f"load_partitions({count}, settings => %s)", [settings])
        faults[pad] = row.page_faults / row.transactions
        return float(row.tps)

    plain, padded = interleaved(lambda: tps("-1"), lambda: tps("64MB"))
    rows = [
        [f"`{pad}`", f"{rate:,.0f}", f"{faults[pad]:,.0f}", f"{rate / plain:.1f}"]
        for pad, rate in (("-1", plain), ("64MB", padded))
    ]
    heading = ["`malloc_top_pad`", "tps", "Page faults a transaction", "Ratio"]
    return table(heading, rows), (
        f"{MIN_WITH_PAD} times with the pad",
        padded >= MIN_WITH_PAD * plain,
    )


def crowd(cluster: Cluster) -> tuple[str, Check]:
    began = time.monotonic()
    row = run(cluster, f"load_hot_rows(clients => {CROWD}, duration => '5s')")
    overhead = time.monotonic() - began - row.elapsed / 1000
    heading = ["Clients", "tps", "p99 latency, ms", "Errors", "Set-up, start and clean-up, s"]
    cells = [
        f"{CROWD:,}",
        f"{row.tps:,.0f}",
        f"{row.latency_p99:,.0f}",
        row.errors,
        f"{overhead:.1f}",
    ]
    return table(heading, [cells]), (f"{CROWD} clients", row.state == "done" and row.errors == 0)


def main() -> None:
    with Cluster({"max_locks_per_transaction": 1024}, preload=["pglockext"]) as cluster:
        blocks = {"load-machine": machine(cluster)}
        cluster.pgbench("--initialize")
        compared = [beside_pgbench(cluster, clients) for clients in (2, 8)]
        heading = ["Clients", "pgbench, tps", "`load_script`, tps", "Ratio"]
        blocks["pgbench"] = table(heading, [cells for cells, _ in compared])
        blocks["pad"], pad_check = top_pad(cluster)
    with Cluster(
        {"max_worker_processes": CROWD + 10, "fsync": True}, preload=["pglockext"]
    ) as cluster:
        blocks["crowd"], crowd_check = crowd(cluster)
    rewrite(blocks)
    checks = [*(check for _, check in compared), pad_check, crowd_check]
    sys.exit("\n".join(f"missed: {goal}" for goal, is_met in checks if not is_met) or 0)


if __name__ == "__main__":
    main()
