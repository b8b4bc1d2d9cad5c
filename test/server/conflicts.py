"""Stages serialization failures. Each function returns the error, or None if there was none."""

import psycopg

TABLE = """CREATE TABLE t (id int PRIMARY KEY, v int) WITH (fillfactor = 50, autovacuum_enabled = off);
           INSERT INTO t SELECT n, 0 FROM generate_series(1, 5000) n; ANALYZE t"""
SERIALIZABLE = "BEGIN ISOLATION LEVEL SERIALIZABLE"
REPEATABLE = "BEGIN ISOLATION LEVEL REPEATABLE READ"


def update(row):
    return f"UPDATE t SET v = v + 1 WHERE id = {row}"


def read(condition, column="v"):
    return f"SELECT sum({column}) FROM t WHERE {condition}"


def run(*steps):
    """Each step is a session and its statement."""
    try:
        for session, statement in steps:
            session.execute(statement)
    except psycopg.errors.SerializationFailure as error:
        session.execute("ROLLBACK")
        return error
    return None


def skew(winner, loser, reads, writes, at_commit=True):
    """Both read, then both write. The loser fails at its commit, or else during its write."""
    middle = [(loser, writes[1]), (winner, "COMMIT")]
    return run(
        (winner, SERIALIZABLE),
        (loser, SERIALIZABLE),
        (winner, reads[0]),
        (loser, reads[1]),
        (winner, writes[0]),
        *(middle if at_commit else reversed(middle)),
        (loser, "COMMIT"),
    )


def true_skew(winner, loser, at_commit=True):
    return skew(winner, loser, [read("id = 2"), read("id = 1")], [update(1), update(2)], at_commit)


def overtaken(winner, loser, statement=None, change=None):
    statement, change = statement or update(1), change or update(1)
    return run((loser, f"{REPEATABLE}; SELECT"), (winner, change), (loser, statement))
