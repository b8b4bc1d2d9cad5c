"""What pglockext costs a statement: instructions by callgrind, and pgbench's throughput.

PARTS="instructions scaling throughput" chooses among the tables.
"""

import os
import re
import shutil
import statistics
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from figures import machine, rewrite, table
from harness import Cluster, Session, wait_until

STOCK, BASELINE, OURS = "stock", "pg_stat_statements", "pg_stat_statements + pglockext"
PRELOADS = {
    STOCK: [],
    BASELINE: ["pg_stat_statements"],
    OURS: ["pg_stat_statements", "pglockext"],
    "pglockext": ["pglockext"],
    "pg_wait_sampling": ["pg_wait_sampling"],
}
SETTINGS = {"autovacuum": False, "jit": False, "max_parallel_workers_per_gather": 0}
SETUP = """
CREATE TABLE account (id int PRIMARY KEY, balance int);
INSERT INTO account SELECT generate_series(1, 10000), 0;
CREATE TABLE event (id int, who int) PARTITION BY HASH (id);
CREATE INDEX ON event (who);
SELECT format('CREATE TABLE event_%s PARTITION OF event FOR VALUES WITH (MODULUS 100, REMAINDER %s)',
              n, n) FROM generate_series(0, 99) n \\gexec
INSERT INTO event SELECT n, n FROM generate_series(1, 100000) n;
VACUUM ANALYZE;
"""
# How often these run depends on the clock, which callgrind slows, so they are left out.
BY_THE_CLOCK = ("secure_read", "pgstat_report_stat", "pglockext::capture::witness::measure")
# What a call counts as: about its mean. The true cost depends on the heap that the backend inherits,
# which any change to the server's settings or libraries reshuffles.
FIXED_PRICES = {"malloc|calloc|realloc|free": 150, r"(?:__)?strcmp\w*": 25}
BY_KEY = "SELECT balance FROM account WHERE id = 42"
CATCHING = """DO $$BEGIN INSERT INTO account VALUES (1, 0);
EXCEPTION WHEN unique_violation THEN NULL; END$$"""
# The most that we may add to pg_stat_statements: percent a statement, and instructions a lock.
STATEMENT_BUDGET = 1
ADVISORY_LOCK_BUDGET = 150


@dataclass(frozen=True)
class Workload:
    name: str
    statement: str
    repeats: int
    prepared: bool = False
    first: str = "SELECT"


WORKLOADS = [
    Workload("primary-key SELECT", BY_KEY, 1500),
    Workload("the same, prepared by protocol", BY_KEY, 1500, prepared=True),
    Workload("the same, by EXECUTE", "EXECUTE p", 1500, first=f"PREPARE p AS {BY_KEY}"),
    Workload(
        "prepared count over 100 partitions",
        "SELECT count(*) FROM event WHERE who = -1",
        20,
        prepared=True,
    ),
    Workload("PL/pgSQL block that catches a unique violation", CATCHING, 600),
]


def advisory_locks(count: int) -> Workload:
    keys = f"SELECT count(pg_advisory_xact_lock(n)) FROM generate_series(1, {count}) n"
    return Workload("advisory", keys, 3)


@dataclass(frozen=True)
class Cost:
    instructions: float
    own_instructions: float
    """Those in our library."""
    lwlocks: float
    """Acquisitions by our own code."""


def preloads(cluster: Cluster) -> dict[str, list[str]]:
    has = cluster.installation.has_library
    return {name: libs for name, libs in PRELOADS.items() if all(map(has, libs))}


@contextmanager
def under_callgrind(cluster: Cluster, libraries: Sequence[str]) -> Iterator[None]:
    toggles = " ".join(f"'--toggle-collect={name}'" for name in BY_THE_CLOCK)
    wrapper = cluster.folder / "callgrind"
    wrapper.write_text(
        f"#!/bin/sh\nexec valgrind --quiet --tool=callgrind --compress-strings=no "
        f"{toggles} --collect-atstart=yes "
        f"--callgrind-out-file='{cluster.folder}/callgrind.%p' "
        f"'{cluster.installation.program('postgres')}' \"$@\"\n"
    )
    wrapper.chmod(0o755)
    cluster.configure({"shared_preload_libraries": ",".join(libraries)})
    cluster.start(wrapper)
    try:
        yield
    finally:
        cluster.stop()


def run(session: Session, workload: Workload, repeats: int) -> None:
    session.execute(workload.first)
    connection, statement = session.pgconn, workload.statement.encode()
    if workload.prepared:
        connection.prepare(b"p", statement)
    for _ in range(repeats):
        result = (
            connection.exec_prepared(b"p", []) if workload.prepared else connection.exec_(statement)
        )
        assert not result.error_message, result.error_message


def session_cost(cluster: Cluster, workload: Workload, repeats: int) -> Cost:
    """Everything that one backend does, from its start to its exit."""
    with cluster.connect() as session:
        run(session, workload, repeats)
    wait_until(lambda: not Path(f"/proc/{session.pid}").exists(), "the backend's profile")
    profile = (cluster.folder / f"callgrind.{session.pid}").read_text(errors="replace")
    parts = [(part.partition("\n")[0], part) for part in profile.split("\nob=")]
    ours = [part for library, part in parts if "pglockext.so" in library]
    outside_libc = "\n".join(part for library, part in parts if "/libc." not in library)
    luck = 0
    for names, price in FIXED_PRICES.items():
        calls = rf"^cfn=(?:{names})(?:'\d+)?\ncalls=(\d+).*\n\S+ (\d+)"
        luck += sum(int(cost) - price * int(n) for n, cost in re.findall(calls, outside_libc, re.M))
    # The line after "calls=" has the callee's cost.
    own_lines = r"^calls=.*\n.*|^[\d+*-]\S* (\d+)"
    acquisitions = r"^cfn=LWLock(?:Conditional)?Acquire(?:'\d+)?\ncalls=(\d+)"
    return Cost(
        int(re.findall(r"^totals: (\d+)", profile, re.M)[0]) - luck,
        sum(int(cost or 0) for cost in re.findall(own_lines, "\n".join(ours), re.M)),
        sum(map(int, re.findall(acquisitions, "\n".join(ours), re.M))),
    )


