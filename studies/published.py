"""Replays the published studies, and rewrites their tables and plots in docs/benchmarks.md."""

import json
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack

import figures
import overhead
from figures import machine, rewrite, table
from harness import Cluster, Installation, Row, Session
from overhead import Workload

LEVELS = ("repeatable read", "serializable")
PAD = json.dumps({"pglockext.malloc_top_pad": "64MB"})

ON_TABLES = """SELECT coalesce(sum(wait_time), 0) AS lock_manager_time FROM pglockext.stat_waits
               WHERE wait_event = 'LockManager' AND relid >= 16384"""

# A session on a server with each number of fast-path slots.
Servers = Mapping[int, Session]
# Runs by series, then by the value swept.
Sweeps = Mapping[str, Mapping[int, Row]]
Measure = Callable[[Row], float]


def sweep(session: Session, call: str, values: tuple[int, ...]) -> dict[int, Row]:
    """`call` refers to the value as n."""

    def run(n: int) -> Row:
        session.execute("SELECT pglockext.reset('statistics')")
        result = session.row(f"SELECT r.* FROM (VALUES ({n})) v (n), pglockext.{call} r")
        return Row(result | session.row(ON_TABLES))

    return {n: run(n) for n in values}


def tps(run: Row) -> float:
    return float(run.tps)


def per_transaction(column: str) -> Measure:
    return lambda run: run[column] / run.transactions


def planning(run: Row) -> float:
    return float(1000 * run.plan_time)


def the_rest(run: Row) -> float:
    return float(1000 * (run.latency_avg - run.plan_time))


def lock_manager(run: Row) -> float:
    return float(1000 * run.lock_manager_time / run.transactions)


MISSED = per_transaction("missed_group_full")


def plot(name: str, title: str, x_label: str, sweeps: Sweeps, measure: Measure) -> str:
    series = {label: {x: measure(run) for x, run in runs.items()} for label, runs in sweeps.items()}
    return figures.plot(f"study-{name}", title, x_label, series)


def grid(x_label: str, sweeps: Sweeps, measures: Mapping[str, Measure], digits: int = 0) -> str:
    """A row for each value, and a column for each measure of each series."""
    columns = [
        (f"{name}, {label}", runs, measure)
        for name, measure in measures.items()
        for label, runs in sweeps.items()
    ]

    def cell(value: float) -> str:
        return f"{value:,.{digits if value < 100 else 0}f}"

    rows = (
        [f"{x:,}", *(cell(measure(runs[x])) for _, runs, measure in columns)]
        for x in next(iter(sweeps.values()))
    )
    return table([x_label, *(heading for heading, _, _ in columns)], rows)


def by_relations(sweeps: Sweeps, relations: Callable[[int], int]) -> Sweeps:
    """The points at powers of two, which have room for a label on a logarithmic axis."""
    return {
        label: {relations(x): run for x, run in runs.items() if relations(x).bit_count() == 1}
        for label, runs in sweeps.items()
    }


def indexes(servers: Servers) -> str:
    call = "load_indexes(indexes => n, clients => 2, duration => '1s')"
    sweeps = {f"{n} slots": sweep(servers[n], call, (0, 6, 14, 15, 20, 30, 62)) for n in (16, 64)}
    image = plot(
        "indexes",
        "Planning time, µs",
        "relations locked",
        by_relations(sweeps, lambda n: n + 2),
        planning,
    )
    measures = {"Missed": MISSED, "Planning µs": planning, "Other µs": the_rest}
    call = "load_indexes(indexes => n, clients => 32, duration => '2s')"
    crowded = {f"{n} slots": sweep(servers[n], call, (14, 15, 30, 62)) for n in (16, 64)}
    times = grid("Extra indexes, 32 clients", crowded, {"tps": tps, "LockManager µs": lock_manager})
    return f"{image}\n\n{grid('Extra indexes', sweeps, measures)}\n\n{times}"


def partitions_join(servers: Servers) -> str:
    call = "load_partitions(clients => n, duration => '1s')"
    sweeps = {f"{n} slots": sweep(servers[n], call, (1, 2, 8, 32)) for n in (16, 1024)}
    image = plot("join", "join over 10 partitions: tps", "clients", sweeps, tps)
    measures = {"tps": tps, "Missed": MISSED, "LockManager µs": lock_manager}
    return f"{image}\n\n{grid('Clients', sweeps, measures)}"


def partitions_count(servers: Servers) -> str:
    call = "load_partitions(query => 'count', prepared => true, clients => n, duration => '1s', settings => '{}')"
    variants = {"16 slots": (16, "{}"), "1024 slots": (1024, "{}"), "1024 + pad": (1024, PAD)}
    sweeps = {
        label: sweep(servers[slots], call.format(settings), (1, 2, 8))
        for label, (slots, settings) in variants.items()
    }
    image = plot("count", "count over 100 partitions: tps", "clients", sweeps, tps)
    return f"{image}\n\n{grid('Clients', sweeps, {'tps': tps, 'Faults': per_transaction('page_faults')})}"


