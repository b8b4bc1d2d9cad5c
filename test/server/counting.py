"""Reads the hook's counters, for tests."""

from contextlib import contextmanager

from harness import Row
from harness.catalog import PATHS

ENDINGS = ["nowait_failures", "timeouts", "canceled", "deadlocks"]
SUMS = ["acquired", *PATHS, "waits", "total_wait_time", *ENDINGS]
HERE = "dbid = (SELECT oid FROM pg_database WHERE datname = current_database())"


def sums(observer, view, where, params=None):
    columns = ", ".join(f"coalesce(sum({name}), 0)::float8 AS {name}" for name in SUMS)
    return observer.row(f"SELECT {columns} FROM pglockext.{view} WHERE {where}", params)


@contextmanager
def change(observer, view, where, params=None):
    """A row that has, once the block has ended, what it added to the matching rows of a view."""
    added = Row()
    before = sums(observer, view, where, params)
    yield added
    after = sums(observer, view, where, params)
    added.update({name: after[name] - before[name] for name in SUMS})


def by_backend(observer, session):
    return change(observer, "stat_backends", "pid = %s", [session.pid])


def by_relation(observer, name):
    return change(observer, "stat_relations", f"{HERE} AND relation_name = %s", [f"public.{name}"])


def by_lock(observer, locktype, mode):
    where = f"{HERE} AND locktype = %s AND mode = %s"
    return change(observer, "stat_locks", where, [locktype, mode])


def nonzero(counters):
    """The counts that are not zero, apart from their sum and the time."""
    return {name: counters[name] for name in [*PATHS, "waits", *ENDINGS] if counters[name]}


def statements(observer, pattern):
    return observer.rows(
        f"SELECT * FROM pglockext.stat_statements WHERE {HERE} AND example_query LIKE %s", [pattern]
    )


def statement(observer, pattern):
    """The only statement of this database whose text is like the pattern."""
    rows = statements(observer, pattern)
    assert len(rows) == 1, f"{pattern}: {rows}"
    return rows[0]


def reset(observer):
    observer.execute("SELECT pglockext.reset()")
