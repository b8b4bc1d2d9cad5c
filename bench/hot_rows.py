"""pgbench on hot rows, with early lock release and as in stock."""

import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import figures
from harness import Cluster, Session, wait_until
from harness.system import allow_many_connections

STOCK, BOTH, QUEUE, RELEASE = "Stock", "`early_lock_release`", "Queue alone", "Release alone"
# Values of early_lock_release and row_queue.
SETTINGS = {
    STOCK: ("off", "off"),
    QUEUE: ("off", "key_lock"),
    RELEASE: ("on", "off"),
    BOTH: ("on", "auto"),
}
# The least ratios to stock.
ONE_ROW_TARGETS = {8: 2.0, 64: 4.0, 400: 10.0, 1000: 10.0}
FLOOR, UNCONTENDED_FLOOR = 0.9, 0.97

UPDATE = "UPDATE t SET v = v + 1 WHERE k = :k;"
SPREAD = {
    "Update": "UPDATE t SET v = v + 1 WHERE k BETWEEN :k AND :last;",
    "Upsert": "INSERT INTO t SELECT generate_series(:k::int, :last::int), 1"
    " ON CONFLICT (k) DO UPDATE SET v = t.v + 1;",
}
UNCONTENDED = [(it, *size) for it in SPREAD for size in [(1, 1), (1, 100), (8, 1)]]
MIXED = f"\\if random(0, 1) = 0\n{UPDATE}\n\\else\nSELECT v FROM t WHERE k = :k;\n\\endif"


@dataclass(frozen=True)
class Workload:
    title: str
    script: str
    """Empty for pgbench's own."""
    rows: int = 1
    transactions: str = "SELECT sum(v) FROM t"
    synchronous_commit: str = "on"
    warm_up: float = 2.5
    """Seconds for 1,000 clients, who all start at once."""


HALF = "SELECT 2 * sum(v) FROM t"
ONE_ROW = Workload("One row", f"\\set k 1\n{UPDATE}")
UPSERT = Workload(
    "Upsert", "INSERT INTO t VALUES (1, 1) ON CONFLICT (k) DO UPDATE SET v = t.v + 1;"
)
OTHERS = [
    UPSERT,
    Workload("TPC-B, scale 1", "", transactions="SELECT count(*) FROM pgbench_history", warm_up=12),
    Workload("100 rows, uniform", f"\\set k random(1, 100)\n{MIXED}", 100, HALF),
    Workload("100 rows, Zipfian", f"\\set k random_zipfian(1, 100, 1.1)\n{MIXED}", 100, HALF),
]
# With no flush to share, only the queue's own cost and gain remain.
ASYNCHRONOUS = [
    replace(it, title=f"{it.title}, asynchronous", synchronous_commit="off")
    for it in (ONE_ROW, UPSERT)
]
REPLICATED = replace(ONE_ROW, title="One row, synchronous standby")

# For each setting, its rate in each round.
Rates = dict[str, list[float]]
# By number of clients.
Curve = dict[int, Rates]


def create_tables(cluster: Cluster, workload: Workload) -> None:
    if not workload.script:
        cluster.pgbench("--initialize", "--quiet")
        return
    cluster.psql(f"""
        DROP TABLE IF EXISTS t;
        CREATE TABLE t (k int PRIMARY KEY, v int) WITH (autovacuum_enabled = off);
        INSERT INTO t SELECT generate_series(1, {workload.rows}), 0""")


def switch(cluster: Cluster, setting: str) -> None:
    early, queue = SETTINGS[setting]
    cluster.configure({"pglockext.early_lock_release": early, "pglockext.row_queue": queue})
    os.kill(cluster.pid, signal.SIGHUP)


