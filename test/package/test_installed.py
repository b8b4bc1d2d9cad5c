"""Installed into a stock PostgreSQL in each of three ways, the extension runs the demo.

`make test-package` builds the packages first.
"""

import os
import shutil
import sys

import pytest

from harness import ROOT, Cluster, Installation
from harness.system import run

sys.path.append(str(ROOT / "demo"))
from tour import tour  # noqa: E402

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture
def stock():
    installation = Installation(Installation.current().pg_config, extension=False)
    assert not installation.has_library("pglockext")
    yield installation
    shutil.rmtree(installation.root)


def newest(pattern):
    return max(ROOT.glob(f"dist/{pattern}"), key=os.path.getmtime)


def run_demo(installation, tmp_path):
    with Cluster(installation=installation) as cluster:
        tour(cluster.database("postgres"), tmp_path / "report.html")
        assert not cluster.crashes()
    assert "public.accounts" in (tmp_path / "report.html").read_text()


def test_tarball(stock, tmp_path):
    run("tar", "xf", newest(f"*-pg{stock.major}-*.tar.gz"), "--strip-components=1", cwd=tmp_path)
    run(tmp_path / "install", env={"PG_CONFIG": stock.pg_config, "DESTDIR": str(stock.root)})
    run_demo(stock, tmp_path)


def test_deb(stock, tmp_path):
    if stock.bindir != stock.root / f"usr/lib/postgresql/{stock.major}/bin":
        pytest.skip("this server has no Debian layout")
    package = newest(f"postgresql-{stock.major}-*.deb")
    run("apt-get", "install", "--simulate", package)
    run("dpkg-deb", "--extract", package, stock.root)
    run_demo(stock, tmp_path)


def test_clone(stock, tmp_path):
    """Tests what is committed, by the commands that docs/install.md gives."""
    clone = tmp_path / "clone"
    run("git", "clone", ROOT.as_uri(), clone)
    # Spares compiling the dependencies again. Cargo rebuilds all that is the project's own.
    (clone / "target").mkdir()
    run("cp", "-a", ROOT / f"target/pg{stock.major}", clone / "target")

    make = ("make", "-C", clone, f"PG_CONFIG={stock.pg_config}")
    run(*make)
    run(*make, "install", f"DESTDIR={stock.root}")
    with Cluster(installation=stock) as cluster:
        run(*make, "installcheck", env=cluster.database("postgres").env)
    shutil.rmtree(clone)
    run_demo(stock, tmp_path)