def statement_cost(cluster: Cluster, workload: Workload) -> Cost:
    """The difference between a long and a short session, so without start-up and warm-up."""
    warm_up = max(2, min(100, workload.repeats // 3))
    session_cost(cluster, workload, 1)
    short = session_cost(cluster, workload, warm_up)
    long = session_cost(cluster, workload, warm_up + workload.repeats)
    if "pglockext" in str(cluster.settings["shared_preload_libraries"]):
        assert short.lwlocks, "a session takes our locks at its start and exit, yet none was seen"
    return Cost(
        (long.instructions - short.instructions) / workload.repeats,
        (long.own_instructions - short.own_instructions) / workload.repeats,
        (long.lwlocks - short.lwlocks) / workload.repeats,
    )


def measure(
    cluster: Cluster, libraries: Sequence[str], workloads: Sequence[Workload]
) -> list[Cost]:
    with under_callgrind(cluster, libraries):
        # A server's first session reads other catalog pages than the later ones do.
        session_cost(cluster, workloads[0], 1)
        return [statement_cost(cluster, workload) for workload in workloads]


def percent(value: float, base: float) -> str:
    return f"{100 * (value / base - 1):+.2f}%"


def instructions(cluster: Cluster) -> str:
    costs = {name: measure(cluster, libs, WORKLOADS) for name, libs in preloads(cluster).items()}
    others = [name for name in costs if name != STOCK]
    rows = []
    for number, workload in enumerate(WORKLOADS):
        cost = {name: each[number] for name, each in costs.items()}
        stock = cost[STOCK].instructions
        rows.append(
            [
                workload.name,
                f"{stock:,.0f}",
                *(percent(cost[name].instructions, stock) for name in others),
                f"**{percent(cost[OURS].instructions, cost[BASELINE].instructions)}**",
                f"{cost[OURS].lwlocks:z.2f}",
            ]
        )
    ours = ["We add to pg_stat_statements", "Our LWLocks"]
    return table(["Instructions a statement", STOCK, *others, *ours], rows)


def scaling(cluster: Cluster) -> str:
    sizes = (1000, 10000)
    cluster.configure({"max_locks_per_transaction": 256})
    cluster.start()
    workloads = []
    for size in sizes:
        cluster.psql(
            f"""CREATE TABLE parent_{size} ();
                SELECT format('CREATE TABLE child_{size}_%s () INHERITS (parent_{size})', n)
                FROM generate_series(2, {size}) n \\gexec"""
        )
        tables = f"BEGIN; LOCK parent_{size} IN ACCESS SHARE MODE; COMMIT"
        workloads += [Workload("table", tables, 3), advisory_locks(size)]
    cluster.stop()
    base, ours = (measure(cluster, PRELOADS[name], workloads) for name in (BASELINE, OURS))
    rows = [
        [
            f"{size:,} {workload.name} locks",
            f"{before.instructions / size:,.0f}",
            f"{(after.instructions - before.instructions) / size:+.0f}",
            f"{after.own_instructions / size:.0f}",
        ]
        for workload, size, before, after in zip(
            workloads, [size for size in sizes for _ in range(2)], base, ours, strict=True
        )
    ]
    heading = ["Instructions a lock, in a transaction of", BASELINE, "We add", "In our library"]
    return table(heading, rows)


def throughput(cluster: Cluster, rounds: int = 5, seconds: int = 2) -> str:
    scripts = {
        "select-only": ["-S"],
        "select-only, prepared": ["-S", "-M", "prepared"],
        "tpcb-like, prepared": ["-M", "prepared"],
    }
    cluster.start()
    cluster.pgbench("-i", "-q", "-s", 2)
    tps: dict[tuple[str, str], list[float]] = {}
    for _ in range(rounds):
        for name, libraries in preloads(cluster).items():
            cluster.restart({"shared_preload_libraries": ",".join(libraries)})
            for script, options in scripts.items():
                result = cluster.pgbench(*options, "-c", 2, "-T", seconds)
                tps.setdefault((script, name), []).append(result.tps)
    cluster.stop()

    def ratio(script: str, name: str, base: str) -> str:
        ratios = [a / b for a, b in zip(tps[script, name], tps[script, base], strict=True)]
        return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"

    others = [name for name in preloads(cluster) if name != STOCK]
    rows = [
        [
            script,
            f"{statistics.median(tps[script, STOCK]):,.0f}",
            *(ratio(script, name, STOCK) for name in others),
            f"**{ratio(script, OURS, BASELINE)}**",
        ]
        for script in scripts
    ]
    return table(["pgbench", "stock, tps", *others, "With us, to pg_stat_statements"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (instructions, throughput, scaling)}
    chosen = os.environ.get("PARTS", "").split() or list(parts)
    if unknown := set(chosen) - set(parts):
        sys.exit(f"unknown part {unknown.pop()}; choose among {', '.join(parts)}")
    if not shutil.which("valgrind"):
        sys.exit("this benchmark needs valgrind on PATH")
    with Cluster(SETTINGS, preload=[]) as cluster:
        setting = machine(cluster)
        cluster.psql(SETUP)
        cluster.stop()
        for name in chosen:
            rewrite({name: f"{parts[name](cluster)}\n\n{setting}"})


if __name__ == "__main__":
    main()
