"""pgbench on hot rows, with and without the row queue."""

import itertools
import re
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import figures
from harness import Cluster, PgbenchResult, Session, wait_until
from harness.system import allow_many_connections

METHODS = ("key_lock", "chain")
SETTINGS = ("off", *METHODS)
# The least that the better method must reach, as a ratio to the setting off.
FLOOR, UNCONTENDED_FLOOR = 0.9, 0.97
UPDATE = "UPDATE t SET v = v + 1 WHERE k = :k;"
SETTLING, PHASE, ALTERNATIONS = 0.1, 0.2, 24


@dataclass(frozen=True)
class Point:
    clients: int
    rows: int = 1
    synchronous_commit: str = "on"
    half_selects: bool = False
    zipfian: bool = False
    rounds: int = field(default=1, compare=False)
    """For a point that does not settle quickly."""

    def settles_quickly(self) -> bool:
        """Within SETTLING of a change of the setting. A crowd on one row takes longer to collapse."""
        return self.clients <= (32 if self.rows == 1 or self.zipfian else 100)

    def script(self) -> str:
        key = f"random_zipfian(1, {self.rows}, 1.1)" if self.zipfian else f"random(1, {self.rows})"
        mixed = f"\\if random(0, 1) = 0\n{UPDATE}\n\\else\nSELECT v FROM t WHERE k = :k;\n\\endif"
        return f"\\set k {key}\n{mixed if self.half_selects else UPDATE}\n"


TARGETS = {
    Point(8): FLOOR,
    Point(64, rounds=3): 2,
    Point(400, rounds=3): 4,
    Point(400, rows=100): FLOOR,
    Point(8, synchronous_commit="off"): FLOOR,
    Point(16, synchronous_commit="off"): FLOOR,
    Point(32, synchronous_commit="off"): FLOOR,
    Point(400, synchronous_commit="off"): FLOOR,
    Point(64, rows=100, synchronous_commit="off"): FLOOR,
}
CURVES = {
    "one-row": ("One row, all updates", [Point(clients) for clients in (8, 64, 400, 1000)]),
    "uniform": (
        "100 rows, half updates",
        [Point(clients, 100, half_selects=True) for clients in (10, 70, 400, 1000)],
    ),
    "zipfian": (
        "100 rows, half updates, Zipfian",
        [Point(clients, 100, half_selects=True, zipfian=True) for clients in (10, 70, 400, 1000)],
    ),
}

# For each setting, its rate in each round.
Rates = dict[str, list[float]]
Results = dict[Point, Rates]


def create_table(cluster: Cluster, rows: int) -> None:
    cluster.psql(f"""
        DROP TABLE IF EXISTS t;
        CREATE TABLE t (k int PRIMARY KEY, v int) WITH (autovacuum_enabled = off);
        INSERT INTO t SELECT generate_series(1, {rows}), 0""")


def run(cluster: Cluster, point: Point, seconds: int, settings: dict[str, str]) -> PgbenchResult:
    return cluster.pgbench(
        *("--protocol=prepared", "--jobs=2", "--progress=1"),
        *("--client", point.clients, "--time", seconds),
        script=point.script(),
        settings=settings | {"synchronous_commit": point.synchronous_commit},
    )


def updates(session: Session) -> int:
    """Each takes one transaction id."""
    return int(session.value("SELECT pg_snapshot_xmax(pg_current_snapshot())::text"))


def phase_tps(session: Session, point: Point, setting: str) -> float:
    session.execute(f"ALTER SYSTEM SET pglockext.row_queue = {setting}")
    session.execute("SELECT pg_reload_conf()")
    time.sleep(SETTLING)
    before, start = updates(session), time.monotonic()
    time.sleep(PHASE)
    rate = (updates(session) - before) / (time.monotonic() - start)
    return 2 * rate if point.half_selects else rate


def alternating(cluster: Cluster, point: Point) -> list[dict[str, float]]:
    """Switches the setting under one running pgbench, faster than the machine's speed drifts."""
    create_table(cluster, point.rows)
    seconds = int(ALTERNATIONS * len(SETTINGS) * (SETTLING + PHASE)) + 2
    orders = itertools.cycle(itertools.permutations(SETTINGS))
    rounds = []
    with cluster.connect() as session, ThreadPoolExecutor(1) as pool:
        warm = updates(session) + 10 * point.clients
        running = pool.submit(run, cluster, point, seconds, {})
        wait_until(lambda: running.done() or updates(session) > warm, "pgbench to start")
        while not running.done():
            rounds.append({each: phase_tps(session, point, each) for each in next(orders)})
        running.result()
    # pgbench stopped during the last.
    return rounds[:-1]


