"""A private PgBouncer in transaction mode, and the real clients that go through it."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import psycopg

from harness import Database, Session, wait_until
from harness.system import SERVER_USER, TIMEOUT

PORT = 6432
CONFIG = """
[databases]
{name} = host={folder} port={server_port} user=postgres
[pgbouncer]
unix_socket_dir = {folder}
listen_port = {port}
auth_type = any
pool_mode = transaction
ignore_startup_parameters = options
"""


class Pooler(Database):
    """A Database whose connect, psql and pgbench lead to PgBouncer, on a socket alone.

    Every client is the superuser. A session's `pid` is PgBouncer's invention: ask for
    pg_backend_pid() inside a transaction. Give settings by ALTER DATABASE, before connecting.
    """

    @property
    def env(self):
        return super().env | {"PGPORT": str(PORT)}

    def connect(self, application_name=""):
        session = Session.open(
            host=str(self.cluster.socket_dir),
            port=PORT,
            dbname=self.name,
            user="postgres",
            application_name=application_name,
        )
        self.cluster.sessions.append(session)
        return session

    def is_up(self):
        try:
            self.connect().close()
        except psycopg.OperationalError:
            return False
        return True


@contextmanager
def pooling(db, program):
    folder, server_port = db.cluster.socket_dir, db.cluster.settings["port"]
    config = db.cluster.folder / "pgbouncer.ini"
    config.write_text(
        CONFIG.format(name=db.name, folder=folder, server_port=server_port, port=PORT)
    )
    # An unpacked package has its libraries beside it.
    libraries = ":".join(map(str, Path(program).parents[1].glob("lib/*-linux-*")))
    user = ["--user", SERVER_USER.pw_name] if SERVER_USER else []
    environment = os.environ | {"LD_LIBRARY_PATH": libraries}
    process = subprocess.Popen([program, *user, config], env=environment)
    try:
        pooler = Pooler(db.cluster, db.name)
        wait_until(lambda: process.poll() is not None or pooler.is_up(), "PgBouncer to start")
        assert process.poll() is None
        yield pooler
    finally:
        process.kill()
        process.wait(TIMEOUT)


def pipelined(session, *statements):
    """Sends all by the extended protocol before reading any result, and returns the last's rows."""
    with session.pipeline():
        cursors = [session.execute(statement) for statement in statements]
    return cursors[-1].fetchall() if cursors[-1].description else None
