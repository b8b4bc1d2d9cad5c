"""What the actors do. Each function is one round, on a connection that may die at any moment."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from random import Random

from psycopg.errors import ObjectNotInPrerequisiteState

from harness import Session
from harness.catalog import REPORT_FORMATS, read_views, views

Act = Callable[[Session, Random], None]
TABLES = 4
MODES = ["ACCESS SHARE", "ROW EXCLUSIVE", "SHARE UPDATE EXCLUSIVE", "SHARE", "ACCESS EXCLUSIVE"]
CREDITS = [
    "UPDATE wallet SET balance = balance + %(amount)s WHERE k = %(key)s",
    "INSERT INTO wallet VALUES (%(key)s) ON CONFLICT (k) DO UPDATE SET balance = wallet.balance + %(amount)s",
]
SETUP = f"""
    CREATE TABLE wallet AS SELECT k, 0 AS balance FROM generate_series(1, 5) k;
    ALTER TABLE wallet ADD PRIMARY KEY (k);
    CREATE TABLE parts (k int, v int) PARTITION BY HASH (k);
    CREATE INDEX ON parts (v);
    DO $$ BEGIN
        FOR n IN 0..39 LOOP
            EXECUTE format('CREATE TABLE parts_%s PARTITION OF parts
                            FOR VALUES WITH (MODULUS 40, REMAINDER %1$s)', n);
        END LOOP;
        FOR n IN 1..{TABLES} LOOP
            EXECUTE format('CREATE TABLE t%s (k int PRIMARY KEY, v int)', n);
        END LOOP;
    END $$;
    INSERT INTO parts SELECT n, n FROM generate_series(1, 4000) n"""


def _table(random: Random) -> str:
    return f"t{random.randint(1, TABLES)}"


def _move_money(session: Session, random: Random) -> None:
    """Leaves the sum of the balances at zero, and deadlocks now and then."""
    for key, amount in zip(random.sample(range(1, 6), 2), (1, -1), strict=True):
        session.execute(random.choice(CREDITS), {"amount": amount, "key": key})


def transfer(session: Session, random: Random) -> None:
    method = random.choice(["off", "key_lock", "chain", "auto"])
    session.execute(f"SET pglockext.row_queue = {method}")
    session.execute(f"SET pglockext.early_lock_release = {random.choice(['off', 'on'])}")
    session.execute(f"SET synchronous_commit = {random.choice(['off', 'local', 'on', 'on'])}")
    session.execute(f"SET pglockext.track = '{random.choice(['none', 'top', 'all'])}'")
    level = random.choice(["READ COMMITTED"] * 4 + ["REPEATABLE READ", "SERIALIZABLE"])
    session.execute(f"BEGIN ISOLATION LEVEL {level}; SAVEPOINT s")
    _move_money(session, random)
    session.execute(random.choice(["COMMIT", "COMMIT", "ROLLBACK", "ROLLBACK TO s; COMMIT"]))


def two_phase(session: Session, random: Random) -> None:
    session.execute(f"BEGIN; SELECT count(*) FROM parts; TABLE {_table(random)}")
    _move_money(session, random)
    session.execute(f"PREPARE TRANSACTION '{random.getrandbits(64)}'")
    time.sleep(random.random() / 10)


def finish_prepared(session: Session, random: Random) -> None:
    for gid in session.column("SELECT gid FROM pg_prepared_xacts"):
        # The server lists a transaction a moment before its backend lets go of it.
        with suppress(ObjectNotInPrerequisiteState):
            session.execute(f"{random.choice(['COMMIT', 'ROLLBACK'])} PREPARED '{gid}'")
    time.sleep(0.05)


def _pick_priority(session: Session, random: Random) -> None:
    session.execute(f"SET pglockext.lock_priority = {random.choice(['low', 'low', 'normal'])}")
    session.execute(f"SET pglockext.lock_priority_budget = {random.choice([1, 10, 30])}")


def ddl(session: Session, random: Random) -> None:
    _pick_priority(session, random)
    table = _table(random)
    # Not t1, which `explain` truncates. CREATE INDEX CONCURRENTLY unlocks its table just before it
    # commits, and a TRUNCATE in between fails with "tuple concurrently updated" on any server.
    indexed = f"t{random.randint(2, TABLES)}"
    choices = [
        f"TRUNCATE {table}",
        f"VACUUM (FULL, ANALYZE) {table}",
        f"ALTER TABLE {table} ALTER v SET DEFAULT 1",
        f"CREATE INDEX CONCURRENTLY IF NOT EXISTS {indexed}_v ON {indexed} (v)",
        f"DROP INDEX IF EXISTS {indexed}_v",
        f"ALTER TABLE {table} RENAME TO renamed; ALTER TABLE renamed RENAME TO {table}",
        "CREATE TABLE brief (k text PRIMARY KEY); DROP TABLE brief",
        "CREATE TEMP TABLE scratch (k serial PRIMARY KEY) ON COMMIT DROP",
        f"REINDEX TABLE parts_{random.randrange(40)}",
        "BEGIN; LOCK pgbench_branches IN SHARE MODE; SELECT pg_sleep(0.15); COMMIT",
    ]
    session.execute(random.choice(choices))


def alter_busy_table(session: Session, random: Random) -> None:
    _pick_priority(session, random)
    table = random.choice(["pgbench_accounts", "parts", "wallet"])
    session.execute(f"BEGIN; LOCK {table} IN {random.choice(MODES[2:])} MODE; COMMIT")
    time.sleep(random.random() / 5)


def linger(session: Session, random: Random) -> None:
    """Stays in the way, busy or idle, until it is done or its blocking timeout stops it."""
    session.execute(f"SET pglockext.blocking_timeout = {random.choice([0, 1, 20, 100])}")
    session.execute(f"SET pglockext.blocking_action = '{random.choice(['end', 'end', 'log'])}'")
    table = random.choice(["pgbench_accounts", "parts", _table(random)])
    session.execute(f"BEGIN; SELECT FROM {table} LIMIT 1; {random.choice(['', 'SAVEPOINT s'])}")
    if random.random() < 0.5:
        _move_money(session, random)
    if random.random() < 0.5:
        time.sleep(random.random() / 3)
    else:
        session.execute(f"SELECT pg_sleep({random.random() / 3})")
    session.execute("COMMIT")


def check_migration(session: Session, random: Random) -> None:
    changes = ["ADD x int", "ALTER v TYPE bigint", "ADD CHECK (v < 9)"]
    script = "".join(f"ALTER TABLE {_table(random)} {it};" for it in random.sample(changes, 2))
    session.execute("SELECT * FROM pglockext.check_migration(%s)", [script])
    time.sleep(0.1)


def upset_sampler(session: Session, random: Random) -> None:
    """Ends it, or makes it late."""
    if pid := session.value("SELECT sampler_pid FROM pglockext.info"):
        if random.random() < 0.5:
            session.execute(f"SELECT pg_terminate_backend({pid})")
        else:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGSTOP)
                time.sleep(random.random() / 2)
                os.kill(pid, signal.SIGCONT)
    time.sleep(random.random() * 8)


def lock_at_random(session: Session, random: Random) -> None:
    _pick_priority(session, random)
    session.execute(f"BEGIN; SET LOCAL lock_timeout = {random.choice([0, 1, 20])}")
    for _ in range(random.randint(1, 4)):
        table, key = _table(random), random.randrange(5)
        lock = f"LOCK {table} IN {random.choice(MODES)} MODE {random.choice(['', 'NOWAIT'])}"
        choices = [
            lock,
            f"DO $$ BEGIN {lock}; EXCEPTION WHEN OTHERS THEN NULL; END $$",
            f"INSERT INTO {table} VALUES ({key}, 0) ON CONFLICT (k) DO UPDATE SET v = 1",
            f"SELECT FROM {table} FOR {random.choice(['KEY SHARE', 'SHARE', 'UPDATE SKIP LOCKED'])}",
            f"SELECT pg_advisory_xact_lock({key}), pg_sleep(0.01)",
            f"SELECT pg_try_advisory_lock({key}), pg_advisory_unlock_all()",
            # A query id that has not been seen before, so that entries get evicted.
            f"SELECT {', '.join(random.choices(['k', 'v', '-k'], k=12))} FROM {table}",
        ]
        session.execute(random.choice(choices))
    session.execute("COMMIT")


def parallel_query(session: Session, random: Random) -> None:
    session.execute(
        """SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0;
           SET min_parallel_table_scan_size = 0"""
    )
    rows = session.value("SELECT count(*) FROM parts")
    assert rows == 4000, f"parts has {rows} rows"
    time.sleep(random.random() / 5)


def connect_and_leave(session: Session, random: Random) -> None:
    session.execute(f"BEGIN; TABLE {_table(random)}")
    if random.random() < 0.5:
        session.send(f"LOCK {_table(random)}")
    session.close()


def interrupt(session: Session, random: Random) -> None:
    pids = session.column(
        """SELECT pid FROM pg_stat_activity
           WHERE application_name = 'mortal' AND state = 'active' ORDER BY pid"""
    )
    how, pick = random.choice(["cancel", "cancel", "terminate"]), random.random()
    if pids:
        session.execute(f"SELECT pg_{how}_backend({pids[int(pick * len(pids))]})")
    time.sleep(0.1)


def reset(session: Session, random: Random) -> None:
    session.execute(f"SELECT pglockext.reset('{random.choice(['statistics', 'history', 'all'])}')")
    time.sleep(random.expovariate(0.2) % 20)


def read(session: Session, random: Random) -> None:
    read_views(session, [random.choice(views(session))])
    if random.random() < 0.05:
        session.execute(f"SELECT pglockext.report('{random.choice(REPORT_FORMATS)}')")


def explain(session: Session, random: Random) -> None:
    statement = random.choice(["TABLE parts", f"DELETE FROM {_table(random)}", "TRUNCATE t1"])
    session.execute("SELECT * FROM pglockext.explain_locks(%s, run => true)", [statement])
    time.sleep(0.1)


def generate_load(session: Session, random: Random) -> None:
    scenario = random.choice(["indexes", "hot_rows", "deadlocks", "ddl_queue"])
    session.execute(f"SELECT * FROM pglockext.load_{scenario}(clients => 3, duration => '0.3s')")
    time.sleep(random.random() * 10)


# Mortal actors get cancelled and terminated. The others keep one backend for the whole storm,
# so that its memory can be watched.
MORTAL: list[Act] = [
    *(transfer, transfer, transfer, two_phase, ddl, lock_at_random, lock_at_random),
    *(parallel_query, connect_and_leave, read, explain, generate_load),
    *(alter_busy_table, alter_busy_table, linger, linger, check_migration),
]
IMMORTAL: list[Act] = [
    *(transfer, lock_at_random, read, explain, alter_busy_table),
    *(finish_prepared, interrupt, reset, upset_sampler),
]