def crowd_tps(cluster: Cluster, point: Point, setting: str) -> float:
    # Connecting counts towards pgbench's time, and on a slow machine it can take all of it.
    for seconds in (factor * (5 + point.clients // 100) for factor in (1, 2, 4, 8)):
        create_table(cluster, point.rows)
        output = run(cluster, point, seconds, {"pglockext.row_queue": setting}).output
        progress = re.findall(r"progress: ([\d.]+) s, ([\d.]+) tps", output)
        # Leaves out two seconds of cold backends, and the end, when the crowd thins out.
        rates = (float(rate) for at, rate in progress if float(at) < seconds + 0.5)
        steady = list(itertools.dropwhile(lambda rate: rate == 0, rates))[2:]
        if len(steady) >= 2:
            return statistics.mean(steady)
    sys.exit(f"{point.clients} clients could not connect and warm up in {seconds} s.")


def by_setting(rounds: list[dict[str, float]]) -> Rates:
    return {each: [rates[each] for rates in rounds] for each in SETTINGS}


def measure(cluster: Cluster, point: Point) -> Rates:
    print(point, file=sys.stderr)
    if point.settles_quickly():
        return by_setting(alternating(cluster, point))
    return by_setting(
        [{each: crowd_tps(cluster, point, each) for each in SETTINGS} for _ in range(point.rounds)]
    )


def uncontended(cluster: Cluster, rows: int) -> Rates:
    """One client picks a setting at random for each UPDATE, so that all meet the same noise."""
    create_table(cluster, 100_000)
    update = f"UPDATE t SET v = v + 1 WHERE k >= :k AND k < :k + {rows};"
    branches = "".join(
        f"\\if :choice = {index}\nSET pglockext.row_queue = {setting};\n{update}\n\\endif\n"
        for index, setting in enumerate(SETTINGS)
    )
    script = f"\\set k random(1, {100_001 - rows})\n\\set choice random(0, 2)\n{branches}"

    def one_round() -> dict[str, float]:
        output = cluster.pgbench("--protocol=prepared", "--time=1", "-r", script=script).output
        latencies = re.findall(r"^\s*([\d.]+)\s+(?:\d+\s+)*UPDATE", output, re.MULTILINE)
        return {each: 1000 / float(ms) for each, ms in zip(SETTINGS, latencies, strict=True)}

    return by_setting([one_round() for _ in range(15)])


def ratio(rates: Rates, method: str) -> float:
    """Within a round, since the machine's speed drifts between rounds."""
    return statistics.median(a / b for a, b in zip(rates[method], rates["off"], strict=True))


def best_ratio(rates: Rates) -> float:
    return max(ratio(rates, method) for method in METHODS)


def table(heading: list[str], lines: list[tuple[list[str], Rates]]) -> str:
    def cells(rates: Rates) -> list[str]:
        tps = {each: f"{statistics.median(rates[each]):,.0f}" for each in SETTINGS}
        return [tps["off"], *(f"{tps[each]} ({ratio(rates, each):.2f}x)" for each in METHODS)]

    head = [*heading, *(f"`{each}`, tps" for each in SETTINGS)]
    return figures.table(head, ([*first, *cells(rates)] for first, rates in lines))


def write_page(machine: str, results: Results, alone: dict[int, Rates]) -> None:
    more = [point for point in TARGETS if point not in CURVES["one-row"][1]]
    blocks = {
        "row-queue-machine": machine,
        "other-settings": table(
            ["`synchronous_commit`", "Rows", "Clients"],
            [([p.synchronous_commit, str(p.rows), str(p.clients)], results[p]) for p in more],
        ),
        "uncontended": table(
            ["Rows a statement"], [([str(n)], rates) for n, rates in alone.items()]
        ),
    }
    for name, (title, points) in CURVES.items():
        series = {
            each: {p.clients: statistics.median(results[p][each]) for p in points}
            for each in SETTINGS
        }
        image = figures.plot(f"row-queue-{name}", f"{title}: tps", "clients", series)
        lines = table(["Clients"], [([f"{p.clients:,}"], results[p]) for p in points])
        blocks[name] = f"{image}\n\n{lines}"
    figures.rewrite(blocks)


def main() -> None:
    allow_many_connections()
    points = dict.fromkeys([*TARGETS, *(p for _, curve in CURVES.values() for p in curve)])
    # Leaves room for the backends of the last run, which may still be exiting.
    settings = {"fsync": True, "max_connections": 1200, "checkpoint_timeout": "1h"}
    with Cluster(settings | {"max_wal_size": "8GB"}, preload=["pglockext"]) as cluster:
        machine = figures.machine(cluster)
        results = {point: measure(cluster, point) for point in points}
        alone = {rows: uncontended(cluster, rows) for rows in (1, 100)}
    write_page(machine, results, alone)

    checks = [(str(point), results[point], least) for point, least in TARGETS.items()]
    checks.append(("without contention", alone[1], UNCONTENDED_FLOOR))
    misses = [
        f"{name}: {best_ratio(rates):.2f}x is below {least}x"
        for name, rates, least in checks
        if best_ratio(rates) < least
    ]
    sys.exit("\n".join(misses) or 0)


if __name__ == "__main__":
    main()