@contextmanager
def traffic(cluster: Cluster, workload: Workload, clients: int) -> Iterator[Session]:
    create_tables(cluster, workload)
    options = ("--protocol=prepared", "--jobs=2", "--no-vacuum", "--time=3600")
    settings = {"synchronous_commit": workload.synchronous_commit}
    with cluster.connect() as session, ThreadPoolExecutor(1) as pool:
        running = pool.submit(
            cluster.pgbench,
            *(*options, "--client", clients),
            script=workload.script,
            settings=settings,
            check=False,
        )
        try:
            wait_until(lambda: running.done() or count(session, workload) > clients, "pgbench")
            yield session
            if running.done():
                sys.exit(running.result().output)
        finally:
            session.wait_for("""SELECT count(pg_terminate_backend(pid)) = 0 FROM pg_stat_activity
                                WHERE application_name = 'pgbench'""")


@contextmanager
def busy_cores(count: int) -> Iterator[None]:
    # In sessions of their own, as backends are, since the kernel may share the cores by session.
    loop = ["sh", "-c", "while :; do :; done"]
    hogs = [subprocess.Popen(loop, start_new_session=True) for _ in range(count)]
    try:
        yield
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()


def count(session: Session, workload: Workload) -> int:
    return int(session.value(workload.transactions))


def rate(session: Session, workload: Workload, seconds: float) -> float:
    before, start = count(session, workload), time.monotonic()
    time.sleep(seconds)
    return (count(session, workload) - before) / (time.monotonic() - start)


def alternating(
    cluster: Cluster, workload: Workload, clients: int, settings: Sequence[str], hogs: int
) -> Rates:
    """Switches the setting under one running pgbench, faster than the machine's speed drifts."""
    rates: Rates = {each: [] for each in settings}
    with traffic(cluster, workload, clients) as session, busy_cores(hogs):
        for setting in list(settings) * 5:
            switch(cluster, setting)
            time.sleep(0.1 + clients / 400)
            rates[setting].append(rate(session, workload, 0.3))
    return rates


def one_by_one(
    cluster: Cluster, workload: Workload, clients: int, settings: Sequence[str], hogs: int
) -> Rates:
    """A crowd takes long to collapse and to recover, so each setting gets a pgbench of its own."""
    rates: Rates = {}
    for setting in settings:
        switch(cluster, setting)
        with traffic(cluster, workload, clients) as session, busy_cores(hogs):
            time.sleep(1.5 + workload.warm_up * clients / 1000)
            rates[setting] = [rate(session, workload, 2.5)]
    return rates


def curve(
    cluster: Cluster,
    workload: Workload,
    settings: Sequence[str] = (STOCK, BOTH),
    clients: Sequence[int] = tuple(ONE_ROW_TARGETS),
    hogs: int = 0,
) -> Curve:
    print(workload.title, file=sys.stderr)
    return {
        each: (alternating if each < 100 else one_by_one)(cluster, workload, each, settings, hogs)
        for each in clients
    }


def uncontended(cluster: Cluster, statement: str, clients: int, rows: int) -> Rates:
    """Each client draws the setting for each statement, so that both meet the same noise."""
    create_tables(cluster, replace(ONE_ROW, rows=100_000))
    switch(cluster, BOTH)
    with tempfile.TemporaryDirectory() as name:
        scripts = [Path(name, value) for value in ("off", "on")]
        for script in scripts:
            script.write_text(
                f"\\set k random(1, {100_001 - rows})\n\\set last :k + {rows - 1}\n"
                f"SET pglockext.early_lock_release = {script.name};\n{SPREAD[statement]}\n"
            )
        options = ("--protocol=prepared", "--no-vacuum", "--time=6", "--client", clients)
        log = ("--log", f"--log-prefix={name}/log")
        cluster.pgbench(*options, *log, *(f"--file={script}" for script in scripts))
        lines = [
            it.split() for file in Path(name).glob("log*") for it in file.read_text().splitlines()
        ]
    # The median, since a few slow flushes outweigh all else in a mean.
    return {
        setting: [
            1e6 * clients / statistics.median(int(it[2]) for it in lines if int(it[3]) == number)
        ]
        for number, setting in enumerate([STOCK, BOTH])
    }


