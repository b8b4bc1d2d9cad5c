"""Stages a pile-up and prevents another, then makes a server fall off its fast path in three ways."""

import sys
import textwrap
from pathlib import Path

from harness import Database, Pending, Session

TOTAL = "SELECT sum(balance) FROM accounts"
MIGRATION = "ALTER TABLE accounts ADD note text"


def styled(text: str, code: int) -> str:
    return f"\033[{code}m{text}\033[0m" if sys.stdout.isatty() else text


def heading(title: str, story: str) -> None:
    print(f"\n{styled(f'== {title} ==', 1)}\n{textwrap.fill(' '.join(story.split()), 96)}\n")


def echo(prompt: str, query: str) -> None:
    lines = textwrap.dedent(query).strip().splitlines()
    print(styled(f"{prompt}=# " + f"\n{' ' * (len(prompt) + 3)}".join(lines) + ";", 36))


def show(database: Database, query: str) -> None:
    """Print a query and its result. Each is meant to have rows."""
    echo("", query)
    output = database.psql(query)
    print(output, end="")
    if "(0 rows)" in output:
        raise RuntimeError("the query above should have found something")


class Client:
    """A connection whose statements are printed."""

    def __init__(self, database: Database, name: str) -> None:
        self.name = name
        self.session = database.connect(application_name=name)

    def run(self, *statements: str) -> None:
        for statement in statements:
            echo(self.name, statement)
            self.session.execute(statement)

    def block(self, statement: str, observer: Session) -> Pending:
        echo(self.name, statement)
        return self.session.send_blocked(statement, observer)


def pile_up(database: Database) -> None:
    heading(
        "1. A pile-up",
        """A forgotten transaction holds up a migration, and the migration holds up everyone.""",
    )
    observer = database.connect()
    analyst, migration = Client(database, "analyst"), Client(database, "migration")
    migration.run("CREATE TABLE accounts AS SELECT generate_series(1, 100) AS id, 0 AS balance")
    analyst.run("BEGIN", f"{TOTAL} /*job='totals'*/", "SELECT now()")
    migration.block(MIGRATION, observer)
    readers = [
        Client(database, "web").block(f"SELECT balance FROM accounts WHERE id = {n}", observer)
        for n in (1, 2, 3)
    ]
    observer.wait_for("SELECT min(wait_time) > 1000 FROM pglockext.wait_chains")
    show(database, "SELECT pglockext.why()")
    Client(database, "dba").run(observer.column("SELECT pglockext.why()")[-1].rstrip(";"))
    for reader in readers:
        reader.result()
    print("The three readers have their rows.")
    analyst.run("COMMIT")


def gentle_migration(database: Database) -> None:
    heading("2. The same migration, with low priority", "It waits as before, but others pass it.")
    analyst, migration = Client(database, "analyst"), Client(database, "migration")
    analyst.run("BEGIN", TOTAL)
    migration.run("SET pglockext.lock_priority = low")
    pending = migration.block(MIGRATION, database.connect())
    show(database, "SELECT balance FROM accounts WHERE id = 1")
    analyst.run("COMMIT")
    pending.result()
    print("The migration is through.")


def index_cliff(database: Database) -> None:
    slots = 64 if database.cluster.major >= 18 else 16
    heading(
        "3. The index cliff",
        f"""Planning locks a table and all its indexes. A backend has {slots} fast-path slots here;
        the locks that do not fit go to the shared lock table, where backends contend.""",
    )
    indexes = "0,32,60,64,80,128" if slots == 64 else "0,8,14,15,20,32"
    show(
        database,
        f"""
        SELECT n AS indexes, round(r.tps) AS tps, r.via_fastpath, r.missed_group_full,
               round(r.missed_group_full::numeric / r.transactions, 1) AS missed_per_query
        FROM unnest('{{{indexes}}}'::int[]) n,
             pglockext.load_indexes(indexes => n, clients => 2, duration => '1s') r""",
    )


def skewed_groups(database: Database) -> None:
    heading(
        "4. A partitioned table",
        """On PostgreSQL 18 the slots come in groups of 16, and a relation's OID picks its group.
        Partitions get OIDs at a fixed stride, so some groups overflow while others stay empty.
        Earlier versions have one group; fastpath_fit says what 18 would do.""",
    )
    app = Client(database, "app")
    app.run(
        "CREATE TABLE events (day int, who int) PARTITION BY LIST (day)",
        "CREATE INDEX ON events (who)",
        """
        DO $$ BEGIN FOR d IN 1..40 LOOP
          EXECUTE format('CREATE TABLE events_%s PARTITION OF events FOR VALUES IN (%1$s)', d);
        END LOOP; END $$""",
        "BEGIN",
        "SELECT * FROM events WHERE who = 7",
    )
    show(
        database,
        f"""
        SELECT group_no, slots, used, overflowed
        FROM pglockext.fastpath_groups WHERE pid = {app.session.pid} ORDER BY group_no""",
    )
    show(
        database,
        "SELECT * FROM pglockext.fastpath_fit('SELECT * FROM events WHERE who = 7') LIMIT 5",
    )
    app.run("COMMIT")


def collision(database: Database) -> None:
    heading(
        "5. A strong-lock collision",
        """All tables share 1,024 strong-lock counters. While one table is locked strongly, readers
        of another table on its counter never wait, yet all of them lose the fast path.""",
    )
    show(
        database,
        """
        SELECT collide, round(r.tps) AS tps, r.via_fastpath, r.missed_collision, r.waits
        FROM unnest('{false,true}'::bool[]) collide,
             pglockext.load_strong_locks(collide => collide, clients => 2, duration => '1s') r""",
    )


def morning_after(database: Database, report: Path) -> None:
    heading("6. The morning after", "The history keeps the story, and advice says what to change.")
    show(
        database,
        """
        SELECT peak_waiters, relation_name, root_application_name, root_lock_query
        FROM pglockext.incidents WHERE peak_waiters > 1""",
    )
    show(database, "SELECT severity, finding, subject FROM pglockext.advice")
    echo("", "SELECT pglockext.report('html')")
    report.write_text(database.connect().value("SELECT pglockext.report('html')"), encoding="utf-8")
    print(f"The report is in {report}")


def tour(database: Database, report: Path) -> None:
    pile_up(database)
    gentle_migration(database)
    index_cliff(database)
    skewed_groups(database)
    collision(database)
    morning_after(database, report)
