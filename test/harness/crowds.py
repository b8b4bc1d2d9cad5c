"""Workloads that wait on lightweight locks, and a way to run one for as long as a test needs."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from .database import Database
from .system import wait_until


def partitioned(name: str, partitions: int = 100) -> str:
    """A count over it takes more locks than any fast path of the default size has room for."""
    return f"""
        CREATE TABLE {name} (k int, v int) PARTITION BY HASH (k);
        CREATE INDEX ON {name} (v);
        DO $$ BEGIN FOR n IN 0..{partitions - 1} LOOP
            EXECUTE format('CREATE TABLE {name}_%s PARTITION OF {name}
                            FOR VALUES WITH (MODULUS {partitions}, REMAINDER %1$s)', n);
        END LOOP; END $$"""


APPENDED = "CREATE UNLOGGED TABLE log (id bigserial PRIMARY KEY) WITH (autovacuum_enabled = off)"
APPEND = "INSERT INTO log SELECT FROM generate_series(1, 500);"

# Rows 501 to 600 are on page 5, and a row lock moves none of them.
PAGED = """CREATE TABLE paged (id int) WITH (fillfactor = 45, autovacuum_enabled = off);
           INSERT INTO paged SELECT generate_series(1, 1000)"""
LOCK_ON_PAGE = """SELECT count(*) FROM generate_series(1, 200) n, LATERAL (
    SELECT n FROM paged WHERE ctid = ('(5,' || :client_id + 1 || ')')::tid FOR SHARE) locked;"""


@contextmanager
def crowd(db: Database, script: str, *options: str, clients: int = 32) -> Iterator[None]:
    """Runs the script in pgbench until the block ends."""
    observer = db.connect()
    members = "FROM pg_stat_activity WHERE application_name = 'pgbench' AND datname = %s"
    with ThreadPoolExecutor() as pool:
        arguments = (f"--client={clients}", "--time=600", *options)
        done = pool.submit(db.pgbench, *arguments, script=script, check=False)
        try:
            observer.wait_for(f"SELECT count(*) = {clients} {members}", [db.name])
            yield
        finally:
            stop = f"SELECT count(pg_terminate_backend(pid)) = 0 {members}"
            wait_until(lambda: observer.value(stop, [db.name]) and done.done(), "pgbench to end")