def ratio(rates: Rates, setting: str = BOTH) -> float:
    """Within a round, since the machine's speed drifts between rounds."""
    return statistics.median(a / b for a, b in zip(rates[setting], rates[STOCK], strict=True))


def table(heading: list[str], lines: list[tuple[list[object], Rates]]) -> str:
    def cell(rates: Rates, setting: str) -> str:
        tps = f"{statistics.median(rates[setting]):,.0f}"
        return tps if setting == STOCK else f"{tps} ({ratio(rates, setting):.2f}x)"

    settings = list(lines[0][1])
    rows = ([*first, *(cell(rates, each) for each in settings)] for first, rates in lines)
    return figures.table([*heading, *(f"{each}, tps" for each in settings)], rows)


def by_clients(points: Curve) -> str:
    return table(["Clients"], [([f"{clients:,}"], rates) for clients, rates in points.items()])


def by_workload(curves: dict[Workload, Curve]) -> str:
    lines: list[tuple[list[object], Rates]] = [
        ([workload.title, f"{clients:,}"], rates)
        for workload, points in curves.items()
        for clients, rates in points.items()
    ]
    return table(["Workload", "Clients"], lines)


def plot(points: Curve) -> str:
    series = {
        each.strip("`"): {n: statistics.median(rates[each]) for n, rates in points.items()}
        for each in SETTINGS
    }
    return figures.plot("hot-row", "One row: tps", "clients", series)


def main() -> None:
    allow_many_connections()
    server = {"fsync": True, "max_connections": 1100, "checkpoint_timeout": "1h"}
    with Cluster(server | {"max_wal_size": "8GB"}, preload=["pglockext"]) as cluster:
        # Every backend reads it at each switch.
        (cluster.data_dir / "postgresql.conf").write_text("include 'harness.conf'\n")
        machine, cores = figures.machine(cluster), os.cpu_count() or 1
        alone = {case: uncontended(cluster, *case) for case in UNCONTENDED}
        one_row = curve(cluster, ONE_ROW, list(SETTINGS))
        others = {each: curve(cluster, each) for each in OTHERS}
        others |= {each: curve(cluster, each, clients=(8, 64, 400)) for each in ASYNCHRONOUS}
        busy_row = curve(cluster, ONE_ROW, list(SETTINGS), hogs=cores)
        busy = {each: curve(cluster, each, hogs=cores) for each in OTHERS}
        cluster.standby()
        cluster.reload({"synchronous_standby_names": "*"})
        others[REPLICATED] = curve(cluster, REPLICATED)
        busy[REPLICATED] = curve(cluster, REPLICATED, hogs=cores)
    figures.rewrite(
        {
            "hot-rows-machine": machine,
            "one-row": f"{plot(one_row)}\n\n{by_clients(one_row)}",
            "other-workloads": by_workload(others),
            "busy-row": by_clients(busy_row),
            "busy-workloads": by_workload(busy),
            "uncontended": table(
                ["Statement", "Clients", "Rows"], [([*size], it) for size, it in alone.items()]
            ),
        }
    )

    checks = [(f"one row, {n} clients", one_row[n], it) for n, it in ONE_ROW_TARGETS.items()]
    checks += [(f"uncontended {size}", it, UNCONTENDED_FLOOR) for size, it in alone.items()]
    for state, curves in {"quiet": others, "busy": busy | {ONE_ROW: busy_row}}.items():
        for workload, points in curves.items():
            checks += [(f"{workload.title}, {state}, {n}", it, FLOOR) for n, it in points.items()]
    misses = [
        f"{name}, {setting}: {ratio(rates, setting):.2f}x is below {floor}x"
        for name, rates, least in checks
        for setting in rates
        if ratio(rates, setting) < (floor := least if setting == BOTH else FLOOR)
    ]
    sys.exit("\n".join(misses) or 0)


if __name__ == "__main__":
    main()
