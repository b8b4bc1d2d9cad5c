import os
import random
import re
import shutil
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from harness import TIMEOUT, Cluster
from harness.catalog import read_views
from harness.system import local_dir

from . import acts
from .actor import Actor
from .memory import ALLOWED_GROWTH_KB, MemoryWatch

SETTINGS = {
    "deadlock_timeout": "50ms",
    "autovacuum_naptime": "5s",
    # A backend that is cancelled just as DROP DATABASE signals it forgets that signal until its next
    # harmless interrupt, on any server. The drop of a load run's database would wait for it for ever.
    "client_connection_check_interval": "1s",
    "max_prepared_transactions": 50,
    "pglockext.history_min_wait": "10ms",
    "pglockext.sample_interval": "10ms",
    "pglockext.log_incidents": True,
    "pglockext.early_lock_release": True,
    "pglockext.explain_errors": True,
    # Small enough to be full in the first third, so that readers' copies of them stop growing.
    "pglockext.max_statements": 200,
    "pglockext.max_relations": 1000,
}
# A shorter storm ends before the caches have settled.
MEMORY_NEEDS_SECONDS = 300
# The server's answer to signalling a backend that has just left.
HARMLESS_WARNING = re.compile(r"is not a PostgreSQL (backend|server) process")

# Those who wait although nobody is in their way, or nobody but requests that yield.
UNOBSTRUCTED = """
    SELECT pid, waitstart FROM pg_locks WHERE waitstart < clock_timestamp() - interval '1s'
    AND pg_blocking_pids(pid) <@ ARRAY(
        SELECT chain.pid FROM pglockext.wait_chains chain WHERE yielding AND NOT EXISTS (
            SELECT FROM pg_locks held
            WHERE held.pid = chain.pid AND held.granted AND held.locktype = pg_locks.locktype
              AND held.relation IS NOT DISTINCT FROM pg_locks.relation))"""

Findings = dict[str, list[str]]


def watch(cluster: Cluster, actors: list[Actor], duration: int) -> Findings:
    memory = MemoryWatch(cluster)
    deadline = time.monotonic() + duration
    observer = cluster.connect()
    suspects: set[tuple[object, ...]] = set()
    while (now := time.monotonic()) < deadline:
        earlier, suspects = suspects, {tuple(row.values()) for row in observer.rows(UNOBSTRUCTED)}
        if stuck := earlier & suspects:
            return {"stuck waiter": [f"pid {pid}, since {since}" for pid, since in stuck]}
        if hung := [actor.name for actor in actors if now - actor.last_progress > TIMEOUT]:
            return {"hang": hung}
        memory.sample()
        time.sleep(1)
    growth = memory.growth_kb()
    most = max(growth, key=lambda name: growth[name])
    print(f"Of {len(growth)} long-lived processes, {most} grew most: by {growth[most]} kB.")
    if duration < MEMORY_NEEDS_SECONDS:
        return {"stuck waiter": []}
    return {
        "stuck waiter": [],
        "memory": [f"{k} grew {kb} kB" for k, kb in growth.items() if kb > ALLOWED_GROWTH_KB],
    }


def stop(actors: list[Actor]) -> Findings:
    # The others may be waiting for a prepared transaction, so its finisher goes last.
    for group in ([a for a in actors if a.act is not acts.finish_prepared], actors):
        for actor in group:
            actor.stopping.set()
        deadline = time.monotonic() + TIMEOUT
        for actor in group:
            actor.join(max(deadline - time.monotonic(), 0))
    for actor in actors:
        print(f"{actor.name:18} {dict(actor.outcomes.most_common())}")
    return {
        "hang at the end": [actor.name for actor in actors if actor.is_alive()],
        "idle actor": [actor.name for actor in actors if not actor.outcomes["ok"]],
        "unexpected error": [
            f"{actor.name}, {count} times: {text}"
            for actor in actors
            for text, count in actor.surprises.most_common(5)
        ],
    }


def check_the_calm(cluster: Cluster) -> Findings:
    session = cluster.connect()
    acts.finish_prepared(session, random.Random(0))
    session.wait_for("SELECT waiting = 0 AND strong_locks = 0 FROM pglockext.summary")
    session.wait_for("SELECT count(*) = 0 FROM pglockext.incidents WHERE ended_at IS NULL")
    read_views(session)
    balances = session.column(
        """SELECT sum(balance) FROM wallet UNION ALL
           SELECT (SELECT sum(bbalance) FROM pgbench_branches) - sum(delta) FROM pgbench_history"""
    )
    cluster.restart()
    read_views(cluster.connect())
    return {"balance": [f"off by {balance}" for balance in balances if balance]}


def storm(cluster: Cluster, duration: int, seed: int, findings: Findings) -> None:
    cluster.pgbench("--initialize")
    cluster.psql(acts.SETUP)
    database = cluster.database("postgres")
    cast = [(act, True) for act in acts.MORTAL] + [(act, False) for act in acts.IMMORTAL]
    actors = [Actor(database, *role, seed=f"{seed} {n}") for n, role in enumerate(cast)]
    options = ("--no-vacuum", "--client=4", f"--time={duration}", f"--random-seed={seed}")
    with ThreadPoolExecutor() as pool:
        pgbench = pool.submit(cluster.pgbench, *options, timeout=duration + TIMEOUT)
        for actor in actors:
            actor.start()
        try:
            findings |= watch(cluster, actors, duration)
        finally:
            findings |= stop(actors)
    print(f"pgbench committed {pgbench.result().transactions:,} transactions.")
    findings |= check_the_calm(cluster)


def main() -> int:
    duration = int(os.environ.get("DURATION", 600))
    seed = int(os.environ.get("SEED", random.randrange(10**6)))
    if duration < 5:
        sys.exit(f"DURATION is in seconds and must be at least 5, not {duration}.")
    findings: Findings = {}
    with Cluster(SETTINGS) as cluster:
        assertions = cluster.connect().value("SHOW debug_assertions")
        print(f"{cluster.installation.version}, assertions {assertions}, {duration} s, SEED={seed}")
        try:
            storm(cluster, duration, seed, findings)
        except Exception as error:
            findings["completion"] = [repr(error)]
        warnings = Counter(re.findall(r"WARNING: .*", cluster.log()))
        findings["warning"] = [text for text in warnings if not HARMLESS_WARNING.search(text)]
        findings["crash"] = cluster.crashes()
        print("The server's log is", shutil.copy(cluster.log_path, local_dir() / "storm.log"))
    for check, lines in findings.items():
        for line in lines[:20]:
            print(f"FAILED {check}: {line}")
    failed = sum(map(bool, findings.values()))
    print(f"{len(findings) - failed} passed, {failed} failed")
    return 1 if failed else 0


sys.exit(main())