def starjoin(servers: Servers) -> str:
    call = "load_starjoin(dimensions => n, prepared => true, clients => 2, duration => '1s')"
    sweeps = {f"{n} slots": sweep(servers[n], call, (3, 7, 8, 15, 31)) for n in (16, 64)}
    points = by_relations(sweeps, lambda n: 2 * n + 2)
    image = plot("starjoin", "Missed locks a transaction", "relations locked", points, MISSED)
    return f"{image}\n\n{grid('Dimensions', sweeps, {'Missed': MISSED, 'tps': tps})}"


def strong_locks(servers: Servers) -> str:
    runs = sweep(servers[64], "load_strong_locks(n = 1, clients => 2, duration => '2s')", (0, 1))
    fast, missed = per_transaction("via_fastpath"), per_transaction("missed_collision")
    rows = (
        [
            json.dumps(run.params["collide"]),
            f"{fast(run):g}",
            f"{missed(run):g}",
            run.waits,
            f"{run.tps:,.0f}",
        ]
        for run in runs.values()
    )
    return table(["`collide`", "Fast-path locks", "Collisions", "Waits", "tps"], rows)


def hot_rows(servers: Servers) -> str:
    call = "load_hot_rows(zipf => {}, clients => n, duration => '2s')"
    keys = {"uniform": 0, "Zipfian": 1.1}
    sweeps = {
        label: sweep(servers[64], call.format(zipf), (10, 50, 250, 1000))
        for label, zipf in keys.items()
    }
    image = plot("hot-rows", "100 rows, half updates: tps", "clients", sweeps, tps)
    return f"{image}\n\n{grid('Clients', sweeps, {'tps': tps, 'Waits': per_transaction('waits')}, digits=2)}"


def frozenid(servers: Servers) -> str:
    session = servers[64]
    held = """SELECT 1000 * sum(total_hold_time) / sum(acquired) FROM pglockext.stat_locks
              WHERE locktype = 'frozenid'"""
    rows = []
    for tables in (0, 1000, 5000):
        session.execute("SELECT pglockext.reset()")
        run = sweep(
            session, "load_frozenid(tables => n, clients => 2, duration => '1s')", (tables,)
        )[tables]
        waiting = 100 * run.wait_events.get("Lock:frozenid", 0)
        rows.append(
            [f"{tables:,}", f"{session.value(held):,.0f}", f"{waiting:.0f}", f"{run.tps:,.0f}"]
        )
    return table(["Tables", "Lock held, µs", "Lock:frozenid %", "Vacuums a second"], rows)


def scan_instructions() -> dict[str, float]:
    """What a stock server spends on each row of load_ssi's scan, by isolation level."""
    size, costs = 100_000, {}
    scans = {f"enable_{scan}scan": False for scan in ("seq", "bitmap", "indexonly")}
    with Cluster(overhead.SETTINGS | scans, preload=[]) as cluster:
        cluster.psql(
            f"""CREATE TABLE item (id int PRIMARY KEY, value int);
                INSERT INTO item SELECT generate_series(1, {size}), 0; VACUUM ANALYZE item"""
        )
        cluster.stop()
        with overhead.under_callgrind(cluster, []):
            for level in LEVELS:
                first = f"SET default_transaction_isolation = '{level}'"
                scan = Workload(level, "SELECT count(*) FROM item WHERE id > 0", 1, first=first)
                costs[level] = overhead.statement_cost(cluster, scan).instructions / size
    return costs


def predicate_locks(servers: Servers) -> str:
    def run(level: str, arguments: str) -> Row:
        call = f"load_ssi(isolation => '{level}', duration => '1s', {arguments})"
        return servers[64].row(f"SELECT * FROM pglockext.{call}")

    # One run's time varies by more than the levels differ, so they take turns.
    rounds = [{it: run(it, "clients => 1").latency_p50 for it in LEVELS} for _ in range(7)]
    instructions, rows = scan_instructions(), []
    for level in LEVELS:
        # A smaller table, so that there are enough transactions to take a share of.
        mixed = run(level, "clients => 2, rows => 10000, update_percent => 50")
        failures = mixed.serialization_failures
        failed = 100 * failures / (failures + mixed.transactions)
        best = min(times[level] for times in rounds)
        rows.append([level, f"{best:,.0f}", f"{instructions[level]:,.0f}", f"{failed:.0f}"])
    return table(["Isolation", "One client's scan, ms", "Instructions a row", "Failed, %"], rows)


STUDIES = (
    indexes,
    partitions_join,
    partitions_count,
    starjoin,
    strong_locks,
    hot_rows,
    frozenid,
    predicate_locks,
)


def main() -> None:
    if Installation.current().major < 18:
        sys.exit("The studies vary the number of fast-path slots, which needs PostgreSQL 18.")
    with ExitStack() as stack:
        servers, blocks = {}, {}
        for slots in (16, 64, 1024):
            workers = 1010 if slots == 64 else 40
            settings = {"max_locks_per_transaction": slots, "max_worker_processes": workers}
            settings |= {"fsync": True, "autovacuum": False}
            cluster = stack.enter_context(Cluster(settings, preload=["pglockext"]))
            servers[slots] = cluster.connect()
        blocks["studies-machine"] = machine(cluster)
        for study in STUDIES:
            print(study.__name__, file=sys.stderr)
            blocks[study.__name__] = study(servers)
    rewrite(blocks)


if __name__ == "__main__":
    main()
