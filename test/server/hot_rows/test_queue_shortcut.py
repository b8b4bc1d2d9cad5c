"""A sleeper skips the versions that were committed meanwhile. The oracle is the setting off."""

import psycopg
import pytest
from queue_line import BUMP, Line

VERSIONS = 300
SET_UP = """
    DROP TABLE IF EXISTS t, old_values;
    CREATE TABLE t (k int PRIMARY KEY, v int, cap int, log text, CHECK (v <= cap)) PARTITION BY RANGE (k);
    CREATE TABLE t_low (log text, cap int, v int, k int NOT NULL, CONSTRAINT t_check CHECK (v <= cap));
    ALTER TABLE t ATTACH PARTITION t_low FOR VALUES FROM (0) TO (10);
    CREATE TABLE t_high PARTITION OF t DEFAULT;
    CREATE TABLE old_values (v int);
    INSERT INTO t VALUES (1, 500, 1000, repeat('x', 50)), (2, 0, 1000, NULL)"""
TRIGGER = """
    CREATE OR REPLACE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN INSERT INTO old_values VALUES (OLD.v); RETURN NEW; END';
    CREATE TRIGGER note BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION note()"""
LOCK = "SELECT 1 FROM t WHERE k = 1 FOR NO KEY UPDATE"
REPLACE = "DELETE FROM t WHERE k = 1; INSERT INTO t VALUES (1, 7, 7)"


def outcome(line, method, statement, often=BUMP, first="", last=""):
    """What a statement gives after `often` has run many times since it took its snapshot."""
    line.observer.execute(f"{SET_UP}; {first}")
    chosen = {"pglockext.row_queue": method}
    # Those who exclude key sharers have a queue of their own.
    is_exclusive = "DELETE" in statement or "FOR UPDATE" in statement
    holder = line.hold(LOCK)
    owner = line.block(LOCK.replace("NO KEY ", "") if is_exclusive else LOCK)
    wait = line.block if method == "off" else line.queue
    late = wait(statement, line.member(**chosen))
    holder.execute(f"{f'{often};' * VERSIONS} {last}; COMMIT")
    try:
        result = late.pending.result()
    except psycopg.Error as error:
        result = error.diag.message_primary
    owner.close()
    rows = [line.observer.rows(f"TABLE {table} ORDER BY 1") for table in ("t", "old_values")]
    return result, rows


CASES = {
    "update": {"statement": f"{BUMP} RETURNING *"},
    "delete": {"statement": "DELETE FROM t WHERE k = 1 RETURNING *"},
    "for_update": {"statement": "SELECT * FROM t WHERE k = 1 FOR UPDATE"},
    "no_longer_matches": {"statement": f"{BUMP} AND v = 500 RETURNING *"},
    "semi_join": {
        "statement": f"{BUMP} AND k IN (SELECT 1 FROM generate_series(1, 3)) RETURNING *"
    },
    "trigger": {"statement": f"{BUMP} RETURNING *", "first": TRIGGER},
    "replaced": {"statement": f"{BUMP} RETURNING *", "last": REPLACE},
    "moved": {"statement": f"{BUMP} RETURNING *", "last": "UPDATE t SET k = 11 WHERE k = 1"},
    "moves": {"statement": "UPDATE t SET k = 11, v = v + 1 WHERE k = 1 RETURNING *"},
    # The snapshot's v with a later cap would violate the constraint.
    "check": {
        "statement": f"{BUMP} RETURNING *",
        "often": "UPDATE t SET v = 0, cap = 10 WHERE k = 1",
    },
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_the_outcome_is_that_without_the_queue(chain, case):
    assert outcome(chain, "chain", **case) == outcome(chain, "off", **case)


@pytest.mark.parametrize(
    ("statement", "often", "skips"),
    [
        (BUMP, BUMP, True),
        ("DELETE FROM t WHERE k = 1", "UPDATE t SET cap = cap + 1 WHERE k = 1", True),
        ("SELECT 1 FROM t WHERE k = 1 FOR UPDATE", "UPDATE t SET log = NULL WHERE k = 1", True),
        (BUMP, "UPDATE t SET cap = cap + 1 WHERE k = 1", False),
        ("UPDATE t SET k = 1 WHERE k = 1", "UPDATE t SET k = 3 WHERE k <> 2", False),
    ],
    ids=["update", "delete", "for_update", "other_column", "key"],
)
def test_which_statements_skip(session, connect, statement, often, skips):
    line = Line(session, connect, "key_lock")
    explain = f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {statement}"
    (row,), _ = outcome(line, "key_lock", explain, often)
    assert (row["QUERY PLAN"][0]["Plan"]["Shared Hit Blocks"] < VERSIONS) == skips
