"""Sets up pile-ups on two small tables, and reads what the views say of them."""

TABLES = """
    CREATE TABLE acct (id int PRIMARY KEY, bal int DEFAULT 0) WITH (autovacuum_enabled = off);
    CREATE TABLE entry (id int PRIMARY KEY, acct_id int REFERENCES acct, note int);
    INSERT INTO acct SELECT generate_series(1, 100)
"""
READ = "SELECT count(*) FROM acct"
ALTER = "ALTER TABLE acct ADD x int"
PARTITIONS = """
    CREATE TABLE ev (d int) PARTITION BY LIST (d);
    CREATE TABLE ev1 PARTITION OF ev FOR VALUES IN (1)
"""
DETACH = "ALTER TABLE ev DETACH PARTITION ev1 CONCURRENTLY"
LIVE_VIEWS = ("summary", "blockers", "wait_chains", "wait_edges", "wait_tree")
QUERY_CANCELED = "57014"


def update(row):
    return f"UPDATE acct SET bal = bal + 1 WHERE id = {row}"


def has(row, **expected):
    """Fails unless the row has these values."""
    assert {name: row[name] for name in expected} == expected


class Scene:
    def __init__(self, database, tables=TABLES):
        self.connect = database.connect
        self.observer = database.connect()
        if tables:
            self.observer.execute(tables)

    def idle(self, *statements, **settings):
        """A new session that has run these."""
        session = self.connect(**({"deadlock_timeout": "1h"} | settings))
        for statement in statements:
            session.execute(statement)
        return session

    def active(self, *statements, **settings):
        """A new session that has run these, and is now in a long statement."""
        session = self.idle(*statements, **settings)
        session.pending = session.send("SELECT pg_sleep(600)")
        self.wait_for_event(session, "PgSleep")
        return session

    def waiter(self, *statements, **settings):
        """A new session that is blocked in the last of these."""
        return self.block(self.idle(*statements[:-1], **settings), statements[-1])

    def block(self, session, statement):
        session.pending = session.send_blocked(statement, self.observer)
        return session

    def wait_for_event(self, session, event):
        query = "SELECT wait_event = %s FROM pg_stat_get_activity(%s)"
        self.observer.wait_for(query, [event, session.pid])

    def rows(self, view):
        return self.observer.rows(f"TABLE pglockext.{view}")

    def blocker(self):
        """The only row of blockers."""
        return self.observer.row("TABLE pglockext.blockers")

    def chain(self, session):
        return self.observer.row(
            "SELECT * FROM pglockext.wait_chains WHERE pid = %s", [session.pid]
        )

    def tree(self):
        return [row.line for row in self.rows("wait_tree")]

    def cure(self, freed=(), canceled=(), terminated=()):
        """Run the remedy, which must signal just these and let the statements of `freed` end."""
        blocker = self.blocker()
        assert sorted(blocker.remedy_pids) == sorted(it.pid for it in [*canceled, *terminated])
        assert blocker.remedy_risk
        assert self.observer.column(blocker.remedy) == [True] * len(blocker.remedy_pids)
        for session in canceled:
            assert session.pending.error().sqlstate == QUERY_CANCELED
        self.observer.wait_until_gone(*terminated)
        for session in freed:
            session.pending.result()
        assert self.rows("blockers") == []
