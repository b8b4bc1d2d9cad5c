"""Runs PostgreSQL's own regression and isolation suites with pglockext preloaded.

PG_SRC is the source tree, and PG_BUILD its build by scripts/build-postgres. Arguments choose
among the suites. SETTINGS adds server settings: SETTINGS="pglockext.row_queue=chain".
"""

import os
import re
import shutil
import sys
from pathlib import Path

from harness import Cluster
from harness.system import local_dir, run

SUITES = {
    "regress": ("pg_regress", "parallel_schedule"),
    "isolation": ("pg_isolation_regress", "isolation_schedule"),
}
SETTINGS = {
    # Computes query ids, as pglockext needs, but keeps them out of EXPLAIN's output.
    "compute_query_id": "regress",
    "max_worker_processes": 12,
    "pglockext.track": "all",
}
# A setting can make a step wait that a spec expects to end, and the tester would wait for minutes.
IMPATIENT = {"PG_TEST_TIMEOUT_DEFAULT": "10", "PGISOLATIONTIMEOUT": "20"}


def run_suite(cluster: Cluster, suite: str) -> tuple[int, int]:
    program, schedule = SUITES[suite]
    build = Path(os.environ["PG_BUILD"], "build/src/test")
    # The server reads and writes files beside the tests, so they go where its user may.
    folder = cluster.folder / suite
    shutil.copytree(Path(os.environ["PG_SRC"], "src/test", suite), folder)
    run("chown", "-R", "--reference", cluster.folder, folder)
    options = [f"--bindir={cluster.installation.bindir}", f"--dlpath={build / 'regress'}"]
    if suite == "regress" and cluster.major == 14:
        options.append("--make-testtablespace-dir")
    done = run(
        build / suite / program,
        *options,
        f"--schedule={schedule}",
        as_server=True,
        check=False,
        cwd=folder,
        env=cluster.database("postgres").env | (IMPATIENT if "SETTINGS" in os.environ else {}),
    )
    lines = done.stdout.splitlines()
    passed = [line for line in lines if re.search(r"^ok \d|\.\.\. ok ", line)]
    failed = [line for line in lines if re.search(r"^not ok \d|\.\.\. (FAILED|failed)", line)]
    print(f"{suite}: {len(passed)} of {len(passed) + len(failed)} are ok", *failed, sep="\n")
    if done.returncode == 0 and passed:
        return len(passed), len(failed)
    for differences in folder.glob("**/regression.diffs"):
        print(
            "See", shutil.copy(differences, local_dir() / f"upstream-{cluster.major}-{suite}.diffs")
        )
    print(*lines[-5:], done.stderr, sep="\n")
    return len(passed), max(len(failed), 1)


def chosen(suites: list[str]) -> list[str]:
    if unknown := set(suites) - SUITES.keys():
        sys.exit(f"ONLY must be among {', '.join(SUITES)}, not {', '.join(unknown)}.")
    return suites or list(SUITES)


def main(suites: list[str]) -> int:
    suites = chosen(suites)
    settings = dict(pair.split("=", 1) for pair in os.environ.get("SETTINGS", "").split())
    with Cluster(SETTINGS | settings) as cluster:
        print(f"Testing {cluster.installation.version} with pglockext preloaded")
        results = [run_suite(cluster, suite) for suite in suites]
        shutil.copy(cluster.log_path, local_dir() / f"upstream-{cluster.major}.log")
        crashes = cluster.crashes()
        if not crashes:
            # Without this, the suites would also pass if the hook had stayed out.
            counted = cluster.connect().value("SELECT sum(acquired) FROM pglockext.stat_locks")
            print(f"The hook counted {counted or 0:,} acquisitions.")
            results.append((0, 0 if counted else 1))
    for line in crashes:
        print(line)
    passed, failed = map(sum, zip(*results, (0, len(crashes)), strict=True))
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
