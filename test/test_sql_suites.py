"""Runs each pg_regress script, isolation spec and pgTAP file as one test.

Each gets a fresh database in which pglockext (and, for pgTAP, pgtap) is already created.
"""

import re
import shutil

import pytest

from harness import ROOT
from harness.system import CommandError, local_dir


def files(pattern):
    paths = [path for path in sorted(ROOT.glob(pattern)) if "--" not in path.name]
    return pytest.mark.parametrize("name", [path.stem for path in paths])


def installcheck(server, regress="", isolation=""):
    results = local_dir() / "results" / f"pg{server.major}" / (regress or isolation)
    shutil.rmtree(results, ignore_errors=True)
    results.mkdir(parents=True)
    env = server.database("postgres").env
    choice = (f"REGRESS={regress}", f"ISOLATION={isolation}")
    try:
        server.installation.make(
            "installcheck", *choice, f"EXTRA_REGRESS_OPTS=--outputdir={results}", env=env
        )
    except CommandError as error:
        differences = "".join(path.read_text() for path in results.glob("*.diffs"))
        raise AssertionError(
            f"{differences or error}\nThe output is in {results}/results"
        ) from None


@files("sql/*.sql")
def test_regress(server, name):
    installcheck(server, regress=name)


@files("test/specs/*.spec")
def test_isolation(server, name):
    installcheck(server, isolation=name)


@files("test/pgtap/*.sql")
def test_pgtap(db, name):
    db.psql("CREATE EXTENSION pgtap")
    output = db.psql("", "--no-align", "--tuples-only", "--file", ROOT / f"test/pgtap/{name}.sql")
    planned = re.findall(r"^1\.\.(\d+)$", output, re.MULTILINE)
    passed = re.findall(r"^ok \d+", output, re.MULTILINE)
    if not passed or planned != [str(len(passed))] or re.search(r"^not ok", output, re.MULTILINE):
        pytest.fail(re.sub(r"(?m)^ok .*\n", "", output) + f"{len(passed)} passed", pytrace=False)
