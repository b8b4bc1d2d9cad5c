"""Fixtures. test/harness/__init__.py describes the objects that they give.

server       the Cluster that a file's tests share, with pg_stat_statements and pglockext preloaded
db           a fresh Database in it, with the extension created
session      a superuser's Session in that database
connect      opens more: connect(), connect("alice"), connect(lock_timeout="1s")
new_cluster  starts a Cluster for this test alone: new_cluster({"work_mem": "1MB"}, preload=[])
major        the server's major version
program      program("promtool") is its path; without it the test is skipped

After a test on the shared server, its sessions, prepared transactions, databases, roles and
ALTER SYSTEM settings are removed. Statistics are not reset. A test fails if a server crashed.
Mark a test for some versions with @pytest.mark.postgres(min=18) or (max=17). Under CI, any other
skip is a failure. Files run in parallel and in any order, each on a server of its own.
"""

import itertools
import shutil
import signal

import pytest
from psycopg import sql

from harness import Cluster, Installation

TEMPLATE = "with_extension"
database_numbers = itertools.count(1)


def pytest_configure(config):
    config.addinivalue_line("markers", "postgres(min, max): the major versions that it is for")
    # Let the fixtures stop their servers when the run is terminated.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    # Builds the extension now, outside any test's time limit.
    major = Installation.current().major

    for item in items:
        for mark in item.iter_markers("postgres"):
            if not mark.kwargs.get("min", 0) <= major <= mark.kwargs.get("max", major):
                item.add_marker(pytest.mark.skip(f"not for PostgreSQL {major}"))


@pytest.fixture(scope="session")
def major():
    return Installation.current().major


@pytest.fixture(scope="session")
def program():
    def find(name):
        return shutil.which(name) or pytest.skip(f"{name} is not on PATH; `make test` fetches it")

    return find


@pytest.fixture(scope="module")
def shared_cluster():
    with Cluster() as cluster:
        cluster.create_database(TEMPLATE)
        # Keeps autovacuum and stray sessions from holding up CREATE DATABASE.
        cluster.psql(f"ALTER DATABASE {TEMPLATE} ALLOW_CONNECTIONS false")
        yield cluster


@pytest.fixture
def server(shared_cluster):
    logged = len(shared_cluster.log())
    yield shared_cluster
    shared_cluster.close_sessions()
    # pytest shows this only for a test that failed.
    print(shared_cluster.log()[logged:][-4000:])
    if not shared_cluster.is_running():
        shared_cluster.start()
    shared_cluster.wait_until_ready()
    tidy(shared_cluster)
    assert not shared_cluster.crashes(logged)


def tidy(cluster):
    with cluster.connect() as admin:
        others = """FROM pg_stat_activity
                    WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"""
        admin.wait_for(f"SELECT count(pg_terminate_backend(pid)) = 0 {others}")
        for prepared in admin.rows("SELECT gid, database FROM pg_prepared_xacts"):
            with cluster.database(prepared.database).connect() as there:
                there.execute(sql.SQL("ROLLBACK PREPARED {}").format(prepared.gid))
        databases = "SELECT datname FROM pg_database WHERE oid >= 16384 AND datname <> %s"
        for name in admin.column(databases, [TEMPLATE]):
            admin.execute(
                sql.SQL("DROP DATABASE IF EXISTS {} (FORCE)").format(sql.Identifier(name))
            )
        for name in admin.column("SELECT rolname FROM pg_roles WHERE oid >= 16384"):
            admin.execute(sql.SQL("DROP OWNED BY {0}; DROP ROLE {0}").format(sql.Identifier(name)))
        if admin.rows("SELECT name FROM pg_file_settings WHERE sourcefile LIKE '%.auto.conf'"):
            admin.execute("ALTER SYSTEM RESET ALL")
            cluster.reload()


@pytest.fixture
def db(server):
    name = f"test_{next(database_numbers)}"
    return server.create_database(name, f"TEMPLATE {TEMPLATE}", extension=False)


@pytest.fixture
def connect(db):
    return db.connect


@pytest.fixture
def session(db):
    return db.connect()


@pytest.fixture
def new_cluster():
    """Takes Cluster's arguments, and `start=False` to leave it stopped."""
    clusters = []

    def make(*arguments, start=True, **options):
        clusters.append(cluster := Cluster(*arguments, **options))
        return cluster.start() if start else cluster

    yield make
    crashes = [line for cluster in clusters for line in cluster.crashes()]
    for cluster in clusters:
        print(cluster.log()[-4000:])
        cluster.destroy()
    assert not crashes
