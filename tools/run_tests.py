"""Runs cargo's tests and pytest's, and closes with one line: "N passed, N failed".

Arguments select: `crates`, `crates/NAME`, a file of sql/, test/specs/ or test/pgtap/, or anything
that pytest takes. A suite that crashes or runs nothing counts as a failure. So does a skipped test
under CI, unless it is for another version of PostgreSQL, or for a part that a packaged server lacks.

JOBS is the number of pytest's workers. The default is 1 for a selection, and otherwise two for each
core, since the tests mostly wait.
"""

import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

from harness import ROOT, Installation
from harness.system import CommandError

SQL_SUITES = {"sql": "test_regress", "test/specs": "test_isolation", "test/pgtap": "test_pgtap"}
CARGO_RESULT = re.compile(r"test result: \w+\. (\d+) passed; (\d+) failed; (\d+) ignored")


def checked(counts: Counter[str], status: int) -> Counter[str]:
    if not counts["failed"] and (status != 0 or not (counts["passed"] or counts["other"])):
        print(f"The suite exited with status {status} after {counts['passed']} tests.")
        counts["failed"] = 1
    return counts


def run_cargo(selection: str) -> Counter[str]:
    if Path(selection) == Path("crates"):
        counts = cargo_test("cargo", "--workspace", "--exclude", "pglockext")
    else:
        counts = cargo_test("cargo", "--manifest-path", f"{selection}/Cargo.toml")
    if Path(selection) in (Path("crates"), Path("crates/lockfree")):
        counts += cargo_test("loom", "-p", "pglockext-lockfree", "--features=loom", "--test=models")
    return counts


def cargo_test(label: str, *options: str) -> Counter[str]:
    command = ["cargo", "test", "--quiet", "--no-fail-fast", "--ignore-rust-version", *options]
    # These crates need no server, so every major version shares one build of them.
    env = {"RUSTC_WRAPPER": ""} | os.environ | {"CARGO_TARGET_DIR": str(ROOT / "target/crates")}
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True)
    counts: Counter[str] = Counter()
    for passed, failed, ignored in CARGO_RESULT.findall(done.stdout):
        counts.update(passed=int(passed), failed=int(failed), skipped=int(ignored))
    print(done.stdout if done.returncode else f"{label}: {counts['passed']} tests are ok")
    return checked(counts, done.returncode)


def pytest_argument(selection: str) -> str:
    path = Path(selection)
    if suite := SQL_SUITES.get(str(path)):
        return f"test/test_sql_suites.py::{suite}"
    if suite := SQL_SUITES.get(str(path.parent)):
        return f"test/test_sql_suites.py::{suite}[{path.stem}]"
    return selection


def outcome(case: ElementTree.Element) -> str:
    if {child.tag for child in case} & {"failure", "error"}:
        return "failed"
    if (skip := case.find("skipped")) is None:
        return "passed"
    # An assertion build is made with all that the tests use, so it has no such excuse.
    excuses = ("not for PostgreSQL", *(() if "PG_BUILD" in os.environ else ("this server has no",)))
    return "other" if skip.get("message", "").startswith(excuses) else "skipped"


def run_pytest(selections: list[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    try:
        # Built here, since pytest would hide the compiler's progress.
        print(f"Testing on {Installation.current().version}")
    except CommandError as error:
        print(error)
        return checked(counts, 1)
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.xml")
        command = [sys.executable, "-m", "pytest", "-ra", f"--junit-xml={report}"]
        jobs = os.environ.get("JOBS") or (1 if selections else 2 * len(os.sched_getaffinity(0)))
        if str(jobs) != "1":
            command += [f"--numprocesses={jobs}", "--dist=loadfile"]
        status = subprocess.call([*command, *map(pytest_argument, selections)])
        for case in ElementTree.parse(report).iter("testcase") if report.exists() else ():
            counts[outcome(case)] += 1
    return checked(counts, status)


def main(selections: list[str]) -> int:
    crates = [each for each in selections if each.split("/")[0] == "crates"]
    others = [each for each in selections if each not in crates]
    counts: Counter[str] = Counter()
    for selection in crates if selections else ["crates"]:
        counts += run_cargo(selection)
    if others or not selections:
        counts += run_pytest(others)
    if counts["other"]:
        print(f"Tests for another version or build of PostgreSQL: {counts['other']}")
    if counts["skipped"]:
        print(f"Skipped, which under CI is a failure: {counts['skipped']}")
        counts["failed"] += counts["skipped"] if os.environ.get("CI") else 0
    print(f"{counts['passed']} passed, {counts['failed']} failed")
    return 1 if counts["failed"] else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
