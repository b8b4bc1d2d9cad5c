"""Private PostgreSQL servers for tests, benchmarks and the demo.

PG_CONFIG and PROFILE choose the server and the build. The first use builds the extension and
installs it into a private copy of that PostgreSQL under .local/.

In pytest (test/conftest.py has the fixtures):

    def test_a_waiter_is_seen(session, connect):
        session.execute("CREATE TABLE t (k int)")
        holder, waiter = connect(), connect(lock_timeout="1min")
        holder.execute("BEGIN; LOCK t")
        pending = waiter.send("SELECT count(*) FROM t")     # returns at once
        session.wait_until_blocked(waiter)
        assert session.row("SELECT * FROM pg_locks WHERE NOT granted").pid == waiter.pid
        holder.execute("COMMIT")
        assert pending.result()[0].count == 0               # or raises the statement's error

In a script (`make bench` puts test/ on PYTHONPATH):

    with Cluster({"max_connections": 200}, preload=["pglockext"]) as cluster:
        cluster.pgbench("-i")
        print(cluster.pgbench("-S", "-T", 5).tps)

Session      an autocommit psycopg connection: pid, notices, execute, rows, row, value, column,
             error, send, send_blocked, wait_for, wait_until_blocked, wait_until_gone, freezing
Database     name, cluster, connect, psql, pgbench, run
Cluster      start, stop, restart, reload, configure, crash, standby, catch_up, promote,
             create_database, database, log, wait_for_log, pid, data_dir, socket_dir, major,
             and connect, psql, pgbench and run on its database "postgres"
Installation current(), major, program(name), has_library(name)
wait_until   polls a function until it returns something true, and returns that
"""

from .cluster import Cluster
from .database import Database, PgbenchResult
from .installation import Installation
from .session import Pending, Row, Session
from .system import ROOT, TIMEOUT, wait_until

__all__ = [
    "ROOT",
    "TIMEOUT",
    "Cluster",
    "Database",
    "Installation",
    "Pending",
    "PgbenchResult",
    "Row",
    "Session",
    "wait_until",
]
