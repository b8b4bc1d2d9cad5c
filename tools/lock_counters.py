"""Compares stat_locks with counters compiled into lock.c, over PostgreSQL's own suites.

It relinks the assertion build in PG_BUILD with lock_counters.h. Arguments choose among the suites.
"""

import os
import re
import shutil
import sys
from collections import Counter
from pathlib import Path

import upstream
from harness import Cluster, Installation
from harness.catalog import PATHS
from harness.system import local_dir, run

COLUMNS = (*PATHS, "waits", "nowait_failures")
LOCK_C = Path("src/backend/storage/lmgr/lock.c")
ACQUIRE = r"^LockAcquireExtended\(.*?"
IS_PROBE = "(!reportMemoryError && is_in_pglockext(__builtin_return_address(0)))"
# Each line of ours goes where its pattern ends.
INSERTIONS = (
    (r"^(?=/\*\n \* LockAcquire --)", '#include "lock_counters.h"'),
    (ACQUIRE + r"log_lock = false;\n", f"open_probes += {IS_PROBE};"),
    (ACQUIRE + r"log_lock = false;\n", "met_raised_counter = has_slept = false;"),
    (ACQUIRE + r"fasthashcode\] != 0\)\n", "met_raised_counter = true,"),
    (ACQUIRE + r"if \(acquired\)\s+\{\n", "count(&localtag, VIA_FASTPATH);"),
    (ACQUIRE + r"if \(dontWait\)\s+\{\n", f"open_probes -= {IS_PROBE};"),
    (ACQUIRE + r"if \(dontWait\)\s+\{\n", "count(&localtag, NOWAIT_FAILURE);"),
    (ACQUIRE + r"(?=\t+waitResult = WaitOnLock)", "has_slept = true; count(&localtag, WAIT);"),
    (ACQUIRE + r"(?=\tFinishStrongLockAcq)", "count(&localtag, path_of(&localtag, lock));"),
    (
        r"^LockRelease\(.*?wakeupNeeded;\n",
        "open_probes -= open_probes > 0 && is_in_pglockext(__builtin_return_address(0));",
    ),
    (r"^LockReleaseAll\(.*?have_fast_path_lwlock = false;\n", "open_probes = 0;"),
)

Counts = Counter[tuple[int, str, str, str]]


def instrumented(source: str) -> str:
    for pattern, line in INSERTIONS:
        if not (found := re.search(pattern, source, re.MULTILINE | re.DOTALL)):
            sys.exit(f"This lock.c is not that of PostgreSQL 18: it has no {pattern}")
        source = f"{source[: found.end()]}{line}\n{source[found.end() :]}"
    return source


def build_server(installation: Installation) -> Path:
    """Works in a copy of the build tree, where make prefers our lock.c to that of the source."""
    source = instrumented((os.environ["PG_SRC"] / LOCK_C).read_text())
    tree = local_dir() / "lock-counters"
    shutil.rmtree(tree, ignore_errors=True)
    run("cp", "-a", Path(os.environ["PG_BUILD"], "build"), tree)
    (tree / LOCK_C).write_text(source)
    shutil.copy(Path(__file__).with_suffix(".h"), tree / LOCK_C.parent)
    run("make", "-sC", tree / "src/backend", "PROFILE=", "postgres")
    server = installation.program("postgres-with-counters")
    shutil.move(tree / "src/backend/postgres", server)
    shutil.rmtree(tree)
    return server


def servers_counts(cluster: Cluster) -> Counts:
    counts: Counts = Counter()
    for line in (cluster.data_dir / "lock_counters").read_text().splitlines():
        dbid, locktype, mode, column, number = line.split()
        counts[int(dbid), locktype, mode, COLUMNS[int(column)]] += int(number)
    return counts


def our_counts(cluster: Cluster) -> Counts:
    """Reads from a database that no earlier process has used, and leaves that one out."""
    rows = cluster.database("reader").connect().rows("TABLE pglockext.stat_locks")
    rows = [row for row in rows if row.datname != "reader"]
    return Counter({(r.dbid or 0, r.locktype, r.mode, c): r[c] for r in rows for c in COLUMNS})


def main(suites: list[str]) -> int:
    cluster = Cluster(upstream.SETTINGS)
    try:
        cluster.start()
        cluster.create_database("reader")
        reader = cluster.connect().value("SELECT oid FROM pg_database WHERE datname = 'reader'")
        # An immediate shutdown leaves no statistics, so both sides start from zero.
        cluster.stop("immediate")
        cluster.start(build_server(cluster.installation))
        suite_failures = sum(upstream.run_suite(cluster, it)[1] for it in upstream.chosen(suites))
        # Every process that counted exits, and no launcher starts and counts in the next server.
        cluster.restart({"autovacuum": False, "max_logical_replication_workers": 0})
        theirs = Counter({k: n for k, n in servers_counts(cluster).items() if k[0] != reader})
        ours = our_counts(cluster)
    finally:
        cluster.destroy()
    failed = 0
    for column in COLUMNS:
        keys = sorted(key for key in theirs.keys() | ours.keys() if key[-1] == column)
        wrong = [key for key in keys if theirs[key] != ours[key]]
        total = sum(theirs[key] for key in keys)
        print(f"{column}: lock.c counted {total:,}, and pglockext {sum(ours[k] for k in keys):,}")
        for key in wrong:
            print(f"  {key[:3]}: {theirs[key]} against {ours[key]}")
        # Over both suites, a column that stays at zero was not tested.
        failed += bool(wrong) or not (total or suites)
    print(f"{len(COLUMNS) - failed} passed, {failed + suite_failures} failed")
    return 1 if failed or suite_failures else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
