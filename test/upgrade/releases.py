"""Earlier releases, built from the repository's history.

As a script, it records the statistics file of a release for test/trust/test_upgrade.py.
"""

import json
import shutil
import sys

from harness import ROOT, Cluster, Installation
from harness.system import local_dir, run

COMMITS = {"0.1.0": "28e1beb"}
STATISTICS = ("stat_locks", "stat_statements", "stat_relations")


def checkout(version):
    folder = local_dir() / "releases" / version
    if not folder.exists():
        draft = folder.with_name("draft")
        shutil.rmtree(draft, ignore_errors=True)
        (draft / "target").mkdir(parents=True)
        run("git", "-C", ROOT, "archive", "--output", draft / "source.tar", COMMITS[version])
        run("tar", "-xf", "source.tar", cwd=draft)
        draft.rename(folder)
    # Spares compiling the dependencies again.
    name = f"pg{Installation.current().major}"
    if (ROOT / "target" / name).exists() and not (folder / "target" / name).exists():
        run("cp", "-a", ROOT / "target" / name, folder / "target")
        # Cargo goes by modification times, and must not take today's build for this source's.
        run("find", folder, "-path", folder / "target", "-prune", "-o", "-exec", "touch", "{}", "+")
    return folder


def stage_statistics(cluster):
    """Gives a new database statistics of every kind, and returns its OID once it is idle."""
    shop = cluster.create_database("shop", extension=False)
    observer, holder, waiter = cluster.connect(), shop.connect(), shop.connect()
    holder.execute('CREATE TABLE "bücher" (k int PRIMARY KEY); INSERT INTO "bücher" VALUES (1)')
    holder.execute('BEGIN; DELETE FROM "bücher"')
    waiter.error('SELECT FROM "bücher" FOR UPDATE NOWAIT')
    waiter.error('BEGIN; SET LOCAL lock_timeout = 1; LOCK "bücher"')
    waiter.execute("ROLLBACK")
    waiting = waiter.send_blocked('UPDATE "bücher" SET k = 2', observer)
    observer.wait_for("SELECT true FROM pglockext.stat_statements WHERE blocking_time > 0")
    holder.execute("ROLLBACK")
    waiting.result()
    holder.close()
    waiter.close()
    observer.wait_until_gone(holder, waiter)
    # Ends the sampler's last look, and every process that could still add something.
    cluster.restart()
    return cluster.connect().value("SELECT oid FROM pg_database WHERE datname = 'shop'")


def record(version):
    current = Installation.current()
    installation = Installation(current.pg_config, current.profile, source=checkout(version))
    fixture = ROOT / f"test/trust/releases/{version}"
    fixture.mkdir(parents=True, exist_ok=True)
    with Cluster({"autovacuum": False}, installation=installation) as cluster:
        shop = stage_statistics(cluster)
        session = cluster.connect(TimeZone="UTC")
        assert session.value("SELECT version FROM pglockext.info") == version
        for view in STATISTICS:
            rows = session.column(f"SELECT to_json(v) FROM pglockext.{view} v WHERE dbid = {shop}")
            table = [list(rows[0]), *(list(row.values()) for row in rows)]
            lines = (json.dumps(line, ensure_ascii=False) + "\n" for line in table)
            (fixture / f"{view}.jsonl").write_text("".join(lines), encoding="utf-8")
        cluster.stop()
        shutil.copyfile(cluster.data_dir / "pg_stat/pglockext.stat", fixture / "pglockext.stat")


if __name__ == "__main__":
    record(sys.argv[1])
