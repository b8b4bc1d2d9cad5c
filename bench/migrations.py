"""An ALTER TABLE behind a long reader, under traffic; and how promptly blocking_timeout acts."""

import random
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from psycopg.errors import LockNotAvailable

import figures
from harness import Cluster, Session
from harness.system import allow_many_connections

READER_SECONDS = 5
ROUNDS = 5
TABLE = """DROP TABLE IF EXISTS t; CREATE TABLE t (k int PRIMARY KEY, v int) WITH (fillfactor = 50);
           INSERT INTO t SELECT generate_series(1, 100000), 0; VACUUM ANALYZE t; CHECKPOINT"""
TRAFFIC = """\\set k random(1, 100000)
\\if :k % 2
SELECT v FROM t WHERE k = :k;
\\else
UPDATE t SET v = v + 1 WHERE k = :k;
\\endif"""
ALTER = "ALTER TABLE t ADD note text"
BASELINE = "No `ALTER`"


def with_retries(session: Session) -> None:
    session.execute("SET lock_timeout = '200ms'")
    while True:
        with suppress(LockNotAvailable):
            session.execute(ALTER)
            return
        time.sleep(0.8)


# Each with its number of rounds.
MIGRATIONS: dict[str, tuple[Callable[[Session], object], int]] = {
    BASELINE: (lambda session: None, ROUNDS),
    "`lock_priority = low`": (
        lambda session: session.execute(f"SET pglockext.lock_priority = low; {ALTER}"),
        ROUNDS,
    ),
    "`lock_timeout` of 200 ms, once a second": (with_retries, 1),
    "Stock": (lambda session: session.execute(ALTER), 1),
}


@dataclass(frozen=True)
class Outcome:
    transactions: int
    """Those that ended while the reader was there."""
    longest: float
    lateness: float
    """From the reader's commit to the end of the ALTER. Both are in milliseconds."""


def run(cluster: Cluster, clients: int, migrate: Callable[[Session], object]) -> Outcome:
    cluster.psql(TABLE)
    reader, migration = cluster.connect(), cluster.connect()
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        options = ("-Mprepared", "-c", clients, "-T", READER_SECONDS + 2, "--log")
        traffic = pool.submit(cluster.pgbench, *options, script=TRAFFIC, cwd=folder)
        working = "application_name = 'pgbench' AND query <> ''"
        reader.wait_for(f"SELECT count(*) = {clients} FROM pg_stat_activity WHERE {working}")
        time.sleep(0.3)
        reader.execute("BEGIN; SELECT v FROM t WHERE k = 1")
        start = time.time()
        migrated = pool.submit(lambda: (migrate(migration), time.time())[1])
        time.sleep(READER_SECONDS)
        end = time.time()
        reader.execute("COMMIT")
        lateness = migrated.result() - end
        traffic.result()
        lines = [line.split() for log in Path(folder).iterdir() for line in log.open()]
    cluster.close_sessions()
    ends = [(int(line[4]) + int(line[5]) / 1e6, int(line[2]) / 1000) for line in lines]
    longest = max(latency for at, latency in ends if at >= start)
    return Outcome(sum(start <= at < end for at, _ in ends), longest, lateness * 1000)


def behind_a_reader(cluster: Cluster, clients: int) -> list[list[object]]:
    outcomes: dict[str, list[Outcome]] = {name: [] for name in MIGRATIONS}
    for number in range(ROUNDS):
        for name, (migrate, rounds) in MIGRATIONS.items():
            if number < rounds:
                outcomes[name].append(run(cluster, clients, migrate))

    def row(name: str, runs: list[Outcome]) -> list[object]:
        pairs = zip(runs, outcomes[BASELINE], strict=False)
        kept = statistics.median(it.transactions / base.transactions for it, base in pairs)
        rate = statistics.median(it.transactions for it in runs) / READER_SECONDS
        longest = statistics.median(it.longest for it in runs)
        late = "" if name == BASELINE else f"{max(it.lateness for it in runs):,.0f}"
        return [clients, name, f"{rate:,.0f}", f"{kept:.0%}", f"{longest:,.0f}", late]

    return [row(name, runs) for name, runs in outcomes.items()]


def lateness(cluster: Cluster, timeout: int, is_idle: bool) -> float:
    """How much longer than the timeout a waiter waits, in milliseconds."""
    blocker, waiter = cluster.connect(), cluster.connect()
    blocker.execute(f"SET pglockext.blocking_timeout = {timeout}; BEGIN; LOCK t")
    if not is_idle:
        blocker.send("SELECT pg_sleep(60)")
    time.sleep(0.02 + random.random() / 20)
    start = time.monotonic()
    waiter.execute("BEGIN; LOCK t; COMMIT")
    waited = time.monotonic() - start
    cluster.close_sessions()
    return waited * 1000 - timeout


def promptness(cluster: Cluster) -> str:
    rows = []
    for timeout, is_idle in [(10, False), (10, True), (200, False), (200, True)]:
        delays = [lateness(cluster, timeout, is_idle) for _ in range(20)]
        summary = (min(delays), statistics.median(delays), max(delays))
        rows.append([timeout, "idle" if is_idle else "active", *(f"{it:.1f}" for it in summary)])
    return figures.table(["Timeout, ms", "Blocker", "Least delay, ms", "Median", "Most"], rows)


def main() -> None:
    allow_many_connections()
    with Cluster({"max_connections": 220, "fsync": True, "autovacuum": False}) as cluster:
        machine = figures.machine(cluster)
        rows = [row for clients in (16, 200) for row in behind_a_reader(cluster, clients)]
        heading = ["Clients", "Migration", "tps", "Kept", "Longest transaction, ms"]
        table = figures.table([*heading, "`ALTER` ends after the reader, ms"], rows)
        figures.rewrite({"low-priority": f"{table}\n\n{machine}", "blocking": promptness(cluster)})


if __name__ == "__main__":
    main()
