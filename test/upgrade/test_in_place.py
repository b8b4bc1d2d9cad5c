"""A cluster that runs the real 0.1.0 is upgraded under pgbench, by the steps of the changelog.

`make test-upgrade` runs this. It builds 0.1.0 from the repository's history.
"""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import Installation
from harness.catalog import read_everything
from harness.system import CommandError
from releases import STATISTICS, checkout, stage_statistics

CLIENTS = 4
COMMITS = "SELECT count(*) FROM pgbench_history"

pytestmark = pytest.mark.timeout(1800)


def test_an_upgrade_in_place_keeps_the_statistics_whole(new_cluster):
    new = Installation.current()
    installation = Installation(new.pg_config, new.profile, source=checkout("0.1.0"))
    cluster = new_cluster({"autovacuum": False}, installation=installation)
    shop = stage_statistics(cluster)
    cluster.pgbench("--initialize")
    admin = cluster.connect()
    admin.execute(
        """CREATE ROLE operator LOGIN; GRANT EXECUTE ON FUNCTION pglockext.reset TO operator;
           CREATE VIEW busiest AS SELECT * FROM pglockext.stat_statements"""
    )
    info = admin.row("SELECT version, stats_reset FROM pglockext.info")
    assert info.version == "0.1.0"
    before = {view: admin.rows(f"TABLE pglockext.{view}") for view in STATISTICS}

    def start_pgbench(pool, admin):
        load = pool.submit(cluster.pgbench, "--no-vacuum", f"--client={CLIENTS}", "--time=600")
        await_commits(admin)
        return load

    def await_commits(admin):
        admin.wait_for(f"SELECT ({COMMITS}) > %s", [admin.value(COMMITS) + 500])

    with ThreadPoolExecutor() as pool:
        try:
            load = start_pgbench(pool, admin)
            new.make("install", f"DESTDIR={installation.root}")
            await_commits(admin)
            insert = admin.row("SELECT * FROM busiest WHERE example_query LIKE 'INSERT INTO pgb%'")
            assert not load.done()
            cluster.restart()
            assert isinstance(load.exception(), CommandError)

            admin = cluster.connect()
            load = start_pgbench(pool, admin)
            read_everything(admin)
            admin.execute("ALTER EXTENSION pglockext UPDATE")
            await_commits(admin)
            read_everything(admin)
            assert not load.done()
        finally:
            cluster.restart()

    admin = cluster.connect()
    version = admin.value("SELECT extversion FROM pg_extension WHERE extname = 'pglockext'")
    assert version != "0.1.0"
    assert admin.row("SELECT version, stats_reset FROM pglockext.info") == info | {
        "version": version
    }
    # No query text is saved. The shop has been idle, so all else must be exactly as it was.
    for view, rows in before.items():
        kept = [row | {"example_query": None} for row in rows if row.dbid == shop]
        now = admin.rows(f"SELECT * FROM pglockext.{view} WHERE dbid = %s", [shop])
        now = [{name: row.get(name) for name in kept[0]} for row in now]
        assert sorted(now, key=repr) == sorted(kept, key=repr), view
    # Each restart can cut off one transaction of each client.
    counted = admin.row("SELECT * FROM busiest WHERE queryid = %s", [insert.queryid])
    assert 0 <= counted.executions - admin.value(COMMITS) <= 2 * CLIENTS
    assert counted.stats_since == insert.stats_since
    cluster.connect("operator").execute("SELECT pglockext.reset()")
